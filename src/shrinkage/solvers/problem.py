"""One sample and one target under a penalty with L1 terms or bounds, and where its path has got to."""

import copy
from functools import partial

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.block import Block
from shrinkage.designs.sample import Sample
from shrinkage.solvers.exact import WIDE_FOR_TURNS, Goal, Solutions, in_turns, solve_exactly
from shrinkage.solvers.fits import Fits
from shrinkage.solvers.penalty import Terms

# So few columns are always solved together and in order, and leaving out the unused ones would save nothing.
FEW = 32

_NO_PINS = np.empty(0, np.intp), np.empty(0)


class Problem:
    def __init__(self, sample: Sample, target: int, terms: Terms, goal: Goal, *, alone: bool = False) -> None:
        """`alone` says that no other problem is solved beside it."""
        self.sample, self.target, self.terms, self.goal, self.alone = sample, target, terms, goal, alone
        d = sample.source.shape.columns
        self.yy = float(sample.moments.squares[d + target])
        self.start = np.zeros(d)  # the latest solution
        self.lam = np.inf  # its strength
        self.gradient = np.empty(0)  # its gradient, where that is known
        self._pins: tuple[Indices, Floats] = _NO_PINS
        self._left: Floats | None = None  # what the pins leave of the centred target

    def centred_target(self, block: Block) -> Floats:
        if self._left is not None:
            return self._left
        return block.targets(slice(None), self.sample.moments.centre)[:, self.target]

    def pinned(self, block: Block, columns: Indices, values: Floats) -> "Problem":
        """What is left to the other columns once these have `values`."""
        if not len(columns):
            return self
        fitted = block.project(np.arange(block.n_rows), columns, self.sample.moments.centre, values[:, None])[:, 0]
        rest, target = copy.copy(self), self.centred_target(block) - fitted
        rest._pins, rest._left = (columns, values), target
        rest.yy = float(self.sample.selection.weights(block) @ target**2)
        return rest

    def factor(self, columns: Indices | None = None) -> Floats:
        """[A z] for some columns, as few rows."""
        pins, values = self._pins
        factor = self.sample.factor(None if columns is None else np.concatenate([columns, pins]))
        end = factor.shape[1] - self.sample.source.shape.targets
        size = end - len(pins)
        return np.column_stack([factor[:, :size], factor[:, end + self.target] - factor[:, size:end] @ values])

    def solve(self, gram: Floats, xy: Floats, columns: Indices | None, lams: Floats, start: Floats) -> Solutions:
        """Exactly, from the products of some columns or of all."""
        terms, factor = self.terms if columns is None else self.terms.at(columns), partial(self.factor, columns)
        # The lasso spends its time on the factor, which both threads would need.
        shared = self.alone and len(xy) >= WIDE_FOR_TURNS and bool(terms.l2.any())
        return in_turns(
            lambda some: solve_exactly(gram, xy, self.yy, factor, terms, some, start, self.goal),
            lams,
            worthwhile=shared,
        )

    def accept(self, columns: Indices, solved: Solutions, lam: float) -> Fits:
        """Record solutions on some columns as final."""
        self.start, self.lam = np.zeros(len(self.start)), lam
        self.start[columns] = solved.values[-1]
        values, refits = solved.values, solved.refits
        if len(self.start) > FEW:
            used = values.any(axis=0) if refits is None else values.any(axis=0) | refits.any(axis=0)
            kept = np.flatnonzero(used)[columns[used].argsort()]
            columns, values, refits = columns[kept], values.take(kept, 1), refits if refits is None else refits[:, kept]
        return Fits(columns, values[:, None], solved.gaps[:, None], refits=None if refits is None else refits[:, None])
