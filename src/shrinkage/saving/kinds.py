"""One struct for each kind of model that a file can hold. Its `kind` in the file is its name after "Saved"."""

from dataclasses import replace
from functools import reduce
from operator import or_
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from msgspec import UNSET, Meta, UnsetType, field

from shrinkage.ensembles.augmented import Augmented
from shrinkage.ensembles.average import Average
from shrinkage.ensembles.members import classifies
from shrinkage.ensembles.select_best import SelectBest
from shrinkage.ensembles.stack import Stack
from shrinkage.features.terms import AdditiveTerms
from shrinkage.inference.covariance import ErrorKind
from shrinkage.inference.intervals import GaussianSpread
from shrinkage.losses.names import loss_for_classes
from shrinkage.models.additive import AdditiveClassifier, AdditiveRegression
from shrinkage.models.bayesian import BayesianRegression
from shrinkage.models.best_subset import BestSubset
from shrinkage.models.lasso import ElasticNet, Lasso
from shrinkage.models.least_squares import LeastSquares
from shrinkage.models.logistic import LogisticRegression
from shrinkage.models.mean import Mean
from shrinkage.models.ridge import Ridge
from shrinkage.models.stepwise import ForwardStepwise, OrthogonalMatchingPursuit
from shrinkage.saving.arrays import Array, Count
from shrinkage.saving.encoding import check_classes, check_encoding
from shrinkage.saving.losses import SavedClasses, SavedClassLoss, SavedRegressionLoss
from shrinkage.saving.parameters import build, read_value, write_parameters, write_value
from shrinkage.saving.paths import SavedPath, SavedSubsetPath
from shrinkage.saving.results import SavedComparison, SavedCondensed, SavedGaussian, SavedQuantiles, SavedTuning
from shrinkage.saving.schema import PARTS, Numbers, Part, Place, indices, magnitudes, optional
from shrinkage.saving.terms import check_terms
from shrinkage.tables import Encoding, ReadOptions
from shrinkage.tables.encoding.classes import Classes
from shrinkage.tabular.contrasts import CoefficientTable
from shrinkage.tabular.model import TableModel

Positive = Annotated[int, Meta(ge=1)]


class SavedModel(Part, tag_field="kind", tag=lambda name: name.removeprefix("Saved")):
    """A model's parameters. Subclasses add its fitted attributes."""

    omitted: ClassVar[tuple[str, ...]] = ()  # attributes that are left out on purpose
    parameters: dict[str, Any]

    @classmethod
    def of(cls, model: Any, place: Place, /, **given: Any) -> Self:
        return super().of(model, place, parameters=write_parameters(model, place.at("parameters")), **given)

    def restore(self, place: Place) -> Any:
        place = Place(place.path, {"class": self.holds, "outer class": place.known.get("class")})
        attributes = self.attributes(place)
        model = build(self.holds, attributes.pop("parameters"), place.at("parameters"))
        vars(model).update(attributes)
        self.finish(model, place)
        return model

    def finish(self, model: Any, place: Place) -> None:
        """Check what types and shapes do not settle, and restore what follows from the fields."""


class SavedArrayModel(SavedModel, kw_only=True):
    n_features_in_: Positive = field(name="columns")
    feature_names_in_: tuple[str, ...] | UnsetType = optional("column_names")

    def attributes(self, place: Place) -> dict[str, Any]:
        d, names = self.n_features_in_, self.feature_names_in_
        place.known.update(d=d, names=names or None)
        if names is UNSET:
            return super().attributes(place)
        place.at("column_names").require(len(names) == d, f"has {len(names)} entries for {d} columns")
        return super().attributes(place) | {"feature_names_in_": np.array(names, dtype=object)}


