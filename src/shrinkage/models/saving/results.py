"""The schema of what a fit leaves behind: intervals, the tuning curve, the path and the Bayesian summary."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np

from shrinkage.designs.condensed import Condensed
from shrinkage.models.intervals import GaussianSpread, ResidualQuantiles
from shrinkage.models.results import CrossValidation, Path
from shrinkage.models.saving.codecs import Each, Field, OneOf, OrNone, Place, Plain, Record
from shrinkage.models.saving.numbers import Count, Numbers, Positions
from shrinkage.solvers.fits import Fits
from shrinkage.solvers.penalty import Penalty

# A stretch of path with more coefficients than this (a megabyte) is stored as factors, if they are smaller.
MOST_UNFACTORED = 100_000
# Directions below this share of a strength's largest coefficients are dropped from the factors.
FACTOR_PRECISION = 1e-10


def _check_quantiles(table: ResidualQuantiles, place: Place) -> None:
    place.at("levels").require(len(table.levels) and (np.diff(table.levels) >= 0).all(), "must rise")


QUANTILES = Record(
    ResidualQuantiles,
    (
        Field("levels", "levels", Numbers("levels", signed=False)),
        Field("half_widths", "sizes", Numbers("levels t", finite=False, signed=False)),
    ),
    _check_quantiles,
)
GAUSSIAN = Record(
    GaussianSpread,
    (
        Field("centre", "centre", Numbers("2 d")),
        Field("directions", "basis", Numbers("d rank")),
        Field("direction_variances", "variances", Numbers("rank")),
        Field("column_variances", "prior", Numbers("d", signed=False)),
        Field("variance_at_centre", "level", Numbers(signed=False)),
        Field("noise_variances", "noise", Numbers("t", signed=False)),
        Field("degrees_of_freedom", "degrees", OrNone(Numbers(signed=False))),
    ),
)
INTERVALS = OneOf({"held-out residuals": QUANTILES, "gaussian": GAUSSIAN}, "a kind of interval")


def _check_tuning(curve: CrossValidation, place: Place) -> None:
    agree = curve.error.shape == curve.standard_error.shape and np.ndim(curve.chosen) == curve.error.ndim - 1
    place.require(agree, "has curves for each target in some parts only")


TUNING = Record(
    CrossValidation,
    (
        Field("parameter", "parameter", Plain(Literal["lam", "size"])),
        Field("candidates", "candidates", Numbers("candidates", finite=False, signed=False)),
        Field("error", "error", Numbers("candidates | candidates T", finite=False, signed=False)),
        Field("standard_error", "standard_error", Numbers("candidates | candidates T", finite=False, signed=False)),
        Field("chosen", "chosen", Positions("| T", "candidates")),
        Field("baseline_error", "baseline_error", Numbers("T", finite=False, signed=False)),
        Field("folds", "folds", Plain(Count)),
        Field("leave_one_out", "leave_one_out", Plain(bool)),
    ),
    _check_tuning,
)


def _check_stretch(stretch: Fits, place: Place) -> None:
    known, factored = place.known, stretch.basis is not None
    expected = (1, known["t"], known["rank"]) if factored else (known["strengths"], known["t"], known["used"])
    place.require(factored == (stretch.filters is not None), "needs both directions and factors, or neither")
    place.at("values").require(stretch.values.shape == expected, f"must have the shape {expected}")


STRETCH = Record(
    Fits,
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
        Field("penalty_weights", "weights", OrNone(Numbers("d", finite=False, signed=False))),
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
            Field("lams", "lams", Numbers("lams", finite=False, signed=False)),
            Field("dfs", "dfs", OrNone(Numbers("lams"))),
            Field("penalty", "penalty", _PENALTY),
            Field("scales", "scales", Numbers("d", signed=False)),
            Field("centre", "centre", Numbers("2 d+t")),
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
            centre=path._centre,
            stretches=[_compact(piece) for piece in path._pieces],
            order=np.arange(sum(len(piece.gaps) for piece in path._pieces))[path._order].tolist(),
        )
        return self._record.write(stored, place)

    def read(self, data: Any, place: Place) -> Path:
        part, known = self._record.read(data, place), place.known
        count = sum(len(stretch.gaps) for stretch in part.stretches)
        fitting = 0 < len(part.order) == len(part.lams) and max(part.order) < count
        place.at("order").require(fitting, "must give a stored fit for each of the lams")
        context = part.centre, part.scales, part.penalty, slice(None) if "T" in known else 0
        return Path(part.lams, part.dfs, known.get("names"), part.stretches, np.array(part.order, np.intp), *context)


def _compact(piece: Fits) -> Fits:
    """Ridge's coefficients are so smooth in lam that a few directions hold the whole path."""
    if piece.basis is not None:
        return piece
    if not (moved := piece.values.any(axis=(0, 1))).all():
        piece = Fits(piece.columns[moved], piece.values[:, :, moved], piece.gaps)
    strengths, targets, used = piece.values.shape
    if piece.values.size <= MOST_UNFACTORED or not piece.values.all():  # Zeros must stay exact.
        return piece
    flat = piece.values.reshape(strengths, targets * used)
    units = np.abs(flat).max(axis=0)  # Neither a column's units nor a strong penalty may hide an error.
    heights = np.abs(flat / units).max(axis=1, keepdims=True)
    left, sizes, right = np.linalg.svd(flat / units / heights, full_matrices=False)
    rank = np.count_nonzero(sizes * np.abs(right).max(axis=1) > FACTOR_PRECISION)
    if rank * targets >= strengths:
        return piece
    directions = (right[:rank] * units).reshape(rank * targets, used).T  # Each target has its own.
    factors = np.repeat(left[:, :rank] * sizes[:rank] * heights, targets, axis=1)
    return Fits(piece.columns, np.tile(np.eye(targets), rank)[None], piece.gaps, directions, factors)


class SeenCodec:
    """What `partial_fit` needs. The factor is made triangular, which leaves the cross-products and no single row."""

    _record = Record(
        Condensed,
        (
            Field("weight", "weight", Numbers(signed=False)),
            Field("rows", "rows", Plain(Count)),
            Field("means", "centre", Numbers("2 d+t")),
            Field("factor", "factor", Numbers("height d+t")),
        ),
    )

    def write(self, seen: Condensed, place: Place) -> Any:
        return self._record.write(replace(seen, factor=np.asarray(np.linalg.qr(seen.factor, mode="r"))), place)

    def read(self, data: Any, place: Place) -> Any:
        return self._record.read(data, place)
