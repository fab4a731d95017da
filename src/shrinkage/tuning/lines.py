"""Any linear predictor, whatever made it, in the form that the judges of held-out error take."""

from collections.abc import Sequence

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.designs.sample import Sample, intercepts_for
from shrinkage.native import EPSILON
from shrinkage.solvers.fits import Fits
from shrinkage.tuning.errors import Trial, mean_squared_errors

# An intercept within this many roundings of the one that passes through the means is taken to be that one.
ROUNDINGS = 8


class _Lifted(Sample):
    """A sample whose fits pass `lift` above its centre."""

    def __init__(self, sample: Sample, lift: float) -> None:
        super().__init__(sample.cohort, sample.index)
        centre = self.moments.centre.copy()
        centre[1, -1] += lift
        self.moments = self.moments._replace(centre=centre)


def lift(train: Sample, line: Floats) -> float:
    """How far above the sample's centre a line passes. A line is d coefficients and then the intercept."""
    columns, centre = np.flatnonzero(line[:-1]), train.moments.centre
    apart = float(line[-1] - intercepts_for(centre, columns, line[None, columns])[0])
    size = abs(centre[0, -1]) + np.abs(centre[0, columns]) @ np.abs(line[columns])
    return apart if abs(apart) > ROUNDINGS * EPSILON * size else 0.0


def blend(weights: Floats, lines: Floats) -> Floats:
    """The line that `weights` (the last is a constant) make of `lines` (members, d + 1)."""
    line = weights[:-1] @ lines
    line[-1] += weights[-1]
    return np.asarray(line)


def blended_trial(weights: Floats, lines: Floats, train: Sample, test: Sample) -> Trial:
    """The blend's lift comes from the members' own, because an intercept far from the data has lost its digits."""
    mean = train.moments.centre[0, -1]
    height = weights[:-1] @ [lift(train, line) for line in lines] + weights[-1] + (weights[:-1].sum() - 1) * mean
    return _trial(blend(weights, lines), height if abs(height) > ROUNDINGS * EPSILON * abs(mean) else 0.0, train, test)


def as_trial(line: Floats, train: Sample, test: Sample) -> Trial:
    return _trial(line, lift(train, line), train, test)


def _trial(line: Floats, height: float, train: Sample, test: Sample) -> Trial:
    columns = np.flatnonzero(line[:-1])
    anchor = _Lifted(train, height) if height else train
    return Trial(Fits(columns, line[None, None, columns], np.zeros((1, 1))), anchor, test)


def line_errors(lines: Floats, trains: Sequence[Sample], tests: Sequence[Sample]) -> Floats:
    """Mean squared errors (..., folds) of lines (..., folds, d + 1), from one pass at most."""
    flat = lines.reshape(-1, len(trains), lines.shape[-1])
    trials = [as_trial(*each) for some in flat for each in zip(some, trains, tests, strict=True)]
    return mean_squared_errors(trials).reshape(lines.shape[:-1])