class SavedLinear(SavedArrayModel, kw_only=True):
    """Only an ensemble may lack the linear fit: one of `TableModel`s is not linear in X."""

    several_targets: ClassVar[bool] = False
    target_shape_: Positive | None = field(name="targets")  # null where y had one dimension
    target_names_: tuple[str, ...] | UnsetType = optional()
    n_rows_: Count = optional("rows")
    intercept_: Annotated[Array, Numbers("T", listed=True)] = optional()
    coef_: Annotated[Array, Numbers("T d", listed=True)] = optional("coefficients")
    x_mean_: Annotated[Array, Numbers("d")] = optional("column_means")
    x_std_: Annotated[Array, magnitudes("d")] = optional("column_deviations")
    training_error_: Annotated[Array, magnitudes("S")] = optional()
    held_out_error_: Annotated[Array, magnitudes("S")] = optional()
    spread_: SavedQuantiles | SavedGaussian | None = optional("intervals")
    grouped_spread_: SavedQuantiles = optional("grouped_intervals")
    cv_: SavedTuning = optional("tuning")

    @classmethod
    def of(cls, model: Any, place: Place, /, **given: Any) -> Self:
        return super().of(model, place, target_shape_=next(iter(model.target_shape_), None), **given)

    def attributes(self, place: Place) -> dict[str, Any]:
        count, t = self.target_shape_, self.target_shape_ or 1
        place.at("targets").require(t == 1 or self.several_targets, "must be null or 1")
        named = self.target_names_ is UNSET or len(self.target_names_) == count
        place.at("target_names").require(named, "must have one name for each target")
        place.known.update({"t": t, "d+t": self.n_features_in_ + t}, **({"T": t} if count else {}))
        place.known.update({"S": t} if count and not self.has("classes_") else {})
        fit = "n_rows_", "intercept_", "coef_", "x_mean_", "x_std_", "training_error_"
        if isinstance(self, SavedAverage) and not self.has("coef_"):  # It may have a held-out error and intervals.
            self.require_together(place, *fit, "cv_", "grouped_spread_")
            place.at("intervals").require(not isinstance(self.spread_, SavedGaussian), "must not be gaussian")
        else:
            self.require_together(place, *fit, "spread_")
            self.require_together(place, "cv_", "held_out_error_")
        attributes = super().attributes(place)
        place.at("coefficients").require("coef_" in attributes or isinstance(self, SavedAverage), "is missing")
        return attributes | {"target_shape_": (t,) if count else ()}


class SavedMean(SavedLinear):
    holds = Mean


class SavedPenalized(SavedLinear, kw_only=True):
    several_targets = True
    omitted: ClassVar[tuple[str, ...]] = ("covariance_",)
    loss_: SavedRegressionLoss = optional()
    lam_: Annotated[Array, magnitudes("| S")]
    gap_: Annotated[Array, Numbers("S", finite=False)]
    path_: SavedPath = optional()
    standardize_: bool | Literal["nonzero"] = optional()
    standard_errors_: Annotated[Array, magnitudes("T d")] = optional()
    intercept_standard_error_: Annotated[Array, magnitudes("T")] = optional()
    p_values_: Annotated[Array, magnitudes("T d")] = optional()
    error_kind_: ErrorKind = optional()
    error_degrees_: Annotated[Array, magnitudes()] = optional("error_degrees_of_freedom")

    def finish(self, model: Any, place: Place) -> None:
        self.require_together(place, "standard_errors_", "intercept_standard_error_", "p_values_")
        self.require_together(place, "error_kind_", "error_degrees_")
        if hasattr(model, "error_kind_"):
            degrees = model.error_degrees_
            possible = degrees > 0 and (degrees < np.inf or not model.error_kind_.startswith("cluster"))
            place.at("error_degrees_of_freedom").require(possible, "must be a positive number")
        else:  # Version 1 kept the degrees of freedom with the prediction intervals.
            student = isinstance(model.spread_, GaussianSpread) and model.spread_.degrees
            fits = student or not hasattr(model, "p_values_")
            place.at("intervals").require(fits, "must go with the standard errors")


