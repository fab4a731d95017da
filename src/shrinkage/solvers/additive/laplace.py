"""Coefficients and strengths of an additive model under any loss, by the Laplace approximation.

The evidence's updates on Fisher scoring's working response (penalized quasi-likelihood) alternate with a search for the
posterior mode. The approximation holds only at the mode: elsewhere a misfitted row has a large gradient and next to no
curvature, which reads as evidence for an unbounded variance. Classes share their strengths, and each has its own block
of the Hessian. Squared error needs one pass. Other losses keep their Gram matrices until the predictor has moved.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.designs.block import Block
from shrinkage.losses.base import Loss
from shrinkage.losses.squared import SQUARED
from shrinkage.solvers.additive.basis_rows import BasisRows
from shrinkage.solvers.additive.design import AdditiveDesign
from shrinkage.solvers.ridge.variance_components import MOST, GaussianFit, Products, maximize_shared

Pass: TypeAlias = Callable[[Callable[[Block, BasisRows], list[Any]]], list[Any]]  # sums a function over the rows

MOST_ROUNDS, STEPS_PER_ROUND, MOST_STEPS, MOST_HALVINGS = 25, 4, 40, 30
# A gain in log evidence, or in penalized log likelihood, that changes no prediction that matters.
SETTLED = 0.2
# The Gram matrix is formed again once the linear predictor has moved by this much, in root mean square.
STALE = 0.3
# A mode that could add fewer degrees of freedom than this is left out.
NEGLIGIBLE = 0.02
# In log evidence: with dozens of components and few rows, some would otherwise enter by chance.
ENTRY_COST = 0.5
# A new component starts out able to explain this share of the residual variance.
FIRST_SHARE = 0.02
# This share of the variance counts as noise within groups. With none, as for repeated rows, every τ would be infinite.
LEAST_WITHIN_GROUPS = 1e-3
# Under the logit link a term's prior variance stays below this, so that separable classes have a finite fit.
WIDEST_LOG_ODDS = 100.0


@dataclass
class AdditiveFit:
    design: AdditiveDesign
    loss: Loss
    level: Floats  # (outputs,): taken out of the intercept, so that a large mean costs no digits
    coefs: Floats  # (outputs, modes)
    scales: Floats  # (components,): each τ, which all outputs share; NaN until it has one
    posteriors: list[GaussianFit] = field(default_factory=list)
    gram_coefs: Floats | None = None  # those whose working weights the posteriors have
    estimates_threshold: bool = False  # Huber's

    def _with_level(self) -> Floats:
        return np.column_stack([self.coefs[:, 0] + self.level, self.coefs[:, 1:]])

    def functions(self) -> Floats:
        """The coefficients of the local functions."""
        return self.design.to_functions(self._with_level())

    def predictors(self, block: Block, rows: BasisRows) -> Floats:
        """(outputs, rows)."""
        eta = self.design.times(rows, self._with_level())
        return eta if block.offset is None else eta + block.offset.T

    def on(self, design: AdditiveDesign) -> "AdditiveFit":
        """The same fit as a start for other terms."""
        coefs = np.zeros((len(self.coefs), design.modes[-1].stop))
        scales = np.full(design.components.matrix.shape[0], np.nan)
        coefs[:, 0], old = self.coefs[:, 0], {id(smooth): k for k, smooth in enumerate(self.design.smooths)}
        for k, smooth in enumerate(design.smooths):
            if (j := old.get(id(smooth))) is not None:
                coefs[:, design.modes[k + 1]] = self.coefs[:, self.design.modes[j + 1]]
                scales[design.strengths[k]] = self.scales[self.design.strengths[j]]
        return replace(self, design=design, coefs=coefs, scales=scales)


def information(loss: Loss, eta: Floats) -> Floats:
    """The expected curvature, which is Fisher scoring's working weight."""
    return np.maximum(loss.curvature(loss.mean(eta)[0], eta).own(), 1e-12 * (loss.link == "logit"))


def _sums(fit: AdditiveFit, block: Block, rows: BasisRows) -> list[Any]:
    """The loss, and each output's gradient and Pearson's χ²."""
    eta = fit.predictors(block, rows)
    with np.errstate(all="ignore"):  # A step may overflow, and is then halved.
        value, residuals, _ = fit.loss.evaluate(block.Y[:, 0], eta)
        weighted = block.weights * residuals
        gradients = fit.design.to_modes(np.array([rows.transposed_times(each) for each in weighted]))
        return [block.weights @ value, gradients, np.vecdot(weighted, residuals / information(fit.loss, eta))]


def _grams(fit: AdditiveFit, block: Block, rows: BasisRows) -> list[Any]:
    """The two parts of each output's Gram matrix in turn."""
    weights = block.weights * information(fit.loss, fit.predictors(block, rows))
    return [part for each in weights for part in fit.design.gram(rows, each)]


def _working_regressions(fit: AdditiveFit, sums: list[Any], grams: list[Any], count: int) -> list[Products]:
    """Fisher scoring's, one for each output."""
    grouped, found = any(smooth.variables[0].kind == "group" for smooth in fit.design.smooths), []
    for coefs, gradient, pearson, gram, diagonal in zip(fit.coefs, *sums[1:], grams[::2], grams[1::2], strict=True):
        products = Products(gram, diagonal, gradient, pearson, count - 1)
        fitted = products.times(coefs)
        yy = (pearson + coefs @ (2 * gradient + fitted)) * (1 + LEAST_WITHIN_GROUPS * grouped)
        found.append(replace(products, xy=gradient + fitted, yy=yy))
    return found


