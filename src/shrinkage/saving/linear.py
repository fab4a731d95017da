"""The fields of linear models."""

from dataclasses import replace
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from shrinkage.ensembles.augmented import Augmented
from shrinkage.inference.intervals import GaussianSpread
from shrinkage.saving.codecs import Field, OrNone, Place, Plain
from shrinkage.saving.model import PARAMETERS
from shrinkage.saving.numbers import Count, Numbers, Positions, sizes
from shrinkage.saving.paths import PathCodec, SubsetPathCodec
from shrinkage.saving.results import INTERVALS, TUNING, SeenCodec

Positive = Annotated[int, msgspec.Meta(ge=1)]


class _Columns(Plain):
    def read(self, data: Any, place: Place) -> Any:
        return place.known.setdefault("d", super().read(data, place))


class _Names(Plain):
    def write(self, value: Any, place: Place) -> Any:
        return [str(name) for name in value]

    def read(self, data: Any, place: Place) -> Any:
        names = place.known["names"] = super().read(data, place)
        place.require(len(names) == place.known["d"], f"has {len(names)} entries for {place.known['d']} columns")
        return np.array(names, dtype=object)


class _Targets(Plain):
    """Null where y had one dimension."""

    def write(self, value: Any, place: Place) -> Any:
        return value[0] if value else None

    def read(self, data: Any, place: Place) -> Any:
        count = super().read(data, place)
        place.known.update({"t": count or 1, "d+t": place.known["d"] + (count or 1)}, **({"T": count} if count else {}))
        return (count,) if count else ()


class _AsParameter:
    def write(self, value: Any, place: Place) -> Any:
        return PARAMETERS.write_value(value, place)

    def read(self, data: Any, place: Place) -> Any:
        return PARAMETERS.read_value(data, place)


COLUMNS = (
    Field("columns", "n_features_in_", _Columns(Positive)),
    Field("column_names", "feature_names_in_", _Names(tuple[str, ...]), optional=True),
)
_SHAPE = (*COLUMNS, Field("targets", "target_shape_", _Targets(Positive | None)))
_FIT = (
    Field("rows", "n_rows_", Plain(Count)),
    Field("intercept", "intercept_", Numbers("T", listed=True)),
    Field("coefficients", "coef_", Numbers("T d", listed=True)),
    Field("column_means", "x_mean_", Numbers("d")),
    Field("column_deviations", "x_std_", sizes("d")),
    Field("training_error", "training_error_", sizes("T")),
    Field("held_out_error", "held_out_error_", sizes("T"), optional=True),
    Field("intervals", "spread_", OrNone(INTERVALS)),
    Field("tuning", "cv_", TUNING, optional=True),
)
LINEAR = (*_SHAPE, *_FIT)
# An ensemble is one linear model only if its members are linear in X, which a TableModel is not.
PERHAPS_LINEAR = (*_SHAPE, *(replace(f, optional=True) for f in _FIT))
PENALIZED = (
    *LINEAR,
    Field("lam", "lam_", sizes("| T")),
    Field("gap", "gap_", Numbers("T", finite=False)),
    Field("path", "path_", PathCodec(), optional=True),
    Field("standardize", "standardize_", Plain(bool | Literal["nonzero"]), optional=True),
    Field("target_names", "target_names_", Plain(tuple[str, ...]), optional=True),
)
BUDGET = Field("budget", "budget_", sizes("T"))
LEAST_SQUARES = (
    Field("rank", "rank_", Plain(Count | None)),
    Field("standard_errors", "standard_errors_", sizes("T d"), optional=True),
    Field("intercept_standard_error", "intercept_standard_error_", sizes("T"), optional=True),
    Field("p_values", "p_values_", sizes("T d"), optional=True),
)
BAYESIAN = (
    Field("lam", "lam_", sizes()),
    Field("df", "df_", Numbers()),
    Field("prior_variance", "prior_variance_", _AsParameter()),
    Field("noise_variance", "noise_variance_", sizes()),
    Field("log_evidence", "log_evidence_", Numbers(finite=False)),
    Field("coefficient_deviations", "coef_std_", sizes("d")),
    Field("seen", "seen_", SeenCodec()),
)
SUBSET = (
    *LINEAR,
    Field("size", "size_", Plain(Count)),
    Field("selected", "selected_", Positions("selected", "d")),
    Field("path", "path_", SubsetPathCodec()),
)


def check_linear(model: Any, place: Place) -> None:
    _together(model, place, "tuning", "held_out_error")


def check_perhaps_linear(model: Any, place: Place) -> None:
    check_one_target(model, place)
    _together(model, place, *(f.key for f in _FIT if not f.optional))


def check_one_target(model: Any, place: Place) -> None:
    check_linear(model, place)
    place.at("targets").require(place.known["t"] == 1, "must be null or 1")


def check_least_squares(model: Any, place: Place) -> None:
    check_linear(model, place)
    _together(model, place, "standard_errors", "intercept_standard_error", "p_values")
    student = isinstance(model.spread_, GaussianSpread) and model.spread_.degrees
    place.at("intervals").require(student or not hasattr(model, "p_values_"), "must go with the standard errors")


def check_bayesian(model: Any, place: Place) -> None:
    check_one_target(model, place)
    gaussian = isinstance(model.spread_, GaussianSpread)  # Augmented takes its intervals from held-out rows.
    place.at("intervals").require(gaussian or place.known["within"] is Augmented, "must be gaussian")
    chosen = isinstance(model.prior_variance_, float) and model.prior_variance_ >= 0
    place.at("prior_variance").require(chosen or model.prior_variance is not None, "must be a variance")


def _together(model: Any, place: Place, *keys: str) -> None:
    """Optional fields of which each needs the others."""
    absent = [f.key for f in (*LINEAR, *LEAST_SQUARES) if f.key in keys and not hasattr(model, f.attribute)]
    if absent:
        place.at(absent[0]).require(len(absent) == len(keys), "is missing")
