"""One row set and one target under frozen L1 terms or bounds, with its warm start."""

import copy
from dataclasses import replace
from functools import partial

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.block import Block
from shrinkage.designs.rowset import RowSet
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.fits import Fits
from shrinkage.solvers.l1.coordinate_descent import solve_by_coordinate_descent
from shrinkage.solvers.l1.dual_newton import solve_by_dual_newton
from shrinkage.solvers.l1.exact import Goal, Solutions, solve_exactly

_NO_PINS = np.empty(0, np.intp), np.empty(0)


class Problem:
    def __init__(self, rowset: RowSet, target: int, terms: Terms, goal: Goal) -> None:
        self.rowset, self.target, self.terms, self.goal = rowset, target, terms, goal
        d = rowset.source.shape.columns
        self.yy = float(rowset.moments.squares[d + target])
        self.start = np.zeros(d)  # the latest solution
        self.lam = np.inf  # its strength
        self.gradient = np.empty(0)  # its gradient, where that is known
        self._pins: tuple[Indices, Floats] = _NO_PINS
        self._left: Floats | None = None  # the centred target less the pinned columns' fit

    def centred_target(self, block: Block) -> Floats:
        if self._left is not None:
            return self._left
        return block.targets(slice(None), self.rowset.moments.centre)[:, self.target]

    def pinned(self, block: Block, columns: Indices, values: Floats) -> "Problem":
        """The problem in the other columns, with these fixed at `values`."""
        if not len(columns):
            return self
        fitted = block.project(np.arange(block.n_rows), columns, self.rowset.moments.centre, values[:, None])[:, 0]
        rest, target = copy.copy(self), self.centred_target(block) - fitted
        rest._pins, rest._left = (columns, values), target
        rest.yy = float(self.rowset.selection.weights(block) @ target**2)
        return rest

    def factor(self, columns: Indices | None = None) -> Floats:
        """[A z] for some columns, as few rows."""
        pins, values = self._pins
        factor = self.rowset.factor(None if columns is None else np.concatenate([columns, pins]))
        end = factor.shape[1] - self.rowset.source.shape.targets
        size = end - len(pins)
        return np.column_stack([factor[:, :size], factor[:, end + self.target] - factor[:, size:end] @ values])

    def solve_on_gram(
        self, gram: Floats, xy: Floats, columns: Indices | None, lams: Floats, start: Floats
    ) -> Solutions:
        """Exactly, from the cross-products of some columns or of all."""
        terms = self.terms if columns is None else self.terms.at(columns)
        return solve_exactly(gram, xy, self.yy, partial(self.factor, columns), terms, lams, start, self.goal)

    def solve_by_descent(self, block: Block, columns: Indices, lams: Floats, start: Floats) -> Solutions:
        root = np.sqrt(self.rowset.selection.weights(block))
        data = *block.sparse_columns(columns, self.rowset.moments.centre, root), self.centred_target(block) * root, root
        norms, terms = self.rowset.norms[columns], self.terms.at(columns)
        return solve_by_coordinate_descent(*data, norms, terms, lams, start, self.goal)

    def solve_in_dual(self, block: Block, columns: Indices, lams: Floats, start: Floats) -> Solutions:
        weights = self.rowset.selection.weights(block)
        rows = weights.nonzero()[0]
        root = np.sqrt(weights[rows])
        dense = block.dense_columns(rows, columns, self.rowset.moments.centre) * root
        z = self.centred_target(block)[rows] * root
        return solve_by_dual_newton(dense, z, self.terms.at(columns), lams, start, self.goal)

    def as_fits(self, columns: Indices, solved: Solutions) -> Fits:
        target = slice(self.target, self.target + 1)
        fits = Fits.through_means(self.rowset, columns, solved.values[:, None], solved.gaps[:, None], target)
        refits = None if solved.refits is None else replace(fits, values=solved.refits[:, None])
        return replace(fits, refits=refits).compact()

    def accept(self, columns: Indices, solved: Solutions, lam: float) -> Fits:
        """Record solutions on some columns as final."""
        self.start, self.lam = np.zeros(len(self.start)), lam
        self.start[columns] = solved.values[-1]
        return self.as_fits(columns, solved)
