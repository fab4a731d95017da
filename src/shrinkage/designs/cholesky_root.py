"""A root of the cross-products that keeps the digits of QR at a fraction of its cost, where few columns are dependent.

Pivoted Cholesky takes the well-conditioned columns. The others' residuals on them are lost in the rounding of
cross-products, so only those are computed from the rows. A full set of indicators is the common case.
"""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import cho_solve, lapack, solve_triangular

from shrinkage.arrays import Floats, Matrix
from shrinkage.designs.block import Block

# A Cholesky factor whose pivots all keep this share of their column is as good as a QR factor.
SOUND_PIVOT = 1e-2
# The others may be this share of the columns. Their remainders may take that share of X's memory, or so many numbers.
FEW, SMALL = 0.2, 4e6


def root_of(cross: Floats, centre: Floats, rows: tuple[Block, Floats] | None) -> Floats | None:
    """R with RᵀR = `cross`, which is about `centre`. None if that needs too much of `rows`: a block and weights."""
    present = np.flatnonzero(cross.diagonal() > 0)
    lengths = np.sqrt(cross.diagonal()[present])
    if not len(present):
        return None
    scaled = cross[np.ix_(present, present)] / lengths / lengths[:, None]
    upper, pivots, rank, _ = lapack.dpstrf(scaled.T, SOUND_PIVOT**2, overwrite_a=True)
    upper, order, lengths, left = np.triu(upper), present[pivots - 1], lengths[pivots - 1], len(present) - rank
    if left:
        if rows is None or left > FEW * len(cross) or rows[0].n_rows * left > max(FEW * rows[0].X.size, SMALL):
            return None
        sound = upper[:rank, :rank]
        units = sp.csc_array((1 / lengths, order, np.arange(len(order) + 1)), (len(cross), len(order)))
        shares, beyond = _regress(*rows, centre, units, sound, solve_triangular(sound, upper[:rank, rank:]))
        upper = np.block([[sound, sound @ shares], [np.zeros((len(beyond), rank)), beyond]])
    root = np.zeros((len(upper), len(cross)))
    root[:, order] = upper * lengths
    return root


def _regress(
    block: Block, weights: Floats, centre: Floats, units: Matrix, sound: Floats, shares: Floats
) -> tuple[Floats, Floats]:
    """Better `shares` of the pivot columns in the others, and a root of the residuals. `units` orders and scales."""
    rows, d, roots = np.arange(block.n_rows), block.n_columns, np.sqrt(weights)[:, None]
    Y = block.targets(slice(None), centre)

    def remainders(shares: Floats) -> Floats:
        mixtures = units @ np.vstack([-shares, np.eye(shares.shape[1])])
        return np.asarray(roots * (block.project(rows, np.arange(d), centre, mixtures[:d]) + Y @ mixtures[d:]))

    weighted = np.ascontiguousarray((roots * remainders(shares)).T)
    overlap = units.T @ np.hstack([block.correlate(weighted, centre), weighted @ Y]).T
    shares = shares + cho_solve((sound, False), overlap[: len(sound)])
    return shares, np.asarray(np.linalg.qr(remainders(shares), mode="r"))
