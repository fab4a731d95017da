"""What every ensemble shares: members fitted on the same folds, and their weighted sum."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import narwhals as nw
import numpy as np
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from shrinkage import scalars
from shrinkage.arrays import Floats
from shrinkage.designs.cluster import is_dask
from shrinkage.designs.pairing import require_same_order
from shrinkage.designs.source import Memory, Shape, Source
from shrinkage.display.sheet import Sheet, number
from shrinkage.ensembles.combining import OutOfFold
from shrinkage.ensembles.foreign import Foreign, blank, is_finite_matrix, means_of
from shrinkage.ensembles.members import (
    Member,
    classifies,
    fit_native,
    is_linear,
    is_native,
)
from shrinkage.ensembles.mixtures import common_loss, deviances
from shrinkage.inference.conformal import ConformalIntervals
from shrinkage.losses.base import Loss
from shrinkage.losses.huber import Huber
from shrinkage.losses.measures import measure_of
from shrinkage.losses.names import loss_for_classes
from shrinkage.losses.squared import SQUARED
from shrinkage.models.base import LISTED, FoldModels, Model
from shrinkage.models.classifier import NO_INTERVAL, all_probabilities, tag_as_classifier
from shrinkage.models.inputs import on_blocks, with_offset
from shrinkage.models.linear import LinearModel
from shrinkage.tuning.betas import blend, blended_fits
from shrinkage.tuning.deviance import fittable
from shrinkage.tuning.folds import Folds, make_folds
from shrinkage.tuning.nesting import prepared


class Ensemble(LinearModel):
    """A constant plus a weighted sum of members. If those are linear, it is one linear model. Subclasses weigh."""

    models_: list[Any]
    weights_: Floats
    offset_: float

    def __init__(self, models: Any, *, cv: Any = None, random_state: Any = 0) -> None:
        self.models, self.cv, self.random_state = models, cv, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, offset: Any = None) -> Self:
        """Members from other libraries get X as it is given, so a pipeline may take text or missing cells."""
        models = self._models()
        self._require_one_link(offset)
        if all(map(is_native, models)) or is_dask(X):
            return super().fit(X, y, sample_weight, groups, offset)
        require_same_order(X, y=y, sample_weight=sample_weight, groups=groups, cv=self.cv, offset=offset)
        numeric = any(map(is_native, models)) or is_finite_matrix(X)
        source = self._read(X if numeric else blank(X), y, sample_weight, groups, offset)[0]
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if not numeric and isinstance(frame, nw.DataFrame) and all(isinstance(name, str) for name in frame.columns):
            assert source.block is not None
            source = Memory(source.block, replace(source.shape, names=tuple(frame.columns)))
        folds = self._folds(source)
        self._refit(source.shape, lambda fresh: fresh._fit(folds, X), several=False)
        return self

    def combine(self, folds: Folds, members: Sequence[Member]) -> Self:
        """Fit the ensemble from members that have already been fitted on these folds."""
        self._refit(folds.whole.source.shape, lambda fresh: fresh._combine(folds, members), several=False)
        return self

    def predict(self, X: Any, *, offset: Any = None) -> Any:
        """The expected target, or the most probable class."""
        if not classifies(self):
            return super().predict(X, offset=offset)
        probabilities, classes = self.predict_proba(X, offset=offset), self.classes_
        return on_blocks(lambda some: classes[some.argmax(axis=1)], probabilities, (), classes.dtype)

    @available_if(classifies)
    def predict_proba(self, X: Any, *, offset: Any = None) -> Any:
        """The members' weighted mean probability of each of `classes_`."""
        return on_blocks(all_probabilities, self._means(X, offset), (len(self.classes_),))

    def _means(self, X: Any, offset: Any) -> Any:
        self._require_fitted()
        if hasattr(self, "coef_"):
            return super()._means(X, offset)
        self._require_one_link(offset)
        if offset is not None and self.loss_.link == "identity":  # The members were fitted to y less the offset.
            return with_offset(X, offset, lambda rows: self._means(rows, None), self)
        classes, pairs = getattr(self, "classes_", None), list(zip(self.weights_, self.models_, strict=True))
        pairs = [pairs[self.best_index_]] if hasattr(self, "best_index_") else pairs
        return self.offset_ + sum(float(weight) * means_of(model, X, offset, classes) for weight, model in pairs)

    def predict_interval(self, X: Any, level: float = 0.9, *, offset: Any = None) -> Any:
        self._require_fitted()
        if classifies(self):
            raise ValueError(NO_INTERVAL)
        if not isinstance(spread := getattr(self, "spread_", None), ConformalIntervals):
            self._require_linear("predict_interval")
        elif not hasattr(self, "coef_") and self.loss_.link == "identity":  # The members take X as it is given.
            self._require_one_link(offset)
            bounds = partial(spread.bounds, level=scalars.probability("level", level))
            return with_offset(X, offset, lambda rows: on_blocks(bounds, self._means(rows, None), (1, 2)), self)[:, 0]
        return super().predict_interval(X, level, offset=offset)

    def explain(self, X: Any) -> Any:
        self._require_linear("explain")
        return super().explain(X)

    def sensitivity(self, norm: Any = 2) -> Any:
        self._require_linear("sensitivity")
        return super().sensitivity(norm)

    def summary(self, most: int | None = LISTED, *, target: int | str = 0) -> Sheet:
        self._require_fitted()
        if hasattr(self, "coef_"):
            return super().summary(most, target=target)
        facts, measure = self._facts(0), measure_of(self.loss_)
        if hasattr(self, "held_out_error_"):
            facts.append((measure.name, f"held-out {number(measure.of(self.held_out_error_))}"))
        return Sheet(type(self).__name__, facts)

    def _require_linear(self, method: str) -> None:
        self._require_fitted()
        if not hasattr(self, "coef_"):
            raise ValueError(f"{method} needs linear members, and this {type(self).__name__} has one that is not.")

    def _models(self) -> list[Any]:
        """Members may come as (name, model) pairs, as in scikit-learn."""
        if not isinstance(self.models, list | tuple) or not self.models:
            raise ValueError(f"models must be a non-empty list of regressors, not {self.models!r}.")
        models = [each[1] if isinstance(each, tuple) and len(each) == 2 else each for each in self.models]
        for model in models:
            if isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "predict")):
                raise ValueError(f"models must hold regressors, such as Ridge(), not {model!r}.")
        if len(set(map(classifies, models))) > 1:
            raise ValueError("models mixes classifiers with regressors, whose predictions cannot be combined.")
        for model in filter(classifies, models):
            if not hasattr(model, "predict_proba"):
                raise ValueError(
                    f"{type(model).__name__} has no predict_proba, and an ensemble combines probabilities."
                )
        return models

    def _members_are_linear(self) -> bool:
        return all(map(is_linear, self._models()))

    def _losses(self) -> list[Loss]:
        """Of the members that are this library's regressors."""
        models = (model.model if hasattr(model, "transforms") else model for model in self._models())
        return [model._loss(Shape(1, 1)) for model in models if isinstance(model, Model) and not classifies(model)]

    def _loss(self, shape: Shape) -> Loss:
        """Huber's counts as squared error, as it changes only how the members are weighed."""
        if (shape.classes is not None) != classifies(self):
            raise ValueError(f"{type(self).__name__} needs classifiers for classes, and regressors for numbers.")
        if shape.classes is not None:
            return loss_for_classes(len(shape.classes))
        return loss if (loss := common_loss(self._losses())).link != "identity" else SQUARED

    def _scoring_loss(self, models: Sequence[Any]) -> Loss:
        """What weighs these fitted members."""
        own = [model.loss_ for model in models if isinstance(getattr(model, "loss_", None), Loss)]
        return loss if isinstance(loss := common_loss(own), Huber) else self.loss_

    def _require_one_link(self, offset: Any) -> None:
        if offset is not None and len({loss.link for loss in self._losses()}) > 1:
            raise ValueError("An offset would be added to some members' means and multiply others'; use one link.")

    def _tunes(self) -> bool:
        return True

    def _folds(self, source: Source) -> Folds:
        given = (getattr(model, "cv", None) for model in [self, *filter(is_native, self._models())])
        cv, seed = next((cv for cv in given if cv is not None), None), scalars.seed(self.random_state)
        return make_folds(source, cv, seed)

    def _fit(self, folds: Folds, X: Any = None) -> FoldModels:
        if (targets := folds.whole.source.shape.targets) > 1:
            raise ValueError(f"{type(self).__name__} fits one target, but y has {targets} columns.")
        models = self._models()
        if (loss := self._loss(folds.whole.source.shape)) != SQUARED:
            self.loss_ = loss
        folds = prepared(folds) if any(map(is_linear, models)) else folds.usable()
        for each in {loss, *self._losses()}:  # Every member must keep the same folds.
            folds = folds if each.link == "identity" else fittable(folds, each)
        foreign = None if all(map(is_native, models)) else Foreign(X, folds)
        members = [foreign.fit(m) if foreign and not is_native(m) else self._fit_member(m, folds) for m in models]
        if foreign and (self._learns_weights() or all(member.is_linear for member in members)):
            pairs = zip(models, members, strict=True)
            members = [member if is_native(model) else foreign.with_folds(model, member) for model, member in pairs]
        return self._combine(folds, members)

    def _combine(self, folds: Folds, members: Sequence[Member]) -> FoldModels:
        weights, fold_weights = self._weigh(folds, members)
        self.models_, self.weights_, self.offset_ = [m.model for m in members], weights[:-1], float(weights[-1])
        is_scored = fold_weights is not None
        if fold_weights is None:  # Weights from the only fold cannot be scored on it, but an outer ensemble needs fits.
            fold_weights = np.tile(weights, (len(folds.trains), 1))
        used = np.flatnonzero(np.vstack([weights, fold_weights])[:, :-1].any(axis=0)).tolist()
        linear = [member.is_linear and self.loss_ == SQUARED for member in members]
        if not all(linear[k] for k in used) or not any(linear):
            if is_scored and folds.tests and used:
                self._record_mixture(folds, [members[k] for k in used], fold_weights[:, [*used, -1]])
            return FoldModels([])
        kept, width = [*used, -1], folds.whole.source.shape.columns + 1
        beta = blend(weights[kept], np.array([members[k].beta for k in used]).reshape(len(used), width))
        betas = np.array([members[k].fold_betas for k in used]).reshape(len(used), len(fold_weights), width)
        sides = zip(fold_weights[:, kept], betas.swapaxes(0, 1), folds.trains, strict=True)
        return self._record_beta(folds, beta, [blended_fits(*each) for each in sides], scored=is_scored)

    def _record_mixture(self, folds: Folds, members: Sequence[Member], fold_weights: Floats) -> None:
        """Keep the held-out error and intervals of members that are not linear, if they were fitted to the folds."""
        if any(member.fold_betas is None and member.fold_predictions is None for member in members):
            return
        rows = OutOfFold.of(folds, members)
        means = np.einsum("mio,im->io", rows.means, fold_weights[rows.folds, :-1]) + fold_weights[rows.folds, -1:]
        self.held_out_error_ = float(np.average(deviances(self.loss_, rows.y, means), weights=rows.weights))
        if not classifies(self):
            power = getattr(self.loss_, "power", 0.0)
            self.spread_ = ConformalIntervals.of(rows.y[:, None], means, rows.weights, groups=rows.groups, power=power)

    def _fit_member(self, model: Any, folds: Folds) -> Member:
        return fit_native(model, folds)

    def _learns_weights(self) -> bool:
        return True

    def _weigh(self, folds: Folds, members: Sequence[Member]) -> tuple[Floats, Floats | None]:
        """The members' weights and then a constant, for all rows and, where they are known, for each fold."""
        raise NotImplementedError

    def _facts(self, target: int) -> list[tuple[str, str]]:
        pairs = zip(self.models_, self.weights_, strict=True)
        return [("weights", ", ".join(f"{type(model).__name__} {number(weight, 3)}" for model, weight in pairs))]

    def _no_interval(self) -> str:
        return "A stack needs at least two folds for intervals."

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        members = self.models if isinstance(self.models, list | tuple) else ()
        members = [each[-1] if isinstance(each, tuple) and each else each for each in members]
        if members and all(map(classifies, members)):
            tag_as_classifier(tags)
        inputs = [get_tags(model).input_tags for model in members if hasattr(model, "__sklearn_tags__")]
        tags.input_tags.sparse = all(each.sparse for each in inputs)
        tags.input_tags.allow_nan = bool(inputs) and all(each.allow_nan for each in inputs)
        targets = [get_tags(model).target_tags for model in members if hasattr(model, "__sklearn_tags__")]
        tags.target_tags.positive_only = any(each.positive_only for each in targets)
        return tags
