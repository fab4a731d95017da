"""What every solver returns: coefficients for a list of strengths, in compact form."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from shrinkage.arrays import Floats, Indices


@dataclass(frozen=True)
class Fits:
    """Coefficients of `columns`, for each strength and target; all other columns stay at rest.

    Ridge with many targets stays factored: strength k has coefficients (filters[k] · values[0]) @ basisᵀ.
    Targets that each use their own few of many columns stay apart, in `parts`, and then only `gaps` is filled.
    """

    columns: Indices  # sorted, if it holds every column
    values: Floats  # (strengths, targets, columns), or (1, targets, rank) when factored
    gaps: Floats  # (strengths, targets)
    basis: Floats | None = None  # (columns, rank)
    filters: Floats | None = None  # (strengths, rank)
    refits: Floats | None = None  # like `values`: the unpenalized fit on the columns that each one uses
    parts: Sequence["Fits"] = ()
    targets: slice = field(default_factory=lambda: slice(None))  # the ones that a part holds

    def slabs(self) -> Iterator[Floats]:
        """The values, some strengths at a time, in the coordinates of `basis` if there is one."""
        if self.filters is None:
            yield self.values
        else:
            yield from (self.values * each for each in self.filters)

    def coefs(self) -> Floats:
        if self.basis is None:
            return self.values
        return np.concatenate([slab @ self.basis.T for slab in self.slabs()])

    def pick(self, strengths: Indices) -> "Fits":
        """One strength for each target."""
        if self.parts:
            return joined([part.pick(strengths[part.targets]) for part in self.parts], axis=1)
        if len(strengths) == 1 and self.basis is None:
            one = slice(strengths[0], strengths[0] + 1)
            return Fits(self.columns, self.values[one], self.gaps[one])
        targets = np.arange(len(strengths))
        if self.basis is None or self.filters is None:
            values = self.values[strengths, targets]
        else:
            values = (self.values[0] * self.filters[strengths]) @ self.basis.T
        return Fits(self.columns, values[None], self.gaps[strengths, targets][None])

    def at(self, strengths: Indices) -> "Fits":
        """Some strengths of unfactored fits."""
        refits, parts = None if self.refits is None else self.refits[strengths], [p.at(strengths) for p in self.parts]
        return replace(self, values=self.values[strengths], gaps=self.gaps[strengths], refits=refits, parts=parts)

    def relaxed(self, blend: float) -> "Fits":
        """`blend` of each fit, and the rest of its unpenalized refit."""
        if self.parts:
            return replace(self, parts=[part.relaxed(blend) for part in self.parts])
        if self.refits is None or blend == 1:
            return self
        return replace(self, values=blend * self.values + (1 - blend) * self.refits, refits=None)

    def dense(self, n_columns: int) -> Floats:
        """(strengths, targets, n_columns)."""
        if self.parts:
            return np.concatenate([part.dense(n_columns) for part in self.parts], axis=1)
        coefs = self.coefs()
        spread = np.zeros((*coefs.shape[:-1], n_columns))
        spread[..., self.columns] = coefs
        return spread


def kept_apart(parts: Sequence[Fits]) -> Fits:
    """From the fits of each target."""
    gaps = np.hstack([part.gaps for part in parts])
    parts = [replace(part, targets=slice(target, target + 1)) for target, part in enumerate(parts)]
    return Fits(np.empty(0, np.intp), np.empty((*gaps.shape, 0)), gaps, parts=parts)


def joined(parts: Sequence[Fits], axis: int) -> Fits:
    """Unfactored fits side by side: more strengths along axis 0, more targets along axis 1."""
    if len(parts) == 1:
        return parts[0]
    alike = len({part.columns.tobytes() for part in parts}) == 1
    columns = parts[0].columns if alike else np.unique(np.concatenate([part.columns for part in parts]))
    gaps = np.concatenate([part.gaps for part in parts], axis)

    def join(arrays: list[Floats]) -> Floats:
        if alike:
            return np.concatenate(arrays, axis)
        whole, first = np.zeros((*gaps.shape, len(columns))), 0
        for part, array in zip(parts, arrays, strict=True):
            some = slice(first, first := first + array.shape[axis])
            (whole[:, some] if axis else whole[some])[..., np.searchsorted(columns, part.columns)] = array
        return whole

    refits = [part.refits for part in parts if part.refits is not None]
    return Fits(columns, join([part.values for part in parts]), gaps, refits=join(refits) if refits else None)
