"""Products of panels: short runs of rows as plain matrices, column after column, dense or sparse."""

import numpy as np
import scipy.sparse as sp

from shrinkage.arrays import Floats, Indices, Matrix
from shrinkage.designs.block import side_by_side
from shrinkage.designs.dense import strided
from shrinkage.designs.dense_kernels import correlate
from shrinkage.designs.source import unlabelled_block

# Up to this many vectors, a dense panel is multiplied where it lies. With more, BLAS's copy of it pays for itself.
MOST_TILED = 48
# With fewer entries, the calls around a kernel take longer than NumPy does.
LEAST_TILED = 30_000


def times(panel: Matrix, coefs: Floats) -> Floats:
    """From (..., columns) to (..., rows)."""
    return transposed_times(panel.T, coefs)


def transposed_times(panel: Matrix, residuals: Floats) -> Floats:
    """From (..., rows) to (..., columns)."""
    vectors, width = residuals.reshape(-1, residuals.shape[-1]), panel.shape[1]
    if sp.issparse(panel) or not 1 < len(vectors) <= MOST_TILED or panel.size < LEAST_TILED:
        return np.ascontiguousarray(vectors @ panel).reshape(*residuals.shape[:-1], width)
    products = np.empty((len(vectors), width))
    correlate(*strided(panel), 0, width, *side_by_side(vectors, panel.dtype), products)
    return products.reshape(*residuals.shape[:-1], width)


def weighted_gram(panel: Matrix, columns: Indices, weights: Floats) -> Floats:
    if not sp.issparse(panel) and len(panel) * len(columns) < LEAST_TILED:
        return scaled_gram(panel, columns, np.sqrt(weights)[None], 0 * columns)
    return unlabelled_block(panel).cross(weights, np.zeros((2, panel.shape[1])), columns, 0)


def scaled_gram(panel: Matrix, columns: Indices, scales: Floats, kinds: Indices) -> Floats:
    """ZᵀZ, where Z[i, j] = panel[i, columns[j]] · scales[kinds[j], i]."""
    part = panel[:, columns]
    if not sp.issparse(panel):
        scaled = part * (scales if len(scales) == 1 else scales[kinds]).T
        return np.asarray(scaled.T @ scaled)
    part.data *= scales[np.repeat(kinds, np.diff(part.indptr)), part.indices]
    return weighted_gram(part, np.arange(len(columns)), np.ones(part.shape[0]))
