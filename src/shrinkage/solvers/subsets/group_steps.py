"""Forward stepwise selection of whole groups, by block Gram–Schmidt on a root factor.

A step adds the group that lowers the residual sum of squares most for each degree of freedom that it brings, so a
group gains nothing from being large. Within a rank-deficient group, the standardized coefficients have the least norm.
"""

from collections.abc import Sequence

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.rowset import RowSet
from shrinkage.penalties.groups import Groups
from shrinkage.runtime.memory import require_memory
from shrinkage.runtime.threads import checkpoint, parallel_map
from shrinkage.solvers.fits import Fits
from shrinkage.solvers.subsets.forward_step import TIED_GAINS
from shrinkage.solvers.subsets.greedy import ALL_SIZES, FIRST_SIZES, GRAM_FLOOR, Subsets
from shrinkage.solvers.subsets.projection import LEAST_NOISE


class GroupwiseSolver:
    """`forced` holds the numbers of groups, and sizes count groups."""

    def __init__(self, rowsets: Sequence[RowSet], forced: Indices, groups: Groups) -> None:
        self._rowsets, self._forced, self._groups = rowsets, forced, groups

    def first_sizes(self) -> int:
        free = len(self._groups.sizes) - len(self._forced)
        return free if free <= ALL_SIZES else FIRST_SIZES

    def solve(self, most: int) -> list[Subsets]:
        shape = self._rowsets[0].source.shape
        numbers = min(shape.rows, shape.columns) * shape.columns
        require_memory(8 * numbers, f"Selecting groups among {shape.columns:,} columns")
        return parallel_map(lambda rowset: self._select(rowset, most), self._rowsets, 20 * numbers * most)

    def _select(self, rowset: RowSet, most: int) -> Subsets:
        steps = _Steps(rowset, self._groups)
        for group in self._forced:
            steps.add(int(group))
        fits = [steps.latest()]
        while len(fits) <= most and (best := steps.best()) is not None:
            checkpoint()
            steps.add(best)
            fits.append(steps.latest())
        columns, coefs, rss, ranks = zip(*fits, strict=True)
        values = np.zeros((len(fits), 1, len(steps.order)))
        for row, own in zip(values, coefs, strict=True):
            row[0, : len(own)] = own
        found = Fits.through_means(rowset, np.sort(steps.order), values[..., np.argsort(steps.order)])
        return Subsets(columns, found, np.array(rss), forced_groups=len(self._forced), ranks=np.array(ranks))


class _Steps:
    """With columns of unit length and y last: `left` = [X y]ᵀ − `coefs`ᵀ · X[:, order]ᵀ is orthogonal to the chosen."""

    def __init__(self, rowset: RowSet, groups: Groups) -> None:
        self._groups, self._most_rank = groups, rowset.moments.rows - rowset.intercept
        self._lengths = np.append(np.where(rowset.varies, rowset.norms, np.inf), rowset.null_squares**0.5)
        self._left = np.ascontiguousarray((rowset.factor() / self._lengths).T)
        self._floors = np.maximum(groups.sums((rowset.noise / self._lengths[:-1]) ** 2), GRAM_FLOOR)
        self._coefs, self._open = np.empty((0, len(self._lengths))), np.ones(len(groups.sizes), bool)
        self.order: Indices = np.empty(0, np.intp)
        self._rank = 0

    def best(self) -> int | None:
        """None once the fit is exact, or all other groups depend on the chosen ones."""
        groups, residual, gains = self._groups, self._left[-1], np.full(len(self._open), -1.0)
        if self._rank >= self._most_rank or residual @ residual <= (100 * LEAST_NOISE) ** 2:
            return None
        for size in np.unique(groups.sizes[self._open]):
            some = np.flatnonzero(self._open & (groups.sizes == size))
            blocks = self._left[groups.members[groups.starts[some, None] + np.arange(size)]]  # (groups, size, rows)
            squares, vectors = np.linalg.eigh(blocks @ blocks.mT)
            kept = squares > self._floors[some, None]
            falls = ((blocks @ residual)[:, None] @ vectors)[:, 0] ** 2 / np.where(kept, squares, np.inf)
            gains[some] = np.where(kept.any(axis=1), falls.sum(axis=1) / np.maximum(kept.sum(axis=1), 1), -1)
        return int(np.argmax(gains >= gains.max() * (1 - TIED_GAINS))) if gains.max() >= 0 else None

    def add(self, group: int) -> None:
        own = np.flatnonzero(self._groups.numbers == group)
        vectors, lengths, basis = np.linalg.svd(self._left[own], full_matrices=False)
        kept = lengths**2 > self._floors[group]
        loadings = basis[kept] @ self._left.T
        new = (vectors[:, kept] / lengths[kept]) @ loadings
        self._left -= loadings.T @ basis[kept]
        self._coefs = np.vstack([self._coefs - self._coefs[:, own] @ new, new])
        self.order, self._open[group] = np.append(self.order, own), False
        self._rank += int(kept.sum())

    def latest(self) -> tuple[Indices, Floats, float, int]:
        """The columns, their coefficients, the residual sum of squares and the rank."""
        rss = float(self._left[-1] @ self._left[-1] * self._lengths[-1] ** 2) * (self._rank < self._most_rank)
        return self.order, self._coefs[:, -1] * self._lengths[-1] / self._lengths[self.order], rss, self._rank
