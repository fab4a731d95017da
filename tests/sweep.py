"""Optimality over seeded problems of every kind, model and storage. `python tests/sweep.py 100000` is the long run."""

import sys
import warnings
from collections import Counter
from functools import partial
from itertools import combinations
from math import comb
from types import SimpleNamespace

import numpy as np
from group_truth import GroupObjective
from loss_problems import LOSSES, model_for, random_loss_problem
from loss_truth import LossObjective
from problems import NARROW, STORAGES, random_problem
from truth import Objective

import shrinkage as sh

MODELS = {
    "Lasso": (1.0, lambda lam, **shared: sh.Lasso(lam=lam, **shared)),
    "ElasticNet": (0.5, lambda lam, **shared: sh.ElasticNet(lam=lam, **shared)),
    "Ridge": (0.0, lambda lam, **shared: sh.Ridge(lam=lam, **shared)),
    "LeastSquares": (0.0, lambda lam, **shared: sh.LeastSquares(**shared)),
}
SUBSET_MODELS = [sh.ForwardStepwise, sh.OrthogonalMatchingPursuit, sh.BestSubset]
MOST_SUBSETS = 700  # that brute force tries
# A rival subset of unit columns with a singular value below this may count as dependent, so it need not be beaten.
INDEPENDENT = 1e-6


def fitted(label, storage, model, *data):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            return STORAGES[storage](model, *data)
    except Exception as error:
        raise AssertionError(f"{label}: {error!r}") from error


def check(seed):
    """A penalized model, and then one of the others, each on a problem of its own."""
    widths = [320, 450] if seed % 25 == 0 else [560, 700] if seed % 25 == 10 else NARROW
    check_penalized(seed, widths)
    if seed % 50 == 7:
        check_path(seed)
    (check_bayesian if seed % 4 == 3 else check_subset)(np.random.default_rng([seed, 1]), widths)


def greatest_strength(truth):
    reach = np.where(truth.s > 0, truth.spread / np.where(truth.s > 0, truth.s, 1), 0).max() or 1
    return reach * np.sqrt(2 * truth.null) if truth.l1_ratio else reach**2


def check_path(seed):
    """Every fit of a path with hundreds of active columns, where factors are updated and reused."""
    rng = np.random.default_rng([seed, 2])
    kind, X, y, weights, shared = random_problem(rng, [140, 260, 520], [100, 200, 400])
    ratio, storage = rng.choice([1, 0.9, 0.5, 0.05]), rng.choice(["C", "F", "CSR"])
    truth = Objective(X, y, ratio, weights, unit_free=True, **shared)
    lams = greatest_strength(truth) * np.geomspace(1, 10.0 ** -rng.choice([2, 4, 12]), rng.choice([8, 50]))
    label = f"path at l1_ratio {ratio}, {kind} {X.shape}, {storage}, {shared.keys()}"
    model = SimpleNamespace(fit=partial(sh.ElasticNet(l1_ratio=ratio, **shared).path, lams=lams))
    path = fitted(label, storage, model, X, y, weights)
    violation = max(map(truth.violation, lams, path.coefs, path.intercepts))
    assert violation < 1e-9, f"{label}: {violation:.1e}"


def check_penalized(seed, widths):
    rng = np.random.default_rng(seed)
    kind, X, y, weights, shared = random_problem(rng, widths)
    name, storage = rng.choice(list(MODELS)), rng.choice(list(STORAGES))
    ratio, make = MODELS[name]
    truth = Objective(X, y, ratio, weights, unit_free=name == "ElasticNet", **shared)
    top = greatest_strength(truth)
    lam = (
        0.0
        if name == "LeastSquares" or rng.random() < 0.05
        else top * 10 ** rng.choice([rng.uniform(-3, 0.5), rng.uniform(-14, 0)])
    )
    label = f"{name}, {kind} {X.shape}, {storage}, lam {lam / (top or 1):.1e} of the top, {shared.keys()}"
    model = fitted(label, storage, make(lam, **shared), X, y, weights)
    assert (violation := truth.violation(lam, model.coef_, model.intercept_)) < 1e-9, f"{label}: {violation:.1e}"