def fit_additive(start: AdditiveFit, over_rows: Pass, count: int) -> AdditiveFit:
    """The rows' weights must average one over the `count` that have any."""
    fit, loss, classes, moved = replace(start, gram_coefs=start.coefs), start.loss, start.loss.link == "logit", 0.0
    first_pass = over_rows(lambda block, rows: _sums(fit, block, rows) + _grams(fit, block, rows))
    sums, grams = first_pass[:3], first_pass[3:]
    for _ in range(MOST_ROUNDS):
        if moved > STALE:
            grams, fit.gram_coefs, moved = over_rows(partial(_grams, fit)), fit.coefs, 0.0
        regressions = _working_regressions(fit, sums, grams, count)
        weight = sum(each.gram[0, 0] for each in regressions)
        first = FIRST_SHARE * (weight if classes else count) / fit.design.components.reach(*regressions)
        fit.scales, fit.posteriors = maximize_shared(
            regressions,
            fit.design.components,
            np.where(np.isnan(fit.scales), first, fit.scales),
            1.0 if classes else None,
            tol=SETTLED,
            steps=MOST_STEPS if loss == SQUARED else STEPS_PER_ROUND,
            most=WIDEST_LOG_ODDS * weight if classes else MOST / 10,
            negligible=NEGLIGIBLE,
            entry_cost=ENTRY_COST,
        )
        if loss == SQUARED:
            return replace(fit, coefs=fit.posteriors[0].coefs[None])
        before = fit.coefs
        fit.coefs, sums = _posterior_mode(fit, sums, over_rows)
        size = sum(abs(step @ each.times(step)) for step, each in zip(fit.coefs - before, regressions, strict=True))
        moved += (size / weight) ** 0.5 * (loss.link != "identity")
        if size / fit.posteriors[0].noise / 2 < SETTLED * loss.outputs * 2:
            break
    return fit


def _posterior_mode(fit: AdditiveFit, sums: list[Any], over_rows: Pass) -> tuple[Floats, list[Any]]:
    """The coefficients under the fit's strengths, and their `_sums`: by BFGS, whose first step is Fisher scoring's."""
    variances, tol = fit.posteriors[0].variances, SETTLED * fit.posteriors[0].noise
    precisions = np.divide(1, variances, out=np.zeros(len(variances)), where=variances > 0)

    def solve(gradient: Floats, secants: list[tuple[Floats, Floats]]) -> Floats:
        """BFGS's inverse Hessian times a gradient. A secant is a step and the fall in the gradient over it."""
        if not secants:
            step = np.array([posterior.solve(own) for posterior, own in zip(fit.posteriors, gradient, strict=True)])
            shared = step.mean(axis=0) * (len(step) > 1)  # among classes, which changes no probability
            return np.asarray(step - shared)
        *earlier, (step, change) = secants
        along = np.vdot(step, gradient) / np.vdot(step, change)
        rest = solve(gradient - along * change, earlier)
        return np.asarray(rest + (along - np.vdot(change, rest) / np.vdot(step, change)) * step)

    def at(coefs: Floats, sums: list[Any] | None = None) -> tuple[float, Floats, list[Any]]:
        """The penalized loss, its negative gradient, and the `_sums`."""
        sums = sums or over_rows(partial(_sums, replace(fit, coefs=coefs)))
        return sums[0] + np.vdot(coefs, coefs * precisions) / 2, sums[1] - coefs * precisions, sums

    coefs = fit.coefs * (variances > 0)
    secants: list[tuple[Floats, Floats]] = []
    objective, gradient, sums = at(coefs, sums if np.array_equal(coefs, fit.coefs) else None)
    for _ in range(MOST_STEPS):
        step = solve(gradient, secants)
        if secants and np.vdot(step, gradient) / 2 < tol:
            break
        for _ in range(MOST_HALVINGS):
            if (found := at(coefs + step))[0] <= objective:
                break
            step = step / 2
        else:
            break
        if np.vdot(step, change := gradient - found[1]) > 0:
            secants.append((step, change))
        coefs, (objective, gradient, sums) = coefs + step, found
    return coefs, sums


def left_out(fit: AdditiveFit, block: Block, rows: BasisRows) -> Floats:
    """Each row's linear predictor had it been left out, by one Newton step: (outputs, rows)."""
    assert fit.gram_coefs is not None
    residuals = fit.loss.evaluate(block.Y[:, 0], eta := fit.predictors(block, rows)).gradient
    # With any other weights than the Gram matrix's own, a leverage could pass one.
    weights = information(fit.loss, replace(fit, coefs=fit.gram_coefs).predictors(block, rows))
    for output, posterior in enumerate(fit.posteriors):
        forms = block.weights * fit.design.quadratic_forms(rows, *posterior.covariance())
        eta[output] -= residuals[output] * forms / np.maximum(1 - weights[output] * forms, 1e-3)
    return eta
