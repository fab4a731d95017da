"""What every solver returns: coefficients and intercepts for a list of strengths."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.block import Block
from shrinkage.designs.rowset import RowSet

Piece: TypeAlias = tuple[tuple[slice, slice], "Fits"]  # some strengths and targets, with their fits
ALL = slice(None)


class PathFits(ABC):
    """Fits for some strengths and targets. This is `Fits`, unless many targets would make that too large."""

    gaps: Floats  # (strengths, targets): duality gaps, relative to the null loss

    @abstractmethod
    def pieces(self) -> Iterator[Piece]:
        """Everything, a little at a time."""

    @abstractmethod
    def pick(self, strengths: Indices) -> "Fits":
        """One strength for each target."""

    @abstractmethod
    def at(self, strengths: Indices) -> "PathFits":
        """Some of the strengths."""

    @abstractmethod
    def among(self, places: Indices, width: int) -> "PathFits":
        """For data of `width` columns, of which those at `places` were fitted."""

    def relaxed(self, blend: float) -> "PathFits":
        """`blend` of each fit, and the rest of its unpenalized refit."""
        return self

    def dense(self) -> Floats:
        """The coefficients of all columns: (strengths, targets, d)."""
        coefs = None
        for place, piece in self.pieces():
            coefs = np.zeros((*self.gaps.shape, piece.centre.shape[1])) if coefs is None else coefs
            coefs[place][..., piece.columns] = piece.values
        assert coefs is not None
        return coefs

    def intercepts(self) -> Floats:
        """(strengths, targets)."""
        intercepts = np.empty(self.gaps.shape)
        for place, piece in self.pieces():
            offsets = piece.values @ piece.centre[:, piece.columns].T
            intercepts[place] = (piece.levels[0] - offsets[..., 0]) + (piece.levels[1] - offsets[..., 1])
        return intercepts

    def sums_of_squares(self, block: Block, rows: Indices, weights: Floats) -> Floats:
        """Of the residuals of some rows: (strengths, targets)."""
        sums = np.empty(self.gaps.shape)
        for place, piece in self.pieces():
            sums[place] = np.tensordot(weights, piece.residuals(block, rows, place[1]) ** 2, 1)
        return sums


@dataclass(frozen=True)
class Fits(PathFits):
    """Linear predictors level + (x − centre)·v, where v is zero outside `columns`.

    An intercept far from the data would have lost its digits, so it is held as the level at the data's centre. Both
    are a value and its remainder.
    """

    columns: Indices  # sorted, if it holds every column
    values: Floats  # (strengths, targets, columns)
    gaps: Floats
    centre: Floats  # (2, d)
    levels: Floats  # (2, strengths, targets)
    refits: "Fits | None" = None  # the unpenalized fit on the columns that each one uses

    @classmethod
    def through_means(
        cls, rowset: RowSet, columns: Indices, values: Floats, gaps: Floats | None = None, targets: slice = ALL
    ) -> "Fits":
        """With the intercepts that squared error gives. A closed form leaves no gap."""
        centre, d, shape = rowset.moments.centre, rowset.source.shape.columns, values.shape[:2]
        levels = np.repeat(centre[:, None, d:][..., targets], len(values), axis=1)
        return cls(columns, values, np.zeros(shape) if gaps is None else gaps, centre[:, :d], levels)

    def pieces(self) -> Iterator[Piece]:
        yield (ALL, ALL), self

    def pick(self, strengths: Indices) -> "Fits":
        at = strengths[None], np.arange(len(strengths))[None]
        return Fits(self.columns, self.values[at], self.gaps[at], self.centre, self.levels[:, *at])

    def at(self, strengths: Indices) -> "Fits":
        parts = self.values[strengths], self.gaps[strengths], self.centre, self.levels[:, strengths]
        return Fits(self.columns, *parts, None if self.refits is None else self.refits.at(strengths))

    def among(self, places: Indices, width: int) -> "Fits":
        centre = np.zeros((2, width))
        centre[:, places] = self.centre
        return replace(self, columns=places[self.columns], centre=centre, refits=None)

    def relaxed(self, blend: float) -> "Fits":
        if self.refits is None or blend == 1:
            return self
        levels = self.levels.copy()
        levels[1] += (1 - blend) * (self.refits.levels - self.levels).sum(axis=0)
        return replace(self, values=blend * self.values + (1 - blend) * self.refits.values, levels=levels, refits=None)

    def compact(self) -> "Fits":
        """With only the columns that are ever used, in order."""
        used = self.values.any(axis=(0, 1)) | (self.refits is not None and self.refits.values.any(axis=(0, 1)))
        kept = np.flatnonzero(used)[self.columns[used].argsort()]
        columns, refits = self.columns[kept], self.refits
        refits = refits and replace(refits, columns=columns, values=refits.values.take(kept, 2))
        return replace(self, columns=columns, values=self.values.take(kept, 2), refits=refits)

    def project(self, block: Block, rows: Indices) -> Floats:
        """(x − centre)·v for some rows: (rows, strengths, targets)."""
        coefs = self.values.reshape(self.gaps.size, len(self.columns)).T
        return block.project(rows, self.columns, self.centre, coefs).reshape(len(rows), *self.gaps.shape)

    def residuals(self, block: Block, rows: Indices, targets: slice = ALL) -> Floats:
        """(rows, strengths, targets), where `targets` are the columns of Y that these fits are for."""
        residuals: Floats = block.Y[rows][:, None, targets] - self.levels[0]
        residuals -= self.levels[1]
        residuals -= self.project(block, rows)
        return residuals


def joined(parts: Sequence[Fits], axis: int) -> Fits:
    """Fits about one centre, side by side: more strengths along axis 0, more targets along axis 1."""
    if len(parts) == 1:
        return parts[0]
    gaps = np.concatenate([part.gaps for part in parts], axis)
    if len({part.columns.tobytes() for part in parts}) == 1:
        columns, values = parts[0].columns, np.concatenate([part.values for part in parts], axis)
    else:
        columns = np.unique(np.concatenate([part.columns for part in parts]))
        values, first = np.zeros((*gaps.shape, len(columns))), 0
        for part in parts:
            some = slice(first, first := first + part.gaps.shape[axis])
            (values[:, some] if axis else values[some])[..., np.searchsorted(columns, part.columns)] = part.values
    levels = np.concatenate([part.levels for part in parts], axis + 1)
    refits = [part.refits for part in parts if part.refits is not None]
    return Fits(columns, values, gaps, parts[0].centre, levels, joined(refits, axis) if refits else None)
