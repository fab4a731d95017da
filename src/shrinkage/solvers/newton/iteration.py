"""Proximal Newton with a backtracking line search, for many fits that share their passes.

Each round minimizes the penalty plus a quadratic model of the loss, and one pass then evaluates all the trial points.
Only the gradient decides the answer, so the model's Hessian may be stale or shared.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.penalties.terms import Terms
from shrinkage.runtime.arithmetic import EPSILON
from shrinkage.solvers.newton.likelihood import Restricted, Sums
from shrinkage.solvers.newton.norms import L1Norm

MOST_ROUNDS = 200
# Armijo's rule: a step must gain this share of what its model promised, or else it is shortened by this factor.
SUFFICIENT, BACKTRACK = 1e-4, 0.3
# Objectives that differ by this share of the null loss are equal but for rounding. Large terms of η add their own.
ROUNDING = 1e-12
# Rounds that promise only rounding and do not halve the violation, after which a fit is left as it is.
PATIENCE = 25
# So many rounds in a row whose steps are all accepted show that the model has too much curvature.
TIMID_ROUNDS = 10
# A fold's fit needs no certificate. It takes its last step unchecked once the rest promise this share of `tol`.
SETTLED = 1e-2
# Steps are taken to shrink at a rate between these. One that has grown by this factor shows a new Hessian, not a rate.
FASTEST, SLOWEST, RENEWED = 0.2, 0.97, 1.5


@dataclass
class Iterates:
    """Fits in progress, one a row. Coefficients, gradients and terms are flat: output after output."""

    rows: Restricted
    owners: Indices
    lams: Floats
    norm: L1Norm
    terms: Terms
    lengths: Floats  # the root of each coefficient's curvature in the null model
    nulls: Floats  # the null model's loss
    scales: Floats  # the same, less what outliers add to Huber's: KKT violations and steps are measured against it
    quadratic: tuple[Floats, Floats] | None  # a penalty matrix's rows [Γ, Γ·overhang], and each fit's factor for them
    v: Floats
    sums: Sums  # at v
    predicted: Floats  # where the path seems to lead, which is where a first Hessian is formed

    def shaped(self, v: Floats) -> Floats:
        return v.reshape(len(v), self.rows.likelihood.loss.outputs, -1)

    def evaluate(self, some: Indices, v: Floats) -> Sums:
        value, gradient, conjugate = self.rows.evaluate(self.owners[some], self.shaped(v))
        return Sums(value, gradient.reshape(v.shape), conjugate)

    def smooth(self, some: Indices, v: Floats, value: Floats, gradient: Floats) -> tuple[Floats, Floats]:
        """The loss's value and gradient, with those of a penalty matrix."""
        if self.quadratic is None:
            return value, gradient
        matrix, factors = self.quadratic[0], self.quadratic[1][some]
        images = self.shaped(v)[..., :-1] @ matrix[:, :-1].T + matrix[:, -1]
        slopes = np.pad(images @ matrix[:, :-1], [(0, 0), (0, 0), (0, 1)]).reshape(v.shape)
        return value + factors * (images**2).sum(axis=(1, 2)) / 2, gradient - factors[:, None] * slopes


class Status(NamedTuple):
    """How far some fits are from done."""

    gaps: Floats
    violations: Floats  # of the KKT conditions
    rounds_left: Floats  # at their present rate

    @property
    def errors(self) -> Floats:
        return np.maximum(self.gaps, self.violations)


class Stepper(Protocol):
    def __call__(self, fits: Iterates, some: Indices, gradients: Floats, status: Status) -> Floats:
        """The minimizers of some fits' quadratic models."""


