"""Screening: the KKT check of the columns outside a working set, which is the one step that reads all of X.

The same gradients, extrapolated as in the sequential strong rule, rank the candidates for the next working set.

On wide dense data these passes, over X or its float32 copy, are limited by memory bandwidth.
"""

from collections.abc import Sequence

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.designs.rowset import MOST_UNCENTRED
from shrinkage.penalties.coordinates import dual_norm
from shrinkage.runtime.arithmetic import EPSILON
from shrinkage.runtime.compiler import compact, helper
from shrinkage.solvers.gradients import loss_gradients
from shrinkage.solvers.l1.certificate import ROUNDING_SLACK
from shrinkage.solvers.l1.problem import Problem

SINGLE_EPSILON = float(np.finfo(np.float32).eps)
# Columns are checked in single precision while its rounding is below this share of a typical column's penalty.
# Those that come within the rounding of their penalty join the working set, so the answer is the same.
ROUGH_SHARE = 0.01
SINGLE_RANGE = 1e15
# Uncentred, a column this many standard deviations from zero may double the rounding, if the rows are sorted by y.
DOUBLING = 25
# A score above this marks a column that violates its KKT condition at the first unfinished strength.
VIOLATOR = 1e3
# Columns that are checked at all strengths while their limits are in the nearest cache.
TOGETHER = 512


def gradients(problems: Sequence[Problem], fits: Sequence[tuple[Indices, Floats]], *, rough: bool) -> list[Floats]:
    """A (fits, d) array for each problem."""
    stacked = loss_gradients([(p.rowset, p.target, *each) for p, each in zip(problems, fits, strict=True)], rough=rough)
    return np.split(stacked, np.cumsum([len(values) for _, values in fits])[:-1])


class Screen:
    """One problem's limits on the gradients of the columns outside its working set."""

    def __init__(self, problem: Problem) -> None:
        rowset, terms = problem.rowset, problem.terms
        self._terms, self._limits = terms, (terms.l1, terms.lower, terms.upper, rowset.norms)
        offset = rowset.largest_offset if rowset.largest_offset <= MOST_UNCENTRED else 0.0  # Beyond it, X is centred.
        self._rounding: float = (rowset.moments.rows**0.5 + MOST_UNCENTRED) * (1 + offset / DOUBLING) * problem.yy**0.5
        penalized = terms.movable & (terms.l1 > 0)
        norms, self.rough_from = rowset.norms[penalized], np.inf
        if len(norms) and norms.min() > 1 / SINGLE_RANGE and norms.max() < SINGLE_RANGE:
            self.rough_from = (
                SINGLE_EPSILON * self._rounding * float((norms / terms.l1[penalized]).mean()) / ROUGH_SHARE
            )

    def reflected(self, gradients: Floats, lams: Floats, pins: Indices, values: Floats) -> Floats:
        """With the gradients of columns at a bound mirrored about their penalty: they stay while they exceed it."""
        if not len(pins):
            return gradients
        signs, mirrored = np.sign(values), gradients.copy()
        mirror = np.outer(lams, 2 * self._terms.l1[pins] + self._terms.l2[pins] * np.abs(values))
        mirrored[:, pins] = signs * np.maximum(mirror - signs * gradients[:, pins], 0)
        return mirrored

    def _uncertainty(self, rough: bool) -> float:
        return self._rounding * (SINGLE_EPSILON if rough else EPSILON)

    def kkt_check(self, gradients: Floats, lams: Floats, scales: Floats, outside: Mask, *, rough: bool) -> int:
        """The KKT check: how many leading strengths have no violator among the columns `outside`."""
        return _kkt_check(gradients, lams, scales, outside, *self._limits, self._uncertainty(rough))

    def score(
        self,
        gradients: Floats,
        lams: Floats,
        scale: float,
        anchor: Floats,
        reach: float,
        horizon: float,
        *,
        rough: bool,
    ) -> Floats:
        """Each column's largest gradient over its limit: in this batch, and `reach` further from `anchor`."""
        return _score(gradients, lams, scale, anchor, reach, horizon, *self._limits, self._uncertainty(rough))


@helper
def _limit(l1: float, norm: float, uncertainty: float, scale: float) -> float:
    """The dual norm above which a column outside the working set may violate the KKT conditions."""
    return max(l1 - uncertainty * norm, ROUNDING_SLACK * EPSILON * norm * scale, 1e-300)


@compact
def _kkt_check(
    gradients: Floats,
    lams: Floats,
    scales: Floats,
    outside: Mask,
    l1: Floats,
    lower: Floats,
    upper: Floats,
    norms: Floats,
    uncertainty: float,
) -> int:
    passed = len(lams)
    for first in range(0, len(l1), TOGETHER):
        for k in range(passed):
            gradient, lam, scale, violators = gradients[k], lams[k], scales[k], 0
            for j in range(np.uint64(first), np.uint64(min(first + TOGETHER, len(l1)))):
                limit = _limit(lam * l1[j], norms[j], uncertainty, scale)
                violators += outside[j] & (dual_norm(gradient[j], lower[j], upper[j]) > limit)
            if violators:
                passed = k
                break
    return passed


@compact
def _score(
    gradients: Floats,
    lams: Floats,
    scale: float,
    anchor: Floats,
    reach: float,
    horizon: float,
    l1: Floats,
    lower: Floats,
    upper: Floats,
    norms: Floats,
    uncertainty: float,
) -> Floats:
    first, middle, last, score = gradients[0], gradients[len(lams) // 2], gradients[-1], np.empty(len(l1))
    lam, middle_lam, last_lam = lams[0], lams[len(lams) // 2], lams[-1]
    for j in range(len(l1)):
        box, rest = (lower[j], upper[j]), (norms[j], uncertainty, scale)
        size, limit = dual_norm(first[j], *box), _limit(lam * l1[j], *rest)
        later = max(
            dual_norm(middle[j], *box) / _limit(middle_lam * l1[j], *rest),
            dual_norm(last[j], *box) / _limit(last_lam * l1[j], *rest),
            dual_norm(last[j] + reach * (last[j] - anchor[j]), *box) / _limit(horizon * l1[j], *rest),
        )
        score[j] = VIOLATOR + size / limit if size > limit else min(max(size / limit, later), VIOLATOR)
    return score
