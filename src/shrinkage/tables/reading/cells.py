"""Whole Arrow columns to values. Plain columns take one cast; others are read per distinct text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shrinkage.arrays import Floats
from shrinkage.tables.reading.arrow import Array, cast_or_none, distinct, floats, holds, stores_numbers
from shrinkage.tables.reading.spelling import (
    BLANKS,
    DATE,
    DURATION,
    MISSING,
    NUMBER,
    TIME,
    UNSETTLED,
    WORD,
    Spelling,
    interpret,
    missing_codes,
)
from shrinkage.tables.reading.times import SECONDS_PER_DAY

_BLANKS = sorted({spell(blank) for blank in BLANKS for spell in (str.lower, str.upper)} | {"NaN"})
_TWO_FIELDS = re.compile(r"\s*\d+:\d\d\s*")


@dataclass(frozen=True)
class Cells:
    """A column as read. `values` is NaN wherever a cell is not a number, a time, a yes or a no."""

    values: Floats
    kind: int | None  # the kind of every cell that is not missing, if they share one
    mixed: NDArray[np.int8] | None = None  # otherwise, each cell's kind
    complete: bool = False  # known to hold no NaN

    @property
    def binary(self) -> bool:
        return bool((np.isin(self.values, (0, 1)) | np.isnan(self.values)).all())

    @property
    def kinds(self) -> NDArray[np.int8]:
        if self.mixed is not None:
            return self.mixed
        return np.where(np.isnan(self.values), MISSING, self.kind or MISSING).astype(np.int8)


def read_cells(column: Array, spelling: Spelling) -> Cells:
    if (cells := read_plain(column, spelling)) is not None:
        return cells
    codes, texts = distinct(column)
    readings = np.array([interpret(text, spelling) for text in texts]).reshape(-1, 2)
    readings[_may_be_minutes(texts, readings[:, 0])] = UNSETTLED, np.nan
    return Cells(readings[codes, 1], None, readings[:, 0].astype(np.int8)[codes])


def _may_be_minutes(texts: Sequence[str], kinds: Floats) -> list[int]:
    """Beside 1:02:10, a duration of 59:30 is likelier to be a runner's minutes than a worker's hours."""
    if DURATION not in kinds:
        return []
    clocks = np.flatnonzero(np.isin(kinds, (TIME, DURATION))).tolist()
    short = [k for k in clocks if _TWO_FIELDS.fullmatch(texts[k])]
    return short if len(short) < len(clocks) and DURATION in kinds[short] else []


def read_plain(column: Array, spelling: Spelling) -> Cells | None:
    """The column if Arrow alone can read it: stored values, or all numbers or ISO dates with the usual blanks."""
    kind = column.type
    if stores_numbers(column):
        return None if spelling.digit_dates else _numbers(floats(column), spelling)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return _days(column.cast(pa.timestamp("us"), safe=False), DATE)
    if pa.types.is_time(kind):
        return _days(column.cast(pa.time64("us"), safe=False), TIME)
    if pa.types.is_duration(kind):
        return _days(column.cast(pa.duration("us"), safe=False), DURATION)
    if not pa.types.is_string(kind):
        return None
    numeric = not spelling.digit_dates and (spelling.decimal == "." or not holds(column, b"."))
    if numeric and (typed := cast_or_none(column, pa.float64())) is not None:
        return read_plain(typed, spelling)
    text = pc.ascii_trim_whitespace(column)
    text = pc.if_else(pc.is_in(text, pa.array([*_BLANKS, *spelling.missing])), None, text)
    typed = None
    if not spelling.digit_dates and (spelling.decimal == "." or not holds(text, b".")):
        typed = cast_or_none(pc.replace_substring(text, ",", ".") if spelling.decimal == "," else text, pa.float64())
    if typed is None and not spelling.date_format:
        typed = cast_or_none(text, pa.timestamp("us"))
    return None if typed is None else read_plain(typed, spelling)


def _numbers(values: Floats, spelling: Spelling) -> Cells:
    if spelling.missing:
        codes = np.array(missing_codes(spelling.missing)[1])
        with np.errstate(over="ignore"):  # A code such as 999.9 may have been stored as float32.
            values = np.where(np.isin(values, [*codes, *codes.astype(np.float32)]), np.nan, values)
    if np.isfinite(values).all():
        return Cells(values, NUMBER, complete=True)
    infinite = np.isinf(values)
    if not infinite.any():
        return Cells(values, NUMBER)
    kinds = np.where(infinite, WORD, Cells(values, NUMBER).kinds).astype(np.int8)
    return Cells(np.where(infinite, np.nan, values), None, kinds)


def _days(microseconds: Array, kind: int) -> Cells:
    return Cells(floats(microseconds.cast(pa.int64())) / 1e6 / SECONDS_PER_DAY, kind)