def minimize(fits: Iterates, step: Stepper, tol: float, certified: Mask) -> tuple[Floats, Floats]:
    """The solutions and their gaps. `fits` is left at the last points that were evaluated."""
    count = len(fits.v)
    solutions, gaps, progress = fits.v.copy(), np.full(count, np.inf), _Progress(certified)
    going, lengths, timid = np.arange(count), np.ones(count), 0
    for round_ in range(MOST_ROUNDS + 1):
        v, lams, terms = fits.v[going], fits.lams[going], fits.terms.at(going)
        value, gradient = fits.smooth(going, v, fits.sums.value[going], fits.sums.gradient[going])
        sums, units = (value, gradient, fits.sums.conjugate[going]), (fits.nulls[going], fits.scales[going])
        gaps[going], violations = fits.norm.certify(v, sums, lams, terms, (fits.lengths[going], *units))
        solutions[going], errors = v, np.maximum(gaps[going], violations)
        if round_ == MOST_ROUNDS or not (unsolved := (errors > tol) & (progress.idle[going] < PATIENCE)).any():
            break
        distances = np.where(certified[going], errors / tol, violations / (SETTLED * tol) ** 0.5)
        rounds_left = progress.rounds_left(going, violations, distances)
        if not unsolved.all():
            going, v, lams, value, gradient, violations, rounds_left = (
                each[unsolved] for each in (going, v, lams, value, gradient, violations, rounds_left)
            )
            terms = terms.at(np.flatnonzero(unsolved))

        aims, penalty = (
            step(fits, going, gradient, Status(gaps[going], violations, rounds_left)),
            lams * fits.norm.value(terms, v),
        )
        promise = np.maximum(np.vecdot(gradient, aims - v) + penalty - lams * fits.norm.value(terms, aims), 0)
        objective, scales = value + penalty, fits.scales[going]
        settled = progress.settled(going, promise / scales, SETTLED * tol * np.minimum(objective / scales, 1))
        settled &= ~certified[going] & (violations**2 <= tol)
        solutions[going[settled]], gaps[going[settled]] = aims[settled], (promise / fits.nulls[going])[settled]
        if not len(trying := np.flatnonzero(~settled)):
            break

        going, length = going[trying], lengths[going[trying]]
        trial = np.where(length[:, None] < 1, v[trying] + length[:, None] * (aims - v)[trying], aims[trying])
        found = fits.evaluate(going, trial)
        with np.errstate(invalid="ignore", over="ignore"):
            reached = lams[trying] * fits.norm.value(terms.at(trying), trial)
            reached += fits.smooth(going, trial, *found[:2])[0]
        cancelling = np.vecdot(np.abs(trial), fits.lengths[going]) * np.sqrt(2 * fits.scales[going])
        rounding = ROUNDING * fits.nulls[going] + EPSILON * cancelling
        accepted = reached <= objective[trying] + rounding - SUFFICIENT * length * promise[trying]
        for ours, new in zip((fits.v, *fits.sums), (trial, *found), strict=True):
            ours[going[accepted]] = new[accepted]
        lengths[going] = np.where(accepted, np.minimum(length / BACKTRACK, 1), length * BACKTRACK)
        timid = (timid + 1) * bool(accepted.all())
        if timid == TIMID_ROUNDS:
            fits.rows, timid = fits.rows.sharpened(), 0
    return solutions, gaps


class _Progress:
    """How fast each fit converges. Violations alone would miss a slow drift where there is little curvature."""

    def __init__(self, certified: Mask) -> None:
        self._certified, count = certified, len(certified)
        self.idle, self._rounds_by_promise = np.zeros(count), np.zeros(count)
        self._violations, self._best, self._promises = np.full((3, count), np.inf)

    def rounds_left(self, going: Indices, violations: Floats, distances: Floats) -> Floats:
        """At the last round's rate, for violations that must still shrink by the factors `distances`."""
        halved = violations < self._best[going] / 2
        self.idle[going[halved]], self._best[going[halved]] = 0, violations[halved]
        rounds, self._violations[going] = _rounds(distances, violations, self._violations[going]), violations
        return np.maximum(rounds, self._rounds_by_promise[going] * ~self._certified[going])

    def settled(self, going: Indices, promises: Floats, allowed: Floats) -> Mask:
        """Whether all steps that would follow these, at their rate, gain no more than is allowed."""
        self.idle[going] += promises <= ROUNDING
        with np.errstate(divide="ignore", invalid="ignore"):
            rates = np.sqrt(promises / self._promises[going])
            known = (rates > 0) & (rates < RENEWED)
            rates = np.where(known, np.minimum(rates, SLOWEST), 0)
            distances = promises / allowed * (np.where(known, np.maximum(rates, FASTEST), 1) / (1 - rates)) ** 2
            rounds = _rounds(distances, rates**2, np.ones(len(going)))
        self._rounds_by_promise[going], self._promises[going] = rounds - 1, promises
        return np.asarray(distances <= 1)


def _rounds(distances: Floats, now: Floats, earlier: Floats) -> Floats:
    """To shrink by these factors, at the rate from `earlier` to `now`."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(np.log(np.maximum(distances, 1)) / np.log(np.maximum(earlier / now, 1)))
