"""Columns projected out of a root factor one at a time, which never squares the condition number."""

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask

LEAST_NOISE = 2e-14  # what rotations and projections can leave of a dependent unit column
# Gains this close are tied, and the earlier column wins, so that rounding never decides.
TIED_GAINS = 1e-9
# Near an exact fit, tied gains can leave very different residuals. Those must agree to this share too,
TIED_RESIDUALS = 1e-6
GAIN_ROUNDING = 1e-13  # apart from this much times the residual's length, where y's is 1.


class Projection:
    """What is left of all columns and the target as columns are projected out, by modified Gram–Schmidt."""

    def __init__(self, vectors: Floats, noise: Floats) -> None:
        self.left = vectors.copy()
        self.own_noise = noise
        self.carried = np.empty((0, len(noise)))  # coefficients on each added column, times its noise

    def noise(self) -> Floats:
        """A column's own noise, or that of the largest term taken from it."""
        carried: Floats = np.abs(self.carried).max(axis=0, initial=0)
        return np.maximum(self.own_noise, carried)

    def squares(self) -> Floats:
        squares: Floats = np.einsum("ij,ij->i", self.left[:-1], self.left[:-1])
        return squares

    def usable(self) -> Mask:
        return self.squares() > self.noise() ** 2

    def add(self, column: int) -> Floats:
        """Project out a column. Returns the new row of the triangular factor."""
        pivot = self.left[column].copy()
        coefs = self.left @ pivot / (pivot @ pivot)
        self.left -= np.outer(coefs, pivot)
        self.left[column] = 0
        earlier = self.carried - np.outer(self.carried[:, column], coefs[:-1])
        self.carried = np.vstack([earlier, self.own_noise[column] * coefs[:-1]])
        return np.asarray(coefs * np.linalg.norm(pivot))


def least_tied(best: float) -> float:
    return best * (1 - TIED_GAINS) - LEAST_NOISE**2


def tied_for_best(merits: Floats) -> Indices:
    return np.flatnonzero(merits >= least_tied(merits.max()))


def first_of_least_residual(gains: Floats, rss: float) -> int:
    """Among tied columns, each of which would take its gain from `rss`."""
    best = gains.max()
    return int(np.argmax(gains >= best - TIED_RESIDUALS * max(rss - best, 0) - GAIN_ROUNDING * max(rss, 0) ** 0.5))


def unit_rows(rows: Floats) -> tuple[Floats, Floats]:
    """The rows scaled to norm 1, without overflow in the squares, and their norms (1 for a row of zeros)."""
    largest = np.abs(rows).max(axis=1, initial=0)
    largest[largest == 0] = 1
    unit = np.divide(rows, largest[:, None], order="C")
    norms = np.maximum(np.sqrt(np.einsum("ij,ij->i", unit, unit)), 1)
    unit /= norms[:, None]
    return unit, norms * largest
