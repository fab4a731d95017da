"""Parquet files, read in runs of row groups."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from shrinkage.designs.source import MOST_READERS
from shrinkage.runtime.threads import thread_count
from shrinkage.tables.reading.arrow import plain
from shrinkage.tables.reading.batch import Batch
from shrinkage.tables.reading.header import UNNAMED_INDEX, make_header
from shrinkage.tables.reading.parts import Part, batch_rows

# In a batch of plain numbers. Its matrix stays under 32 MB, above which the allocator maps fresh pages each time.
LONG_CELLS, LONG_ROWS = 4_000_000, 262_144
PIECE_CELLS = 20_000_000  # what one thread or task reads at a time: enough to dwarf the cost of scheduling it
PAGE_BUFFER = 1 << 16  # per column; without it Arrow holds a whole row group


@dataclass(frozen=True)
class Parquet(Part):
    path: Path
    positions: list[int]  # of the header's columns in the file, whose names may repeat
    row_groups: list[int] | None = None  # all by default
    first_row: int = 0
    footer: Any = None  # It describes every row group, so parsing it for each piece would take quadratic time.

    @classmethod
    def open(cls, path: Path) -> "Parquet":
        import pyarrow.parquet

        with pyarrow.parquet.ParquetFile(path) as file:
            names, rows = file.schema_arrow.names, file.metadata.num_rows
        positions = [j for j, name in enumerate(names) if not name.startswith(UNNAMED_INDEX)]
        return cls(make_header([names[j] for j in positions], repr(str(path))), rows, path.absolute(), positions)

    @property
    def columnar(self) -> bool:
        return True

    def split(self, *, local: bool) -> Iterator["Parquet"]:
        import pyarrow.parquet

        metadata, groups, rows, done = pyarrow.parquet.read_metadata(self.path), [], 0, 0
        for group in range(metadata.num_row_groups):
            groups.append(group)
            rows += metadata.row_group(group).num_rows
            if rows * len(self.positions) >= PIECE_CELLS or group + 1 == metadata.num_row_groups:
                footer = metadata if local and len(groups) < metadata.num_row_groups else None
                yield replace(self, rows=rows, row_groups=groups, first_row=done, footer=footer)
                groups, rows, done = [], 0, done + rows

    def batches(self, *, long: bool = False) -> Iterator[Batch]:
        import pyarrow.parquet

        done = self.first_row
        settings = {"metadata": self.footer, "pre_buffer": False, "buffer_size": PAGE_BUFFER}
        with pyarrow.parquet.ParquetFile(self.path, **settings) as file:
            threaded = thread_count(np.inf) > 1 or pa.cpu_count() > MOST_READERS  # only if cores are to spare
            size = batch_rows(self.header)
            if long and all(map(pa.types.is_primitive, file.schema_arrow.types)):
                size = min(LONG_ROWS, 2 ** int(np.log2(LONG_CELLS / len(self.positions))))  # Arrow rounds its room up.
            for block in file.iter_batches(size, self.row_groups, use_threads=threaded):
                columns = [plain(block.column(j)) for j in self.positions]
                yield Batch(self.header, columns, np.arange(done, done := done + len(block)) + 1)