def check_loss(seed, widths=NARROW, ratios=(0, 0.5, 1), storages=STORAGES, dropped=()):
    """Only unpenalized columns can lack a finite optimum, and the fit must then say so."""
    rng, loss = np.random.default_rng([seed, 3]), LOSSES[seed % len(LOSSES)]
    kind, X, y, weights, threshold, shared = random_loss_problem(rng, loss, widths)
    shared = {name: value for name, value in shared.items() if name not in dropped}
    ratio, storage = float(rng.choice(ratios)), rng.choice(list(storages))
    truth = LossObjective(loss, X, y, ratio, weights, threshold=threshold, **shared)
    lam = truth.greatest_strength() * 10 ** (share := rng.uniform(-3, 0.3))
    label = f"{loss} at l1_ratio {ratio}, {kind} {X.shape}, {storage}, lam {10**share:.1e} of the top, {shared.keys()}"
    model = model_for(loss, ratio, lam=lam, **shared, **({"threshold": threshold} if threshold else {}))
    try:
        fitted(label, storage, model, X, y, weights)
    except AssertionError as failure:
        if "no finite best" in str(failure) and not np.all(shared.get("penalty_weights", 1)):
            return
        raise
    assert (violation := truth.violation(lam, model.coef_, model.intercept_)) < 3e-6, f"{label}: {violation:.1e}"


