"""Any linear predictor, whatever made it, as `Fits` to be scored. A `beta` is d coefficients and the intercept."""

from collections.abc import Sequence

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.designs.rowset import RowSet
from shrinkage.losses.base import Loss
from shrinkage.runtime.arithmetic import EPSILON
from shrinkage.solvers.fits import Fits
from shrinkage.tuning.deviance import mean_deviances
from shrinkage.tuning.errors import mean_squared_errors
from shrinkage.tuning.folds import Folds

# An intercept within this many roundings of the one that passes through the means is taken to be that one.
ROUNDINGS = 8


def as_fits(beta: Floats, train: RowSet) -> Fits:
    fits = _through_means(beta, train)
    apart, centre = float(beta[-1] - fits.intercepts()[0, 0]), train.moments.centre[0]
    size = abs(centre[-1]) + np.abs(centre[fits.columns]) @ np.abs(beta[fits.columns])
    fits.levels[1] += apart if abs(apart) > ROUNDINGS * EPSILON * size else 0.0
    return fits


def height(beta: Floats, train: RowSet) -> float:
    """How far above the row set's centre the predictor passes."""
    return float(as_fits(beta, train).levels[1, 0, 0] - train.moments.centre[1, -1])


def blend(weights: Floats, betas: Floats) -> Floats:
    """What `weights` (the last is a constant) make of `betas` (members, d + 1)."""
    beta = weights[:-1] @ betas
    beta[-1] += weights[-1]
    return np.asarray(beta)


def blended_fits(weights: Floats, betas: Floats, train: RowSet) -> Fits:
    """The blend's height comes from the members' own, because an intercept far from the data has lost its digits."""
    mean, fits = train.moments.centre[0, -1], _through_means(blend(weights, betas), train)
    above = weights[:-1] @ [height(beta, train) for beta in betas] + weights[-1] + (weights[:-1].sum() - 1) * mean
    fits.levels[1] += above if abs(above) > ROUNDINGS * EPSILON * abs(mean) else 0.0
    return fits


def _through_means(beta: Floats, train: RowSet) -> Fits:
    columns = np.flatnonzero(beta[:-1])
    return Fits.through_means(train, columns, beta[None, None, columns])


def beta_errors(betas: Floats, trains: Sequence[RowSet], tests: Sequence[RowSet]) -> Floats:
    """Mean squared errors (..., folds) of betas (..., folds, d + 1), from one pass at most."""
    flat = betas.reshape(-1, len(trains), betas.shape[-1])
    fits = [as_fits(*each) for some in flat for each in zip(some, trains, strict=True)]
    return mean_squared_errors(fits, list(tests) * len(flat)).reshape(betas.shape[:-1])


def side_by_side(betas: Floats, whole: RowSet) -> Fits:
    """Betas (fits, d + 1) or (fits, outputs, d + 1) of any loss, in the place of strengths."""
    betas = betas.reshape(len(betas), -1, betas.shape[-1])
    columns, centre = np.flatnonzero(betas[..., :-1].any(axis=(0, 1))), whole.moments.centre[:, : betas.shape[-1] - 1]
    values = betas[..., columns]
    levels = np.array([betas[..., -1] + values @ centre[0, columns], values @ centre[1, columns]])
    return Fits(columns, values, np.zeros(betas.shape[:2]), centre, levels)


def beta_deviances(loss: Loss, betas: Floats, folds: Folds) -> Floats:
    """Held-out mean deviances (models, folds) of betas that begin with those dimensions, from one pass."""
    fits = [side_by_side(each, folds.whole) for each in betas.swapaxes(0, 1)]
    return mean_deviances(loss, fits, folds.tests).T


def mean_beta(rowset: RowSet) -> Floats:
    """The line of the model that uses no column."""
    return np.append(np.zeros(len(rowset.norms)), rowset.moments.centre[:, -1].sum())
