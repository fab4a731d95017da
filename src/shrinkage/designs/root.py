"""A root of the cross-products that keeps the digits of QR at a fraction of its cost, where few columns are dependent.

Pivoted Cholesky takes the columns that stand well apart. What the others have beyond them is lost in the rounding of
cross-products, so only that is computed from the rows. A full set of indicators is the common case.
"""

import numpy as np
from scipy.linalg import cho_solve, lapack

from shrinkage.arrays import Floats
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
        (block, weights), sound, mixtures = rows, upper[:rank, :rank], np.zeros((len(cross), left))
        d, roots = block.n_columns, np.sqrt(weights)[:, None]
        Y, shares = block.targets(slice(None), centre), cho_solve((sound, False), sound.T @ upper[:rank, rank:])

        def remainders() -> Floats:
            mixtures[order] = np.vstack([-shares, np.eye(left)]) / lengths[:, None]
            return (
                block.project(np.arange(block.n_rows), np.arange(d), centre, mixtures[:d]) + Y @ mixtures[d:]
            ) * roots

        weighted = np.ascontiguousarray((remainders() * roots).T)
        overlap = np.hstack([block.correlate(weighted, centre), weighted @ Y])
        shares += cho_solve((sound, False), (overlap[:, order] / lengths)[:, :rank].T)
        beyond = np.linalg.qr(remainders(), mode="r")
        upper = np.block([[sound, sound @ shares], [np.zeros((len(beyond), rank)), beyond]])
    root = np.zeros((len(upper), len(cross)))
    root[:, order] = upper * lengths
    return root
