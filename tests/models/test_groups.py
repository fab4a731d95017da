"""The group lasso and the multi-task lasso: against other solvers, and with the other options."""

import numpy as np
import pandas as pd
import pytest
import sweep
from group_truth import GroupObjective
from loss_problems import LOSSES, model_for, sample
from numpy.testing import assert_allclose, assert_array_equal
from problems import STORAGES, regression
from sklearn.linear_model import MultiTaskElasticNet, MultiTaskLasso

import shrinkage as sh
from shrinkage.penalties.elastic_net import Penalty

LABELS = np.array(["a", "b", "a", "c", "b", "a", "d", "d", "e"])


def two_targets(n, d):
    X, y = regression(n, d)
    return X, np.column_stack([y, 3 * X[:, 1] - y + np.random.default_rng(1).normal(size=n)])


def test_random_problems():
    for seed in range(60):
        sweep.check_groups(seed, [320, 700] if seed in (10, 20, 21) else sweep.NARROW)


@pytest.mark.parametrize("seed", [3971, 5375, 5663, 50735])
def test_huber_converges_where_nearly_all_errors_are_far_beyond_its_threshold(seed):
    sweep.check_groups(seed)


@pytest.mark.parametrize("seed", [1365, 9733])
def test_newtons_step_leads_downhill_on_columns_with_common_factors(seed):
    sweep.check_groups(seed)


@pytest.mark.parametrize("shape", [(600, 200), (120, 1500)], ids=["tall", "wide"])
@pytest.mark.parametrize("factors", [1, 5])
def test_columns_with_common_factors_reach_the_optimum(shape, factors):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) + 2 * rng.normal(size=(shape[0], factors)) @ rng.uniform(0, 1, (factors, shape[1]))
    y, labels = X[:, :30] @ rng.normal(size=30) + rng.normal(size=shape[0]), np.arange(shape[1]) // 4
    path, truth = sh.Lasso(column_groups=labels).path(X, y), GroupObjective("squared", X, y, column_groups=labels)
    assert path.gaps.max() <= 1e-6
    for k in 40, 70, 99:
        exact = sh.Lasso(lam=path.lams[k], column_groups=labels).fit(X, y)
        assert truth.violation(exact.lam_, exact.coef_, exact.intercept_) < 1e-9
        least = truth.value(exact.lam_, exact.coef_, exact.intercept_)
        excess = truth.value(exact.lam_, path.coefs[k], path.intercepts[k]) - least
        assert excess <= (path.gaps[k] + 1e-12) * y.var() / 2


@pytest.mark.parametrize(
    ("loss", "ratio", "tasks"),
    [("squared", 1, False), ("squared", 0.5, True), ("multinomial", 0.5, True), *((loss, 1, False) for loss in LOSSES)],
)
def test_a_convex_solver_finds_nothing_better(loss, ratio, tasks):
    X, y = two_targets(50, 9) if loss == "squared" else sample(loss, 50, 9)
    weights = np.random.default_rng(0).uniform(0.5, 2, 50)
    shared = {"column_groups": LABELS, "multi_task": tasks, "penalty_weights": [1, 2, 1, 0, 2, np.inf, 1, 1, 1]}
    shared |= {"threshold": 1.0} if loss == "huber" else {}
    model = model_for(loss, ratio, lam=0.08, **shared).fit(X, y, weights)
    truth = GroupObjective(loss, X, y, ratio, weights, **shared)
    assert truth.value(0.08, model.coef_, model.intercept_) == pytest.approx(truth.optimum(0.08), rel=1e-6)
    assert np.max(model.gap_) < 1e-10


