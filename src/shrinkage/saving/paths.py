"""The schema of coefficient paths, over strengths and over sizes."""

from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.models.results import Path
from shrinkage.models.subset_path import SubsetPath
from shrinkage.penalties.elastic_net import Penalty
from shrinkage.runtime.threads import one_blas_thread
from shrinkage.saving.codecs import Each, Field, OrNone, Place, Plain, Record
from shrinkage.saving.numbers import Count, Numbers, Positions, sizes
from shrinkage.solvers.fits import Fits, PathFits, joined
from shrinkage.solvers.many_targets import FactoredFits

# A stretch of path with more coefficients than this (a megabyte) is stored as factors, if they are smaller.
MOST_UNFACTORED = 100_000
# Directions below this share of a strength's largest coefficients are dropped from the factors.
FACTOR_PRECISION = 1e-10


@dataclass(frozen=True)
class Stretch:
    columns: Indices
    values: Floats
    gaps: Floats
    basis: Floats | None = None
    filters: Floats | None = None

    def fits(self, d: int) -> PathFits:
        """Without intercepts, which a loaded path has already."""
        centre, levels = np.zeros((2, d)), np.zeros((2, *self.gaps.shape))
        if self.basis is None or self.filters is None:
            return Fits(self.columns, self.values, self.gaps, centre, levels)
        return FactoredFits(self.columns, self.values[0], self.filters, self.basis, self.gaps, centre, levels[:, 0])


def _check_stretch(stretch: Stretch, place: Place) -> None:
    known, factored = place.known, stretch.basis is not None
    expected = (1, known["t"], known["rank"]) if factored else (known["strengths"], known["t"], known["used"])
    place.require(factored == (stretch.filters is not None), "needs both directions and factors, or neither")
    place.at("values").require(stretch.values.shape == expected, f"must have the shape {expected}")


STRETCH = Record(
    Stretch,
    (
        Field("columns", "columns", Positions("used", "d")),
        Field("gaps", "gaps", Numbers("strengths t", finite=False)),
        Field("values", "values", Numbers("height t width")),
        Field("directions", "basis", OrNone(Numbers("used rank"))),
        Field("factors", "filters", OrNone(Numbers("strengths rank"))),
    ),
    _check_stretch,
)
_PENALTY = Record(
    Penalty,
    (
        Field("l1_ratio", "l1_ratio", Numbers(signed=False)),
        Field("standardize", "standardize", Plain(bool)),
        Field("penalty_weights", "weights", OrNone(sizes("d"))),
        Field("shrink_toward", "toward", OrNone(Numbers("d"))),
        Field("bounds", "bounds", OrNone(Each(Numbers("d", finite=False), "2", tuple))),
        Field("penalty_matrix", "matrix", OrNone(Numbers("terms d"))),
    ),
)


class PathCodec:
    """Only the columns that move are stored, and a long dense stretch is stored as factors."""

    _record = Record(
        SimpleNamespace,
        (
            Field("lams", "lams", sizes("lams")),
            Field("dfs", "dfs", OrNone(Numbers("lams"))),
            Field("penalty", "penalty", _PENALTY),
            Field("scales", "scales", Numbers("d", signed=False)),
            Field("intercepts", "intercepts", Numbers("lams T")),
            Field("stretches", "stretches", Each(STRETCH)),
            Field("order", "order", Plain(list[Count])),
        ),
    )

    def write(self, path: Path, place: Place) -> Any:
        stored = SimpleNamespace(
            lams=path.lams,
            dfs=path.dfs,
            penalty=path._penalty,
            scales=path._scales,
            intercepts=path.intercepts,
            stretches=[_compact(piece) for piece in path._pieces],
            order=np.arange(sum(len(piece.gaps) for piece in path._pieces))[path._order].tolist(),
        )
        return self._record.write(stored, place)

    def read(self, data: Any, place: Place) -> Path:
        part, known = self._record.read(data, place), place.known
        count = sum(len(stretch.gaps) for stretch in part.stretches)
        fitting = 0 < len(part.order) == len(part.lams) and max(part.order) < count
        place.at("order").require(fitting, "must give a stored fit for each of the lams")
        pieces = [stretch.fits(known["d"]) for stretch in part.stretches]
        context = part.scales, part.penalty, slice(None) if "T" in known else 0
        return Path(
            part.lams, part.dfs, known.get("names"), part.intercepts, pieces, np.array(part.order, np.intp), *context
        )


