"""Ridge's dual coefficients: the α, one for each row, with pⱼsⱼ²(wⱼ − cⱼ) = Σᵢ αᵢ (xᵢⱼ − x̄ⱼ)."""

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.designs.block import Block
from shrinkage.designs.sample import Sample
from shrinkage.solvers.ridge import faint_strength
from shrinkage.solvers.spectrum import Spectrum


def dual_coefficients(
    sample: Sample, block: Block, spectrum: Spectrum | None, lams: Floats, moves: Floats, l2: Floats
) -> Floats:
    """(rows, targets): the weighted residuals over lam or, where rounding would swamp that, their part that counts."""
    weights, centre = sample.selection.weights(block)[:, None], sample.moments.centre
    shares, rows = weights / sample.moments.weight, np.arange(block.n_rows)
    duals, direct = np.zeros((block.n_rows, len(lams))), lams > 0
    if spectrum is not None:
        pressed = (spectrum.filters(lams) * spectrum.stiffness).T * spectrum.loadings  # (rank, targets)
        if spectrum.left is not None:
            duals[weights[:, 0] > 0] = spectrum.left @ pressed
            return duals * (np.sqrt(weights) / sample.moments.weight)
        direct = lams > faint_strength(sample, l2)
        if not spectrum.stiffness.any():  # Found without the penalty: α = A (AᵀA)⁻¹ times its gradient.
            direct, pressed = lams > 0, spectrum.explicit_basis().T @ (moves * l2)[:, spectrum.columns].T
        if not direct.all():
            duals[:, ~direct] = block.project(rows, spectrum.columns, centre, spectrum.expand(pressed[:, ~direct]))
    if direct.any():
        fitted = block.project(rows, np.arange(block.n_columns), centre, moves[direct].T)
        duals[:, direct] = (block.targets(slice(None), centre)[:, direct] - fitted) / lams[direct]
    return duals * shares