class SavedRidge(SavedPenalized, kw_only=True):
    holds, omitted = Ridge, ("dual_coef_", "covariance_")
    budget_: Annotated[Array, magnitudes("T")]
    df_: Annotated[Array | None, Numbers("| T")]


class SavedLasso(SavedPenalized, kw_only=True):
    holds = Lasso
    budget_: Annotated[Array, magnitudes("T")]
    blend_: Annotated[Array, magnitudes()] = optional()


class SavedElasticNet(SavedPenalized, kw_only=True):
    holds = ElasticNet
    l1_ratio_: Annotated[Array, magnitudes()]


class SavedLogisticRegression(SavedPenalized, kw_only=True):
    holds = LogisticRegression
    classes_: SavedClasses
    loss_: SavedClassLoss  # type: ignore[assignment]
    l1_ratio_: Annotated[Array, magnitudes()]
    budget_: Annotated[Array, magnitudes()]
    blend_: Annotated[Array, magnitudes()] = optional()

    @classmethod
    def of(cls, model: Any, place: Place, /, **given: Any) -> Self:
        return super().of(model, place, classes_=SavedClasses.of(model.classes_, place.at("classes")))

    def finish(self, model: Any, place: Place) -> None:
        super().finish(model, place)
        _require_classes(model, place)


class SavedLeastSquares(SavedPenalized, kw_only=True):
    holds, omitted = LeastSquares, ("dual_coef_", "covariance_")
    rank_: Count | None


class SavedBayesianRegression(SavedLinear, kw_only=True):
    holds = BayesianRegression
    lam_: Annotated[Array, magnitudes()]
    df_: Annotated[Array, Numbers()]
    prior_variance_: Any  # in any form that the parameter takes
    noise_variance_: Annotated[Array, magnitudes()]
    log_evidence_: Annotated[Array, Numbers(finite=False)]
    coef_std_: Annotated[Array, magnitudes("d")] = field(name="coefficient_deviations")
    seen_: SavedCondensed
    group_variances_: list[tuple[str | int, Annotated[float, Meta(ge=0)]]] = optional()

    @classmethod
    def of(cls, model: Any, place: Place, /, **given: Any) -> Self:
        groups = (
            {"group_variances_": list(model.group_variances_.items())} if hasattr(model, "group_variances_") else {}
        )
        variance = write_value(model.prior_variance_, place.at("prior_variance"))
        return super().of(model, place, prior_variance_=variance, **groups)

    def finish(self, model: Any, place: Place) -> None:
        gaussian = isinstance(model.spread_, GaussianSpread)  # Augmented takes its intervals from held-out rows.
        place.at("intervals").require(gaussian or place.known["outer class"] is Augmented, "must be gaussian")
        model.prior_variance_ = read_value(self.prior_variance_, place.at("prior_variance"))
        chosen = isinstance(model.prior_variance_, float) and model.prior_variance_ >= 0
        if hasattr(model, "group_variances_"):
            model.group_variances_, chosen = dict(model.group_variances_), True
        if "frequency_weights" not in self.parameters:  # In version 1 a weight was a count, as `partial_fit` must know.
            model.frequency_weights = model.seen_.weight != model.seen_.rows
        place.at("prior_variance").require(chosen or model.prior_variance is not None, "must be a variance")


class SavedSubset(SavedLinear, kw_only=True):
    size_: Count
    selected_: Annotated[Array, indices("selected", within="d")]
    path_: SavedSubsetPath

    def finish(self, model: Any, place: Place) -> None:
        place.at("parameters").at("size").convert(model.size, int | None)
        place.at("parameters").at("criterion").convert(model.criterion, str)


class SavedForwardStepwise(SavedSubset, kw_only=True):
    holds: ClassVar[Any] = ForwardStepwise
    order_: Annotated[Array, indices("selected", within="d")]


