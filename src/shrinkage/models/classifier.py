"""What every classifier offers, given its linear predictors."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils import ClassifierTags

from shrinkage.arrays import Floats
from shrinkage.designs.source import Shape
from shrinkage.losses.base import Loss
from shrinkage.losses.names import loss_for_classes
from shrinkage.models.inputs import on_blocks

NO_INTERVAL = "A class has no interval; predict_proba gives the probability of each."


class Classifier:
    """Comes before a model that gives `_linear_predictors` and `_means`: one column for two classes, else one each."""

    classes_: Any
    _linear_predictors: Callable[[Any, Any], Any]
    _means: Callable[[Any, Any], Any]

    def decision_function(self, X: Any, *, offset: Any = None) -> Any:
        """The log-odds of `classes_[1]`; with more classes, a column of scores for each."""
        eta = self._linear_predictors(X, offset)
        return eta[:, 0] if eta.shape[1] == 1 else eta

    def predict_proba(self, X: Any, *, offset: Any = None) -> Any:
        """A column of probabilities for each of `classes_`."""
        means = self._means(X, offset)
        return on_blocks(all_probabilities, means, (len(self.classes_),))

    def predict(self, X: Any, *, offset: Any = None) -> Any:
        """The most probable class."""
        eta, classes = self._linear_predictors(X, offset), self.classes_

        def most_probable(some: Floats) -> Any:
            return classes[some.argmax(axis=1) if some.shape[1] > 1 else (some[:, 0] > 0).astype(np.intp)]

        return on_blocks(most_probable, eta, (), classes.dtype)

    def _loss(self, shape: Shape) -> Loss:
        if shape.classes is None:
            raise ValueError(f"{type(self).__name__} needs a target of classes.")
        return loss_for_classes(len(shape.classes))

    def _target_names(self) -> tuple[str, ...]:
        return tuple(map(str, self.classes_[len(self.classes_) == 2 :]))

    def _title(self, target: int) -> str:
        return f"{type(self).__name__}, class {self._target_names()[target]}"

    def _no_interval(self) -> str:
        return NO_INTERVAL

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tag_as_classifier(tags)
        tags.target_tags.multi_output = False
        return tags


def tag_as_classifier(tags: Any) -> None:
    tags.estimator_type, tags.classifier_tags, tags.regressor_tags = "classifier", ClassifierTags(), None


def all_probabilities(means: Floats) -> Floats:
    """(rows, classes), from a classifier's means (rows, outputs)."""
    return np.hstack([1 - means, means]) if means.shape[1] == 1 else means