def check_groups(seed, widths=NARROW):
    """Groups of any sizes, in any order, under each loss in turn. Every other problem has squared error."""
    rng, loss = np.random.default_rng([seed, 4]), LOSSES[seed // 2 % len(LOSSES)] if seed % 2 else "squared"
    if loss == "squared":
        (kind, X, y, weights, shared), given = random_problem(rng, widths), {}
    else:
        kind, X, y, weights, threshold, shared = random_loss_problem(rng, loss, widths)
        given = {"threshold": threshold} if threshold else {}
    labels = rng.integers(max(1, X.shape[1] // rng.choice([1, 2, 5, 40])), size=X.shape[1])
    shared = {name: value for name, value in shared.items() if name != "bounds"}
    if "penalty_weights" in shared:
        shared["penalty_weights"] = shared["penalty_weights"][labels]
    ratio, storage, joint = float(rng.choice([1, 1, 0.5])), rng.choice(list(STORAGES)), bool(rng.integers(2))
    if loss == "squared" and "blocks" not in storage and rng.random() < 0.4:
        y = np.column_stack([y, y * rng.normal(size=len(y)), rng.permutation(y)])
    if not np.ptp(y[slice(None) if weights is None else weights > 0], axis=0).all():
        ratio = 1.0  # The elastic net's quadratic term is defined by y's spread.
    truth = GroupObjective(loss, X, y, ratio, weights, column_groups=labels, multi_task=joint, **shared, **given)
    lam = truth.greatest_strength() * 10 ** (share := rng.uniform(-5 if loss == "squared" else -3, 0.3))
    label = f"{loss} groups at l1_ratio {ratio}, {kind} {X.shape} {y.shape}, {storage}, multi_task {joint}, "
    label += f"lam {10**share:.1e} of the top, {shared.keys()}"
    model = model_for(loss, ratio, lam=lam, column_groups=labels, multi_task=joint, **shared, **given)
    try:
        fitted(label, storage, model, X, y, weights)
    except AssertionError as failure:
        if "no finite best" in str(failure) and not np.all(shared.get("penalty_weights", 1)):
            return
        raise
    violation = truth.violation(lam, model.coef_, model.intercept_)
    assert violation < (1e-9 if loss == "squared" else 3e-6), f"{label}: {violation:.1e}"


def check_bayesian(rng, widths):
    """The posterior mean is ridge, with the noise variance over the prior's as each column's penalty."""
    kind, X, y, weights, shared = random_problem(rng, widths)
    storage, centre = rng.choice(list(STORAGES)), shared.get("shrink_toward", 0.0)
    plain = Objective(X, y, 0.0, weights, shared["fit_intercept"])
    total, noise = len(y) if weights is None else weights.sum(), (plain.null or 1) * 10 ** rng.uniform(-3, 1)
    variances = noise * 10 ** (rng.uniform(-4, 8) + rng.uniform(-1, 1, X.shape[1])) / np.where(plain.s, plain.s, 1) ** 2
    label = f"BayesianRegression, {kind} {X.shape}, {storage}"
    model = sh.BayesianRegression(centre, variances, noise, fit_intercept=plain.fit_intercept, frequency_weights=True)
    model = fitted(label, storage, model, X, y, weights)
    truth = Objective(X, y, 0.0, weights, plain.fit_intercept, False, noise / variances, centre)
    assert (violation := truth.violation(1 / total, model.coef_, model.intercept_)) < 1e-9, f"{label}: {violation:.1e}"


def check_subset(rng, widths):
    """The fit is least squares on its columns, and no rival that the search should have seen is better."""
    kind, X, y, weights, shared = random_problem(rng, widths)
    make, storage, d = rng.choice(SUBSET_MODELS), rng.choice(list(STORAGES)), X.shape[1]
    forced = [int(rng.integers(d))] if rng.random() < 0.2 else []
    sizes = [k for k in range(1, min(d, 8) + 1) if make is not sh.BestSubset or comb(d, k) <= MOST_SUBSETS]
    size, intercept = int(rng.choice(sizes)), shared["fit_intercept"]
    label = f"{make.__name__}({size}), {kind} {X.shape}, {storage}, forced {forced}"
    model = fitted(label, storage, make(size, forced=forced, fit_intercept=intercept), X, y, weights)
    chosen = list(getattr(model, "order_", model.selected_))
    assert set(forced) <= set(chosen), label
    assert len(chosen) <= size, label
    truth = Objective(X, y, 0.0, weights, intercept, penalty_weights=np.where(np.isin(range(d), chosen), 0, np.inf))
    assert (violation := truth.violation(0, model.coef_, model.intercept_)) < 1e-9, f"{label}: {violation:.1e}"

    roots = np.sqrt(truth.shares)
    A, z = roots[:, None] * truth.centred / np.where(truth.s, truth.s, 1), roots * truth.target
    z = z / (np.linalg.norm(z) or 1)

    def residual(columns):
        return z - A[:, columns] @ np.linalg.lstsq(A[:, columns], z, rcond=1e-13)[0]

    def require_no_better(columns, rivals, merit):
        ours = merit(columns)
        for rival in (rival for rival in rivals if merit(rival) > ours + 1e-6):
            assert np.linalg.matrix_rank(A[:, rival], INDEPENDENT) < len(rival), f"{label}: {rival} beats {columns}"

    def fit(columns):
        return -np.linalg.norm(residual(columns))

    if make is sh.BestSubset:
        require_no_better(chosen, (list(c) for c in combinations(range(d), size) if set(forced) <= set(c)), fit)
    elif size > len(forced):  # One step, which may be the decision to stop.
        step = int(rng.integers(len(forced), min(len(chosen) + 1, size)))
        before, gradients = chosen[:step], np.abs(residual(chosen[:step]) @ A)
        merit = fit if make is sh.ForwardStepwise else lambda columns: gradients[columns[step:]].sum()
        require_no_better(chosen[: step + 1], ([*before, j] for j in range(d) if j not in before), merit)


if __name__ == "__main__":
    count, first = int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0
    outcomes = Counter()
    for seed in range(first, first + count):
        try:
            check(seed)
            check_loss(seed, [320, 450] if seed % 25 == 0 else NARROW)
            check_groups(seed, [320, 700] if seed % 25 == 0 else NARROW)
            outcomes["passed"] += 1
        except AssertionError as failure:
            outcomes["failed"] += 1
            print(f"seed {seed}: {failure}", flush=True)
    print(f"{outcomes['passed']} passed, {outcomes['failed']} failed")
    sys.exit(bool(outcomes["failed"]))
