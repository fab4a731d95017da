"""Small operations on Arrow columns."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shrinkage.arrays import Floats, Indices, Mask

Array: TypeAlias = Any  # a `pyarrow.Array`

PROBE = 16  # cells, evenly spread, that are tried before all are cast, because each failing cell is slow


def plain(column: Array) -> Array:
    """The column in one piece, with every kind of text stored alike."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    kind = column.type
    if isinstance(kind, pa.UuidType):
        return pa.array([cell and str(cell) for cell in column.to_pylist()], pa.string())
    if isinstance(kind, pa.BaseExtensionType):
        return plain(column.storage)
    if pa.types.is_dictionary(kind):
        return plain(column.dictionary).take(column.indices)
    if pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        return column.cast(pa.string())
    return column


def as_text(column: Array) -> Array:
    return column if pa.types.is_string(column.type) else column.cast(pa.string())


def distinct(column: Array) -> tuple[Indices, list[str]]:
    """Which of the column's different texts each cell holds, and those texts."""
    coded = column.dictionary_encode(null_encoding="encode")
    return coded.indices.to_numpy().astype(np.intp), [t or "" for t in as_text(coded.dictionary).to_pylist()]


def matching(text: Array, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(False))


def holds(text: Array, characters: bytes) -> bool:
    """Whether some cell has one of these ASCII characters. A search of the bytes is far quicker than one of cells."""
    _, offsets, data = text.buffers()
    if not len(text) or data is None:
        return False
    start, end = np.frombuffer(offsets, np.int32)[[text.offset, text.offset + len(text)]].tolist()
    return any(map(data[start:end].to_pybytes().__contains__, characters))


def floats(column: Array) -> Floats:
    if not pa.types.is_float64(column.type):
        column = column.cast(pa.float64(), safe=False)
    return np.asarray(column.to_numpy(zero_copy_only=False))


def stores_numbers(column: Array) -> bool:
    kind = column.type
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind))


def cast_or_none(text: Array, kind: Any) -> Array | None:
    try:
        text[:: 1 + len(text) // PROBE].cast(kind)
        return text.cast(kind)
    except pa.ArrowInvalid:
        return None
