"""Forward stepwise selection and orthogonal matching pursuit, by updating a Cholesky factor a row at a time.

`forward_step.py` chooses each column. A step needs only the chosen column's row of the
Gram matrix: from the summaries on tall data, and otherwise from a pass, which all row sets share and which also
brings the rows of the runners-up. A row set whose cross-products lose too many digits is done again on a root factor.

With only a few hundred rows the runners-up change at every step, so each column that is added costs a pass.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dtrtri

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.rowset import RowSet, prepare
from shrinkage.designs.source import Source
from shrinkage.display.progress import task
from shrinkage.runtime.compiler import kernel
from shrinkage.runtime.memory import require_memory
from shrinkage.runtime.threads import checkpoint, parallel_map
from shrinkage.solvers.fits import Fits
from shrinkage.solvers.l1.active_factor import subtract_rows
from shrinkage.solvers.spectrum import TRUSTED_CONDITION
from shrinkage.solvers.subsets.forward_step import Step, forward_step
from shrinkage.solvers.subsets.gram_rows import BATCH_NUMBERS, gram_rows
from shrinkage.solvers.subsets.projection import LEAST_NOISE, Projection

# Cross-products cannot tell squares below this share of a column's from zero.
GRAM_FLOOR = 1e-12
# Below this share of y's squares, a residual found from cross-products has under six digits.
TRUSTED_RESIDUAL = 1e-10
# A root factor that costs fewer multiply-adds is worth making just to check that a column is dependent.
CHEAP_FACTOR = 2e6
# Wide data is copied into a root factor only up to this many numbers.
LARGEST_WIDE_FACTOR = 2e7
# Sparse data only up to this many, or this many for each that it stores.
LARGEST_SPARSE_FACTOR = 2e5
SPARSE_GROWTH = 4
# A pass takes little longer for this many rows than for one. Those of so many passes are kept.
ROWS_PER_PASS, KEPT_PASSES = 16, 4
# With fewer rows of data, each step changes the order of the runners-up.
STEADY_ROWS = 400
# Every size is tried among up to this many columns. Among more, a search starts with few sizes.
ALL_SIZES = 100
FIRST_SIZES = 20


@dataclass(frozen=True)
class Subsets:
    """One row set's least-squares fits, from the forced columns alone to ever more beyond them."""

    columns: Sequence[Indices]
    fits: Fits  # one strength for each subset
    rss: Floats
    lower_bound: Floats | None = None  # of an exact search: no subset of that size has a lower `rss`
    forced_groups: int | None = None  # where sizes count groups
    ranks: Indices | None = None  # of each subset, in that case

    @property
    def first_size(self) -> int:
        return len(self.columns[0]) if self.forced_groups is None else self.forced_groups

    @property
    def degrees(self) -> Indices:
        """The coefficients that each subset fits."""
        return self.first_size + np.arange(len(self.rss)) if self.ranks is None else self.ranks


