"""Automatic grids of strengths. They are made from the data's scales, so units change nothing, and never from the
number of rows, so weights equal repeats."""

from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.designs.sample import Sample
from shrinkage.solvers.penalty import Penalty
from shrinkage.solvers.piecewise import PiecewiseSolver

POINTS = 100
# An L1 grid falls from the strength at which the first column enters by this ratio. With very many columns the
# deep end is costly and seldom the best, so it is left to extension.
DEPTH, SHALLOW_DEPTH, MANY_COLUMNS = 1e-4, 1e-2, 1000
# As glmnet does, an elastic net nearer to ridge than this starts its grid where this l1_ratio would.
LEAST_L1_RATIO = 1e-3
# A ridge grid runs between these multiples of the total variance, in the penalty's units.
RIDGE_TOP, RIDGE_BOTTOM = 10.0, 1e-6
# Either grid goes on to this share of the strength that matters to the column of smallest scale.
BELOW_SMALLEST = 1e-2
# An open edge is extended by this share of the grid's length at a time, up to this factor beyond the first grid.
EXTENSION = 0.25
LIMIT = 1e6

_STEPS = np.linspace(0, 1, POINTS)


@dataclass(frozen=True)
class Grid:
    lams: Floats  # falling
    floor: float = np.inf  # extension stops here
    ceiling: float = 0.0

    def extension(self, edge: float, *, upward: bool) -> Floats:
        """More values beyond `edge` at the grid's own spacing, falling. Empty at the limit."""
        if edge >= self.ceiling if upward else edge <= self.floor:
            return np.empty(0)
        steps = (self.lams[1] / self.lams[0]) ** np.arange(1, int(EXTENSION * POINTS) + 1)
        more: Floats = (edge / steps)[::-1] if upward else edge * steps
        return more[more <= self.ceiling] if upward else more[more >= self.floor]


def _between(top: float, bottom: float, *, open_top: bool) -> Grid:
    return Grid(top * (bottom / top) ** _STEPS, bottom / LIMIT, top * LIMIT if open_top else 0.0)


def ridge_grid(sample: Sample, penalty: Penalty) -> Grid:
    terms = penalty.terms(sample)
    l2 = terms.l2 if penalty.matrix is None else sample.moments.weight * (penalty.matrix**2).sum(axis=0)
    held = (l2 > 0) & terms.movable & sample.varies
    variances = sample.norms[held] ** 2 / l2[held] if held.any() else np.ones(1)
    total = float(variances.sum())
    return _between(RIDGE_TOP * total, min(RIDGE_BOTTOM * total, BELOW_SMALLEST * variances.min()), open_top=True)


def l1_grid(solver: PiecewiseSolver, *, per_target: bool) -> Grid:
    sample, penalty = solver.samples[0], solver.penalty
    ratio = max(penalty.l1_ratio, LEAST_L1_RATIO)
    terms = Penalty(1.0, penalty.standardize, penalty.weights).terms(sample)
    held = terms.movable & (terms.l1 > 0)
    l1 = ratio * terms.l1[held]
    tops = (solver.entry_pulls()[:, held] / l1).max(axis=1, initial=0)
    if not tops.any():  # Nothing ever enters, so any grid will do.
        return _between(1.0, DEPTH, open_top=False)
    depth, reach = SHALLOW_DEPTH, sample.norms[held] / l1
    if len(held) <= MANY_COLUMNS:
        depth = min(DEPTH, BELOW_SMALLEST * reach.min() / reach.max())
    least = tops[tops > 0].min() if per_target else tops.max()
    return _between(float(tops.max()), float(least * depth), open_top=penalty.l1_ratio < LEAST_L1_RATIO)
