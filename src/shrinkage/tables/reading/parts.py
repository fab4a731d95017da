"""The parts of a table: files, frames, and runs of their rows. Their batches do not know their spelling yet."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import pyarrow as pa

from shrinkage.tables.reading.arrow import Array
from shrinkage.tables.reading.batch import Batch
from shrinkage.tables.reading.header import Header

BATCH_ROWS = 32_768  # with some hundreds of indicators, a dense block stays near 100 MB
BATCH_CELLS = 8_000_000  # 64 MB of numbers


def batch_rows(header: Header) -> int:
    return min(BATCH_ROWS, BATCH_CELLS // max(len(header.names), 1))


@dataclass(frozen=True)
class Part(ABC):
    header: Header
    rows: int  # an estimate

    @abstractmethod
    def batches(self, *, long: bool = False) -> Iterator[Batch]:
        """Any number of times. `long` ones suit a caller that will not expand them."""

    def split(self, *, local: bool) -> Iterable["Part"]:
        """Runs of its rows that can be read apart. Unless they are `local`, they are small enough to send."""
        return [self]

    @property
    def columnar(self) -> bool:
        """Whether it is a file that stores numbers as numbers, and knows how many rows it has."""
        return False


@dataclass(frozen=True)
class Loaded(Part):
    """Rows that are already in memory."""

    batch: Batch

    @classmethod
    def of(cls, batch: Batch) -> "Loaded":
        return cls(batch.header, len(batch), batch)

    def batches(self, *, long: bool = False) -> Iterator[Batch]:
        yield self.batch


@dataclass(frozen=True)
class Widened(Part):
    """Parts with one more column, whose values were given apart."""

    parts: Sequence[Part]
    column: Array

    def batches(self, *, long: bool = False) -> Iterator[Batch]:
        done = 0
        for part in self.parts:
            header = replace(part.header, names=(*part.header.names, self.header.names[-1]))
            for batch in part.batches():
                yield Batch(header, [*batch.columns, self.column[done : (done := done + len(batch))]], batch.rows)


@dataclass(frozen=True)
class Partition(Part):
    """A file with more columns, whose values are in the names of its folders, as in year=2024/."""

    file: Part
    values: Sequence[str | None]

    @classmethod
    def of(cls, file: Part, keys: Mapping[str, str | None]) -> Part:
        added = {name: value for name, value in keys.items() if file.header.find(name) is None}
        header = replace(file.header, names=(*file.header.names, *added))
        return cls(header, file.rows, file, list(added.values())) if added else file

    def batches(self, *, long: bool = False) -> Iterator[Batch]:
        for batch in self.file.batches(long=long):
            added = (pa.repeat(pa.scalar(value, pa.string()), len(batch)) for value in self.values)
            yield Batch(self.header, [*batch.columns, *added], batch.rows)

    def split(self, *, local: bool) -> Iterable[Part]:
        return (replace(self, rows=run.rows, file=run) for run in self.file.split(local=local))

    @property
    def columnar(self) -> bool:
        return self.file.columnar


@contextmanager
def naming_errors(origin: str) -> Iterator[None]:
    """A library's error becomes one sentence about the file."""
    try:
        yield
    except UnicodeError as error:
        raise ValueError(f"{origin} is not in the stated --encoding: {error}.") from None
    except (OSError, pa.ArrowException) as error:
        cause = "".join(filter(str.isprintable, str(error).partition("\n")[0])).rstrip(".")
        raise ValueError(f"{origin} cannot be read: {cause}.") from None
