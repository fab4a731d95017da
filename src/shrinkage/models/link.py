"""Predictions and intervals of any model that has a linear predictor and a link."""

from functools import partial
from typing import Any

import numpy as np

from shrinkage import scalars
from shrinkage.arrays import Floats, Matrix
from shrinkage.inference.conformal import ConformalIntervals
from shrinkage.inference.intervals import GaussianSpread
from shrinkage.losses.base import Loss
from shrinkage.losses.squared import SQUARED
from shrinkage.models.base import Model
from shrinkage.models.inputs import apply_to_rows, on_blocks, with_offset


class LinkModel(Model):
    """Its prediction is a linear predictor passed through the inverse of its loss's link."""

    loss_: Loss = SQUARED
    training_error_: Any  # the mean deviance, which for squared error is the mean squared error
    held_out_error_: Any  # the same, where folds ran
    spread_: ConformalIntervals | GaussianSpread | None
    grouped_spread_: ConformalIntervals  # in place of a Gaussian spread, which takes rows to be independent

    def predict(self, X: Any, *, offset: Any = None) -> Any:
        """The expected target. With no `offset` it is zero, so a model of counts gives rates for a unit of exposure."""
        means = self._means(X, offset)
        return means if self.target_shape_ else means[:, 0]

    def _linear_predictors(self, X: Any, offset: Any) -> Any:
        """(rows, outputs)."""
        self._require_fitted()
        outputs = int(np.prod(self.target_shape_))
        each = partial(
            apply_to_rows, self, function=lambda x: self._predict(x).reshape(-1, outputs), trailing=(outputs,)
        )
        return with_offset(X, offset, each, self)

    def _means(self, X: Any, offset: Any) -> Any:
        eta, loss = self._linear_predictors(X, offset), self.loss_
        return on_blocks(lambda some: loss.mean(some.T).T, eta, eta.shape[1:])

    def predict_interval(self, X: Any, level: float = 0.9, *, offset: Any = None) -> Any:
        """Bounds that hold a new observation with probability `level`: the last dimension is lower and upper."""
        self._require_fitted()
        level, spread, shape = scalars.probability("level", level), self.spread_, (*self.target_shape_, 2)
        if spread is None:
            raise ValueError(self._no_interval())
        if hasattr(self, "grouped_spread_") and self.grouped_spread_.supports(level):
            spread = self.grouped_spread_
        if isinstance(spread, ConformalIntervals) and self.loss_.link != "identity":
            return on_blocks(lambda means: spread.bounds(means, level)[:, 0], self._means(X, offset), shape)

        def bounds(rows: Matrix) -> Floats:
            middle = self._predict(rows).reshape(rows.shape[0], -1)
            if isinstance(spread, ConformalIntervals):
                return spread.bounds(middle, level)
            half = spread.half_widths(rows, level)
            return np.stack([middle - half, middle + half], axis=-1)

        # Under the identity link the offset was taken from the targets, so it moves both bounds alike.
        each = partial(apply_to_rows, self, function=bounds, trailing=(int(np.prod(self.target_shape_)), 2))
        found = with_offset(X, offset, each, self)
        return found if self.target_shape_ else found[:, 0]

    def _no_interval(self) -> str:
        return "No rows were held out in this fit, so it has no intervals; pass cv (such as cv=10) and fit again."

    def _predict(self, X: Matrix) -> Floats:
        """The linear predictors."""
        raise NotImplementedError
