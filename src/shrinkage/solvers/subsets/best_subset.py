"""Best-subset selection by branch and bound: the least residual sum of squares for every size, with a proof.

Forward selection gives a first incumbent (`Records`) for each size. Two exact searches then share them: branch and
bound, which is quick when leaving out a column shows in the fit, and a scan of all subsets of one size, whose
cost is known in advance. The tree runs first, and a size is scanned once the tree has spent about that cost.
The schedule counts arithmetic steps, so only the time limit makes a result depend on the clock.
"""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.runtime.threads import checkpoint
from shrinkage.solvers.subsets.forward_step import forward_step
from shrinkage.solvers.subsets.projection import LEAST_NOISE, Projection, unit_rows
from shrinkage.solvers.subsets.records import Records, record
from shrinkage.solvers.subsets.scan import scan, scan_work
from shrinkage.solvers.subsets.tree import Tree

SLICE = 30_000_000  # arithmetic steps between checks of the time limit: some tens of milliseconds
MOST_TREE_ENTRIES = 2**24  # 128 MB of factors, and at most as much of inverses
MOST_TREE_COLUMNS = 1200  # the root's QR cannot be interrupted, and takes about 0.1 s here


@dataclass(frozen=True)
class BestSubsets:
    """One entry per size, from 0. A size counts the columns beyond the forced ones."""

    columns: tuple[Indices, ...]  # in rising order, the forced ones included
    rss: Floats  # the residual sum of squares of those columns
    lower_bound: Floats  # no subset of that size does better; equal to `rss` where proven
    proven: Mask

    def improved_by(self, earlier: "BestSubsets") -> "BestSubsets":
        """With what an earlier search of fewer sizes, which may have had more time, found or proved."""
        columns, rss, bound = list(self.columns), self.rss.copy(), self.lower_bound.copy()
        for size in np.flatnonzero(~self.proven[: len(earlier.rss)]):
            if earlier.proven[size] or earlier.rss[size] < rss[size]:
                columns[size], rss[size] = earlier.columns[size], earlier.rss[size]
            bound[size] = min(rss[size], max(bound[size], earlier.lower_bound[size]))
        return BestSubsets(tuple(columns), rss, bound, bound >= rss)


def best_subsets(
    factor: Floats,
    *,
    max_size: int,
    forced: Sequence[int] | Indices,
    noise: Floats,
    time_limit: float | None,
    most_proven: int | None = None,
) -> BestSubsets:
    """The best subsets that add 0 … `max_size` columns to the `forced` ones, or as many as there are.

    `factor` is any m × (d + 1) array with the cross-products of [X y]. What is left of column j after a
    projection counts as zero up to the norm `noise[j]`. Sizes beyond the rank are filled up with columns
    that add nothing. After `time_limit` seconds the result is the best found, never worse than forward
    selection, which always finishes. Sizes beyond `most_proven` get only forward selection and exchanges of columns.
    """
    deadline = math.inf if time_limit is None else time.monotonic() + time_limit
    always = np.unique(np.asarray(forced, dtype=np.intp))
    free = np.setdiff1d(np.arange(factor.shape[1] - 1), always)
    max_size = min(max_size, len(free))

    vectors, norms = unit_rows(factor.T)
    noise = np.maximum(noise[: len(norms) - 1] / norms[:-1], LEAST_NOISE)
    if len(always):
        projection = Projection(vectors, noise)
        for column in always:
            if projection.usable()[column]:
                projection.add(column)
        vectors, noise = projection.left, projection.noise()
    kept = _distinct(vectors, noise, free)
    records = _select_forward(vectors[np.append(kept, -1)], noise[kept], min(max_size, len(kept)))

    search = _Search(records, most_proven)
    steps = search.steps()
    while time.monotonic() < deadline and next(steps, True) is None:
        checkpoint()
    records.extend_to_larger_sizes()
    bounds = search.lower_bounds()

    columns, rss = [always], [records.rss[0]]
    for size in range(1, max_size + 1):
        if size < len(records.rss) and records.rss[size] < math.inf:
            columns.append(np.union1d(always, kept[records.best[size, :size]]))
            rss.append(records.rss[size])
        else:
            columns.append(np.union1d(columns[-1], np.setdiff1d(free, columns[-1])[:1]))
            rss.append(rss[-1])
    beyond_rank = 0, max_size + 1 - len(bounds)
    proven = np.pad(bounds >= records.bar, beyond_rank, constant_values=True)
    lower = np.where(proven, rss, np.pad(bounds, beyond_rank))
    lower = np.minimum(np.maximum.accumulate(lower[::-1])[::-1], rss)  # a bound holds for smaller sizes too
    return BestSubsets(tuple(columns), np.array(rss) * norms[-1] ** 2, lower * norms[-1] ** 2, proven)


