"""Seeded targets for every loss, and the model that fits each."""

import numpy as np
from loss_truth import POWERS, LossObjective
from problems import NARROW, random_problem, regression

import shrinkage as sh

LOSSES = ["logistic", "multinomial", "poisson", "tweedie", "gamma", "huber"]
CLASSES = LOSSES[:2]


def model_for(loss, l1_ratio=1, **options):
    if loss in CLASSES:
        return sh.LogisticRegression(l1_ratio=l1_ratio, **options)
    if l1_ratio in (0, 1):
        return (sh.Lasso if l1_ratio else sh.Ridge)(loss=loss, **options)
    return sh.ElasticNet(l1_ratio=l1_ratio, loss=loss, **options)


def draw(loss, eta, rng):
    """The first rows show every class, or a count above zero."""
    n = len(eta)
    if loss in CLASSES:
        scores = np.column_stack([0 * eta, eta, -eta][: 2 + (loss == "multinomial")])
        y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
        y[: scores.shape[1]] = range(scores.shape[1])
        return y
    if loss == "huber":
        return eta + rng.standard_t(2, n)
    counts = rng.poisson(np.exp(eta)) + (np.arange(n) == 0)
    return {"poisson": counts, "tweedie": rng.gamma(2 * counts, 0.5), "gamma": rng.gamma(2, np.exp(eta))}[loss] * 1.0


def sample(loss, n, d, seed=0):
    X, signal = regression(n, d, seed, noise=0)
    return X, draw(loss, (signal - signal.mean()) / signal.std(), np.random.default_rng(seed))


def offsets(loss, n, rng):
    return 0.5 * rng.normal(size=(n, 3) if loss == "multinomial" else n)


def truth_of(model, loss, X, y, l1_ratio=1, weights=None, offset=None, **shared):
    return LossObjective(loss, X, y, l1_ratio, weights, offset, getattr(model, "threshold_", None), **shared)


def random_loss_problem(rng, loss, widths=NARROW):
    """As `random_problem`. Centres and bounds move a linear predictor by a few units at most."""
    kind, X, signal, weights, given = random_problem(rng, widths, (3, 5, 10, 25, 60, 150))
    d, signal = X.shape[1], signal - signal.mean()
    y = draw(loss, signal / (signal.std() or 1) * rng.choice([0.3, 1, 2]), rng)
    unit = 10.0 ** rng.integers(-6, 7)
    y = y if loss in CLASSES or (loss in POWERS and not given["fit_intercept"]) else y * unit
    apart = X - given["fit_intercept"] * X[0]
    reach = np.abs(apart).max(axis=0)
    step = (unit if loss == "huber" else 1) / np.where(reach > 0, reach, np.abs(X[0]) + 1) / d**0.5
    shared = {name: given[name] for name in ("fit_intercept", "standardize", "penalty_weights") if name in given}
    if "shrink_toward" in given and loss != "multinomial":
        shared["shrink_toward"] = rng.normal(size=d) * step
    if "bounds" in given:
        lower = rng.choice([-np.inf, -0.5, 0, 0.1], d)
        shared["bounds"] = lower * step, np.maximum(lower, rng.choice([-0.2, 0, 0.3, np.inf], d)) * step
    if weights is not None:
        weights[:3] += 1
    threshold = unit * rng.choice([0.1, 1, 5]) if loss == "huber" else None
    return kind, X, y, weights, threshold, shared
