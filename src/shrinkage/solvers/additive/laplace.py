"""Coefficients and strengths of an additive model under any loss, by the Laplace approximation.

Fisher scoring alternates with the evidence's updates on its working response (penalized quasi-likelihood). Classes
take turns. Squared error needs one pass. Other losses keep their Gram matrix until the linear predictor has moved.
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
from shrinkage.solvers.ridge.variance_components import MOST, GaussianFit, Products, maximize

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
    scales: Floats  # (outputs, components): each τ; NaN until it has one
    posteriors: list[GaussianFit] = field(default_factory=list)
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
        coefs, scales = (
            np.zeros((len(self.coefs), design.modes[-1].stop)),
            np.full((len(self.coefs), design.components.matrix.shape[0]), np.nan),
        )
        coefs[:, 0], old = self.coefs[:, 0], {id(smooth): k for k, smooth in enumerate(self.design.smooths)}
        for k, smooth in enumerate(design.smooths):
            if (j := old.get(id(smooth))) is not None:
                coefs[:, design.modes[k + 1]] = self.coefs[:, self.design.modes[j + 1]]
                scales[:, design.strengths[k]] = self.scales[:, self.design.strengths[j]]
        return replace(self, design=design, coefs=coefs, scales=scales)


def information(loss: Loss, eta: Floats) -> Floats:
    """The expected curvature, which is Fisher scoring's working weight."""
    return np.maximum(loss.curvature(loss.mean(eta)[0], eta).own(), 1e-12 * (loss.link == "logit"))


def _sums(fit: AdditiveFit, output: int, with_gram: bool, block: Block, rows: BasisRows) -> list[Any]:
    """The loss, its gradient and Pearson's χ², and then the Gram matrix."""
    eta = fit.predictors(block, rows)
    value, residuals, _ = fit.loss.evaluate(block.Y[:, 0], eta)
    weights, weighted = information(fit.loss, eta)[output], block.weights * residuals[output]
    sums = [block.weights @ value, rows.transposed_times(weighted), weighted @ (residuals[output] / weights)]
    return [*sums, *fit.design.gram(rows, block.weights * weights)] if with_gram else sums


def _value(fit: AdditiveFit, block: Block, rows: BasisRows) -> list[Any]:
    with np.errstate(over="ignore", invalid="ignore"):
        return [block.weights @ fit.loss.evaluate(block.Y[:, 0], fit.predictors(block, rows)).value]


def fit_additive(start: AdditiveFit, over_rows: Pass, count: int) -> AdditiveFit:
    """The rows' weights must average one over the `count` that have any."""
    fit = replace(start, coefs=start.coefs.copy(), scales=start.scales.copy(), posteriors=[])
    design, loss = start.design, start.loss
    grams: dict[int, tuple[Floats, Floats]] = {}
    moved, posteriors, quadratic = np.full(loss.outputs, np.inf), {}, loss == SQUARED
    for _ in range(1 if quadratic else MOST_ROUNDS):
        gain = 0.0
        for output, coefs in enumerate(fit.coefs):
            value, gradient, pearson, *gram = over_rows(partial(_sums, fit, output, bool(moved[output] > STALE)))
            if gram:
                grams[output], moved[output] = (gram[0], gram[1]), 0
            gradient = design.to_modes(gradient)
            products = Products(*grams[output], gradient, pearson, count - 1)
            fitted = products.times(coefs)
            products = replace(products, xy=gradient + fitted, yy=pearson + coefs @ (2 * gradient + fitted))

            if any(smooth.variables[0].kind == "group" for smooth in design.smooths):
                products = replace(products, yy=products.yy * (1 + LEAST_WITHIN_GROUPS))

            classes, weight = loss.link == "logit", products.gram[0, 0]
            first = FIRST_SHARE * (weight if classes else count) / design.components.reach(products)
            most = WIDEST_LOG_ODDS * weight if classes else MOST / 10
            scales = np.where(np.isnan(fit.scales[output]), first, fit.scales[output])
            steps, noise = MOST_STEPS if quadratic else STEPS_PER_ROUND, 1.0 if classes else None
            fit.scales[output], posterior = maximize(
                products,
                design.components,
                scales,
                noise,
                tol=SETTLED,
                steps=steps,
                most=most,
                negligible=NEGLIGIBLE,
                entry_cost=ENTRY_COST,
            )
            posteriors[output], step, before = posterior, posterior.coefs - coefs, coefs.copy()
            coefs += step
            if quadratic:
                break
            precisions = np.divide(1, posterior.variances, out=np.zeros(len(step)), where=posterior.variances > 0)
            # Leaving modes out costs a little, so the objective may rise by that much.
            objective = value + precisions @ before**2 / 2 + posterior.noise * SETTLED
            for _ in range(MOST_HALVINGS):
                if over_rows(partial(_value, fit))[0] + precisions @ coefs**2 / 2 <= objective:
                    break
                coefs -= (step := step / 2)
            size = max(step @ products.times(step), 0.0)
            gain += size / posterior.noise / 2
            moved[output] += (size / weight) ** 0.5 * (loss.link != "identity")
        if gain < SETTLED * loss.outputs * 2:
            break
    return replace(fit, posteriors=list(posteriors.values()))


def left_out(fit: AdditiveFit, block: Block, rows: BasisRows) -> Floats:
    """Each row's linear predictor had it been left out, by one Newton step: (outputs, rows)."""
    eta = fit.predictors(block, rows)
    residuals, weights = fit.loss.evaluate(block.Y[:, 0], eta).gradient, information(fit.loss, eta)
    for output, posterior in enumerate(fit.posteriors):
        forms = block.weights * fit.design.quadratic_forms(rows, *posterior.covariance())
        eta[output] -= residuals[output] * forms / np.maximum(1 - weights[output] * forms, 1e-3)
    return eta
