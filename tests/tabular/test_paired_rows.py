"""Each row keeps its own target, weight and group, however they are given."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose
from sales import numbers

import shrinkage as sh

FRAME = numbers(120, 3).assign(key=np.random.default_rng(1).permutation(120), w=np.arange(120) % 3 + 1.0)
FRAME = FRAME.assign(site=FRAME.key % 12)
COLUMNS = ["x0", "x1", "x2"]


def model():
    return sh.TableModel(sh.Ridge(lam=0.01), cv=3)


def test_masked_targets_are_missing():
    masked = np.arange(120) % 10 == 0
    ours = model().fit(FRAME[COLUMNS], np.ma.array(FRAME.y.mask(masked, 1e6), mask=masked))
    assert ours.n_dropped_ == 12
    assert_allclose(ours.model_.coef_, model().fit(FRAME[COLUMNS][~masked], FRAME.y[~masked]).model_.coef_)


@pytest.mark.parametrize("argument", ["y", "sample_weight", "groups", "time"])
def test_an_index_in_another_order_is_refused(argument):
    with pytest.raises(ValueError, match="order"):
        model().fit(FRAME[COLUMNS], **{"y": FRAME.y, argument: FRAME.w[::-1]})


@pytest.mark.parametrize("method", ["score", "held_out"])
def test_a_fitted_model_refuses_it_too(method):
    fitted = model().fit(FRAME[COLUMNS], FRAME.y)
    with pytest.raises(ValueError, match="order"):
        list(getattr(fitted, method)(FRAME[COLUMNS], FRAME.y[::-1]))


def stored(lazy, folder):
    lazy.to_parquet(folder)
    return dd.read_parquet(folder)


STEPS = {
    "merge": lambda lazy, _: lazy[["key", *COLUMNS]].merge(lazy[["key", "y", "w", "site"]].repartition(npartitions=3)),
    "set_index": lambda lazy, _: lazy.set_index("key"),
    "shuffle": lambda lazy, _: lazy.shuffle("key"),
    "filter": lambda lazy, _: lazy[lazy.key > 20],
    "read_parquet": stored,
}


@pytest.fixture(scope="module", params=["threads", "distributed"])
def scheduler(request):
    if request.param == "threads":
        with dask.config.set(scheduler="threads"):
            yield
    else:
        settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with Client(processes=False, protocol="tcp://", **settings):
            yield


@pytest.mark.usefixtures("scheduler")
@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_dask_series_stay_with_their_rows(step, tmp_path):
    lazy = step(dd.from_pandas(FRAME, npartitions=2), tmp_path)
    whole = lazy.compute()
    ours, theirs = (model().fit(d[COLUMNS], d.y, d.w, d.site) for d in (lazy, whole))
    assert_allclose(ours.model_.coef_, theirs.model_.coef_, rtol=1e-9)
    assert ours.cv_rmse_ == pytest.approx(theirs.cv_rmse_)


def test_a_shuffled_frame_is_scored_on_its_own_targets():
    fitted, lazy = model().fit(FRAME[COLUMNS], FRAME.y), dd.from_pandas(FRAME, npartitions=3).shuffle("key")
    assert fitted.score(lazy[COLUMNS], lazy.y) == pytest.approx(fitted.score(FRAME[COLUMNS], FRAME.y))


def test_a_pandas_target_cannot_follow_a_shuffle():
    with pytest.raises(ValueError, match="shuffled"):
        model().fit(dd.from_pandas(FRAME, npartitions=3).shuffle("key")[COLUMNS], pd.Series(FRAME.y))
