"""Ridge's dual coefficients: the α, one for each row, with pⱼsⱼ²(wⱼ − cⱼ) = Σᵢ αᵢ (xᵢⱼ − x̄ⱼ)."""

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.designs.rowset import RowSet
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.fits import Fits
from shrinkage.solvers.spectrum import Spectrum


def dual_coefficients(
    rowset: RowSet, terms: Terms, spectrum: Spectrum | None, lams: Floats, fits: Fits
) -> Floats | None:
    """(targets, rows): the weighted residuals over lam or, where rounding would dominate, their part in X's range."""
    if (block := rowset.source.block) is None or (spectrum is None and not lams.all()):
        return None
    deltas = fits.dense()[0]
    weights, centre = rowset.selection.weights(block)[:, None], rowset.moments.centre
    shares, rows = weights / rowset.moments.weight, np.arange(block.n_rows)
    duals, direct = np.zeros((block.n_rows, len(lams))), lams > 0
    if spectrum is not None:
        coordinates = (spectrum.filters(lams) * spectrum.eigenvalues).T * spectrum.loadings  # (rank, targets)
        if spectrum.left is not None:
            duals[weights[:, 0] > 0] = spectrum.left @ coordinates
            return (duals * (np.sqrt(weights) / rowset.weight)).T
        direct = lams > terms.negligible_below(rowset.norms).max()
        if not spectrum.eigenvalues.any():  # Found without the penalty: α = A (AᵀA)⁻¹ times its gradient.
            direct, coordinates = lams > 0, spectrum.explicit_basis().T @ (deltas * terms.l2)[:, spectrum.columns].T
        if not direct.all():
            duals[:, ~direct] = block.project(rows, spectrum.columns, centre, spectrum.expand(coordinates[:, ~direct]))
    if direct.any():
        fitted = block.project(rows, np.arange(block.n_columns), centre, deltas[direct].T)
        duals[:, direct] = (block.targets(slice(None), centre)[:, direct] - fitted) / lams[direct]
    return (duals * shares).T
