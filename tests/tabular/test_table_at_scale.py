"""Streamed and distributed fits against the same fits in memory."""

import json
import os
from itertools import pairwise
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.delayed import delayed
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sales import numbers, sales
from sklearn.base import clone
from threadpoolctl import threadpool_limits

import shrinkage as sh
from shrinkage.cli import run
from shrinkage.designs.source import Stream
from shrinkage.tables import read_table, rows
from shrinkage.tables.reading import parquet, table

CUTS = [0, 1, 1, 90, 97, 240]  # an empty block, a single row, and uneven ones
MODELS = [sh.Lasso(), sh.Ridge(), sh.LeastSquares(), sh.BayesianRegression(), sh.ForwardStepwise()]


def offset(frame, column):
    return frame.assign(**{column: frame[column].round() + 1e9})


def pieces(values):
    return [values[start:end] for start, end in pairwise(CUTS)]


def write(frame, folder, suffix):
    for k, piece in enumerate(pieces(frame)):
        getattr(piece, f"to_{suffix}")(folder / f"{k}.{suffix}", index=False)
    return folder


def assert_same(ours, theirs):
    assert ours.encoding_.outputs.names == theirs.encoding_.outputs.names
    assert (ours.n_rows_, ours.n_dropped_) == (theirs.n_rows_, theirs.n_dropped_)
    assert_allclose(ours.model_.coef_, theirs.model_.coef_, rtol=1e-9, atol=1e-9)
    assert ours.cv_rmse_ == pytest.approx(theirs.cv_rmse_, rel=1e-9)


@pytest.fixture
def streamed(monkeypatch):
    """Fits as if the table were too long to hold, and counts the passes over it."""

    def fit(model, place, *given):
        passes, read = [], table.Table.read
        with monkeypatch.context() as patch:
            patch.setattr(rows, "HELD_NUMBERS", 0)
            patch.setattr(table, "HELD_CELLS", 0)
            patch.setattr(table.Table, "read", lambda *a, **k: (yield from read(*a, **k)) or passes.append(1))
            opened = model.read(read_table(place, batch_rows=37), *given)
            encoding = model.learn(opened)
            assert isinstance(opened.source(encoding), Stream)
            return model.fit_rows(opened, encoding), len(passes)

    return fit


@pytest.mark.parametrize("model", [*MODELS, None], ids=repr)
def test_a_stream_gives_the_fit_in_memory(model, streamed, tmp_path):
    frame = offset(sales(), "area")
    frame.loc[[0, 50], "price"] = np.nan
    model = sh.TableModel(model, cv=None if model else 3)
    ours, _ = streamed(clone(model), write(frame, tmp_path, "csv"), "price", "copies")
    assert_same(ours, model.fit(frame, "price", "copies"))


@pytest.mark.parametrize("keys", [("agent", None), (None, "sold")])
def test_groups_and_times_stream(keys, streamed, tmp_path):
    ours, _ = streamed(sh.TableModel(sh.Lasso()), write(sales(), tmp_path, "parquet"), "price", None, *keys)
    assert_same(ours, sh.TableModel(sh.Lasso()).fit(sales(), "price", None, *keys))


def test_plain_parquet_is_read_once(streamed, tmp_path):
    frame = offset(numbers(240), "x5")
    frame.to_parquet(tmp_path / "t.parquet")
    ours, passes = streamed(sh.TableModel(sh.Lasso()), tmp_path / "t.parquet", "y")
    theirs = sh.TableModel(sh.Lasso()).fit(frame, "y")
    assert passes == 1
    assert_same(ours, theirs)
    for a, b in zip(ours.encoding_.used, theirs.encoding_.used, strict=True):
        assert (a.low, a.high, a.mean) == (b.low, b.high, pytest.approx(b.mean))


@pytest.mark.parametrize("frame", [numbers(240), sales().rename(columns={"price": "y"})], ids=["plain", "mixed"])
def test_row_groups_read_side_by_side_give_the_same_fit(frame, streamed, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "PIECE_CELLS", 300)
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=25)
    ours, _ = streamed(sh.TableModel(sh.Lasso()), tmp_path / "t.parquet", "y")
    assert_same(ours, sh.TableModel(sh.Lasso()).fit(frame, "y"))
    with threadpool_limits(1):
        alone, _ = streamed(sh.TableModel(sh.Lasso()), tmp_path / "t.parquet", "y")
    assert_allclose(ours.predict_interval(frame), alone.predict_interval(frame), rtol=1e-12)


def test_later_row_groups_keep_the_decimal_mark_of_the_first(streamed, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "PIECE_CELLS", 100)
    frame = numbers(240).assign(size=[1.5] + [1 + k / 1000 for k in range(1, 240)])
    typed = ["1,5"] + [f"1,{k:03}" for k in range(1, 240)]
    frame.assign(size=typed).to_parquet(tmp_path / "t.parquet", row_group_size=60)
    ours, _ = streamed(sh.TableModel(sh.Lasso()), tmp_path / "t.parquet", "y")
    assert_same(ours, sh.TableModel(sh.Lasso()).fit(frame, "y"))


@pytest.mark.parametrize(("extra", "long"), [({}, [70_000]), ({"city": "a"}, [32_768, 32_768, 4_464])])
def test_only_numbers_are_read_in_long_batches(extra, long, tmp_path):
    numbers(70_000).assign(**extra).to_parquet(tmp_path / "t.parquet")
    opened = read_table(tmp_path / "t.parquet")
    assert list(map(len, opened.read(long=True))) == long
    assert list(map(len, opened.read())) == [32_768, 32_768, 4_464]