class GramSteps:
    """One row set's selection so far, from cross-products."""

    def __init__(self, rowset: RowSet, forced: Indices, *, pursuit: bool) -> None:
        moments = rowset.moments
        self.rowset, self.forced, self.pursuit = rowset, forced, pursuit
        lengths = np.sqrt(moments.squares)
        self.lengths = np.where(lengths > 0, lengths, 1)
        noise = np.append(rowset.noise, 50 * np.spacing(lengths[-1]) + _stored_rounding(rowset))
        self.noise = np.maximum(noise / self.lengths, LEAST_NOISE)
        self.floor = np.maximum(self.noise**2, GRAM_FLOOR)
        self.left = np.append(rowset.varies, lengths[-1] > noise[-1]).astype(float)  # y's entry is last
        self.gradients = np.empty(0)
        self.order: list[int] = []
        self.rows = np.empty((0, len(lengths)))
        self.rss = [float(self.left[-1])]
        self.fetched: dict[int, Floats] = {}  # rows of the Gram matrix that may be needed soon
        self._gains = np.empty(0)
        self._waiting = list(forced)
        self._base = 0  # how many forced columns are independent
        self._doubtful = False
        self._most_rank = moments.rows - rowset.intercept

    def next_column(self, most: int) -> int | None:
        """The column to add, or None once there are `most` beyond the forced ones or none can help."""
        room = len(self.order) < self._most_rank
        while self._waiting and room:
            column = int(self._waiting.pop(0))
            if self.left[column] > self.floor[column]:
                self._base += 1
                return column
        if not room or len(self.order) - self._base >= most or self.left[-1] <= self.floor[-1]:
            return None
        # With one degree of freedom left every column fits exactly, and pursuit takes the one that does it most stably.
        by_gradient = self.pursuit or len(self.order) + 1 == self._most_rank
        step = forward_step(self.gradients, self.left, self.floor, self.left[-1], by_gradient=by_gradient)
        if step is None:
            return None
        self._gains = step.gains
        return self._break_tie(step)

    def _break_tie(self, step: Step) -> int:
        """Cross-products are too inexact to break a tie, so they keep the first column and may ask for a QR check."""
        self._doubtful |= step.best != step.first
        return step.first

    def worth_fetching(self, column: int, count: int) -> list[int]:
        """`column`, and others that are likely to follow it, `count` at most. Unlikely ones' rows are dropped."""
        likely = [int(j) for j in self._waiting[:count]]
        if count > 1 and not likely and (size := min(KEPT_PASSES * count, len(self._gains))):
            best = np.argpartition(self._gains, -size)[-size:]
            likely = best[np.argsort(-self._gains[best])].tolist()
        self.fetched = {j: self.fetched[j] for j in likely if j in self.fetched}
        return [column, *(j for j in likely if j != column and j not in self.fetched)][:count]

    def add_fetched(self, column: int | None, most: int) -> int | None:
        """Add `column` and those that follow, up to the first whose row is missing, which is returned."""
        while column is not None and column in self.fetched:
            self.add(column, self.fetched.pop(column))
            column = self.next_column(most)
        return column

    def start(self, products: Floats) -> None:
        """Take the products of y with all of [X y]."""
        self.gradients = products[:-1] / self.lengths[:-1] / self.lengths[-1]

    def add(self, column: int, products: Floats) -> None:
        """Take the products of `column` with all of [X y]."""
        _eliminate(products, self.lengths, column, self._grown(), self.left, self.gradients)
        self._append(column)

    def _grown(self) -> Floats:
        """The factor, with a last row to fill."""
        if (k := len(self.order)) == len(self.rows):
            self.rows = np.concatenate([self.rows, np.empty((max(16, k // 2), len(self.left)))])
        return self.rows[: k + 1]

    def _append(self, column: int) -> None:
        self.left[column] = 0
        self.order.append(column)
        self.rss.append(max(float(self.left[-1]), 0.0) * (len(self.order) < self._most_rank))

    def lost_digits(self) -> bool:
        k, shape = len(self.order), self.rowset.source.shape
        if not k or self._doubtful:
            return self._doubtful
        inverse, singular = dtrtri(np.triu(self.rows[:k, self.order]))
        if singular or not np.einsum("ij,ij->i", inverse, inverse).max() < TRUSTED_CONDITION:
            return True
        if self.rss[min(k, self._most_rank - 1)] < TRUSTED_RESIDUAL:
            return True
        dependent = np.count_nonzero(self.rowset.varies & (self.left <= self.floor)[:-1]) > k
        return bool(dependent and k < self._most_rank and shape.rows * shape.columns**2 < CHEAP_FACTOR)

    def subsets(self) -> Subsets:
        order, base = np.array(self.order, np.intp), self._base
        k = len(order)
        loadings = np.triu(np.broadcast_to(self.rows[:k, -1:], (k, k + 1)), 1)[:, base:]
        coefs = solve_triangular(self.rows[:k, order], loadings, check_finite=False) if k else loadings
        values = (coefs.T * (self.lengths[-1] / self.lengths[order])).take(np.argsort(order), axis=1)
        entered = np.concatenate([self.forced, order[base:]])
        columns = [entered[: len(self.forced) + size] for size in range(len(values))]
        rss = np.array(self.rss[base:]) * self.rowset.moments.squares[-1]
        return Subsets(columns, Fits.through_means(self.rowset, np.sort(order), values[:, None]), rss)


class QRSteps(GramSteps):
    """The same from a root factor of [X[:, columns] y]. Other columns are never chosen."""

    def __init__(self, rowset: RowSet, forced: Indices, factor: Floats, columns: Indices, *, pursuit: bool) -> None:
        super().__init__(rowset, forced, pursuit=pursuit)
        self._places = np.append(columns, len(self.left) - 1)
        scales = self.left[self._places] / self.lengths[self._places]
        self._projection = Projection(np.ascontiguousarray((factor * scales).T), self.noise[columns])
        self.left, self.gradients, self.floor = 0 * self.left, np.zeros(len(self.left) - 1), self.noise**2
        self._refresh()

    def advance(self, most: int) -> "QRSteps":
        while (column := self.next_column(most)) is not None:
            checkpoint()
            (row := self._grown()[-1])[:] = 0
            row[self._places] = self._projection.add(int(np.searchsorted(self._places, column)))
            self._refresh()
            self._append(column)
        return self

    def _break_tie(self, step: Step) -> int:
        return step.best

    def _refresh(self) -> None:
        left, columns = self._projection.left, self._places[:-1]
        self.left[self._places] = np.einsum("ij,ij->i", left, left)
        self.gradients[columns], self.floor[columns] = left[:-1] @ left[-1], self._projection.noise() ** 2


@kernel
def _eliminate(products: Floats, lengths: Floats, column: int, rows: Floats, left: Floats, gradients: Floats) -> None:
    """Fill the factor's last row, and take it from what is left of each column."""
    k, row, root = len(rows) - 1, rows[-1], np.sqrt(left[column])
    weights = np.empty(k)
    for i in range(k):
        weights[i] = rows[i, column]
    for j in range(len(row)):
        row[j] = products[j] / lengths[j] / lengths[column]
    subtract_rows(rows, weights, row, row, np.empty(k, np.intp))
    for j in range(len(row)):
        row[j] /= root
        left[j] -= row[j] ** 2
    for j in range(len(gradients)):
        gradients[j] -= row[-1] * row[j]


def _stored_rounding(rowset: RowSet) -> float:
    """The length of the rounding that y's offset leaves in it."""
    return float(np.spacing(abs(rowset.moments.centre[0, -1])) * rowset.moments.weight**0.5)


class GreedySolver:
    """Selects in every row set, each time from where it last stopped. The row sets have been prepared."""

    def __init__(self, rowsets: Sequence[RowSet], forced: Indices, *, pursuit: bool) -> None:
        self._rowsets, self._summarized = rowsets, rowsets[0].design.has_cross
        prepare(rowsets, cross=self._summarized)
        self._steps = [GramSteps(rowset, forced, pursuit=pursuit) for rowset in rowsets]

    def first_sizes(self) -> int:
        """How many columns to add before looking at the errors."""
        free = len(self._rowsets[0].norms) - len(self._steps[0].forced)
        return free if free <= ALL_SIZES else FIRST_SIZES

    def solve(self, most: int) -> list[Subsets]:
        """Each row set's subsets with up to `most` columns beyond the forced ones."""
        source, count = self._rowsets[0].source, len(self._rowsets)
        d = source.shape.columns
        size = min(most + len(self._steps[0].forced), source.shape.rows)
        require_memory(1.5 * count * size * (d + 2 * size), f"Selecting {size:,} of {d:,} columns")
        quick = [steps for steps in self._steps if not isinstance(steps, QRSteps)]
        if self._summarized:
            parallel_map(lambda steps: _from_summary(steps, most), quick, count * d * d * 10 * (d > 500))
        elif quick:
            self._by_passes(quick, most)
        return [self._checked(index, most) for index in range(count)]

    def _by_passes(self, going: list[GramSteps], most: int) -> None:
        whole, d = self._rowsets[0], self._rowsets[0].source.shape.columns
        if not len(going[0].gradients):
            for steps, products in zip(going, gram_rows(whole, [(s.rowset, d) for s in going]), strict=True):
                steps.start(products)
        count = max(1, min(ROWS_PER_PASS, BATCH_NUMBERS // d) // len(going)) if whole.moments.rows >= STEADY_ROWS else 1
        with task("Adding columns", most - len(going[0].order) + len(going[0].forced)) as advance:
            picks = [(steps, j) for steps in going if (j := steps.next_column(most)) is not None]
            while picks:
                checkpoint()
                wanted = [(steps, each) for steps, j in picks for each in steps.worth_fetching(j, count)]
                rows = gram_rows(whole, [(steps.rowset, j) for steps, j in wanted])
                for (steps, j), products in zip(wanted, rows, strict=True):
                    steps.fetched[j] = products.copy()
                before = len(going[0].order)
                picks = [(steps, j) for steps, first in picks if (j := steps.add_fetched(first, most)) is not None]
                advance(len(going[0].order) - before)

    def _checked(self, index: int, most: int) -> Subsets:
        steps, rowset = self._steps[index], self._rowsets[index]
        if not isinstance(steps, QRSteps):
            if not steps.lost_digits():
                return steps.subsets()
            shape = rowset.source.shape
            if not self._summarized and shape.rows * shape.columns > _largest_factor(rowset.source):
                return self._refitted(steps)
            everything = np.arange(shape.columns)
            steps = QRSteps(rowset, steps.forced, rowset.factor(), everything, pursuit=steps.pursuit)
            self._steps[index] = steps
        return steps.advance(most).subsets()

    @staticmethod
    def _refitted(steps: GramSteps) -> Subsets:
        """Data too large to factor keeps its choice of columns, and only those are factored."""
        columns = np.sort(steps.order)
        by_svd = QRSteps(steps.rowset, steps.forced, steps.rowset.factor(columns), columns, pursuit=steps.pursuit)
        return by_svd.advance(len(columns)).subsets()


def _largest_factor(source: Source) -> float:
    if not source.shape.sparse:
        return LARGEST_WIDE_FACTOR
    stored = 0 if source.block is None else source.block.X.size
    return float(np.clip(SPARSE_GROWTH * stored, LARGEST_SPARSE_FACTOR, LARGEST_WIDE_FACTOR))


def _from_summary(steps: GramSteps, most: int) -> None:
    cross = steps.rowset.cross()
    if not len(steps.gradients):
        steps.start(cross[-1])
    while (column := steps.next_column(most)) is not None:
        checkpoint()
        steps.add(column, cross[column])
