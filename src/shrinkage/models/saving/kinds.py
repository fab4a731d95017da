"""What the file holds for each kind of model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
import numpy as np

from shrinkage.models.bayesian import BayesianRegression
from shrinkage.models.intervals import GaussianSpread
from shrinkage.models.lasso import ElasticNet, Lasso
from shrinkage.models.ridge import LeastSquares, Ridge
from shrinkage.models.saving.codecs import Field, OneOf, OrNone, Place, Plain, read_fields, write_fields
from shrinkage.models.saving.numbers import Count, Numbers
from shrinkage.models.saving.parameters import SPLITTERS, Parameters
from shrinkage.models.saving.results import GAUSSIAN, INTERVALS, TUNING, PathCodec, SeenCodec

_KINDS: dict[str, "Kind"] = {}
_CLASSES: dict[str, type] = dict(SPLITTERS)
MODEL = OneOf(_KINDS, "one of shrinkage's models")
PARAMETERS = Parameters(_CLASSES)
Positive = Annotated[int, msgspec.Meta(ge=1)]


@dataclass(frozen=True)
class Kind:
    """A model is its parameters, and the attributes that fitting gave it."""

    build: type
    fields: tuple[Field, ...]
    check: Callable[[Any, Place], None] | None = None
    omitted: tuple[str, ...] = ()  # attributes that are left out on purpose

    def write(self, model: Any, place: Place) -> Any:
        parameters = PARAMETERS.write(model, place.at("parameters"))
        return {"parameters": parameters, **write_fields(self.fields, model, place)}

    def read(self, data: dict[str, Any], place: Place) -> Any:
        place = Place(place.path, {"2": 2})
        place.at("parameters").require("parameters" in data, "is missing")
        model = PARAMETERS.build(self.build, data.pop("parameters"), place.at("parameters"))
        vars(model).update(read_fields(self.fields, data, place))
        if self.check is not None:
            self.check(model, place)
        return model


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


def _together(model: Any, place: Place, *attributes: str) -> None:
    keys = {f.attribute: f.key for kind in _KINDS.values() for f in kind.fields}
    absent = [keys[name] for name in attributes if not hasattr(model, name)]
    if len(absent) < len(attributes):
        for key in absent:
            place.at(key).require(False, "is missing")


def _check_linear(model: Any, place: Place) -> None:
    _together(model, place, "cv_", "held_out_error_")


def _check_least_squares(model: LeastSquares, place: Place) -> None:
    _check_linear(model, place)
    _together(model, place, "standard_errors_", "intercept_standard_error_", "p_values_")
    student = isinstance(model.spread_, GaussianSpread) and model.spread_.degrees
    place.at("intervals").require(student or not hasattr(model, "p_values_"), "must go with the standard errors")


def _check_bayesian(model: BayesianRegression, place: Place) -> None:
    _check_linear(model, place)
    place.at("targets").require(not model.target_shape_, "must be null")
    place.at("intervals").require(type(model.spread_) is GAUSSIAN.build, "must be gaussian")
    chosen = isinstance(model.prior_variance_, float) and model.prior_variance_ >= 0
    place.at("prior_variance").require(chosen or model.prior_variance is not None, "must be a variance")


class _AsParameter:
    def write(self, value: Any, place: Place) -> Any:
        return PARAMETERS.write_value(value, place)

    def read(self, data: Any, place: Place) -> Any:
        return PARAMETERS.read_value(data, place)


def _size(shape: str = "") -> Numbers:
    return Numbers(shape, finite=False, signed=False)


SHAPE = (
    Field("columns", "n_features_in_", _Columns(Positive)),
    Field("column_names", "feature_names_in_", _Names(tuple[str, ...]), optional=True),
    Field("targets", "target_shape_", _Targets(Positive | None)),
)
LINEAR = (
    *SHAPE,
    Field("rows", "n_rows_", Plain(Count)),
    Field("intercept", "intercept_", Numbers("T", listed=True)),
    Field("coefficients", "coef_", Numbers("T d", listed=True)),
    Field("column_means", "x_mean_", Numbers("d")),
    Field("column_deviations", "x_std_", _size("d")),
    Field("training_error", "training_error_", _size("T")),
    Field("held_out_error", "held_out_error_", _size("T"), optional=True),
    Field("intervals", "spread_", OrNone(INTERVALS)),
    Field("tuning", "cv_", TUNING, optional=True),
)
PENALIZED = (
    *LINEAR,
    Field("lam", "lam_", _size("| T")),
    Field("gap", "gap_", Numbers("T", finite=False)),
    Field("path", "path_", PathCodec(), optional=True),
)
_BUDGET = Field("budget", "budget_", _size("T"))
_LEAST_SQUARES = (
    Field("rank", "rank_", Plain(Count | None)),
    Field("standard_errors", "standard_errors_", _size("T d"), optional=True),
    Field("intercept_standard_error", "intercept_standard_error_", _size("T"), optional=True),
    Field("p_values", "p_values_", _size("T d"), optional=True),
)
_BAYESIAN = (
    Field("lam", "lam_", _size()),
    Field("df", "df_", Numbers()),
    Field("prior_variance", "prior_variance_", _AsParameter()),
    Field("noise_variance", "noise_variance_", _size()),
    Field("log_evidence", "log_evidence_", Numbers(finite=False)),
    Field("coefficient_deviations", "coef_std_", _size("d")),
    Field("seen", "seen_", SeenCodec()),
)
_BY_ROW = ("dual_coef_",)

_KINDS.update(
    LeastSquares=Kind(LeastSquares, (*PENALIZED, *_LEAST_SQUARES), _check_least_squares, _BY_ROW),
    Ridge=Kind(Ridge, (*PENALIZED, _BUDGET, Field("df", "df_", OrNone(Numbers("| T")))), _check_linear, _BY_ROW),
    Lasso=Kind(Lasso, (*PENALIZED, _BUDGET, Field("blend", "blend_", _size(), optional=True)), _check_linear),
    ElasticNet=Kind(ElasticNet, (*PENALIZED, Field("l1_ratio", "l1_ratio_", _size())), _check_linear),
    BayesianRegression=Kind(BayesianRegression, (*LINEAR, *_BAYESIAN), _check_bayesian),
)
_CLASSES.update({name: kind.build for name, kind in _KINDS.items()})
