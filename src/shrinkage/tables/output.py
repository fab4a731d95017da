"""CSV for people to open in a spreadsheet."""

import csv
import re
from collections.abc import Sequence
from typing import TextIO

import numpy as np

from shrinkage.arrays import Floats

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_SIGNED_NUMBER = re.compile(r" *[+-][\d.,]*([eE][+-]?\d+)?%? *")


class CsvWriter:
    """Writes the header at once, then blocks of columns. Open a file for it with `newline=""`."""

    def __init__(self, stream: TextIO, names: Sequence[str]) -> None:
        self._writer = csv.writer(stream)
        self._writer.writerow(map(_inert, names))

    def write(self, columns: Sequence[Floats | Sequence[str]]) -> None:
        """Arrays are written with every digit, and NaN as an empty cell."""
        cells = [
            np.where(np.isnan(column), "", column.astype(object)).tolist()
            if isinstance(column, np.ndarray)
            else map(_inert, column)
            for column in columns
        ]
        self._writer.writerows(zip(*cells, strict=True))


def _inert(text: str) -> str:
    """The text, behind an apostrophe if a spreadsheet would run it."""
    return "'" + text if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text
