"""Huber's threshold: 1.345 robust standard deviations of a pilot fit's residuals.

It does not depend on lam, so one convex objective holds along the path and in every fold. With enough rows the pilot
is the unpenalized Huber fit, repeated until the threshold is that of its own residuals, as in MASS's `rlm`. Otherwise
residuals would shrink to nothing, so held-out ones are taken, at the strength that makes them least.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.designs.rowset import RowSet, reweighted
from shrinkage.losses.huber import Huber
from shrinkage.penalties.elastic_net import Penalty
from shrinkage.solvers.newton.path import NewtonSolver
from shrinkage.solvers.plan import Job
from shrinkage.solvers.routing import plan
from shrinkage.tuning.deviance import DevianceScorer
from shrinkage.tuning.folds import Folds, make_folds, no_folds
from shrinkage.tuning.grids import automatic_grid

EFFICIENT = 1.345  # which loses 5% of least squares' efficiency on normal noise
NORMAL_MAD = 0.6744897501960817
ROWS_PER_COLUMN, MOST_COLUMNS = 3, 500
MOST_FITS, SETTLED = 50, 1e-6
# Where most residuals are zero, the scale stays above this share of the target's own.
LEAST_SHARE = 1e-4
# The penalized pilot weakens lam by this ratio at a time, until so many steps have not helped.
STEP, PATIENCE = 0.3, 3
FOLDS, ROWS_FOR_ONE_FOLD = 5, 1000


def robust_scale(residuals: Floats, weights: Floats) -> float:
    """The median size over that of a standard normal."""
    sizes = np.abs(residuals)
    if weights.min() == weights.max():
        return float(np.median(sizes) / NORMAL_MAD)
    order = np.argsort(sizes)
    reached = np.cumsum(weights[order]) / weights.sum()
    return float(sizes[order][np.searchsorted(reached, [0.5 - 1e-12, 0.5 + 1e-12])].mean() / NORMAL_MAD)


def huber_threshold(whole: RowSet, penalty: Penalty, seed: int) -> float:
    shape = whole.source.shape
    source = whole.source.map(partial(reweighted, whole.selection), shape)
    sample = source.sample()
    y, weights = sample.block.Y[:, 0], sample.block.weights
    apart = y - np.median(y[weights > 0])
    if not (differs := (apart != 0) & (weights > 0)).any():
        return 1.0
    scale = robust_scale(apart[differs], weights[differs])
    rows = np.count_nonzero(weights)
    if (rows >= ROWS_PER_COLUMN * (shape.columns + 1) and shape.columns <= MOST_COLUMNS) or rows < FOLDS:
        folds = no_folds(sample).adapted(intercept=whole.intercept, shift=None)
        return EFFICIENT * _own_scale(folds, scale)
    folds = make_folds(sample if source.block is None else source, None if shape.keyed else FOLDS, seed).usable()
    folds = folds.only([0]) if shape.rows > ROWS_FOR_ONE_FOLD else folds
    return EFFICIENT * _held_out_scale(folds.adapted(intercept=whole.intercept, shift=None), penalty, scale)


def _solver(rowsets: Sequence[RowSet], penalty: Penalty, scale: float, tol: float) -> NewtonSolver:
    return NewtonSolver(rowsets, penalty, plan(rowsets, penalty, Job(tol=tol, loss=Huber(EFFICIENT * scale))))


def _own_scale(folds: Folds, scale: float) -> float:
    solver, least = _solver(folds.rowsets, Penalty(0.0, True), scale, SETTLED / 10), LEAST_SHARE * scale
    scorer = DevianceScorer(replace(folds, tests=folds.rowsets), solver)
    for _ in range(MOST_FITS):
        residuals, weights = scorer.residuals(np.zeros(1), solver.solve(np.zeros(1)))
        earlier, scale = scale, max(robust_scale(residuals[:, 0], weights), least)
        if abs(scale - earlier) <= SETTLED * scale:
            break
        solver.change_loss(Huber(EFFICIENT * scale))
    return scale


def _held_out_scale(folds: Folds, penalty: Penalty, scale: float) -> float:
    solver, least, idle = _solver(folds.trains, penalty, scale, 1e-2), LEAST_SHARE * scale, 0
    scorer, lam = DevianceScorer(folds, solver), automatic_grid(solver).lams[:1]
    lam = np.minimum(lam, 10) if penalty.is_ridge and penalty.standardize else lam
    for _ in range(MOST_FITS):
        residuals, weights = scorer.residuals(lam, solver.solve(lam := lam * STEP))
        found = max(robust_scale(residuals[:, 0], weights), least)
        idle, scale = 0 if found < 0.98 * scale else idle + 1, min(scale, found)
        if idle == PATIENCE:
            break
        solver.change_loss(Huber(EFFICIENT * scale))
    return scale
