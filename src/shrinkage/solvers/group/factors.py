"""Common factors of the columns, which block descent leaves to a multiplier.

A factor that many columns share gives their Gram matrix G one very large eigenvalue, and each update then undoes part
of the others. Sweeps therefore see G − CᵀC, in which such eigenvalues are cut to a share s of their size. In return
they add Cᵀφ to the gradient, where φ gathers C times each move and is multiplied by 1 − s after each sweep.
This is the proximal point method on the dual. At a solution φ is zero, so the answer is the same.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Floats

# The directions that are searched for factors.
MOST_FACTORS = 16
# Eigenvalues of the correlations are cut to this many times the variance that the factors leave in a column. That is
# worth doing if the largest is this many times greater still.
LEVEL, WORTH_CUTTING = 8, 2.5
# The multiplier must not settle too slowly, even if the factors leave next to nothing.
LEAST_SHARE = 1e-3


class Factors(NamedTuple):
    loadings: Floats  # Cᵀ, (columns, factors)
    decays: Floats  # 1 − s

    @classmethod
    def none(cls, columns: int) -> "Factors":
        return cls(np.empty((columns, 0)), np.empty(0))


def common_factors(times_gram: Callable[[Floats, slice], Floats], inverse_norms: Floats, sample: slice) -> Factors:
    """By a step of subspace iteration on a sample of the columns, and Nyström's approximation, which never exceeds G.

    `times_gram(v, columns)` is v·G[sample, columns]. Columns whose entry of `inverse_norms` is zero take no part.
    """
    if np.count_nonzero(sampled := inverse_norms[sample]) <= LEVEL * WORTH_CUTTING:
        return Factors.none(len(inverse_norms))
    trials = np.random.default_rng(0).uniform(-1, 1, (MOST_FACTORS, len(sampled))) * sampled
    directions = np.linalg.qr((times_gram(trials, sample) * sampled).T)[0].T * sampled
    values, vectors = np.linalg.eigh(times_gram(directions, sample) @ directions.T)
    if values[-1] <= LEVEL:
        return Factors.none(len(inverse_norms))
    large = values > LEAST_SHARE * values[-1]
    loadings = times_gram((vectors[:, large] / np.sqrt(values[large])).T @ directions, slice(len(inverse_norms)))
    eigenvalues, rotation = np.linalg.eigh((scaled := loadings * inverse_norms) @ scaled.T)
    largest, left = eigenvalues.max(initial=0), 1 - eigenvalues.sum() / np.count_nonzero(inverse_norms)
    level = max(LEVEL * left, LEAST_SHARE * largest)
    cut = (eigenvalues > level) & (largest > WORTH_CUTTING * level)
    decays = 1 - level / eigenvalues[cut]
    return Factors(np.ascontiguousarray(loadings.T @ rotation[:, cut] * np.sqrt(decays)), decays)