class _Search:
    """The schedule of the searches."""

    def __init__(self, records: Records, most_proven: int | None) -> None:
        self.records, self.most_proven = records, most_proven
        self.tree: Tree | None = None

    def steps(self) -> Iterator[None]:
        """Work until every size is proven, pausing often."""
        records = self.records
        d, m = len(records.noise), records.vectors.shape[1]
        # With far more columns than rows, nearly every node fits exactly and bounds nothing.
        use_tree = d <= min(2 * m, MOST_TREE_COLUMNS) and len(records.bar) * d * d <= MOST_TREE_ENTRIES
        use_tree &= self.most_proven is None
        spent = d**3 // 4 if use_tree else math.inf  # the tree's root costs about that much
        swapped = False
        while records.bar.any():
            size = int(np.flatnonzero(records.bar)[0])
            work = scan_work(d, m, size)
            beyond = self.most_proven is not None and size > self.most_proven
            if not swapped and (self.tree is not None if use_tree else work > SLICE or beyond):
                swapped = True  # the search may be cut short, so cheap gains come first
                for each in range(size, len(records.bar)):
                    yield from records.swap_columns(each)
            elif beyond:
                return
            elif work <= spent:
                yield from scan(records, size, SLICE)
            else:
                if self.tree is None:
                    self.tree = Tree(records, _greedy_order(records))
                    yield
                self.tree.advance(SLICE)
                spent += SLICE
                if self.tree.level < 0:
                    records.bar[:] = 0
                yield

    def lower_bounds(self) -> Floats:
        """Per size, a bound on every subset that may still beat the incumbent."""
        vectors = self.records.vectors
        out_of_reach = vectors[-1, ~vectors[:-1].any(axis=0)]  # of a triangular factor, the full fit's residual
        bounds = np.full(len(self.records.bar), out_of_reach @ out_of_reach)
        return bounds if self.tree is None else np.maximum(bounds, self.tree.lower_bounds())


def _distinct(vectors: Floats, noise: Floats, free: Indices) -> Indices:
    """The free columns without zeros and multiples of earlier ones, each of which would double the tree."""
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    free = free[norms[free] > noise[free]]
    # Parallel columns have the same angle to any direction, so sorting by one makes them neighbours.
    cosines = (vectors @ np.random.default_rng(0).normal(size=vectors.shape[1]))[free] / norms[free]
    order = np.argsort(np.abs(cosines))
    columns, scales = free[order], np.copysign(norms[free], cosines)[order]
    differences = np.diff(vectors[columns] / scales[:, None], axis=0)
    tolerance = noise[columns] / norms[columns]
    starts = np.ones(len(columns), dtype=bool)
    starts[1:] = np.linalg.norm(differences, axis=1) > np.maximum(tolerance[1:], tolerance[:-1])
    return np.sort(np.minimum.reduceat(columns, np.flatnonzero(starts)))


def _select_forward(vectors: Floats, noise: Floats, max_size: int) -> Records:
    """The records of forward selection, which is exact for one column and at full rank."""
    rss, bar = np.full((2, max_size + 1), np.inf)
    records = Records(vectors, noise, np.zeros((max_size + 1, max_size), dtype=np.intp), rss, bar)
    projection = Projection(vectors, noise)
    chosen = np.zeros(max_size, dtype=np.intp)
    for size in range(max_size + 1):
        checkpoint()
        residual = projection.left[-1]
        record(chosen, size, residual @ residual, records.best, rss, bar)
        gradients, floor = projection.left[:-1] @ residual, projection.noise() ** 2
        if not (step := forward_step(gradients, projection.squares(), floor, residual @ residual, by_gradient=False)):
            bar[size:] = 0
            break
        if size < max_size:
            chosen[size] = step.best
            projection.add(step.best)
    bar[:2] = 0
    return records


def _greedy_order(records: Records) -> Indices:
    """The columns of the records from the smallest on, then all others."""
    members = [records.best[size, :size] for size in np.flatnonzero(np.isfinite(records.rss))]
    listed = np.concatenate([*members, np.arange(len(records.noise))])
    return listed[np.sort(np.unique(listed, return_index=True)[1])]
