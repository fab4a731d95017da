"""Paths of many targets, whose (strengths, targets, columns) array would be too large to hold for every fold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.block import Block
from shrinkage.runtime.threads import checkpoint
from shrinkage.solvers.fits import ALL, Fits, PathFits, Piece, joined


@dataclass(frozen=True)
class FactoredFits(PathFits):
    """Ridge: strength k has the coefficients (filters[k] · loadings) @ basisᵀ."""

    columns: Indices
    loadings: Floats  # (targets, rank)
    filters: Floats  # (strengths, rank)
    basis: Floats  # (columns, rank)
    gaps: Floats
    centre: Floats  # (2, d)
    means: Floats  # (2, targets)

    def pieces(self) -> Iterator[Piece]:
        for k in range(len(self.filters)):
            yield (slice(k, k + 1), ALL), self.pick(np.full(len(self.loadings), k))

    def pick(self, strengths: Indices) -> Fits:
        values = (self.loadings * self.filters[strengths]) @ self.basis.T
        gaps = self.gaps[strengths, np.arange(len(strengths))]
        return Fits(self.columns, values[None], gaps[None], self.centre, self.means[:, None])

    def at(self, strengths: Indices) -> "FactoredFits":
        return replace(self, filters=self.filters[strengths], gaps=self.gaps[strengths])

    def among(self, places: Indices, width: int) -> "FactoredFits":
        centre = np.zeros((2, width))
        centre[:, places] = self.centre
        return replace(self, columns=places[self.columns], centre=centre)

    def intercepts(self) -> Floats:
        offsets = (self.filters * (self.centre[:, self.columns] @ self.basis)[:, None]) @ self.loadings.T
        return np.asarray((self.means[0] - offsets[0]) + (self.means[1] - offsets[1]))

    def sums_of_squares(self, block: Block, rows: Indices, weights: Floats) -> Floats:
        root, sums = np.sqrt(weights)[:, None], np.empty(self.gaps.shape)
        directions = block.project(rows, self.columns, self.centre, self.basis) * root
        Y = (block.Y[rows] - self.means[0] - self.means[1]) * root
        residuals = np.empty(Y.shape)
        for k, filters in enumerate(self.filters):
            checkpoint()
            np.matmul(directions * filters, self.loadings.T, out=residuals)
            residuals -= Y
            sums[k] = np.einsum("it,it->t", residuals, residuals)
        return sums


class FitsByTarget(PathFits):
    """The lasso on wide data: each target uses its own few of the columns."""

    def __init__(self, parts: Sequence[Fits]) -> None:
        self._parts, self.gaps = parts, np.hstack([part.gaps for part in parts])

    def pieces(self) -> Iterator[Piece]:
        return (((ALL, slice(target, target + 1)), part) for target, part in enumerate(self._parts))

    def pick(self, strengths: Indices) -> Fits:
        return joined([part.pick(k[None]) for part, k in zip(self._parts, strengths, strict=True)], axis=1)

    def at(self, strengths: Indices) -> "FitsByTarget":
        return FitsByTarget([part.at(strengths) for part in self._parts])

    def among(self, places: Indices, width: int) -> "FitsByTarget":
        centre = self._parts[0].among(places, width).centre  # All targets share it.
        parts = (replace(part, columns=places[part.columns], centre=centre, refits=None) for part in self._parts)
        return FitsByTarget(list(parts))

    def relaxed(self, blend: float) -> "FitsByTarget":
        return FitsByTarget([part.relaxed(blend) for part in self._parts])