@pytest.mark.parametrize(("loss", "d"), [("squared", 250), ("squared", 900), ("logistic", 30)])
def test_the_gap_bounds_the_objective(loss, d):
    X, y = regression(80, d) if loss == "squared" else sample(loss, 80, d)
    labels, lams = np.arange(d) % (d // 5), np.geomspace(0.3, 0.02, 4)
    truth = GroupObjective(loss, X, y, column_groups=labels)
    rough, exact = (model_for(loss, column_groups=labels, tol=tol).path(X, y, lams) for tol in (0.03, 1e-11))
    values = [[*map(truth.value, lams, path.coefs, path.intercepts)] for path in (rough, exact)]
    assert (np.subtract(*values) / truth.null <= rough.gaps.ravel() + 1e-12).all()
    assert np.subtract(*values).max() > 1e-10


@pytest.mark.parametrize("shape", [(60, 12), (30, 600)], ids=str)
def test_scikit_learn_agrees(shape):
    X, Y = two_targets(*shape)
    for ours, theirs in [(sh.Lasso, MultiTaskLasso), (sh.ElasticNet, MultiTaskElasticNet)]:
        model = ours(lam=1.0, multi_task=True, standardize=False).fit(X, Y)
        other = theirs(1.0, tol=1e-13, max_iter=10**5).fit(X, Y)
        assert_allclose(model.coef_, other.coef_, atol=1e-7)
        assert_allclose(model.intercept_, other.intercept_, atol=1e-7)
        assert_array_equal(model.coef_[0] == 0, model.coef_[1] == 0)


@pytest.mark.parametrize(("loss", "shape"), [("squared", (60, 12)), ("squared", (30, 600)), ("logistic", (60, 12))])
def test_groups_of_one_column_are_the_lasso(loss, shape, monkeypatch):
    X, y = regression(*shape) if loss == "squared" else sample(loss, *shape)
    given = {"lam": np.geomspace(0.5, 0.05, 6), "relax": True, "cv": 3, "tol": 1e-11}
    plain, grouped = model_for(loss, **given).fit(X, y), model_for(loss, column_groups=range(shape[1]), **given)
    assert_array_equal(grouped.fit(X, y).coef_, plain.coef_)
    monkeypatch.setattr(Penalty, "is_grouped", True)  # The group solver itself.
    assert_allclose(grouped.fit(X, y).path_.coefs, plain.path_.coefs, atol=1e-6)
    assert_allclose(grouped.cv_.error, plain.cv_.error, rtol=1e-6)


@pytest.mark.parametrize(("loss", "d"), [("squared", 9), ("squared", 900), ("multinomial", 9)])
def test_the_grid_starts_where_the_first_group_enters(loss, d):
    X, y = two_targets(50, d) if loss == "squared" else sample(loss, 50, d)
    labels = np.arange(d) // 3
    model = model_for(loss, column_groups=labels, multi_task=True, penalty_weights=1.0 * (labels > 0))
    top = model.set_params(cv=2, tol=1e-3).fit(X, y).cv_.lams[0]
    coefs = model.set_params(tol=1e-9).path(X, y, [top * 1.001, top * 0.999]).coefs
    assert [np.count_nonzero(each.any(axis=0)) for each in coefs] == [3, 6]


@pytest.mark.parametrize("storage", ["C", "CSR", "blocks"])
def test_awkward_groups(storage):
    """A full set of indicators, the same left unpenalized, and a group wider than the data is long."""
    rng, (wide, y) = np.random.default_rng(0), regression(40, 600)
    X = np.column_stack([np.eye(4)[np.arange(40) % 4], np.eye(3)[rng.integers(3, size=40)], wide])
    labels = np.concatenate([[0] * 4, [1] * 3, [2] * 100, 3 + np.arange(500) // 4])
    shared, y = (
        {"column_groups": labels, "penalty_weights": np.where(labels < 3, 0.3, 1) * (labels != 1)},
        y + 20 * X[:, 0],
    )
    model = STORAGES[storage](sh.Lasso(lam=0.05, **shared), X, y)
    assert GroupObjective("squared", X, y, **shared).violation(0.05, model.coef_, model.intercept_) < 1e-10
    assert model.coef_[:107].all()


def test_relax_budget_and_no_penalty():
    X, y = regression(200, 9, noise=0.1)
    relaxed = sh.Lasso(lam=0.3, relax=True, column_groups=LABELS).fit(X, y)
    used = relaxed.coef_ != 0
    assert relaxed.blend_ == 0
    assert not used.all()
    assert_allclose(relaxed.coef_[used], sh.LeastSquares().fit(X[:, used], y).coef_)
    assert_allclose(sh.Lasso(lam=0, column_groups=LABELS).fit(X, y).coef_, sh.LeastSquares().fit(X, y).coef_)
    u = sh.Lasso(budget=2.0, column_groups=LABELS).fit(X, y).coef_ * X.std(axis=0)
    assert sum(np.sqrt(np.sum(g == LABELS) * np.sum(u[g == LABELS] ** 2)) for g in set(LABELS)) == pytest.approx(2)


def test_classes_take_a_budget_and_relax_on_working_sets():
    X, y = sample("multinomial", 60, 120)
    model = sh.LogisticRegression(l1_ratio=1, column_groups=np.arange(120) % 40, multi_task=True)
    u = (model.set_params(budget=1.0).fit(X, y).coef_ * X.std(axis=0)).reshape(9, 40)
    assert 3**0.5 * np.linalg.norm(u, axis=0).sum() == pytest.approx(1, rel=1e-4)
    used = model.set_params(budget=None, lam=0.15, relax=True, cv=3).fit(X, y).coef_.reshape(9, 40) != 0
    assert used.any()
    assert (used == used[0]).all()


@pytest.mark.parametrize("correlation", [0, 0.5])
def test_folds_that_stop_early_give_the_same_curve(correlation):
    X, y = regression(400, 1500, used=300, correlation=correlation)
    model = sh.Lasso(lam=np.geomspace(5, 0.1, 15), column_groups=np.arange(1500) // 5, cv=2)
    assert_allclose(model.fit(X, y).cv_.error, model.set_params(tol=1e-10).fit(X, y).cv_.error, rtol=1e-3)


def test_stability_keeps_groups_whole():
    X, y = regression(120, 30, used=3, correlation=0)
    found = sh.selection_stability(sh.Lasso(lam=0.3, column_groups=np.arange(30) // 3), X, y, half_samples=20)
    assert sorted(found.stable) == [0, 1, 2]
    assert (found.frequencies[::3] == found.frequencies.reshape(10, 3).T).all()
    assert found.false_selection_bound == pytest.approx(found.frequencies[::3].sum() ** 2 / (0.2 * 10))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (sh.Lasso(column_groups=LABELS, bounds=(0, 1)), "within bounds"),
        (sh.Lasso(column_groups=LABELS[1:]), "one label for each of the 9"),
        (sh.Lasso(column_groups="table"), "inside TableModel"),
        (sh.Lasso(column_groups=LABELS, penalty_weights=range(9)), "one penalty weight.*'a' both 0 and 2"),
        (sh.Lasso(multi_task=True, per_target=True), "per_target"),
        (sh.Lasso(multi_task=True, budget=1), "give lam instead"),
        (sh.Lasso(multi_task="yes"), "multi_task"),
        (sh.LogisticRegression(column_groups=LABELS), "l1_ratio=1"),
        (sh.ForwardStepwise(6, column_groups=LABELS), "5 group"),
    ],
)
def test_refusals(model, message):
    X, Y = two_targets(30, 9)
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y if isinstance(model, sh.Lasso) else (Y[:, 0] > 2).astype(int))


def test_stepwise_adds_the_best_group_for_its_degrees_of_freedom():
    X, y = regression(60, 9, used=9)
    X[:, 6:8] = np.eye(2)[np.arange(60) % 2]
    model = sh.ForwardStepwise(5, column_groups=LABELS, forced=[3]).fit(X, y := y + 2 * X[:, 6])

    def fit(groups):
        A = np.column_stack([np.ones(60), X[:, np.isin(LABELS, groups)]])
        return np.array([np.sum((y - A @ np.linalg.lstsq(A, y)[0]) ** 2), np.linalg.matrix_rank(A)])

    chosen = ["c"]
    for k, subset in enumerate(model.path_.subsets):
        rss, rank = now = fit(chosen)
        assert set(LABELS[subset]) == set(chosen)
        assert np.sum((y - model.path_.intercepts[k] - X @ model.path_.coefs[k]) ** 2) == pytest.approx(rss)
        assert model.path_.aic[k] == pytest.approx(60 * np.log(rss / 60) + 2 * rank)
        chosen += sorted(set(LABELS) - set(chosen), key=lambda g: np.divide(*(fit([*chosen, g]) - now)))[:1]
    assert model.path_.sizes.tolist() == [1, 2, 3, 4, 5]
    single = sh.ForwardStepwise(column_groups=range(9)).fit(X[:, ::-1] ** 2 + X, y)
    assert_allclose(single.coef_, sh.ForwardStepwise().fit(X[:, ::-1] ** 2 + X, y).coef_)


@pytest.fixture
def shops():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: rng.choice(list("pqrst"), 300) for name in ("town", "colour")})
    frame["area"], frame["age"] = rng.normal(size=(2, 300))
    frame["sales"] = 3 * frame["area"] + 4 * (frame["town"] == "p") + rng.normal(size=300)
    return frame


def test_a_tables_columns_are_groups_and_are_shown_by_name(shops):
    table = sh.TableModel(sh.Lasso(column_groups="table", lam=[1.0, 0.3])).fit(shops, "sales")
    assert dict(table.summary().facts)["groups"] == "2 of 4 used: area, town"
    assert np.count_nonzero(table.model_.coef_) == 6
    assert list(table.model_.path_.group_norms) == ["town", "colour", "area", "age"]
    assert {text.get_text() for text in table.model_.path_.plot().texts} == {"area", "town"}
    joint = sh.TableModel(sh.ForwardStepwise(1, column_groups={"area": "site", "town": "site"})).fit(shops, "sales")
    assert dict(joint.summary().facts)["groups"] == "1 of 3 used: site"
