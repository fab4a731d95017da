"""A test of each selected column against the best of many columns of pure noise, with Bonferroni's correction.

Half-samples share their rows with each other, so noise that happens to fit all the rows is chosen again and again. A
column's effect is therefore also measured without shrinkage, on its partial residual, and tested at a level
divided by the number of columns that it was chosen from.
"""

from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.special import stdtrit

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.designs.block import Block, chunks
from shrinkage.designs.rowset import RowSet, Selection
from shrinkage.designs.source import add_each
from shrinkage.losses.base import Loss
from shrinkage.solvers.fits import Fits
from shrinkage.tuning.betas import side_by_side
from shrinkage.tuning.deviance import predictors

# About the chance that any column of noise passes.
FAMILYWISE_ERROR = 0.05


def is_significant(
    whole: RowSet, loss: Loss, beta: Floats, deltas: Floats, spreads: Floats, columns: Indices, among: int
) -> Mask:
    """For each of `columns`. `beta` is the fit to all rows, and `deltas` (outputs, d) its coefficients less their rest.

    `spreads` are theirs over the half-samples, which are wider where columns are correlated.
    """
    if not len(columns):
        return np.zeros(0, bool)
    shape, rows, cells = whole.source.shape, whole.moments.rows, whole.design.n_cells
    of_block = partial(_sums, loss, side_by_side(beta[None], whole), whole.selection, columns, cells)
    gradients, squares, curvatures = whole.source.reduce(of_block, add_each)  # (cells, outputs, columns) and so on
    gradient = gradients.sum(axis=0)
    if shape.keyed:  # Cells hold whole groups.
        squares = ((gradients - gradient / cells) ** 2).sum(axis=0) * cells / (cells - 1)
    # A fit leaves smaller residuals on its own rows than on new ones.
    left = max(rows - np.count_nonzero(deltas) / len(deltas) - 1, 1)
    errors = np.maximum(np.sqrt(squares) * rows / left, spreads[:, columns] * curvatures)
    bound = -stdtrit(cells - 1 if shape.keyed else left, FAMILYWISE_ERROR / (2 * among * len(deltas)))
    return np.asarray((np.abs(gradient + curvatures * deltas[:, columns]) > bound * errors).any(axis=0))


def _sums(loss: Loss, fits: Fits, selection: Selection, columns: Indices, cells: int, block: Block) -> list[Floats]:
    """Each cell's gradient, and over all rows the squares of its terms and its curvature."""
    weights, labels = selection.weights(block), block.labels(selection.partition)
    gradients = np.zeros((cells, loss.outputs, len(columns)))
    (squares, curvatures) = np.zeros((2, loss.outputs, len(columns)))
    for rows in chunks(np.flatnonzero(weights), len(columns)):
        X, y, eta = block.take(rows, columns, fits.centre), block.Y[rows, 0], predictors(fits, None, block, rows)[0]
        residuals = loss.evaluate(y, eta).gradient * weights[rows]
        for output, own in enumerate(residuals):
            gradients[:, output] += sp.csr_array((own, (labels[rows], np.arange(len(rows)))), (cells, len(rows))) @ X
        squares += residuals**2 @ X**2
        curvatures += (loss.curvature(y, eta).own() * weights[rows]) @ X**2
    return [gradients, squares, curvatures]