class SavedOrthogonalMatchingPursuit(SavedForwardStepwise):
    holds = OrthogonalMatchingPursuit


class SavedBestSubset(SavedSubset, kw_only=True):
    holds = BestSubset
    proven_: bool
    lower_bound_: Annotated[Array, magnitudes()]


class SavedAverage(SavedLinear, kw_only=True):
    holds: ClassVar[Any] = Average
    several_targets = True  # which are classes
    weights_: Annotated[Array, Numbers("members")]
    offset_: Annotated[Array, Numbers()]
    models_: "list[AnyModel]" = field(name="members")
    loss_: SavedRegressionLoss | SavedClassLoss = optional()
    classes_: SavedClasses = optional()

    @classmethod
    def of(cls, model: Any, place: Place, /, **given: Any) -> Self:
        classes = SavedClasses.of(model.classes_, place.at("classes")) if hasattr(model, "classes_") else UNSET
        return super().of(model, place, classes_=classes, loss_=vars(model).get("loss_", UNSET))

    def attributes(self, place: Place) -> dict[str, Any]:
        place.at("targets").require(self.target_shape_ is None or self.has("classes_"), "must be null")
        return super().attributes(place)

    def finish(self, model: Any, place: Place) -> None:
        place.at("classes").require(hasattr(model, "classes_") == classifies(model), "must go with the members")
        if classifies(model):
            _require_classes(model, place)
        linear = model.loss_.link == "identity" or not hasattr(model, "coef_")
        place.at("loss").require(
            linear and (model.loss_.link == "logit") == classifies(model), "must go with the members"
        )
        place.at("members").require(0 < len(model.models_) == len(model.weights_), "must have one for each weight")
        for k, member in enumerate(model.models_):
            _require_columns(member, model, place.at("members").at(k))


class SavedStack(SavedAverage, kw_only=True):
    holds = Stack
    combiner_: "AnyModel" = optional()


class SavedSelectBest(SavedAverage, kw_only=True):
    holds = SelectBest
    best_index_: Annotated[Array, indices("", within="members")] = field(name="best")
    errors_: Annotated[Array, magnitudes("members")]
    error_spreads_: Annotated[Array, magnitudes("members")] = field(name="standard_errors")

    def finish(self, model: Any, place: Place) -> None:
        super().finish(model, place)
        model.best_model_ = model.models_[model.best_index_]


class SavedAdditive(SavedArrayModel, kw_only=True):
    omitted = ("target_shape_",)
    n_rows_: Count = field(name="rows")
    terms_: AdditiveTerms = field(name="predictor")
    labels_: tuple[tuple[str, ...], ...]
    wild_rows_: Annotated[Array, magnitudes("wild")]
    held_out_error_: Annotated[Array, magnitudes()] = optional()
    baseline_error_: Annotated[Array, magnitudes()] = optional()

    def attributes(self, place: Place) -> dict[str, Any]:
        place.known["t"] = 1
        return super().attributes(place)

    def finish(self, model: Any, place: Place) -> None:
        self.require_together(place, "held_out_error_", "baseline_error_")
        model.wild_rows_, model.target_shape_ = model.wild_rows_.astype(np.intp), ()
        check_terms(model, place.at("predictor"))


class SavedAdditiveRegression(SavedAdditive, kw_only=True):
    holds = AdditiveRegression
    loss_: SavedRegressionLoss
    spread_: SavedQuantiles = field(name="intervals")


class SavedAdditiveClassifier(SavedAdditive, kw_only=True):
    holds = AdditiveClassifier
    loss_: SavedClassLoss
    classes_: SavedClasses

    @classmethod
    def of(cls, model: Any, place: Place, /, **given: Any) -> Self:
        return super().of(model, place, classes_=SavedClasses.of(model.classes_, place.at("classes")))

    def finish(self, model: Any, place: Place) -> None:
        place.at("loss").require(model.loss_ == loss_for_classes(len(model.classes_)), "must suit the classes")
        super().finish(model, place)
        model.target_shape_, model.spread_ = (model.loss_.outputs,), None


