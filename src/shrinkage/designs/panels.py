"""Products of panels: short runs of rows as plain matrices, dense or sparse."""

import numpy as np
import scipy.sparse as sp

from shrinkage.arrays import Floats, Indices, Matrix
from shrinkage.designs.source import unlabelled_block


def times(panel: Matrix, coefs: Floats) -> Floats:
    """From (..., columns) to (..., rows)."""
    return np.asarray(coefs.reshape(-1, coefs.shape[-1]) @ panel.T).reshape(*coefs.shape[:-1], panel.shape[0])


def transposed_times(panel: Matrix, residuals: Floats) -> Floats:
    """From (..., rows) to (..., columns)."""
    return np.asarray(residuals.reshape(-1, residuals.shape[-1]) @ panel).reshape(*residuals.shape[:-1], -1)


def scaled_gram(panel: Matrix, columns: Indices, scales: Floats, kinds: Indices) -> Floats:
    """ZᵀZ, where Z[i, j] = panel[i, columns[j]] · scales[kinds[j], i]. One kind's columns are in order."""
    part = panel if len(scales) == 1 and len(columns) == panel.shape[1] else panel[:, columns]
    if not sp.issparse(panel):
        scaled = part * (scales.T if len(scales) == 1 else scales[kinds].T)
        return np.asarray(scaled.T @ scaled)
    rows = np.repeat(np.arange(part.shape[0]), np.diff(part.indptr))
    scaled = sp.csr_array((part.data * scales[kinds[part.indices], rows], part.indices, part.indptr), part.shape)
    block = unlabelled_block(scaled)
    return block.cross(block.weights, np.zeros((2, len(columns))), np.arange(len(columns)), 0)