def _compact(fits: PathFits) -> Stretch:
    """Ridge's coefficients are so smooth in lam that a few directions hold the whole path."""
    if isinstance(fits, FactoredFits):
        return Stretch(fits.columns, fits.loadings[None], fits.gaps, fits.basis, fits.filters)
    whole = joined([each for _, each in fits.pieces()], axis=1)
    piece = Stretch(whole.columns, whole.values, whole.gaps)
    if not (moved := piece.values.any(axis=(0, 1))).all():
        piece = Stretch(piece.columns[moved], piece.values[:, :, moved], piece.gaps)
    strengths, targets, used = piece.values.shape
    if piece.values.size <= MOST_UNFACTORED or not piece.values.all():  # Zeros must stay exact.
        return piece
    flat = piece.values.reshape(strengths, targets * used)
    units = np.abs(flat).max(axis=0)  # Neither a column's units nor a strong penalty may hide an error.
    heights = np.abs(flat / units).max(axis=1, keepdims=True)
    with one_blas_thread():  # Threads only slow the factoring of so flat a matrix.
        left, lengths, right = np.linalg.svd(flat / units / heights, full_matrices=False)
    rank = np.count_nonzero(lengths * np.abs(right).max(axis=1) > FACTOR_PRECISION)
    if rank * targets >= strengths:
        return piece
    directions = (right[:rank] * units).reshape(rank * targets, used).T  # Each target has its own.
    factors = np.repeat(left[:, :rank] * lengths[:rank] * heights, targets, axis=1)
    return Stretch(piece.columns, np.tile(np.eye(targets), rank)[None], piece.gaps, directions, factors)


class SubsetPathCodec:
    _record = Record(
        dict,
        (
            Field("sizes", "sizes", Plain(list[Count])),
            Field("training_error", "training_error", sizes("sizes")),
            Field("subsets", "subsets", Each(Plain(list[Count]), "sizes")),
            Field("aic", "aic", Numbers("sizes", finite=False)),
            Field("bic", "bic", Numbers("sizes", finite=False)),
            Field("held_out_error", "held_out_error", OrNone(sizes("sizes"))),
            Field("lower_bound", "lower_bound", OrNone(Numbers("sizes", finite=False))),
            Field("scales", "_scales", sizes("d")),
            Field("intercepts", "intercepts", Numbers("sizes")),
            Field("fits", "_fits", STRETCH),
        ),
    )

    def write(self, path: SubsetPath, place: Place) -> Any:
        fits: Any = Stretch(path._fits.columns, path._fits.values, path._fits.gaps)
        return self._record.write(replace(path, _fits=fits), place)

    def read(self, data: Any, place: Place) -> SubsetPath:
        parts = self._record.read(data, place)
        agree = len(parts["sizes"]) == len(parts["subsets"]) == len(parts["_fits"].gaps)
        place.require(agree and parts["_fits"].basis is None, "must hold one fit for each of its sizes")
        subsets = [np.array(subset, np.intp) for subset in parts["subsets"]]
        place.at("subsets").require(all((each < place.known["d"]).all() for each in subsets), "names an absent column")
        parts.update(sizes=np.array(parts["sizes"], np.intp), subsets=subsets, names=place.known.get("names"))
        return SubsetPath(**parts | {"_fits": parts["_fits"].fits(place.known["d"])})
