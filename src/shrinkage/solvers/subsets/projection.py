"""Modified Gram–Schmidt on a root factor, a column at a time, which never squares the condition number."""

import numpy as np

from shrinkage.arrays import Floats, Mask

LEAST_NOISE = 2e-14  # what rotations and projections can leave of a dependent unit column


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


def unit_rows(rows: Floats) -> tuple[Floats, Floats]:
    """The rows scaled to norm 1, without overflow in the squares, and their norms (1 for a row of zeros)."""
    largest = np.abs(rows).max(axis=1, initial=0)
    largest[largest == 0] = 1
    unit = np.divide(rows, largest[:, None], order="C")
    norms = np.maximum(np.sqrt(np.einsum("ij,ij->i", unit, unit)), 1)
    unit /= norms[:, None]
    return unit, norms * largest
