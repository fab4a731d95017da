"""Whole Arrow columns to values. Plain columns take one cast; others are read per distinct text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shrinkage.arrays import Floats, Indices
from shrinkage.tables.options import ReadOptions
from shrinkage.tables.spelling import BLANKS, DATE, MISSING, NUMBER, SECONDS_PER_DAY, WORD, Style, interpret

Array: TypeAlias = Any  # a `pyarrow.Array`

PROBE = 16  # cells, evenly spread, that are tried before all are cast, because each failing cell is slow
_BLANKS = sorted({spell(blank) for blank in BLANKS for spell in (str.lower, str.upper)} | {"NaN"})

# Cells that can be read in one way only, and so tell how their neighbours are meant.
_SHOWS_MARK = (
    r"^[^\pL\d.,]*((0|\d{{4,}})?{0}\d+|\d+{0}(\d\d?|\d{{4,}})|\d+({1}\d{{3}})+{0}\d+|\d+({1}\d{{3}}){{2,}})"
    r"([eE][+-]?\d+)?[^\pL\d.,]*$"
)
_DECIMALS = {".": _SHOWS_MARK.format(r"\.", ","), ",": _SHOWS_MARK.format(",", r"\.")}
_DATE_ORDERS = {
    "dmy": r"^\s*(1[3-9]|2\d|3[01])[/-](0?[1-9]|1[012])[/-]\d\d(\d\d)?\b",
    "mdy": r"^\s*(0?[1-9]|1[012])[/.-](1[3-9]|2\d|3[01])[/.-]\d\d(\d\d)?\b",
}


@dataclass(frozen=True)
class Cells:
    """A column as read. `values` is NaN wherever a cell is not a number, a date, a yes or a no."""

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


def plain(column: Array) -> Array:
    """The column in one piece, with every kind of text stored alike."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    kind = column.type
    if pa.types.is_dictionary(kind):
        return plain(column.dictionary).take(column.indices)
    if pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        return column.cast(pa.string())
    return column


def as_text(column: Array) -> Array:
    return column if pa.types.is_string(column.type) else column.cast(pa.string())


def distinct(column: Array) -> tuple[Indices, list[str]]:
    """The different texts of a column, and which of them each cell holds."""
    coded = column.dictionary_encode(null_encoding="encode")
    return coded.indices.to_numpy().astype(np.intp), [t or "" for t in as_text(coded.dictionary).to_pylist()]


def read_cells(column: Array, style: Style) -> Cells:
    if (cells := read_plain(column, style)) is not None:
        return cells
    codes, texts = distinct(column)
    readings = np.array([interpret(text, style) for text in texts]).reshape(-1, 2)
    return Cells(readings[codes, 1], None, readings[:, 0].astype(np.int8)[codes])


def read_plain(column: Array, style: Style) -> Cells | None:
    """The column if Arrow alone can read it: all numbers or all ISO dates, with the usual blanks."""
    kind = column.type
    if (values := stored_numbers(column)) is not None:
        if np.isfinite(values).all():
            return Cells(values, NUMBER, complete=True)
        infinite = np.isinf(values)
        if not infinite.any():
            return Cells(values, NUMBER)
        kinds = np.where(infinite, WORD, Cells(values, NUMBER).kinds).astype(np.int8)
        return Cells(np.where(infinite, np.nan, values), None, kinds)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_duration(kind):
        unit = pa.duration("us") if pa.types.is_duration(kind) else pa.timestamp("us")
        days = _floats(column.cast(unit, safe=False).cast(pa.int64())) / 1e6 / SECONDS_PER_DAY
        return Cells(days, NUMBER if pa.types.is_duration(kind) else DATE)
    if not pa.types.is_string(kind):
        return None
    if style.decimal in ("", ".") and (typed := _cast(column, pa.float64())) is not None:
        return read_plain(typed, style)
    text = pc.ascii_trim_whitespace(column)
    text = pc.if_else(pc.is_in(text, pa.array(_BLANKS)), None, text)
    typed = None
    if style.decimal in ("", ".") or not pc.any(pc.match_substring(text, ".")).as_py():
        typed = _cast(pc.replace_substring(text, ",", ".") if style.decimal == "," else text, pa.float64())
    if typed is None and not style.date_format:
        typed = _cast(text, pa.timestamp("us"))
    return None if typed is None else read_plain(typed, style)


def stored_numbers(column: Array) -> Floats | None:
    """The values of a column that is stored as numbers, infinite ones too."""
    kind = column.type
    return (
        _floats(column)
        if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)
        else None
    )


def _floats(column: Array) -> Floats:
    if not pa.types.is_float64(column.type):
        column = column.cast(pa.float64(), safe=False)
    return np.asarray(column.to_numpy(zero_copy_only=False))


def _cast(text: Array, kind: Any) -> Array | None:
    try:
        text[:: 1 + len(text) // PROBE].cast(kind)
        return text.cast(kind)
    except pa.ArrowInvalid:
        return None


def settle_styles(columns: Sequence[Array], options: ReadOptions, fallback: str = "") -> list[Style]:
    """Each column's decimal mark and date order: as stated, as it shows, or as the other columns show."""
    styles = [Style(options.decimal or fallback, "", options.date_format)] * len(columns)
    where = [j for j, column in enumerate(columns) if pa.types.is_string(column.type)]
    if not where or not len(columns[0]):
        return styles
    cells = pa.chunked_array([columns[j] for j in where]).cast(pa.large_string()).combine_chunks()
    if not fallback and not pc.any(pc.match_substring_regex(cells, r",|\d[/.-]\d\d?[/.-]\d")).as_py():
        return styles
    marks, orders = _shown(cells, len(where), _DECIMALS), _shown(cells, len(where), _DATE_ORDERS)
    for j, mark, order in zip(where, marks, orders, strict=True):
        styles[j] = Style(options.decimal or mark or fallback, order, options.date_format)
    return styles


def _shown(cells: Array, columns: int, patterns: dict[str, str]) -> list[str]:
    """For each column, which of two conventions its cells show; failing that, which the table shows."""
    first, second = patterns
    votes = np.array(
        [
            np.asarray(pc.match_substring_regex(cells, pattern).fill_null(False)).reshape(columns, -1).sum(1)
            for pattern in patterns.values()
        ]
    )
    total = votes.sum(axis=1)
    common = "" if total.all() or not total.any() else first if total[0] else second
    return [first if a > b else second if b > a else common for a, b in votes.T]
