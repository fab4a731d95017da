from itertools import combinations, count
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from shrinkage.solvers.subsets import best_subset, scan, tree
from shrinkage.solvers.subsets.best_subset import best_subsets

KINDS = ["plain", "noise", "correlated", "duplicated", "collinear", "one-hot", "wide", "exact", "powers"]


def problem(kind, seed, d=10):
    rng = np.random.default_rng(seed)
    n = 7 if kind == "wide" else 40
    X = rng.normal(size=(n, d))
    if kind == "correlated":
        X = X.cumsum(axis=1) + 5 * rng.normal(size=(n, 1))
    elif kind == "duplicated":
        X[:, 3], X[:, 7], X[:, 5] = X[:, 0], -2 * X[:, 0], 0
    elif kind == "collinear":
        X[:, 1], X[:, 4], X[:, 8] = X[:, 0] + X[:, 2], X[:, 0] - X[:, 2], X[:, 5:8].sum(axis=1)
    elif kind == "one-hot":
        X[:, :9] = np.hstack([np.eye(3)[rng.integers(3, size=n)] for _ in range(3)])
    elif kind == "powers":
        X = rng.uniform(size=(n, 1)) ** np.arange(1, d + 1)
    signal = X @ (rng.normal(size=d) * (rng.random(d) < 0.5))
    y = signal * (kind != "noise") + rng.normal(size=n) * (kind != "exact")
    return X - X.mean(axis=0), y - y.mean()


def solve(X, y, max_size=None, forced=(), time_limit=None):
    rows = np.column_stack([X, y])
    factor = np.linalg.qr(rows, mode="r") if len(X) > X.shape[1] else rows
    factor.flags.writeable = False
    max_size = X.shape[1] if max_size is None else max_size
    noise = 1e-13 * np.linalg.norm(X, axis=0)
    return best_subsets(factor, max_size=max_size, forced=forced, noise=noise, time_limit=time_limit)


def refit(X, y, columns):
    chosen = X[:, list(columns)]
    return np.sum((y - chosen @ np.linalg.lstsq(chosen, y, rcond=1e-12)[0]) ** 2)


def brute_force(X, y, max_size, forced=()):
    free = [j for j in range(X.shape[1]) if j not in forced]
    return np.array([min(refit(X, y, [*forced, *s]) for s in combinations(free, size)) for size in range(max_size + 1)])


def assert_best(result, X, y, truth, forced=()):
    close = {"rtol": 1e-7, "atol": 1e-18 * (y @ y)}
    assert result.proven.all()
    assert_array_equal(result.lower_bound, result.rss)
    assert_allclose(result.rss, truth, **close)
    assert_allclose([refit(X, y, columns) for columns in result.columns], truth, **close)
    for size, columns in enumerate(result.columns):
        assert len(set(columns) - set(forced)) == len(columns) - len(forced) == size


def searches(monkeypatch):
    """Set up each way to search in turn, with pauses and block boundaries at every opportunity."""
    yield
    monkeypatch.setattr(best_subset, "SLICE", 500)
    with monkeypatch.context() as patch:
        patch.setattr(best_subset, "scan_work", lambda *_: np.inf)
        yield
    monkeypatch.setattr(best_subset, "MOST_TREE_COLUMNS", 0)
    monkeypatch.setattr(best_subset, "scan_work", lambda *_: 0)
    monkeypatch.setattr(scan, "BLOCK", 3)
    yield


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("seed", "forced"), [(0, ()), (1, ()), (2, (4,)), (3, (0, 1, 2, 3))])
def test_every_search_equals_brute_force(kind, seed, forced, monkeypatch):
    X, y = problem(kind, seed)
    truth = brute_force(X, y, 10 - len(forced), forced)
    for _ in searches(monkeypatch):
        assert_best(solve(X, y, forced=forced), X, y, truth, forced)


@pytest.mark.parametrize("kind", ["correlated", "collinear"])
def test_fourteen_columns_equal_brute_force(kind):
    X, y = problem(kind, 4, d=14)
    truth = brute_force(X, y, 14)
    assert_best(solve(X, y), X, y, truth)
    assert_best(solve(X, y, 5), X, y, truth[:6])