class SavedAugmented(SavedArrayModel, kw_only=True):
    holds = Augmented
    model_: "AnyModel" = field(name="fitted")

    def finish(self, model: Any, place: Place) -> None:
        _require_columns(model.model_, model, place.at("fitted"))


class SavedTableModel(SavedModel, kw_only=True):
    holds, omitted = TableModel, ("_fold_fits",)
    target_: str
    weights_: str | None
    groups_: str | None
    time_: str | None
    n_rows_: Count = field(name="rows")
    n_dropped_: Count = field(name="dropped_rows")
    logged_: tuple[str, ...]
    cv_rmse_: Annotated[Array | None, magnitudes()]
    baseline_rmse_: Annotated[Array | None, magnitudes()]
    cv_error_: Annotated[Array | None, magnitudes()] = optional()
    baseline_error_: Annotated[Array | None, magnitudes()] = optional()
    cv_auc_: Annotated[Array | None, magnitudes()] = optional()
    cv_accuracy_: Annotated[Array | None, magnitudes()] = optional()
    baseline_accuracy_: Annotated[Array | None, magnitudes()] = optional()
    smearing_: Annotated[Array | None, magnitudes()] = optional()
    median_rmse_: Annotated[Array | None, magnitudes()] = optional()
    mean_rmse_: Annotated[Array | None, magnitudes()] = optional()
    wild_rows_: Annotated[Array, magnitudes("wild")] = optional()
    cv_method_: str
    exposure_: str | None = optional()
    floor_: float | None = optional()
    target_classes_: Classes | None = optional("classes")
    notes_: tuple[str, ...] = optional()
    cautions_: tuple[str, ...] = optional()
    coef_table_: CoefficientTable | None = optional("coefficient_table")
    encoding_: Encoding
    model_: "AnyModel" = field(name="fitted")
    comparison_: SavedComparison | None

    def finish(self, model: Any, place: Place) -> None:
        place.at("parameters").at("log_target").convert(model.log_target, bool)
        reads = model.read_options is None or type(model.read_options) is ReadOptions
        place.at("parameters").at("read_options").require(reads, "must be a ReadOptions")
        model.wild_rows_ = model.wild_rows_.astype(np.intp)
        check_classes(model.target_classes_, model.model_, place)
        place.at("exposure").require(model.exposure_ is None or model.loss_.link == "log", "needs a log link")
        self.require_together(place, "cv_error_", "baseline_error_")
        self.require_together(place, "cv_accuracy_", "baseline_accuracy_")
        if not hasattr(model, "cv_error_"):  # Earlier files know squared error only.
            model.cv_error_, model.baseline_error_ = (e and e * e for e in (model.cv_rmse_, model.baseline_rmse_))
        check_encoding(model.encoding_, model.model_, place.at("encoding"))
        if (table := model.comparison_) is not None:
            rows = (replace(row, model=model.model_) if row.name == table.recommended else row for row in table)
            model.comparison_ = replace(table, rows=tuple(rows))


def _require_classes(model: Any, place: Place) -> None:
    place.at("loss").require(model.loss_ == loss_for_classes(len(model.classes_)), "must go with the classes")
    place.at("targets").require(model.target_shape_ == (model.loss_.outputs,), "must go with the classes")
    place.at("intervals").require(getattr(model, "spread_", None) is None, "must be null")


def _require_columns(part: Any, whole: Any, place: Place) -> None:
    d = whole.n_features_in_
    agrees = isinstance(part, TableModel) or part.n_features_in_ == d  # A table's columns are found by name.
    place.require(agrees, f"must be a model of the same {d} columns")


KINDS = {model.__name__: struct for model, struct in PARTS.items() if issubclass(struct, SavedModel)}
AnyModel: Any = reduce(or_, KINDS.values())
