"""Every kind of model that a file can hold. A new model is one row at the end."""

from typing import Any

from shrinkage.ensembles.augmented import Augmented
from shrinkage.ensembles.estimators import Average, SelectBest, Stack
from shrinkage.models.bayesian import BayesianRegression
from shrinkage.models.lasso import ElasticNet, Lasso
from shrinkage.models.least_squares import LeastSquares
from shrinkage.models.mean import Mean
from shrinkage.models.ridge import Ridge
from shrinkage.models.subsets import BestSubset, ForwardStepwise, OrthogonalMatchingPursuit
from shrinkage.saving import linear
from shrinkage.saving.codecs import Each, Field, OrNone, Place, Plain
from shrinkage.saving.linear import BUDGET, COLUMNS, LINEAR, PENALIZED, SUBSET, check_linear, check_one_target
from shrinkage.saving.model import KINDS, MODEL, Kind, register
from shrinkage.saving.numbers import Numbers, Positions, sizes
from shrinkage.saving.table import TABLE, finish_table
from shrinkage.tabular.model import TableModel

__all__ = ["KINDS", "MODEL"]


def _check_subset(model: Any, place: Place) -> None:
    check_one_target(model, place)
    place.at("parameters").at("size").typed(model.size, int | None)
    place.at("parameters").at("criterion").typed(model.criterion, str)


def _check_ensemble(model: Any, place: Place) -> None:
    linear.check_perhaps_linear(model, place)
    place.at("members").require(model.models_, "is empty")
    for k, member in enumerate(model.models_):
        _require_columns(member, model, place.at("members").at(k))


def _finish_selection(model: Any, place: Place) -> None:
    _check_ensemble(model, place)
    model.best_model_ = model.models_[model.best_index_]


def _check_augmented(model: Any, place: Place) -> None:
    _require_columns(model.model_, model, place.at("fitted"))


def _require_columns(part: Any, whole: Any, place: Place) -> None:
    d = whole.n_features_in_
    agrees = isinstance(part, TableModel) or part.n_features_in_ == d  # A table's columns are found by name.
    place.require(agrees, f"must be a model of the same {d} columns")


_BY_ROW = ("dual_coef_",)
_RIDGE = (*PENALIZED, BUDGET, Field("df", "df_", OrNone(Numbers("| T"))))
_LASSO = (*PENALIZED, BUDGET, Field("blend", "blend_", sizes(), optional=True))
_GREEDY = (*SUBSET, Field("order", "order_", Positions("selected", "d")))
_EXACT = (*SUBSET, Field("proven", "proven_", Plain(bool)), Field("lower_bound", "lower_bound_", sizes()))
_ENSEMBLE = (
    *linear.PERHAPS_LINEAR,
    Field("weights", "weights_", Numbers("members")),
    Field("offset", "offset_", Numbers()),
    Field("members", "models_", Each(MODEL, "members")),
)
_SELECTION = (
    *_ENSEMBLE,
    Field("best", "best_index_", Positions("", "members")),
    Field("errors", "errors_", sizes("members")),
    Field("standard_errors", "error_spreads_", sizes("members")),
)

register(
    LeastSquares=Kind(LeastSquares, (*PENALIZED, *linear.LEAST_SQUARES), linear.check_least_squares, _BY_ROW),
    Ridge=Kind(Ridge, _RIDGE, check_linear, _BY_ROW),
    Lasso=Kind(Lasso, _LASSO, check_linear),
    ElasticNet=Kind(ElasticNet, (*PENALIZED, Field("l1_ratio", "l1_ratio_", sizes())), check_linear),
    BayesianRegression=Kind(BayesianRegression, (*LINEAR, *linear.BAYESIAN), linear.check_bayesian),
    Mean=Kind(Mean, LINEAR, check_one_target),
    ForwardStepwise=Kind(ForwardStepwise, _GREEDY, _check_subset),
    OrthogonalMatchingPursuit=Kind(OrthogonalMatchingPursuit, _GREEDY, _check_subset),
    BestSubset=Kind(BestSubset, _EXACT, _check_subset),
    Average=Kind(Average, _ENSEMBLE, _check_ensemble),
    Stack=Kind(Stack, (*_ENSEMBLE, Field("combiner", "combiner_", MODEL)), _check_ensemble),
    SelectBest=Kind(SelectBest, _SELECTION, _finish_selection),
    Augmented=Kind(Augmented, (*COLUMNS, Field("fitted", "model_", MODEL)), _check_augmented),
    TableModel=Kind(TableModel, TABLE, finish_table, ("_fold_lines",)),
)