@pytest.mark.parametrize("kind", ["noise", "correlated", "one-hot"])
def test_the_tree_and_the_scan_agree_beyond_brute_force(kind, monkeypatch):
    X, y = problem(kind, 5, d=26)
    tree = solve(X, y)
    monkeypatch.setattr(best_subset, "MOST_TREE_COLUMNS", 0)
    assert_best(solve(X, y, 6), X, y, tree.rss[:7])


@pytest.mark.parametrize(("rows", "columns"), [(30, 600), (400, tree.MOST_SORTED + 20)])
def test_a_triple_that_only_works_together_is_found_among_many_columns(rows, columns, monkeypatch):
    monkeypatch.setattr(best_subset, "scan_work", lambda *_: np.inf if rows > columns else 0)
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(rows, columns)), rng.normal(size=rows)
    X[:, 270] = 0.01 * y - X[:, 5] - X[:, 140] + 1e-4 * rng.normal(size=rows)
    result = solve(X, y, 3)
    assert result.proven.all()
    assert_array_equal(result.columns[3], [5, 140, 270])


def test_greedy_does_not_pass_for_exact():
    a, b, c = np.array([[1.0, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]])
    result = solve(np.column_stack([a, b, a + b + 0.5 * c]), a + b)
    assert [list(columns) for columns in result.columns] == [[], [2], [0, 1], [0, 1, 2]]


def test_units_do_not_matter():
    X, y = problem("correlated", 6)
    plain, scaled = solve(X, y), solve(X * np.logspace(-100, 100, 10), 1e-30 * y)
    assert_array_equal(np.concatenate(scaled.columns), np.concatenate(plain.columns))
    assert_allclose(scaled.rss, 1e-60 * plain.rss)


def test_a_noisy_column_lends_no_direction_to_its_clean_twin():
    u, v, w = np.linalg.qr(np.random.default_rng(0).normal(size=(5, 3)))[0].T
    for X, noise in [([u, u + 1e-8 * v, w], [0, 1e-7, 0]), ([u + 1e-8 * v, u, w], [1e-7, 0, 0])]:
        factor = np.column_stack([*X, 2 * u + v + 0.1 * w])
        result = best_subsets(factor, max_size=3, forced=[], noise=np.array(noise), time_limit=None)
        assert_allclose(result.rss, [5.01, 1.01, 1, 1], rtol=1e-6)


def test_nothing_to_fit_or_nothing_to_choose():
    X, y = problem("plain", 0)
    assert_best(solve(X, 0 * y), X, 0 * y, np.zeros(11))
    assert_best(solve(0 * X, y), 0 * X, y, np.full(11, y @ y))
    assert_best(solve(X, y, 0), X, y, [y @ y])
    assert_best(solve(X, y, forced=range(10)), X, y, [refit(X, y, range(10))], range(10))


def test_an_exact_fit_does_not_search_its_supersets():
    X = np.random.default_rng(0).normal(size=(200, 60))
    result = solve(X, X[:, :4].sum(axis=1))
    assert result.proven.all()
    assert_array_equal(result.columns[4], range(4))


@pytest.mark.parametrize("kind", ["noise", "correlated", "collinear", "wide"])
def test_bounds_hold_wherever_the_time_limit_falls(kind, monkeypatch):
    X, y = problem(kind, 7, d=12)
    truth = brute_force(X, y, 12)
    slack = 1e-12 * (y @ y)
    monkeypatch.setattr(best_subset, "SLICE", 500)
    monkeypatch.setattr(best_subset, "time", SimpleNamespace(monotonic=count().__next__))
    assert not solve(X, y, time_limit=0).proven.all()
    for ticks in range(60):
        result = solve(X, y, time_limit=ticks)
        assert (result.lower_bound <= truth + slack).all()
        assert (np.diff(result.rss) <= 0).all()
        assert_allclose(result.rss, [refit(X, y, columns) for columns in result.columns], atol=slack)
        assert_allclose(result.rss[result.proven], truth[result.proven], atol=slack)


def test_prostate_pair_is_lcavol_and_lweight(data):
    table = np.genfromtxt(data / "prostate.tsv", delimiter="\t", skip_header=1, dtype=str)
    train = table[np.char.strip(table[:, -1]) == "T", 1:-1].astype(float)
    train -= train.mean(axis=0)
    assert_array_equal(solve(train[:, :-1], train[:, -1]).columns[2], [0, 1])
