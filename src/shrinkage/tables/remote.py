"""Rows that Dask's workers read: data frames, and files that the workers can reach."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from operator import attrgetter
from typing import cast

from shrinkage.designs.block import Block
from shrinkage.designs.cluster import Cluster, opaque, reduce_in_tree
from shrinkage.designs.source import Source
from shrinkage.display.progress import task
from shrinkage.tables.encoding.encoding import Encoding
from shrinkage.tables.encoding.profile import Profile
from shrinkage.tables.reading.table import Table
from shrinkage.tables.rows import Rows
from shrinkage.tables.survey import Findings, SpecialColumns, profile_of


class RemoteRows(Rows):
    """Only surveys and summaries come back from the workers."""

    def _target_profile(self) -> Profile:
        profiles = self.table.on_cluster(partial(profile_of, self.special.target))
        with task("Looking at the target on the cluster", None):
            return cast(Profile, reduce_in_tree(profiles, Profile.merge).compute())

    def _pass(self, names: Sequence[str], counted: Collection[str]) -> Findings:
        from dask.delayed import delayed

        surveys = self.table.on_cluster(partial(self.special.survey, names, counted))
        sizes = [delayed(attrgetter("profile.rows"))(survey) for survey in surveys]
        with task("Looking at the columns on the cluster", None):
            total, self._sizes = delayed((reduce_in_tree(surveys, Findings.merge), sizes)).compute()
        return cast(Findings, total)

    def source(self, encoding: Encoding, *, in_memory: bool = False) -> Source:
        from dask.delayed import delayed

        if in_memory:
            raise ValueError("Only this package's own models can be fitted to rows on a cluster.")
        shared, pieces = opaque((self.special, encoding)), self.table.on_cluster(lambda piece: piece)
        parts = zip(pieces, accumulate(self._sizes, initial=0), self._sizes, strict=False)
        blocks = [delayed(_Blocks)(shared, piece, start) for piece, start, size in parts if size]
        return Cluster(blocks, self.shape(encoding))


@dataclass(frozen=True)
class _Blocks:
    shared: tuple[SpecialColumns, Encoding]
    piece: Table
    start: int

    def __iter__(self) -> Iterator[Block]:
        special, encoding = self.shared
        return special.blocks(self.piece.read(), encoding, self.start)
