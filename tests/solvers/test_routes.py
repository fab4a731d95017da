"""Every route, forced on problems of every kind, against the optimality conditions; and which route a fit takes."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
import sweep
from loss_problems import model_for, sample
from problems import STORAGES, random_problem, regression
from truth import Objective

import shrinkage as sh
from shrinkage.solvers import routing
from shrinkage.solvers.l1 import working_set
from shrinkage.solvers.newton import gram_step
from shrinkage.solvers.plan import Method
from shrinkage.solvers.subsets import greedy

GRAM, WORKING_SETS = {"method": Method.GRAM, "summaries": True}, {"method": Method.WORKING_SETS, "summaries": False}
IN_MEMORY = ["C", "F", "CSR"]
# The changes to the plan, the model's l1_ratio, the storages, and the violation allowed.
ROUTES = {
    "Gram": (GRAM, 1.0, STORAGES, 1e-9),
    "working sets": (WORKING_SETS, 1.0, STORAGES, 1e-9),
    "coordinate descent": (WORKING_SETS | {"descent_beyond": 0}, 0.5, IN_MEMORY, 1e-3),
    "dual Newton": (WORKING_SETS | {"dual_beyond": -1}, 0.5, IN_MEMORY, 1e-9),
    "eigenvectors of columns": ({"method": Method.EIGEN, "summaries": True}, 0.0, STORAGES, 1e-9),
    "eigenvectors of rows": ({"method": Method.EIGEN, "summaries": False}, 0.0, IN_MEMORY, 1e-9),
    "Cholesky of columns": ({"method": Method.CHOLESKY, "summaries": True}, 0.0, STORAGES, 1e-9),
    "Cholesky of rows": ({"method": Method.CHOLESKY, "summaries": False}, 0.0, IN_MEMORY, 1e-9),
    "Krylov": ({"method": Method.KRYLOV, "summaries": False, "factorable": False}, 0.0, STORAGES, 1e-8),
}


def force(monkeypatch, **changes):
    plan = routing.plan
    monkeypatch.setattr(routing, "plan", lambda *given: replace(plan(*given), **changes))


@pytest.mark.parametrize("route", ROUTES)
def test_a_forced_route_is_optimal(route, monkeypatch):
    changes, ratio, storages, allowed = ROUTES[route]
    force(monkeypatch, **changes)
    for seed in range(60):
        rng = np.random.default_rng(seed)
        kind, X, y, weights, shared = random_problem(rng)
        if not ratio:
            shared.pop("bounds", None)
        truth = Objective(X, y, ratio, weights, unit_free=ratio == 0.5, **shared)
        lam = sweep.greatest_strength(truth) * 10 ** rng.uniform(-3, 0)
        model = {1: sh.Lasso, 0.5: sh.ElasticNet, 0: sh.Ridge}[ratio](lam=lam, **shared)
        STORAGES[rng.choice(list(storages))](model, X, y, weights)
        assert truth.violation(lam, model.coef_, model.intercept_) < allowed, (seed, kind)
        assert model.gap_ <= 1e-6


SCREENED = {"method": Method.NEWTON_WORKING_SETS, "descent_beyond": np.inf}
# The changes to the plan, and the problems that the route can take.
NEWTON_ROUTES = {
    "all columns": ({"method": Method.NEWTON, "descent_beyond": np.inf}, {}),
    "working sets": (SCREENED, {"ratios": [0.5, 1]}),
    "coordinate descent": (SCREENED | {"descent_beyond": 4}, {"ratios": [0.5, 1], "storages": IN_MEMORY}),
    "Krylov": ({"method": Method.NEWTON_KRYLOV, "descent_beyond": 0}, {"ratios": [0], "dropped": ["bounds"]}),
}


@pytest.mark.parametrize("route", NEWTON_ROUTES)
def test_a_forced_newton_route_is_optimal(route, monkeypatch):
    changes, problems = NEWTON_ROUTES[route]
    force(monkeypatch, **changes)
    for seed in range(48):
        sweep.check_loss(seed, **problems)


@pytest.mark.parametrize("route", NEWTON_ROUTES)
@pytest.mark.parametrize("loss", ["logistic", "multinomial", "tweedie"])
def test_newton_routes_agree_on_every_fold(route, loss, monkeypatch):
    (X, y), (changes, problems) = sample(loss, 90, 12), NEWTON_ROUTES[route]
    model = model_for(loss, problems.get("ratios", [1])[-1], lam=[0.2, 0.1, 0.05, 0.02], cv=3)
    expected = model.fit(X, y).cv_.error
    monkeypatch.setattr(gram_step, "FEWEST_SHARED", 0)
    force(monkeypatch, **changes, shared_up_to=np.inf)
    np.testing.assert_allclose(model.fit(sp.csr_array(X), y).cv_.error, expected, rtol=1e-4)


@pytest.mark.parametrize("rows_beyond", [0, np.inf])
def test_working_sets_of_groups_are_optimal(rows_beyond, monkeypatch):
    plan, screened = routing.plan, {"method": Method.GROUP_WORKING_SETS, "summaries": False}

    def forced(rowsets, penalty, job):
        chosen, beyond = plan(rowsets, penalty, job), rows_beyond if rowsets[0].source.block else np.inf
        if chosen.method is Method.NEWTON and penalty.is_grouped:
            return replace(chosen, **SCREENED)
        return replace(chosen, **screened, descent_beyond=beyond) if chosen.method is Method.GROUPS else chosen

    monkeypatch.setattr(routing, "plan", forced)
    for seed in range(100, 140, 1 if rows_beyond else 2):
        sweep.check_groups(seed)


def test_seeded_problems_with_pinned_columns_and_prefetched_rows(monkeypatch):
    monkeypatch.setattr(working_set, "WORTH_PINNING", 0)
    monkeypatch.setattr(greedy, "STEADY_ROWS", 0)
    for seed in range(300):
        sweep.check_penalized(seed, [560, 700])
        sweep.check_subset(np.random.default_rng(seed), [320])


@pytest.mark.parametrize(
    ("model", "shape", "density", "method"),
    [
        (sh.Lasso(), (500, 20), 1, Method.GRAM),
        (sh.Lasso(lam=1), (50, 2000), 1, Method.WORKING_SETS),
        (sh.Lasso(column_groups=np.arange(20) // 2), (500, 20), 1, Method.GROUPS),
        (sh.Lasso(lam=1, column_groups=np.arange(2000) // 2), (50, 2000), 1, Method.GROUP_WORKING_SETS),
        (sh.Ridge(), (500, 20), 1, Method.EIGEN),
        (sh.Ridge(lam=1), (50, 2000), 1, Method.CHOLESKY),
        (sh.LeastSquares(bounds=(0, None)), (500, 20), 1, Method.GRAM),
        (sh.Ridge(lam=1), (3000, 3000), 0.001, Method.KRYLOV),
    ],
    ids=str,
)
def test_the_route_of_a_fit(model, shape, density, method, monkeypatch):
    plans, plan = [], routing.plan
    monkeypatch.setattr(routing, "plan", lambda *given: plans.append(plan(*given)) or plans[-1])
    X = regression(*shape)[0] if density == 1 else sp.random_array(shape, density=density, random_state=0, format="csr")
    model.fit(X, X @ np.ones(shape[1]))
    assert {each.method for each in plans} == {method}
