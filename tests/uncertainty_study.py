"""How often 95% intervals for coefficients and effects hold. `python tests/uncertainty_study.py` prints the tables."""

import numpy as np

import shrinkage as sh

CASES = (
    "equal variances",
    "unequal variances",
    "survey weights",
    "100 groups",
    "30 groups",
    "10 groups",
    "30 groups, jackknife",
    "10 groups, jackknife",
    "two classes",
    "counts",
    "overdispersed counts",
    "gamma",
)
EFFECT = 0.5
# Rows, controls, and what each control adds to the column. It adds 0.4 times as much to y.
CONFOUNDED = {
    "100 × 200, decaying": (100, 200, lambda j: 1 / (1 + j) ** 2),
    "200 × 300, five": (200, 300, lambda j: 0.5 * (j < 5)),
    "200 × 300, ten weak": (200, 300, lambda j: 0.4 * (j % 10 == 0) * (j < 100)),
    "500 × 100, five": (500, 100, lambda j: 0.5 * (j < 5)),
    "300 × 200, five, 50 groups and weights": (300, 200, lambda j: 0.5 * (j < 5)),
    "2,000 × 50, five": (2000, 50, lambda j: 0.5 * (j < 5)),
}


def inside(bounds, truth):
    return np.mean((bounds[..., 0] <= truth) & (truth <= bounds[..., 1]))


def confidence(case, repeats):
    """Of four coefficients on 300 rows: with the errors that the fit chooses, and with classical ones."""
    shares, w, n = [], np.array([0.4, -0.3, 0, 0.1]), 300
    for seed in range(repeats):
        rng = np.random.default_rng(seed)
        X, noise, model, more = rng.normal(size=(n, 4)), rng.normal(size=n), sh.LeastSquares(), {}
        if "groups" in case:
            more["groups"] = groups = np.arange(n) % int(case.split()[0])
            model.set_params(errors="jackknife" if "jackknife" in case else "auto")
            X, noise = X + rng.normal(size=(n, 4))[groups], noise + rng.normal(size=n)[groups]
        y, mean = X @ w + noise, np.exp(X @ w)
        if case == "unequal variances":
            y, model = X @ w + noise * np.abs(X).max(axis=1) ** 2, sh.LeastSquares(errors="robust")
        elif case == "survey weights":
            more["sample_weight"] = rng.lognormal(8, 0.7, n)
        elif case == "two classes":
            y, model = rng.random(n) < mean / (1 + mean), sh.LogisticRegression(0)
        elif case.endswith("counts"):
            y = rng.poisson(3 * mean * (1 if case == "counts" else rng.gamma(2, 0.5, n)))
            model = sh.Ridge(lam=0, loss="poisson")
        elif case == "gamma":
            y, model = mean * rng.gamma(3, 1, n), sh.Ridge(lam=0, loss="gamma")
        kinds = model.errors, "classical"
        shares.append([inside(model.set_params(errors=k).fit(X, y, **more).coef_interval(), w) for k in kinds])
    return np.mean(shares, axis=0)


def confounded(case, seed):
    """X, whose first column has the effect, y, and any weights and groups. Neighbouring controls correlate."""
    (n, d, strength), rng = CONFOUNDED[case], np.random.default_rng(seed)
    controls, noise, more = rng.normal(size=(n, d)), rng.normal(size=(2, n)), {}
    for j in range(1, d):
        controls[:, j] = 0.5 * controls[:, j - 1] + 0.75**0.5 * controls[:, j]
    if "groups" in case:
        more = {"groups": np.arange(n) % 50, "sample_weight": rng.uniform(1000, 4000, n)}
        noise = (noise + rng.normal(size=(2, 50))[:, more["groups"]]) / 2**0.5
    shared = controls @ strength(np.arange(d))
    column = shared + noise[0]
    return np.column_stack([column, controls]), EFFECT * column + 0.4 * shared + noise[1], more


def effect(case, repeats):
    """By `estimate_effect`, and by least squares on the column and those that a lasso of y keeps."""
    shares = []
    for seed in range(1000, 1000 + repeats):
        X, y, more = confounded(case, seed)
        kept = np.union1d(0, np.flatnonzero(sh.Lasso().fit(X, y, **more).coef_))
        refit = sh.LeastSquares().fit(X[:, kept], y, **more).coef_interval()[0]
        shares.append(
            [inside(np.array(each), EFFECT) for each in (sh.estimate_effect(X, y, 0, **more).interval, refit)]
        )
    return np.mean(shares, axis=0)


if __name__ == "__main__":
    for header, measure, cases, repeats in (
        ("coef_interval | classical errors", confidence, CASES, 500),
        ("estimate_effect | the lasso's refit", effect, CONFOUNDED, 300),
    ):
        print(f"\n| data | {header} |\n|---|---|---|")
        for case in cases:
            print(f"| {case} |", " | ".join(f"{share:.1%}" for share in measure(case, repeats)), "|", flush=True)
