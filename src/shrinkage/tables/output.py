"""CSV for people to open in a spreadsheet."""

import csv
import re
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import TextIO

import numpy as np
import pyarrow as pa

from shrinkage.arrays import Floats
from shrinkage.display.sheet import printable

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_SIGNED_NUMBER = re.compile(r" *[+-][\d.,]*([eE][+-]?\d+)?%? *")


class CsvWriter:
    """Writes the header at once, then blocks of columns. `on_screen` spells out control characters."""

    def __init__(self, stream: TextIO, names: Sequence[str], on_screen: bool = False) -> None:
        self._stream = stream
        self._text: Callable[[str], str] = (lambda text: _inert(printable(text))) if on_screen else _inert
        self.write([[name] for name in names])

    def write(self, columns: Sequence[Floats | Sequence[str]]) -> None:
        """Arrays are written with every digit, and NaN as an empty cell."""
        cells = [
            _digits(column) if isinstance(column, np.ndarray) else [text and self._text(text) for text in column]
            for column in columns
        ]
        # Only with its own line ends does `csv` quote a cell that holds a carriage return.
        lines: list[str] = []
        csv.writer(SimpleNamespace(write=lines.append)).writerows(zip(*cells, strict=True))
        self._stream.write("".join([line[:-2] + "\n" for line in lines]))


def _digits(values: Floats) -> list[object]:
    texts = pa.array(values + 0.0, from_pandas=True).cast(pa.string()).to_numpy(zero_copy_only=False)
    whole = np.flatnonzero(values == np.trunc(values))  # These keep their ".0", or a reader may expect integers.
    texts[whole] = (values[whole] + 0.0).tolist()
    return list(texts)


def _inert(text: str) -> str:
    """The text, behind an apostrophe if a spreadsheet would run it."""
    return "'" + text if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text
