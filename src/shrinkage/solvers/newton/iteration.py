"""Proximal Newton with a backtracking line search, for many fits that share their passes.

Each round minimizes the penalty plus a quadratic model of the loss, and one pass then evaluates all the trial points.
Only the gradient decides the answer, so the model's Hessian may be stale or shared.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.penalties.elastic_net import Terms
from shrinkage.solvers.newton.certificate import certify
from shrinkage.solvers.newton.likelihood import Restricted, Sums

MOST_ROUNDS = 200
# Armijo's rule: a step must gain this share of what its model promised, or else it is shortened by this factor.
SUFFICIENT, BACKTRACK = 1e-4, 0.3
# Objectives that differ by this share of the null loss are equal but for rounding.
ROUNDING = 1e-12
# Rounds in which only rounding is promised, after which a fit is left with the gap that it has.
PATIENCE = 25
# A fold's fit needs no certificate. It takes its last step unchecked once that promises this share of `tol`.
SETTLED = 1e-2


@dataclass
class Iterates:
    """Fits in progress, one a row. Coefficients, gradients and terms are flat: output after output."""

    rows: Restricted
    owners: Indices
    lams: Floats
    terms: Terms
    lengths: Floats  # the root of each coefficient's curvature in the null model
    nulls: Floats  # the null model's loss
    quadratic: tuple[Floats, Floats] | None  # a penalty matrix's rows [Γ, Γ·overhang], and each fit's factor for them
    v: Floats
    sums: Sums  # at v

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


class Stepper(Protocol):
    def __call__(self, fits: Iterates, some: Indices, gradients: Floats, errors: Floats, rounds_left: Floats) -> Floats:
        """The minimizers of some fits' quadratic models, given how far each is from done and how slowly it closes."""


def minimize(fits: Iterates, step: Stepper, tol: float, certified: Mask) -> tuple[Floats, Floats]:
    """The solutions and their gaps. `fits` is left at the last points that were evaluated."""
    count = len(fits.v)
    solutions, gaps = fits.v.copy(), np.full(count, np.inf)
    going, lengths, idle, earlier = np.arange(count), np.ones(count), np.zeros(count), np.full(count, np.inf)
    for round_ in range(MOST_ROUNDS + 1):
        v, lams, nulls, terms = fits.v[going], fits.lams[going], fits.nulls[going], fits.terms.at(going)
        value, gradient = fits.smooth(going, v, fits.sums.value[going], fits.sums.gradient[going])
        sums = value, gradient, fits.sums.conjugate[going]
        gaps[going], violations = certify(v, sums, lams, (*terms,), fits.lengths, nulls)
        solutions[going], errors = v, np.maximum(gaps[going], violations)
        if round_ == MOST_ROUNDS or not (unsolved := (errors > tol) & (idle[going] < PATIENCE)).any():
            break
        distances = np.where(certified[going], errors / tol, violations / (SETTLED * tol) ** 0.5)
        rounds_left, earlier[going] = _rounds_left(distances, violations, earlier[going]), violations
        if not unsolved.all():
            going, v, lams, nulls, value, gradient, errors, rounds_left = (
                each[unsolved] for each in (going, v, lams, nulls, value, gradient, errors, rounds_left)
            )
            terms = terms.at(np.flatnonzero(unsolved))

        aims, penalty = step(fits, going, gradient, errors, rounds_left), lams * terms.value(v)
        promise = np.maximum(np.vecdot(gradient, aims - v) + penalty - lams * terms.value(aims), 0)
        objective, slack = value + penalty, ROUNDING * nulls
        idle[going] += promise <= slack

        settled = ~certified[going] & (promise <= SETTLED * tol * objective)
        solutions[going[settled]], gaps[going[settled]] = aims[settled], (promise / nulls)[settled]
        if not len(trying := np.flatnonzero(~settled)):
            break
        going, length = going[trying], lengths[going[trying]]
        trial = np.where(length[:, None] < 1, v[trying] + length[:, None] * (aims - v)[trying], aims[trying])
        found = fits.evaluate(going, trial)
        with np.errstate(invalid="ignore", over="ignore"):
            reached = fits.smooth(going, trial, *found[:2])[0] + lams[trying] * terms.at(trying).value(trial)
        accepted = reached <= (objective + slack)[trying] - SUFFICIENT * length * promise[trying]
        for ours, new in zip((fits.v, *fits.sums), (trial, *found), strict=True):
            ours[going[accepted]] = new[accepted]
        lengths[going] = np.where(accepted, np.minimum(length / BACKTRACK, 1), length * BACKTRACK)
    return solutions, gaps


def _rounds_left(distances: Floats, violations: Floats, earlier: Floats) -> Floats:
    """To shrink by these factors, at the last round's rate."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(np.log(np.maximum(distances, 1)) / np.log(np.maximum(earlier / violations, 1)))
