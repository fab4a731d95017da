"""Automatic grids of strengths. They are made from the data's scales, so units change nothing, and never from the
number of rows, so weights equal repeats."""

from dataclasses import dataclass, replace

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.designs.rowset import RowSet
from shrinkage.penalties.elastic_net import Penalty
from shrinkage.solvers.base import PathSolver

POINTS = 100
# An L1 grid falls from the strength at which the first column enters by this ratio. With very many columns the
# deep end is costly and seldom the best, so it starts out shorter, and may be extended just as far.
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

# Under other losses: rows for each coefficient that make the whole grid worth solving at once; the stride through
# ridge's smooth curve where conjugate gradients solve each strength; and the grid's `plateau`.
ROWS_FOR_WHOLE_GRID, RIDGE_STRIDE, PLATEAU = 50, 3, 1e-5

_STEPS = np.linspace(0, 1, POINTS)


@dataclass(frozen=True)
class Grid:
    lams: Floats  # falling
    floor: float = np.inf  # extension stops here
    ceiling: float = 0.0
    plateau: float = 0.0  # a last step that gains less than this share of the first error is no reason to go on

    def extension(self, edge: float, *, upward: bool) -> Floats:
        """More values beyond `edge` at the grid's own spacing, falling. Empty at the limit."""
        if edge >= self.ceiling if upward else edge <= self.floor:
            return np.empty(0)
        steps = (self.lams[1] / self.lams[0]) ** np.arange(1, int(EXTENSION * len(self.lams)) + 1)
        more: Floats = (edge / steps)[::-1] if upward else edge * steps
        return more[more <= self.ceiling] if upward else more[more >= self.floor]


def _between(top: float, bottom: float, *, open_top: bool) -> Grid:
    return Grid(top * (bottom / top) ** _STEPS, bottom / LIMIT, top * LIMIT if open_top else 0.0)


def ridge_grid(rowset: RowSet, penalty: Penalty) -> Grid:
    terms = penalty.terms(rowset)
    l2 = terms.l2 if penalty.matrix is None else rowset.moments.weight * (penalty.matrix**2).sum(axis=0)
    penalized = (l2 > 0) & terms.movable & rowset.varies
    variances = rowset.norms[penalized] ** 2 / l2[penalized] if penalized.any() else np.ones(1)
    total = float(variances.sum())
    return _between(RIDGE_TOP * total, min(RIDGE_BOTTOM * total, BELOW_SMALLEST * variances.min()), open_top=True)


def l1_grid(solver: PathSolver, *, per_target: bool) -> Grid:
    rowset, penalty = solver.rowsets[0], solver.penalty
    ratio = max(penalty.l1_ratio, LEAST_L1_RATIO)
    terms = replace(penalty, l1_ratio=1.0, toward=None, bounds=None, matrix=None).terms(rowset)
    penalized = terms.movable & (terms.l1 > 0)
    l1 = ratio * terms.l1[penalized]
    tops = (solver.gradient_at_lam_max()[:, penalized] / l1).max(axis=1, initial=0)
    if not tops.any():  # Nothing ever enters, so any grid will do.
        return _between(1.0, DEPTH, open_top=False)
    reach, least = rowset.norms[penalized] / l1, tops[tops > 0].min() if per_target else tops.max()
    bottom = float(least * min(DEPTH, BELOW_SMALLEST * reach.min() / reach.max()))
    end = bottom if len(penalized) <= MANY_COLUMNS else float(least * SHALLOW_DEPTH)
    grid = _between(float(tops.max()), end, open_top=penalty.l1_ratio < LEAST_L1_RATIO)
    if penalty.l1_ratio < 1 and not penalty.standardize:  # With y in large units, the quadratic term fades last.
        bottom = min(bottom, float(ridge_grid(rowset, replace(penalty, l1_ratio=0.0)).lams[-1]))
    return replace(grid, floor=bottom / LIMIT)


def automatic_grid(solver: PathSolver, *, per_target: bool = False) -> Grid:
    penalty = solver.penalty
    if not penalty.is_ridge:
        return l1_grid(solver, per_target=per_target)
    grid, curvature = ridge_grid(solver.whole, penalty), solver.null_curvature()
    return Grid(grid.lams * curvature, grid.floor * curvature, grid.ceiling * curvature)


def search_grid(solver: PathSolver, *, per_target: bool) -> Grid:
    """Where tuning starts. Newton's method pays for each strength, most of all for weak ones on few rows."""
    grid, loss = automatic_grid(solver, per_target=per_target), solver.plan.job.loss
    if loss is None:
        return grid
    lams = grid.lams[:: RIDGE_STRIDE if solver.plan.coarse_grid else 1]
    tall = solver.whole.moments.rows >= ROWS_FOR_WHOLE_GRID * loss.outputs * len(solver.whole.norms)
    return replace(grid, lams=lams if tall else lams[: len(lams) // 2], plateau=PLATEAU)
