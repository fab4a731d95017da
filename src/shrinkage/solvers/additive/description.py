"""From a fit in the modes of its design to terms that can be read, saved and used to predict."""

from typing import Any

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.designs.block import Block
from shrinkage.features.smooths import TRENDS, Smooth
from shrinkage.features.splines import Levels, Spline
from shrinkage.features.terms import VANISHED, AdditiveTerms, Term, grid
from shrinkage.solvers.additive.basis_rows import BasisRows
from shrinkage.solvers.additive.design import column_of
from shrinkage.solvers.additive.laplace import AdditiveFit

# A normal variance v on the log-odds flattens their average by √(1 + v times this).
ATTENUATION = 0.346


def described(fit: AdditiveFit, block: Block, rows: BasisRows, *, straight: bool, named_pairs: bool) -> AdditiveTerms:
    """The terms are centred on these rows. The groups' own effects are averaged out, as a new group needs.

    In a `straight` fit every line continues beyond the data, as a linear model's does. Terms that have shrunk
    to nothing are dropped, except for `named_pairs`, which the user will look for.
    """
    design, functions, weights, terms = fit.design, fit.functions(), block.weights, []
    intercepts, flattening = functions[:, 0].copy(), np.ones((len(functions), 1))
    covariances = [posterior.covariance() for posterior in fit.posteriors]
    for k, smooth in enumerate(design.smooths, 1):
        if smooth.variables[0].kind == "group" and fit.loss.link == "logit":
            variances = np.array([[posterior.variances[design.modes[k]].max()] for posterior in fit.posteriors])
            flattening = (1 + ATTENUATION * variances) ** -0.5
    functions, intercepts = functions * flattening, intercepts * flattening[:, 0]
    for k, smooth in enumerate(design.smooths, 1):
        values, modes = rows.times(functions, slice(k, k + 1)), design.modes[k]
        means = np.average(values, axis=1, weights=weights)
        if smooth.variables[0].kind == "group" and fit.loss.link == "log":
            means = np.log(np.average(np.exp(values), axis=1, weights=weights))
        intercepts += means
        degrees = float(sum(posterior.degrees[modes].sum() for posterior in fit.posteriors))
        if smooth.variables[0].kind == "group" or (degrees < VANISHED and not (named_pairs and len(smooth.bases) > 1)):
            continue
        basis, slopes, deviations = smooth.bases[0], np.empty(0), np.empty((0, 0))
        if len(smooth.bases) == 1:
            shares = (
                rows.transposed_times(weights / weights.sum())[design.functions[k]] if smooth.rotation is None else None
            )
            variances = np.array([_variances(smooth, modes, shares, *each) for each in covariances])
            deviations = flattening * np.sqrt(np.maximum(variances, 0) * [[each.noise] for each in fit.posteriors])
            if smooth.variables[0].kind in ("linear", *TRENDS, *["number"] * straight) and isinstance(basis, Spline):
                slopes = flattening[:, 0] * fit.coefs[:, modes.start] / (basis.high - basis.low)
        influence = np.average((values - means[:, None]) ** 2, axis=1, weights=weights).sum() ** 0.5
        bulk = tuple(_bulk(each, column_of(block, each.column)) for each in smooth.bases)
        kinds = tuple(variable.kind for variable in smooth.variables)
        numbers = _tuples(functions[:, design.functions[k]]), _tuples(means), _tuples(slopes)
        terms.append(
            Term(smooth.name, kinds, smooth.bases, *numbers, float(influence), degrees, _tuples(deviations), bulk)
        )
    return AdditiveTerms(_tuples(intercepts), tuple(sorted(terms, key=lambda term: -term.influence)))


def _bulk(basis: Spline | Levels, x: Floats) -> tuple[float, float]:
    low, high = np.quantile(np.nan_to_num(x[:: 1 + len(x) // 5000], nan=getattr(basis, "fill", 0)), [0.025, 0.975])
    return float(low), float(high)


def _variances(smooth: Smooth, modes: slice, shares: Floats | None, covariance: Floats, diagonal: Floats) -> Floats:
    """Of a centred main effect at its grid, over the noise."""
    if modes.start >= len(covariance):
        return diagonal
    own = covariance[modes, modes]
    if smooth.rotation is None:
        assert shares is not None
        return np.asarray(own.diagonal() - 2 * own @ shares + shares @ own @ shares)
    local = smooth.bases[0].local(grid(smooth.bases[0]))
    at = np.einsum(
        "ik,ikm->im", local.values[:, : len(local.steps)], smooth.rotation[local.first[:, None] + local.steps]
    )
    return np.asarray(np.vecdot(at @ own, at))


def _tuples(values: Floats) -> Any:
    return tuple(map(tuple, values.tolist())) if values.ndim > 1 else tuple(values.tolist())
