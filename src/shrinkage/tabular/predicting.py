"""What a fitted table model says of new rows: predictions, intervals, each column's part, and flags."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from shrinkage import scalars
from shrinkage.arrays import Floats, Indices, Matrix
from shrinkage.designs.block import CHUNK
from shrinkage.designs.cluster import is_dask
from shrinkage.ensembles.members import classifies
from shrinkage.ensembles.targets import CLASS_LOSSES
from shrinkage.features.terms import limited
from shrinkage.losses.base import LARGEST_EXPONENT, Loss
from shrinkage.models.additive import AdditiveModel
from shrinkage.models.classifier import all_probabilities
from shrinkage.tables import Batch, Encoding, Header, ReadOptions, Table, read_table
from shrinkage.tables.encoding.classes import Classes
from shrinkage.tables.reading.dask_table import DaskTable
from shrinkage.tabular.fitting import loss_of
from shrinkage.tabular.means import model_means


def _has_classes(table: Any) -> bool:
    if hasattr(table, "model_"):
        return table.target_classes_ is not None
    return classifies(table.model) or (isinstance(table.loss, str) and table.loss in CLASS_LOSSES)


class TablePredictor:
    """The half of `TableModel` that needs only what a model file holds."""

    model_: Any  # fitted, on the encoded columns and the fitted scale
    encoding_: Encoding
    target_: str  # of several, the first
    target_classes_: Classes | None = None
    exposure_: str | None = None
    floor_: float | None = None  # The default fit of a target that is never negative predicts nothing below 0.
    smearing_: float | None = None  # With a log target, the mean is this many times the median.
    wild_rows_: Indices = np.empty(0, np.intp)  # left out for a wild cell, by position among the rows with a target
    log_target: bool
    read_options: ReadOptions | None

    def predict(self, X: Any) -> Any:
        """Each row's expected value in the target's own units, or its most probable label.

        Without a named classifier, a target of 0 and 1, or of yes and no, gives the probability of 1 or yes.
        With `log_target` it is the median; see `predict_mean`.
        """
        self._require_fitted()
        return self._each_batch(
            X, self._predict, self._per_target, self.classes_.dtype if self._gives_labels else float
        )

    def predict_mean(self, X: Any) -> Any:
        """Each row's expected value, which adds up to totals. It differs from `predict` only with `log_target`."""
        self._require_fitted()
        if self._gives_labels:
            raise ValueError("Labels have no mean; the probabilities say how likely each one is.")
        if not self.log_target:
            return self.predict(X)
        if self.smearing_ is None:
            raise ValueError("The mean comes from held-out errors, which this model lacks; fit it again, with folds.")
        return self.smearing_ * self.predict(X)

    @available_if(_has_classes)
    def predict_proba(self, X: Any) -> Any:
        """A column of probabilities for each of `classes_`."""
        self._require_fitted()
        return self._each_batch(X, self._probabilities, (len(self.classes_),))

    def predict_interval(self, X: Any, level: float = 0.9) -> Any:
        """Lower and upper columns that hold a new observation with probability `level`."""
        return self._each_batch(X, partial(self._interval, level), (*self._per_target, 2))

    def explain(self, X: Any) -> Any:
        """Each of `columns_`'s part in each prediction's distance from `baseline_`, on the scale of the link.

        More than two classes give (rows, classes, columns). An exposure's log is not among the parts.
        """
        return self._each_batch(X, self._explain, (*self._per_class, len(self.columns_)))

    def flags(self, X: Any) -> list[str]:
        """For each row, how it lies outside what the model saw; "" if it does not."""
        self._require_fitted()
        batches = [X] if isinstance(X, Batch) else self.open(X)
        return [flag for batch in batches for flag in self.encoding_.flags(batch)]

    def open(self, X: Any) -> Table:
        """A table of new rows, read with the spellings that were learned in fitting. Its batches can be predicted."""
        self._require_fitted()
        return self._table(X).expecting(self.encoding_.expected)

    @property
    def baseline_(self) -> Any:
        """Where `explain` starts from: the average training row's prediction, on the scale of the link."""
        start = self._ability("intercept_")
        if hasattr(self.model_, "coef_"):  # Any other model's parts are centred already.
            start = start + self.model_.coef_ @ self._ability("x_mean_")
        return np.asarray(start) if self._per_class else float(np.ravel(start)[0])

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels. Of two, the second is the positive class."""
        if self.target_classes_ is None:
            raise AttributeError("Only a TableModel that was fitted to classes has classes_.")
        labels = self.target_classes_.labels
        return np.array(labels, object if isinstance(labels[0], str) else None)

    @property
    def loss_(self) -> Loss:
        """What the errors are the mean deviance of."""
        self._require_fitted()
        return loss_of(self.model_, self.target_classes_ and self.target_classes_.labels)

    @property
    def _per_class(self) -> tuple[int, ...]:
        """The dimension for outputs, where there are many classes or several targets."""
        return (self.loss_.outputs,) * (self.loss_.outputs > 1) or self._per_target

    @property
    def _per_target(self) -> tuple[int, ...]:
        self._require_fitted()
        return getattr(self.model_, "target_shape_", ()) if self.target_classes_ is None else ()

    @property
    def targets_(self) -> tuple[str, ...]:
        """The targets' names. With several, predictions, intervals and explanations have a dimension for them."""
        if not self._per_target:
            return (self.target_,)
        return tuple(getattr(self.model_, "target_names_", (f"y{k}" for k in range(*self._per_target))))

    def _require_one_target(self, what: str) -> None:
        if self._per_target:
            raise ValueError(f"{what} is about one target; fit each target apart to have it.")

    @property
    def _gives_labels(self) -> bool:
        return self.target_classes_ is not None and not self.target_classes_.averaged

    @property
    def columns_(self) -> tuple[str, ...]:
        """The table's columns that the model uses."""
        self._require_fitted()
        return tuple(column.name for column in self.encoding_.used)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """All the predictors that it was fitted to, identifiers and constants included."""
        self._require_fitted()
        return np.array([column.name for column in self.encoding_.columns], object)

    @property
    def n_features_in_(self) -> int:
        return len(self.feature_names_in_)

    def _table(self, X: Any) -> Table:
        if not isinstance(self.read_options, ReadOptions | None):
            raise ValueError(f"read_options must be a shrinkage.tables.ReadOptions, not {self.read_options!r}.")
        return DaskTable(X, self.read_options) if is_dask(X) else read_table(X, self.read_options)

    def _each_batch(
        self, X: Any, function: Callable[[Batch], Any], trailing: tuple[int, ...], dtype: Any = float
    ) -> Any:
        self._require_fitted()
        if isinstance(X, Batch):
            return function(X)
        table = self.open(X)
        table.header.locate(self.columns_)
        if isinstance(table, DaskTable):
            return table.each_batch(function, trailing, dtype)
        return np.concatenate([np.empty((0, *trailing), dtype), *(function(batch) for batch in table if len(batch))])

    def _exposures(self, batch: Batch) -> Floats | None:
        if self.exposure_ is None:
            return None
        self._require_exposure(batch.header)
        exposures = batch.numbers(self.exposure_)
        batch.require(self.exposure_, exposures >= 0, "is not an exposure, which must be a number of at least 0")
        return exposures

    def _require_exposure(self, header: Header) -> None:
        if self.exposure_ is not None and header.find(self.exposure_) is None:
            raise ValueError(
                f"{header.origin} has no column {self.exposure_!r}, the exposure that each prediction is "
                "multiplied by; add it, with 1 in each row for rates."
            )

    def _means(self, batch: Batch) -> Floats:
        """(rows, outputs)."""
        exposures = self._exposures(batch)
        means = self._floored(model_means(self.model_, self.encoding_.transform(batch)))
        return means if exposures is None else means * exposures[:, None]

    def _predict(self, batch: Batch) -> Any:
        return self._from_means(self._means(batch))

    def _from_means(self, means: Floats) -> Any:
        if (classes := self.target_classes_) is None:
            return self._in_units(means if self._per_target else means[:, 0])
        probabilities = all_probabilities(means)
        return probabilities @ classes.values if classes.averaged else self.classes_[probabilities.argmax(axis=1)]

    def _probabilities(self, batch: Batch) -> Floats:
        return all_probabilities(self._means(batch))

    def _interval(self, level: float, batch: Batch) -> Floats:
        if (classes := self.target_classes_) is not None:
            if not classes.averaged:
                raise ValueError("A label has no interval; the probabilities say how sure each prediction is.")
            # An end moves to the other value where that alone has the probability asked for.
            level, probabilities = scalars.probability("level", level), self._probabilities(batch)
            sure = (probabilities >= level) & (probabilities > probabilities[:, ::-1])
            return np.where(sure[:, ::-1], classes.values[::-1], classes.values)
        exposures = self._exposures(batch)
        with np.errstate(divide="ignore"):
            offset = {} if exposures is None else {"offset": np.log(exposures).clip(min=-LARGEST_EXPONENT)}
        bounds = self._ability("predict_interval")(self.encoding_.transform(batch), level, **offset)
        return self._in_units(self._floored(bounds))

    def _explain(self, batch: Batch) -> Floats:
        parts = self._parts(self.encoding_.transform(batch))
        if self.floor_ is None or isinstance(self.model_, AdditiveModel) or self.loss_.link != "identity":
            return parts
        return limited(parts.T, np.minimum(self.baseline_ + parts.sum(axis=1) - self.floor_, 0)).T

    def _parts(self, X: Matrix) -> Floats:
        """The model's own parts, added up for each of the table's columns."""
        sources = np.array(self.encoding_.outputs.sources, object)
        starts, d = np.flatnonzero(np.append(True, sources[1:] != sources[:-1])), len(sources)
        explain, shape = self._ability("explain"), (X.shape[0], *self._per_class, len(starts))
        if sp.issparse(X) and hasattr(self.model_, "coef_"):  # One part for each level would be too many to compute.
            sums = [sp.csc_array((w, np.arange(d), np.append(starts, d))) for w in np.atleast_2d(self.model_.coef_)]
            return np.stack([(X @ s).toarray() - self.model_.x_mean_ @ s for s in sums], axis=1).reshape(shape)
        size = max(1, CHUNK // d)
        pieces = (explain(X[first : first + size]) for first in range(0, X.shape[0], size))
        return np.concatenate([np.add.reduceat(piece, starts, axis=-1) for piece in pieces]).reshape(shape)

    def _floored(self, values: Floats) -> Floats:
        return values if self.floor_ is None else np.maximum(values, self.floor_)

    def _in_units(self, fitted: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(fitted) if self.log_target else fitted

    def _ability(self, name: str) -> Any:
        self._require_fitted()
        if not hasattr(self.model_, name):
            raise ValueError(f"{type(self.model_).__name__} has no {name}; this package's linear models have.")
        return getattr(self.model_, name)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This TableModel is not fitted yet; call fit first.")
