"""The learned map from a table's rows to a matrix of finite numbers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from shrinkage.arrays import Floats, Matrix
from shrinkage.tables.encoding.columns import Category, Column, Numeric, Omitted, OutputGroup
from shrinkage.tables.reading.batch import Batch
from shrinkage.tables.reading.clues import Expected
from shrinkage.tables.reading.spelling import UNKNOWN, Spelling

SPARSE_INDICATORS = 400  # below this, dense products are faster whatever the share of zeros
SPARSE_DENSITY = 0.2  # above this share of entries, they are faster at any width
CAUSES_SHOWN = 3  # per row


@dataclass(frozen=True)
class Outputs:
    """One entry for each column of the matrix."""

    names: tuple[str, ...]  # all different
    sources: tuple[str, ...]  # the table's column that it comes from
    scales: Floats  # shared by a block of indicators or a basis; NaN for a plain number


class Encoding(msgspec.Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    columns: tuple[Column, ...]
    spellings: dict[str, Spelling] = {}  # of the fitted table's columns, the target included, where any is known
    coded: bool = False  # if so, each used column gives one: its number, NaN where missing, or its level's code

    @cached_property
    def expected(self) -> Expected:
        """How a new table is read, unless it shows another spelling."""
        spellings = {column.name: UNKNOWN for column in self.columns} | self.spellings
        numeric = [column for column in self.used if isinstance(column, Numeric)]
        for column in numeric:
            if column.role == "date" and spellings[column.name].first_year is None:
                spellings[column.name] = replace(spellings[column.name], first_year=column.first_year)
        return Expected(spellings, frozenset(column.name for column in numeric if column.small))

    @cached_property
    def used(self) -> tuple[Numeric | Category, ...]:
        """The columns that a batch must have."""
        return tuple(column for column in self.columns if not isinstance(column, Omitted))

    @cached_property
    def outputs(self) -> Outputs:
        sizes = [len(group.names) for _, group in self._groups]
        names: dict[str, str] = {}
        for source, group in self._groups:
            for name in group.names:
                while name in names:  # a column called "a=b" beside the level b of a column a
                    name += "'"
                names[name] = source
        scales = np.repeat([group.scale for _, group in self._groups], sizes)
        return Outputs(tuple(names), tuple(names.values()), scales)

    @cached_property
    def made_from(self) -> dict[str, list[str]]:
        """For the name of each of the table's columns, its outputs; for any other output's name, that alone."""
        made: dict[str, list[str]] = {column.name: [] for column in self.columns}
        for name, source in zip(self.outputs.names, self.outputs.sources, strict=True):
            made[source].append(name)
        return {name: [name] for name in self.outputs.names} | made

    @cached_property
    def plain(self) -> bool:
        """Whether the matrix is just the used columns, so that it owes nothing to what was learned about them."""
        return not self.coded and all(isinstance(c, Numeric) and not (c.has_missing or c.expansion) for c in self.used)

    @cached_property
    def sparse(self) -> bool:
        """Whether `transform` gives a CSR array."""
        indicators = sum(len(group.names) for _, group in self._groups if group.indicators)
        return indicators > SPARSE_INDICATORS and self._entries < SPARSE_DENSITY * len(self.outputs.names)

    @cached_property
    def numbers_per_row(self) -> int:
        """What a row of the matrix takes in memory, counted in floats."""
        return 2 * self._entries if self.sparse else len(self.outputs.names)

    @property
    def _entries(self) -> int:
        return sum(1 if group.indicators else len(group.names) for _, group in self._groups)

    @property
    def skewed(self) -> tuple[str, ...]:
        """The columns that `with_logs` changes."""
        return tuple(c.name for c in self.used if isinstance(c, Numeric) and c.suggested_log)

    def with_logs(self) -> "Encoding":
        """The same output columns, with heavily skewed ones replaced by their logs."""
        logged = (
            replace(c, expansion=c.suggested_log, suggested_log=None)
            if isinstance(c, Numeric) and c.suggested_log
            else c
            for c in self.columns
        )
        return Encoding(tuple(logged), self.spellings)

    def is_expanded(self, name: str) -> bool:
        return any(isinstance(c, Numeric) and c.name == name and c.expansion for c in self.used)

    def without_logs(self) -> "Encoding":
        """With no log to suggest."""
        columns = (replace(c, suggested_log=None) if isinstance(c, Numeric) else c for c in self.columns)
        return replace(self, columns=tuple(columns)) if self.skewed else self

    def as_coded(self, coded: bool = True) -> "Encoding":
        """For additive models, which make their own bases."""
        return replace(self, coded=coded)

    def transform(self, batch: Batch) -> Matrix:
        """A new float64 matrix with one row for each row of the batch."""
        groups = zip((group for _, group in self._groups), self._pieces(batch), strict=True)
        return (_sparse if self.sparse else _dense)(groups, (len(batch), len(self.outputs.names)))

    def flags(self, batch: Batch) -> list[str]:
        """For each row, how it lies outside what was seen in fitting; "" if it does not."""
        causes: dict[int, list[str]] = {}
        for column, cells in self._read(batch):
            for row, cause in column.flags(batch, cells):
                causes.setdefault(row, []).append(f"{column.name} {cause}")
        flags = [""] * len(batch)
        for row, found in causes.items():
            more = [f"and {len(found) - CAUSES_SHOWN} more"] * (len(found) > CAUSES_SHOWN)
            flags[row] = "; ".join(found[:CAUSES_SHOWN] + more)
        return flags

    @cached_property
    def _groups(self) -> list[tuple[str, OutputGroup]]:
        if self.coded:
            return [(column.name, OutputGroup([column.name])) for column in self.used]
        return [(column.name, group) for column in self.used for group in column.output_groups()]

    def _pieces(self, batch: Batch) -> Iterator[Any]:
        if self.coded:
            return (column.read(batch, cells)[:, None] for column, cells in self._read(batch))
        return (piece for column, cells in self._read(batch) for piece in column.encode(batch, cells))

    def _read(self, batch: Batch) -> Iterator[tuple[Numeric | Category, Any]]:
        if batch.header.repeats:
            batch.refuse_duplicates([column.name for column in self.used], {column.name for column in self.columns})
        batch.header.locate([column.name for column in self.used])  # names all missing columns at once
        cells = batch.cells([column.name for column in self.used if isinstance(column, Numeric)])
        return ((column, next(cells) if isinstance(column, Numeric) else None) for column in self.used)


def _dense(groups: Iterable[tuple[OutputGroup, Any]], shape: tuple[int, int]) -> Matrix:
    matrix, start = np.empty(shape, order="F"), 0
    for group, piece in groups:
        part = matrix[:, start : (start := start + len(group.names))]
        if group.indicators:
            rows = np.flatnonzero(piece >= 0)
            part[:] = 0
            part[rows, piece[rows]] = 1
        else:
            part[:] = piece
    return matrix


def _sparse(groups: Iterable[tuple[OutputGroup, Any]], shape: tuple[int, int]) -> Matrix:
    from scipy import sparse

    entries, start = [], 0
    for group, piece in groups:
        if group.indicators:
            rows = np.flatnonzero(piece >= 0)
            entries.append((np.ones(len(rows)), rows, start + piece[rows]))
        else:
            rows, columns = np.nonzero(piece)
            entries.append((piece[rows, columns], rows, start + columns))
        start += len(group.names)
    values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    return sparse.csr_array((values, (rows.astype(np.int32), columns.astype(np.int32))), shape=shape)
