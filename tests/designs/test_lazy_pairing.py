"""Dask frames as users make them give the fits that pandas gives."""

import gc

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose

import shrinkage as sh
from shrinkage.designs.source import join_each
from shrinkage.models.inputs import read_source

ROWS, COLUMNS = 600, ["a", "b"]
SITES = pd.DataFrame({"site": range(30), "altitude": np.arange(30.0)})
STEPS = {
    "read": lambda d: d,
    "filter": lambda d: d[(d.a > -1) & (d.row >= 200)],  # which empties a partition
    "sample": lambda d: d.sample(frac=0.5, random_state=0),
    "merge": lambda d: d.merge(dd.from_pandas(SITES, 3), on="site", broadcast=False),
    "set_index": lambda d: d.set_index("site", drop=False),
    "shuffle": lambda d: d.shuffle("site"),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("parts")
    d = pd.DataFrame(rng.normal(size=(ROWS, 12)), columns=list("abcdefghijkl"))
    d = d.assign(row=range(ROWS), site=rng.integers(30, size=ROWS), w=rng.uniform(1, 2, ROWS))
    d = d.assign(y=3 * d.a - 2 * d.b + rng.normal(size=ROWS), name="site " + d.site.astype(str))
    for k in range(4):
        d[150 * k : 150 * (k + 1)].to_parquet(folder / f"{k}.parquet", index=False)
    return folder


@pytest.fixture(params=["default", "distributed"])
def scheduler(request):
    if request.param == "default":
        yield
        return
    with Client(processes=False, n_workers=2, threads_per_worker=1, dashboard_address=None):
        yield


@pytest.mark.parametrize("step", STEPS)
def test_the_fit_and_its_score_are_those_of_pandas(files, scheduler, step):
    d = STEPS[step](dd.read_parquet(files))
    p = d.compute()
    ours = sh.Lasso(cv=3).fit(d[COLUMNS], d.y, d.w, d.name)
    truth = sh.Lasso(cv=3).fit(p[COLUMNS], p.y, p.w, p.name)
    assert_allclose(ours.coef_, [3, -2], atol=0.2)
    assert_allclose([*ours.coef_, ours.held_out_error_], [*truth.coef_, truth.held_out_error_], rtol=1e-9)
    assert list(ours.feature_names_in_) == COLUMNS
    assert_allclose(ours.score(d[COLUMNS], d.y, d.w), truth.score(p[COLUMNS], p.y, p.w))
    if step != "sample":  # Dask draws another sample from partitions that it has fused.
        assert_allclose(np.sort(ours.predict(d[COLUMNS]).compute()), np.sort(truth.predict(p[COLUMNS])))


def test_every_pass_over_a_shuffled_frame_sees_one_order(files, scheduler):
    d = dd.read_parquet(files).shuffle("site").sample(frac=0.5, random_state=0)
    source = read_source(d[["row"]], d.row)[0]
    passes = [source.reduce(lambda block: [block.X, block.Y], join_each) for _ in range(3)]
    assert (np.array(passes) == passes[0][0]).all()


def test_rows_in_no_fixed_order_pair_only_with_their_own_frame(files, scheduler):
    d = STEPS["merge"](dd.read_parquet(files))
    for X, y in (d[COLUMNS], np.zeros(ROWS)), (np.eye(ROWS, 2), d.y), (d[COLUMNS].values, d.y.values):
        with pytest.raises(ValueError, match="no fixed order"):
            sh.Ridge().fit(X, y)
    both = d[[*COLUMNS, "y"]].values
    assert_allclose(sh.LeastSquares().fit(both[:, :2], both[:, 2]).coef_, [3, -2], atol=0.2)


def test_other_interfaces_keep_the_rows_paired(files):
    d = STEPS["merge"](dd.read_parquet(files))
    X, y, p = d[COLUMNS], d.y, d.compute()
    assert sh.compare(X, y, cv=3).rows[1].skill > 0.9
    assert list(sh.selection_stability(sh.Lasso(lam=0.5), X, y, half_samples=4).frequencies) == [1, 1]
    assert_allclose(sh.Lasso().path(X, y, [0.1]).coefs, sh.Lasso().path(p[COLUMNS], p.y, [0.1]).coefs)
    average = sh.Average([sh.Ridge(lam=0.01), sh.Lasso(lam=0.01)], cv=3).fit(X, y)
    assert_allclose(average.risk(X, y).risk, np.mean((average.predict(p[COLUMNS]) - p.y) ** 2))


def test_values_partitioned_otherwise_are_paired_by_position_unless_their_labels_object(files):
    p = pd.read_parquet(files)
    X, truth = dd.from_pandas(p[COLUMNS], 3), sh.LeastSquares().fit(p[COLUMNS], p.y).coef_
    for y in p.y, p.y.to_numpy(), dd.from_pandas(p.y.astype("Float64"), 5), dd.read_parquet(files).y:
        assert_allclose(sh.LeastSquares().fit(X, y, 2.0).coef_, truth)
    for y in p.y[::-1], dd.from_pandas(p.y[::-1], 3, sort=False):
        with pytest.raises(ValueError, match="different orders"):
            sh.LeastSquares().fit(X, y)


def test_a_shuffle_leaves_no_files(files, tmp_path):
    with dask.config.set({"temporary-directory": str(tmp_path)}):
        d = dd.read_parquet(files).shuffle("site")
        model = sh.Lasso(cv=3).fit(d[COLUMNS], d.y)
    gc.collect()
    assert model.coef_.all()
    assert not list(tmp_path.glob("shrinkage-*"))


def test_classes_and_offsets_are_paired_too(files):
    d = STEPS["merge"](dd.read_parquet(files))
    p = d.compute()
    ours, truth = (sh.LogisticRegression(lam=0.01).fit(f[COLUMNS], f.y > 0, offset=f.c) for f in (d, p))
    assert_allclose(ours.coef_, truth.coef_, rtol=1e-6)
    assert ours.score(d[COLUMNS], d.y > 0) == truth.score(p[COLUMNS], p.y > 0)
