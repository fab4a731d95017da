"""What a fitted table model says of new rows: predictions, intervals, each column's part, and flags."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError

from shrinkage.arrays import Floats
from shrinkage.designs.cluster import is_dask
from shrinkage.tables import Batch, Encoding, ReadOptions, Table, read_table
from shrinkage.tables.reading.dask_table import DaskTable
from shrinkage.tabular.fitting import as_taken_by


class TablePredictor:
    """The half of `TableModel` that needs only what a model file holds."""

    model_: Any  # fitted, on the encoded columns and the fitted scale
    encoding_: Encoding
    log_target: bool
    read_options: ReadOptions | None

    def predict(self, X: Any) -> Any:
        """One prediction for each row, in the target's own units."""
        return self._each_batch(X, self._predict, ())

    def predict_interval(self, X: Any, level: float = 0.9) -> Any:
        """Lower and upper columns that hold a new observation with probability `level`."""
        return self._each_batch(X, partial(self._interval, level), (2,))

    def explain(self, X: Any) -> Any:
        """Each of `columns_`'s part in each prediction's distance from the average row's, on the fitted scale."""
        return self._each_batch(X, self._explain, (len(self.columns_),))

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
    def baseline_(self) -> float:
        """The prediction for the average training row, on the fitted scale: where `explain` starts from."""
        return float(self.model_.intercept_ + self._ability("x_mean_") @ self.model_.coef_)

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

    def _each_batch(self, X: Any, function: Callable[[Batch], Floats], trailing: tuple[int, ...]) -> Any:
        self._require_fitted()
        if isinstance(X, Batch):
            return function(X)
        table = self.open(X)
        table.header.locate(self.columns_)
        if isinstance(table, DaskTable):
            return table.each_batch(function, trailing)
        return np.concatenate([np.empty((0, *trailing)), *(function(batch) for batch in table if len(batch))])

    def _predict(self, batch: Batch) -> Floats:
        return self._in_units(np.ravel(self.model_.predict(as_taken_by(self.model_, self.encoding_.transform(batch)))))

    def _interval(self, level: float, batch: Batch) -> Floats:
        return self._in_units(self._ability("predict_interval")(self.encoding_.transform(batch), level))

    def _explain(self, batch: Batch) -> Floats:
        sources = np.array(self.encoding_.outputs.sources, object)
        starts = np.flatnonzero(np.append(True, sources[1:] != sources[:-1]))
        explain, X = self._ability("explain"), self.encoding_.transform(batch)
        if not sp.issparse(X):
            return np.add.reduceat(explain(X), starts, axis=1)
        d = len(sources)  # One part for each level would be too many to hold.
        sums = sp.csc_array((self.model_.coef_, np.arange(d), np.append(starts, d)))
        return np.asarray((X @ sums).toarray() - self.model_.x_mean_ @ sums)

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
