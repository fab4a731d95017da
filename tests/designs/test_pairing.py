from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.dummy import DummyRegressor

import shrinkage as sh
from shrinkage.designs.pairing import require_same_order

INDEXES = [
    pd.RangeIndex(4),
    pd.Index(list("abca")),
    pd.date_range("2024-01-01", periods=4),
    pd.MultiIndex.from_product([["a", "b"], [1, 2]]),
]


@pytest.mark.parametrize("index", INDEXES, ids=lambda index: type(index).__name__)
def test_the_same_labels_in_another_order_are_refused(index):
    X = pd.DataFrame({"x": range(4)}, index)
    with pytest.raises(ValueError, match=r"X and groups .* different orders.*groups\.loc\[X\.index\]"):
        require_same_order(X, y=X.x, sample_weight=None, groups=X.x[::-1])
    with pytest.raises(ValueError, match="y and sample_weight"):
        require_same_order(X.to_numpy(), y=X, sample_weight=X.x[::-1])


@pytest.mark.parametrize("index", INDEXES, ids=lambda index: type(index).__name__)
def test_values_whose_labels_say_nothing_pass(index):
    X, y = pd.DataFrame({"x": range(4)}, index), pd.Series(range(4), [9, 2, 1, 0])
    for other in y, X.x, X.x[:2], y.tolist(), np.arange(4), pl.Series(range(4)), dd.from_pandas(y, 2), "x", None:
        assert require_same_order(X, y=other) is None


FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "b"])
TARGET = 3 * FRAME.a.rename("y") + np.sin(np.arange(40))
INTERFACES = {
    "fit": lambda *data: sh.Ridge().fit(*data),
    "subsets": lambda *data: sh.ForwardStepwise().fit(*data),
    "path": lambda X, y, weights: sh.Lasso().path(X, y, sample_weight=weights),
    "partial_fit": lambda *data: sh.BayesianRegression().fit(FRAME, TARGET).partial_fit(*data),
    "score": lambda *data: sh.Ridge().fit(FRAME, TARGET).score(*data),
    "compare": sh.compare,
    "stability": lambda *data: sh.selection_stability(sh.Lasso(), *data),
    "stack": lambda *data: sh.Stack([sh.Ridge(), sh.Lasso()]).fit(*data),
    "foreign members": lambda X, *data: sh.Average([DummyRegressor()]).fit(X.assign(text="word"), *data),
    "risk": lambda *data: sh.Average([sh.Ridge()]).fit(FRAME, TARGET).risk(*data),
    "augmented": lambda *data: sh.Augmented(sh.Ridge(), np.negative).fit(*data),
    "augmented score": lambda *data: sh.Augmented(sh.Ridge(), np.negative).fit(FRAME, TARGET).score(*data),
    "table": lambda *data: sh.TableModel(sh.Ridge()).fit(*data),
    "table score": lambda *data: sh.TableModel(sh.Ridge()).fit(FRAME, TARGET).score(*data),
}


@pytest.mark.parametrize("name", INTERFACES)
def test_every_interface_refuses_labels_in_another_order(name):
    with pytest.raises(ValueError, match=r"X and y .* different orders"):
        INTERFACES[name](FRAME, TARGET.sort_values(), None)
    with pytest.raises(ValueError, match=r"X and sample_weight .* different orders"):
        INTERFACES[name](FRAME, TARGET, TARGET.abs().sort_values())


def test_groups_and_fold_numbers_in_another_order_are_refused():
    numbers = pd.Series(np.arange(40) % 4).sort_values()
    with pytest.raises(ValueError, match="X and groups"):
        sh.Ridge().fit(FRAME, TARGET, groups=numbers)
    for fit in sh.Ridge(cv=numbers).fit, partial(sh.compare, cv=numbers):
        with pytest.raises(ValueError, match="X and cv"):
            fit(FRAME, TARGET)


def test_ridge_rows_refuses_labels_in_another_order():
    with pytest.raises(ValueError, match="X and y"):
        sh.ridge_rows(FRAME, TARGET.sort_values(), 1.0)
