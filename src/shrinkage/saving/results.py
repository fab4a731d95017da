"""The schema of what a fit leaves behind: intervals, the tuning curve and the Bayesian summary."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from shrinkage.designs.condensed import Condensed
from shrinkage.inference.intervals import GaussianSpread, ResidualQuantiles
from shrinkage.models.results import CrossValidation
from shrinkage.saving.codecs import Field, OneOf, OrNone, Place, Plain, Record
from shrinkage.saving.numbers import Count, Numbers, Positions, sizes


def _check_quantiles(table: ResidualQuantiles, place: Place) -> None:
    place.at("levels").require(len(table.levels) and (np.diff(table.levels) >= 0).all(), "must rise")


QUANTILES = Record(
    ResidualQuantiles,
    (
        Field("levels", "levels", Numbers("levels", signed=False)),
        Field("half_widths", "sizes", sizes("levels t")),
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
        Field("candidates", "candidates", sizes("candidates")),
        Field("error", "error", sizes("candidates | candidates T")),
        Field("standard_error", "standard_error", sizes("candidates | candidates T")),
        Field("chosen", "chosen", Positions("| T", "candidates")),
        Field("baseline_error", "baseline_error", sizes("T")),
        Field("folds", "folds", Plain(Count)),
        Field("leave_one_out", "leave_one_out", Plain(bool)),
    ),
    _check_tuning,
)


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
