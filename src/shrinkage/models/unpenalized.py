"""What a fit without a penalty offers: standard errors, p-values and confidence intervals."""

from typing import Any

import numpy as np

from shrinkage import scalars
from shrinkage.arrays import Floats
from shrinkage.display.sheet import counted
from shrinkage.inference.covariance import Covariance, ErrorKind, p_values, wald_intervals
from shrinkage.inference.sandwich import Bread, UnpenalizedFit, covariance_of
from shrinkage.models.linear import LinearModel
from shrinkage.solvers.base import PathSolver
from shrinkage.solvers.fits import Fits
from shrinkage.solvers.routing import can_factor

ERRORS = ("auto", "classical", "robust", "jackknife")
# With fewer groups, CR1's 95% intervals hold less than about 93%.
FEW_GROUPS = 50


class WithStandardErrors(LinearModel):
    errors: str
    frequency_weights: bool

    standard_errors_: Floats
    intercept_standard_error_: Any
    p_values_: Floats
    error_kind_: ErrorKind
    error_degrees_: float  # of Student's t; infinite for the normal
    covariance_: Covariance

    def coef_interval(self, level: float = 0.95) -> Floats:
        """Confidence intervals: the shape of `coef_`, and a last dimension for lower and upper."""
        self._require_fitted()
        if not hasattr(self, "standard_errors_"):
            raise ValueError(
                "This fit has no standard errors. LeastSquares has them, and so has lam=0 for two classes or a Tweedie "
                "loss, given no bounds, more rows than coefficients, and two groups if any. For one effect among many "
                "columns, use estimate_effect."
            )
        return wald_intervals(self.coef_, self.standard_errors_, self._degrees(), scalars.probability("level", level))

    def _degrees(self) -> float:
        """A model from a file of version 1 keeps them with its prediction intervals."""
        return float(getattr(self, "error_degrees_", None) or getattr(self.spread_, "degrees"))  # noqa: B009

    def _check_error_options(self) -> None:
        scalars.one_of("errors", self.errors, ERRORS)
        scalars.flag("frequency_weights", self.frequency_weights)

    def _infer(self, solver: PathSolver, fits: Fits) -> None:
        """Keep the standard errors of a final fit whose strength was fixed at zero, if it has any."""
        whole, penalty, loss = solver.whole, solver.penalty, self.loss_
        if loss.link != "identity" and loss.outputs == 1 and penalty.bounds is None and can_factor(whole.source):
            fit = UnpenalizedFit(loss, fits, penalty.rest, whole.selection, self.frequency_weights)
            self._keep_errors(solver, fit, Bread.of_likelihood(whole, penalty, fit))

    def _keep_errors(self, solver: PathSolver, fit: UnpenalizedFit, bread: Bread) -> None:
        if (found := covariance_of(solver.whole, solver.penalty, fit, bread, self.errors)) is None:
            return
        errors = np.sqrt(found.variances)
        self.covariance_, self.error_kind_, self.error_degrees_ = found, found.kind, found.degrees
        self.standard_errors_ = self._per_target(errors[:, :-1])
        self.intercept_standard_error_ = self._per_target(errors[:, -1])
        self.p_values_ = p_values(self.coef_, self.standard_errors_, found.degrees)

    def _inference(self, target: int) -> dict[str, Floats]:
        if not hasattr(self, "standard_errors_"):
            return {}
        estimates, errors = (
            np.append(np.atleast_2d(each)[target], np.atleast_1d(last)[target])
            for each, last in ((self.coef_, self.intercept_), (self.standard_errors_, self.intercept_standard_error_))
        )
        return {"std. error": errors, "p-value": p_values(estimates, errors, self._degrees())}

    def _error_facts(self) -> list[tuple[str, str]]:
        if not hasattr(self, "error_kind_"):
            return []
        return [("standard errors", describe_errors(self.error_kind_, self.error_degrees_))]


def describe_errors(kind: str, degrees: float) -> str:
    if kind.startswith("cluster"):
        groups = counted(round(degrees) + 1, "group")
        if kind == "cluster-jackknife":
            return f"cluster-robust (CR3 jackknife), {groups}"
        return f"cluster-robust (CR1), {groups}" + "; with so few, the jackknife is safer" * (degrees + 1 < FEW_GROUPS)
    return "robust (HC3 sandwich)" if kind == "robust" else kind
