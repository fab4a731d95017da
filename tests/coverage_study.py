"""How often 90% intervals hold, over seeded simulations. `python tests/coverage_study.py` prints the table."""

from functools import partial

import numpy as np

import shrinkage as sh

SHAPES = {"tall": (60, 8), "wide": (40, 120)}
MODELS = {
    "Bayesian, the true prior": lambda d: sh.BayesianRegression(0, 2 / d, 1),
    "Bayesian, by evidence": lambda d: sh.BayesianRegression(),
    "Bayesian, four groups": lambda d: sh.BayesianRegression(column_groups=np.arange(d) % 4),
    "least squares": lambda d: sh.LeastSquares(cv=10),
    "ridge": lambda d: sh.Ridge(),
    "lasso": lambda d: sh.Lasso(),
}


def share_inside(bounds, truth):
    return np.mean((bounds[:, 0] <= truth) & (truth <= bounds[:, 1]))


def coverage(name, shape, repeats):
    """Of 100 new rows and, for the Bayesian model, of the coefficients, which are drawn from N(0, 2/d)."""
    (n, d), shares = SHAPES[shape], []
    for seed in range(repeats):
        rng = np.random.default_rng(seed)
        X, w = rng.normal(size=(n + 100, d)), rng.normal(size=d) * np.sqrt(2 / d)
        y = X @ w + 3 + rng.normal(size=n + 100)
        model = MODELS[name](d).fit(X[:n], y[:n])
        credible = share_inside(model.credible_interval(), w) if hasattr(model, "credible_interval") else np.nan
        shares.append([share_inside(model.predict_interval(X[n:]), y[n:]), credible])
    return np.mean(shares, axis=0)


if __name__ == "__main__":
    print("| model | tall: new rows | coefficients | wide: new rows | coefficients |\n" + "|---" * 5 + "|")
    for name in MODELS:
        shares = np.concatenate(list(map(partial(coverage, name, repeats=500), SHAPES)))
        print(f"| {name} |", " | ".join(f"{share:.1%}".replace("nan%", "") for share in shares), "|")
