"""Best-subset selection on several row sets under one time limit, with the least-squares fit of each subset found."""

import math
import time
from collections.abc import Sequence

import numpy as np
from scipy.linalg.lapack import dgels

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.rowset import RowSet
from shrinkage.display.progress import task
from shrinkage.runtime.threads import interruptible, parallel_map, thread_count
from shrinkage.solvers.fits import Fits
from shrinkage.solvers.subsets.best_subset import BestSubsets, best_subsets
from shrinkage.solvers.subsets.greedy import QRSteps, Subsets
from shrinkage.solvers.subsets.scan import scan_work

# The whole row set's search is the one that is reported, so it may use this share of the time, and folds the rest.
WHOLE_SHARE = 1 / 3
# Columns are plainly independent while each keeps this many times the largest relative noise among them.
CLEAR_OF_NOISE = 1e6
# Every size is tried among up to this many columns. Among more, a search starts with the sizes that are quick to scan.
ALL_SIZES = 60
QUICKLY_SCANNED = 2e8  # arithmetic steps


class ExactSolver:
    def __init__(self, rowsets: Sequence[RowSet], forced: Indices, time_limit: float | None) -> None:
        self._rowsets, self._forced = rowsets, forced
        self._deadline = math.inf if time_limit is None else time.monotonic() + time_limit
        self._most_proven: int | None = None
        self._found: dict[RowSet, BestSubsets] = {}

    def first_sizes(self) -> int:
        """How many columns to add before looking at the errors."""
        whole, everything = self._rowsets[0], np.arange(len(self._rowsets[0].norms))
        free = len(everything) - len(self._forced)
        rows = min(len(everything), int(max(whole.weight, whole.moments.rows)) + 1)
        few = next((size for size in range(2, free) if scan_work(free, rows, size + 1) > QUICKLY_SCANNED), free)
        if few == free:
            return free
        if free > ALL_SIZES:
            saturated = whole.moments.rows <= len(everything)
        else:
            steps = QRSteps(whole, self._forced, whole.factor(), everything, pursuit=False).advance(free)
            saturated = len(steps.order) < len(everything) and steps.rss[-1] <= steps.floor[-1]
        # Where fewer columns than all fit y exactly, large subsets bound nothing, so only scans can prove.
        self._most_proven = few if saturated else None
        return few if saturated or free > ALL_SIZES else free

    def solve(self, most: int) -> list[Subsets]:
        """Each row set's best subsets with up to `most` columns beyond the forced ones."""
        count, work = len(self._rowsets), 2.0 ** min(len(self._rowsets[0].norms), 99)
        self._rowsets[0].design.factors(None)  # on all threads, before each takes a row set
        threads = thread_count(work)
        with task("Searching subsets", count) as advance:

            def of_rowset(index: int) -> Subsets:
                share = 1 / math.ceil((count - index) / threads)
                found = self._search(self._rowsets[index], most, share if index else max(share, WHOLE_SHARE))
                advance(1)
                return found

            # A search may be long however small the data, so it is always watched for Ctrl-C.
            found = interruptible(lambda: parallel_map(of_rowset, range(count), work), work)
        if self._most_proven is not None:
            self._most_proven = 0  # The scans are done, and a wider search need not repeat them.
        return found

    def _search(self, rowset: RowSet, most: int, share: float) -> Subsets:
        factor = rowset.factor()
        limit = share * (self._deadline - time.monotonic())
        found = best_subsets(
            factor,
            max_size=most,
            forced=self._forced,
            noise=rowset.noise,
            time_limit=limit,
            most_proven=self._most_proven,
        )
        found = self._found[rowset] = found.improved_by(self._found[rowset]) if rowset in self._found else found
        used = np.unique(np.concatenate(found.columns))
        values = np.zeros((len(found.columns), 1, len(used)))
        for row, columns in zip(values, found.columns, strict=True):
            row[0, np.searchsorted(used, columns)] = self._fit(rowset, factor, columns)
        return Subsets(found.columns, Fits.through_means(rowset, used, values), found.rss, found.lower_bound)

    def _fit(self, rowset: RowSet, factor: Floats, columns: Indices) -> Floats:
        """Least squares on some columns. One that depends on the forced or earlier ones gets no coefficient."""
        k, norms = len(columns), rowset.norms[columns]
        if 0 < k <= len(factor) and rowset.varies[columns].all():
            triangle, solution, _ = dgels(factor[:, columns], factor[:, -1])
            if (np.abs(triangle.diagonal()) / norms).min() > CLEAR_OF_NOISE * (rowset.noise[columns] / norms).max():
                return np.asarray(solution[:k])
        order = np.concatenate([self._forced, np.setdiff1d(columns, self._forced)])
        steps = QRSteps(rowset, order, factor[:, np.append(columns, -1)], columns, pursuit=False)
        return np.asarray(steps.advance(0).subsets().fits.dense()[0, 0, columns])
