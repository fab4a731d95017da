"""CSV for people to open in a spreadsheet."""

import csv
import re
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import TextIO

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.display.sheet import printable

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_SIGNED_NUMBER = re.compile(r" *[+-][\d.,]*([eE][+-]?\d+)?%? *")


class CsvWriter:
    """Writes the header at once, then blocks of columns. `on_screen` spells out control characters."""

    def __init__(self, stream: TextIO, names: Sequence[str], on_screen: bool = False) -> None:
        # Only with its own line ends does `csv` quote a cell that holds a carriage return.
        self._writer = csv.writer(SimpleNamespace(write=lambda line: stream.write(line[:-2] + "\n")))
        self._text: Callable[[str], str] = (lambda text: _inert(printable(text))) if on_screen else _inert
        self._writer.writerow(map(self._text, names))

    def write(self, columns: Sequence[Floats | Sequence[str]]) -> None:
        """Arrays are written with every digit, and NaN as an empty cell."""
        cells = [
            np.where(np.isnan(column), "", (column + 0.0).astype(object)).tolist()
            if isinstance(column, np.ndarray)
            else map(self._text, column)
            for column in columns
        ]
        self._writer.writerows(zip(*cells, strict=True))


def _inert(text: str) -> str:
    """The text, behind an apostrophe if a spreadsheet would run it."""
    return "'" + text if text and _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text
