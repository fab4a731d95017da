import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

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
