"""Iterative refinement of a ridge or least-squares fit, with residuals and gradients in double-double arithmetic.

The spectrum only has to give the direction of each correction, so the result is limited by the data's own rounding
and not by the condition number.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.block import Block, chunks
from shrinkage.designs.rowset import RowSet, Selection
from shrinkage.designs.summary import FEW_TARGETS
from shrinkage.runtime.arithmetic import EPSILON, fused, two_sum
from shrinkage.runtime.compiler import kernel
from shrinkage.runtime.threads import checkpoint, parallel_map
from shrinkage.solvers.fits import Fits
from shrinkage.solvers.spectrum import TRUSTED_CONDITION, Spectrum

# Below this condition number the first answer has twelve digits, and large data is not read again for more.
# Sparse rows are refined as dense ones, and each target costs a pass, so both are refined only when worse conditioned.
WELL_CONDITIONED = 1e4
# Up to this many cells, refining costs too little to skip.
SMALL = 20_000
MOST_STEPS = 6


def refine(
    rowset: RowSet,
    spectrum: Spectrum,
    lams: Floats,
    fits: Fits,
    penalty_gradient: Callable[[Floats], Floats],
) -> tuple[Fits, Floats]:
    """Better fits at one strength for each target, and their intercepts to full precision."""
    shape, columns, centre = rowset.source.shape, spectrum.columns, rowset.moments.centre
    filters, coefs = spectrum.filters(lams), fits.dense()[0]
    intercepts = fits.intercepts()[0]
    small = shape.rows * shape.columns * shape.targets <= SMALL
    doubtful = spectrum.condition(lams.min()) > (TRUSTED_CONDITION if shape.sparse else WELL_CONDITIONED)
    if callable(spectrum.basis) or not (small or (doubtful and shape.targets <= FEW_TARGETS)):
        return fits, intercepts

    previous, penalized = np.inf, (spectrum.eigenvalues > 0) | (not spectrum.eigenvalues.any())
    for _ in range(MOST_STEPS):
        function = partial(_gradient, rowset.selection, columns, centre[0, columns], coefs[:, columns], intercepts)
        sums = rowset.source.reduce(function, _add).sum(axis=0)  # (targets, columns + 1)
        level = sums[:, -1] * rowset.intercept
        gradient = sums[:, :-1] - np.outer(level, centre[1, columns])
        # In a free direction the penalty's gradient is only rounding, which a large lam would magnify.
        penalty = lams[:, None] * penalty_gradient(coefs)[:, columns] @ spectrum.basis * penalized
        coordinates = (gradient @ spectrum.basis - penalty) * filters
        size = float(np.linalg.norm(coordinates))
        if not size < 2 * previous:
            break
        step = coordinates @ spectrum.basis.T
        coefs[:, columns] += step
        intercepts = intercepts + (level / rowset.moments.weight - step @ centre[0, columns])
        if size > previous / 2 or (np.abs(step) <= 1e4 * EPSILON * np.abs(coefs[:, columns])).all():
            break
        previous = size
    return Fits.through_means(rowset, columns, coefs[None, :, columns], fits.gaps), intercepts


def _add(first: Floats, second: Floats) -> Floats:
    """The sum of two arrays of double-double numbers: [0] holds the values and [1] their remainders."""
    total = first[0] + second[0]
    part = total - first[0]
    return np.stack([total, first[1] + second[1] + ((first[0] - (total - part)) + (second[0] - part))])


def _gradient(
    selection: Selection, columns: Indices, means: Floats, coefs: Floats, intercepts: Floats, block: Block
) -> Floats:
    weights, zero = selection.weights(block), np.zeros((2, block.n_columns))

    def of_rows(rows: Indices) -> Floats:
        checkpoint()
        return _doubled_gradient(
            np.ascontiguousarray(block.take(rows, columns, zero)),
            block.Y[rows],
            weights[rows],
            means,
            coefs,
            intercepts,
        )

    total = np.zeros((2, len(coefs), len(columns) + 1))
    pieces = list(chunks(np.flatnonzero(weights), len(columns)))
    for part in parallel_map(of_rows, pieces, 200 * block.n_rows * coefs.size):
        total = _add(total, part)
    return total


@kernel
def _doubled_gradient(
    X: Floats, Y: Floats, weights: Floats, means: Floats, coefs: Floats, intercepts: Floats
) -> Floats:
    """Σ ω r (x − means), and last Σ ω r, for each target."""
    n, d = X.shape
    sums = np.zeros((2, len(coefs), d + 1))
    for k in range(len(coefs)):
        high, low, w = sums[0, k], sums[1, k], coefs[k]
        for i in range(n):
            x = X[i]
            r, lost = two_sum(Y[i, k], -intercepts[k])
            for j in range(d):
                product = x[j] * w[j]
                r, error = two_sum(r, -product)
                lost += error - fused(x[j], w[j], -product)
            r, lost = two_sum(r, lost)
            weighted = weights[i] * r
            lost = weights[i] * lost + fused(weights[i], r, -weighted)
            for j in range(d):
                centred, rest = two_sum(x[j], -means[j])
                product = weighted * centred
                high[j], error = two_sum(high[j], product)
                low[j] += error + (fused(weighted, centred, -product) + (weighted * rest + lost * centred))
            high[d], error = two_sum(high[d], weighted)
            low[d] += error + lost
    return sums