def test_a_late_number_too_large_to_square_is_named(streamed, tmp_path):
    frame = numbers(240)
    frame.loc[239, "x1"] = 1e200
    frame.to_parquet(tmp_path / "t.parquet")
    with pytest.raises(ValueError, match="'x1' holds numbers too large"):
        streamed(sh.TableModel(sh.Lasso()), tmp_path / "t.parquet", "y")


def test_a_category_costs_the_lasso_one_more_pass(streamed, tmp_path):
    numbers(240).assign(city=list("abc") * 80).to_parquet(tmp_path / "t.parquet")
    assert streamed(sh.TableModel(sh.Lasso()), tmp_path / "t.parquet", "y")[1] == 2


@pytest.mark.parametrize(("column", "value"), [("x1", np.nan), ("y", np.nan), ("flat", 2.0)])
def test_a_late_surprise_changes_no_result(column, value, streamed, tmp_path):
    frame = numbers(240).assign(flat=1.0)
    frame.loc[200:210, column] = value
    frame.to_parquet(tmp_path / "t.parquet")
    ours, _ = streamed(sh.TableModel(sh.Lasso()), tmp_path / "t.parquet", "y")
    assert_same(ours, sh.TableModel(sh.Lasso()).fit(frame, "y"))


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(processes=True, silence_logs=50, **settings) as cluster, Client(cluster) as connected:
        yield connected


def fatal_once(marker):
    """Passes a block on, except the first time, when it kills the worker that holds it."""

    def function(block):
        if not Path(marker).exists():
            Path(marker).write_text(str(os.getpid()))
            os._exit(1)
        return block

    return function


def blocks(values, first=np.asarray):
    parts = [delayed(first if k == 3 else np.asarray)(piece) for k, piece in enumerate(pieces(values))]
    return da.concatenate([da.from_delayed(p, v.shape, float) for p, v in zip(parts, pieces(values), strict=True)])


@pytest.mark.usefixtures("client")
class TestOnACluster:
    @pytest.mark.parametrize("model", MODELS, ids=repr)
    def test_arrays(self, model):
        values = offset(numbers(240), "x5").to_numpy()
        X, y, weights = values[:, :-1], values[:, -1], np.arange(240.0) % 3
        ours, theirs = clone(model).fit(blocks(X), blocks(y), weights), clone(model).fit(X, y, weights)
        assert_allclose(ours.coef_, theirs.coef_, rtol=1e-9, atol=1e-12)
        assert_allclose(ours.predict(blocks(X)).compute(), theirs.predict(X), atol=1e-6)

    def test_a_killed_worker_changes_nothing(self, tmp_path):
        values = numbers(240).to_numpy()
        X, y = values[:, :-1], values[:, -1]
        ours = sh.Lasso().fit(blocks(X, fatal_once(tmp_path / "killed")), y)
        assert int((tmp_path / "killed").read_text()) != os.getpid()
        assert np.array_equal(ours.coef_, sh.Lasso().fit(blocks(X), y).coef_)
        assert_allclose(ours.coef_, sh.Lasso().fit(X, y).coef_, rtol=1e-9)

    def test_frames_with_a_killed_worker(self, tmp_path):
        frame = offset(sales(), "area")
        frame.loc[0, "price"] = np.nan
        parts = [
            delayed(fatal_once(tmp_path / "killed") if k == 3 else pd.DataFrame)(p) for k, p in enumerate(pieces(frame))
        ]
        lazy = dd.from_delayed(parts, meta=frame.iloc[:0])
        theirs = sh.TableModel(sh.Lasso()).fit(frame, "price", "copies")
        ours = sh.TableModel(sh.Lasso()).fit(lazy, "price", "copies")
        assert (tmp_path / "killed").exists()
        assert_same(ours, theirs)
        apart = lazy.drop(columns=["price", "copies"]), lazy.price, frame.copies.to_numpy()
        assert_same(sh.TableModel(sh.Lasso()).fit(*apart), theirs)
        assert_allclose(ours.predict(lazy).compute(), theirs.predict(frame), atol=1e-5)

    def test_the_command_line(self, client, tmp_path, capsys, monkeypatch):
        monkeypatch.setattr(parquet, "PIECE_CELLS", 500)
        monkeypatch.chdir(tmp_path)
        offset(sales(), "area").to_parquet("t.parquet", row_group_size=25)
        found, command = [], ["fit", "t.parquet", "--target", "price", "--json", "--model", "lasso"]
        for more in [], ["--scheduler", client.scheduler.address]:
            assert run(command + more) == 0
            found.append(json.loads(capsys.readouterr().out))
        assert found[1]["coefficients"] == pytest.approx(found[0]["coefficients"], rel=1e-9, abs=1e-9)

    def test_a_fault_on_a_worker_names_its_file(self, client, tmp_path, capsys):
        frame = sales().astype({"area": object})
        frame.loc[95, "area"] = "big"
        arguments = [str(write(frame, tmp_path, "csv")), "--target", "price", "--scheduler", client.scheduler.address]
        assert run(["fit", *arguments]) == 1
        assert "3.csv', row 7, column 'area': 'big'" in capsys.readouterr().err
