"""One sample and one target under a penalty with L1 terms or bounds, and where its path has got to."""

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.design import Sample
from shrinkage.solvers.exact import Goal, Solutions
from shrinkage.solvers.fits import Fits
from shrinkage.solvers.penalty import Terms

# So few columns are always solved together and in order, and leaving out the unused ones would save nothing.
FEW = 32


class Problem:
    def __init__(self, sample: Sample, target: int, terms: Terms, goal: Goal) -> None:
        self.sample, self.target, self.terms, self.goal = sample, target, terms, goal
        d = sample.source.shape.columns
        self.yy = float(sample.moments.squares[d + target])
        self.start = np.zeros(d)  # the latest solution
        self.lam = np.inf  # its strength
        self.gradient = np.empty(0)  # its gradient, where that is known

    def factor(self, columns: Indices | None = None) -> Floats:
        """[A z] for some columns, as few rows."""
        factor = self.sample.factor(columns)
        size = factor.shape[1] - self.sample.source.shape.targets
        return factor[:, np.r_[:size, size + self.target]]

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
