"""Checking every column against its penalty: the one step of a wide L1 path that reads all of X."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.designs.block import Block
from shrinkage.designs.sample import TAME_OFFSET, Selection
from shrinkage.designs.source import add
from shrinkage.native import EPSILON, helper, kernel
from shrinkage.solvers.certificate import FORGIVEN
from shrinkage.solvers.problem import Problem
from shrinkage.threads import parallel_map

SINGLE_EPSILON = float(np.finfo(np.float32).eps)
# Columns are checked in single precision while its rounding is below this share of a typical column's penalty.
# Those that come within the rounding of their penalty join the working set, so the answer is the same.
ROUGH_SHARE = 0.01
SINGLE_RANGE = 1e15
# Uncentred, a column this many standard deviations from zero may double the rounding, if the rows are sorted by y.
DOUBLING = 25
# A score above this marks a column that violates its condition at the first unfinished strength.
URGENT = 1e3
# Columns that are checked at all strengths while their limits are in the nearest cache.
TOGETHER = 512


class _Query(NamedTuple):
    """Fits whose residuals are wanted."""

    rows: Selection
    centre: Floats
    target: int
    columns: Indices
    values: Floats


def gradients(problems: Sequence[Problem], fits: Sequence[tuple[Indices, Floats]], *, rough: bool) -> list[Floats]:
    """Aᵀ(z − A v) for each problem's fits, in one pass: a (fits, d) array each."""
    queries = []
    for problem, (columns, values) in zip(problems, fits, strict=True):
        used, sample = values.any(axis=0), problem.sample
        queries.append(_Query(sample.selection, sample.moments.centre, problem.target, columns[used], values[:, used]))
    ends, sample = np.cumsum([len(query.values) for query in queries]), problems[0].sample
    products = sample.source.reduce(partial(_gradients, queries, ends, sample.centre_for_products, rough), add)
    return [products[end - len(query.values) : end] for query, end in zip(queries, ends, strict=True)]


def _gradients(queries: list[_Query], ends: Indices, centre: Floats | None, rough: bool, block: Block) -> Floats:
    rows, residuals = np.arange(block.n_rows), np.empty((ends[-1], block.n_rows))

    def fill(index: int) -> None:
        query = queries[index]
        ours = residuals[ends[index] - len(query.values) : ends[index]]
        fitted = block.project(rows, query.columns, query.centre, query.values.T)
        np.subtract(block.targets(slice(None), query.centre)[:, query.target], fitted.T, out=ours)
        ours *= query.rows.weights(block)

    parallel_map(fill, range(len(queries)), block.n_rows * sum(5 * query.values.size for query in queries))
    return block.correlate(residuals, centre, rough=rough)


class Screen:
    """One problem's limits on the gradients of its resting columns."""

    def __init__(self, problem: Problem) -> None:
        sample, terms = problem.sample, problem.terms
        self._terms, self._limits = terms, (terms.l1, terms.lower, terms.upper, sample.norms)
        offset = sample.largest_offset if sample.largest_offset <= TAME_OFFSET else 0.0  # Beyond it, X is centred.
        self._rounding: float = (sample.moments.rows**0.5 + TAME_OFFSET) * (1 + offset / DOUBLING) * problem.yy**0.5
        held = terms.movable & (terms.l1 > 0)
        norms, self.rough_from = sample.norms[held], np.inf
        if len(norms) and norms.min() > 1 / SINGLE_RANGE and norms.max() < SINGLE_RANGE:
            self.rough_from = SINGLE_EPSILON * self._rounding * float((norms / terms.l1[held]).mean()) / ROUGH_SHARE

    def reflected(self, gradients: Floats, lams: Floats, pins: Indices, values: Floats) -> Floats:
        """With the gradients of columns at a bound mirrored about their penalty: those stay while they pull harder."""
        if not len(pins):
            return gradients
        signs, pulls = np.sign(values), gradients.copy()
        mirror = np.outer(lams, 2 * self._terms.l1[pins] + self._terms.l2[pins] * np.abs(values))
        pulls[:, pins] = signs * np.maximum(mirror - signs * gradients[:, pins], 0)
        return pulls

    def _unsure(self, rough: bool) -> float:
        return self._rounding * (SINGLE_EPSILON if rough else EPSILON)

    def count_optimal(self, gradients: Floats, lams: Floats, scales: Floats, outside: Mask, *, rough: bool) -> int:
        """How many leading strengths have no violator among the columns `outside`."""
        return _count_optimal(gradients, lams, scales, outside, *self._limits, self._unsure(rough))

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
        return _score(gradients, lams, scale, anchor, reach, horizon, *self._limits, self._unsure(rough))


@helper
def _pull(gradient: float, lower: float, upper: float) -> float:
    return max(gradient if upper > 0 else 0.0, -gradient if lower < 0 else 0.0)


@helper
def _limit(l1: float, norm: float, unsure: float, scale: float) -> float:
    """The pull above which a resting column has to be looked at."""
    return max(l1 - unsure * norm, FORGIVEN * EPSILON * norm * scale, 1e-300)


@kernel
def _count_optimal(
    gradients: Floats,
    lams: Floats,
    scales: Floats,
    outside: Mask,
    l1: Floats,
    lower: Floats,
    upper: Floats,
    norms: Floats,
    unsure: float,
) -> int:
    passed = len(lams)
    for first in range(0, len(l1), TOGETHER):
        for k in range(passed):
            gradient, lam, scale, violators = gradients[k], lams[k], scales[k], 0
            for j in range(np.uint64(first), np.uint64(min(first + TOGETHER, len(l1)))):
                limit = _limit(lam * l1[j], norms[j], unsure, scale)
                violators += outside[j] & (_pull(gradient[j], lower[j], upper[j]) > limit)
            if violators:
                passed = k
                break
    return passed


@kernel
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
    unsure: float,
) -> Floats:
    first, middle, last, score = gradients[0], gradients[len(lams) // 2], gradients[-1], np.empty(len(l1))
    lam, middle_lam, last_lam = lams[0], lams[len(lams) // 2], lams[-1]
    for j in range(len(l1)):
        box, rest = (lower[j], upper[j]), (norms[j], unsure, scale)
        pull, limit = _pull(first[j], *box), _limit(lam * l1[j], *rest)
        later = max(
            _pull(middle[j], *box) / _limit(middle_lam * l1[j], *rest),
            _pull(last[j], *box) / _limit(last_lam * l1[j], *rest),
            _pull(last[j] + reach * (last[j] - anchor[j]), *box) / _limit(horizon * l1[j], *rest),
        )
        score[j] = URGENT + pull / limit if pull > limit else min(max(pull / limit, later), URGENT)
    return score
