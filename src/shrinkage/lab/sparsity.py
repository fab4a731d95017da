"""Any w is within ε‖w‖₁ of a vector with 1/ε² non-zeros, which is why a small L1 norm stands in for sparsity.

The columns are independent with variance 1, so the true error of w is its squared distance from the truth, plus σ².
"""

import numpy as np
from matplotlib.axes import Axes

import shrinkage as sh
from shrinkage.arrays import Floats
from shrinkage.display.sheet import Sheet, number
from shrinkage.lab.drawing import Outcome, cells, panels
from shrinkage.models.stepwise import ForwardStepwise
from shrinkage.solvers.subsets.sparsify import sparsify

REPEATS = 40
LARGEST_SIZE = 50


def run(*, samples: int, noise: float, order: int, seed: int) -> Outcome:
    generator = np.random.default_rng(seed)
    truth = 2 * (-1.0) ** np.arange(order) / np.arange(1, order + 1)
    sizes = np.arange(min(LARGEST_SIZE, order, samples // 2) + 1)
    errors = np.empty((REPEATS, 2, len(sizes)))
    for repeat in range(REPEATS):
        X = generator.standard_normal((samples, order))
        y = X @ truth + noise * generator.standard_normal(samples)
        lasso = sh.Lasso(fit_intercept=False).path(X, y).coefs
        steps = ForwardStepwise(criterion="aic", max_size=sizes[-1], fit_intercept=False).fit(X, y).path_.coefs
        for k, coefs in enumerate((lasso, steps)):
            # For each size, the last fit on the path that has no more columns.
            last = np.where(np.count_nonzero(coefs, axis=1) <= sizes[:, None], np.arange(len(coefs)), 0).max(axis=1)
            errors[repeat, k] = np.sum((coefs[last] - truth) ** 2, axis=1) + noise**2
    mean, spread = errors.mean(axis=0), errors.std(axis=0, ddof=1) / REPEATS**0.5

    title = f"Sparse approximation: {order} columns, {samples:,} rows"
    figure, (left, right) = panels(title, 1, 2, widen=1.2)
    vectors = {"true weights, ±2/j": truth, "a ridge fit": sh.Ridge().fit(X, y).coef_, "equal weights": np.ones(order)}
    shares = _draw_bound(left, vectors)
    numbers = {}
    for name, curve, band in zip(("lasso", "forward stepwise"), mean, spread, strict=True):
        right.plot(sizes, curve, linewidth=2, label=name, marker="o", markevery=[curve.argmin()])
        right.fill_between(sizes, curve - band, curve + band, alpha=0.2)
        numbers[name] = sizes[curve.argmin()], curve.min(), band[curve.argmin()]
    right.axhline(noise**2, color="black", linestyle="--", linewidth=1, label="noise")
    right.set(title="lasso against stepwise", xlabel="most columns used (a dot marks the best)", ylabel="true error")
    right.set_ylim(0, 1.1 * mean[0, 0])
    right.legend(loc="upper center")

    facts = [(name, f"the error is at most {number(share, 3)} of the bound") for name, share in shares.items()]
    notes = [f"Means over {REPEATS} data sets; ± is one standard error."]
    rows = [cells(*row) for row in numbers.items()]
    sheet = Sheet(title, facts, ["model", "best size", "true error", "±"], rows, notes)
    return Outcome(figure, sheet, numbers | {"shares": shares})


def _draw_bound(ax: Axes, vectors: dict[str, Floats]) -> dict[str, float]:
    """Returns each vector's largest error as a share of the bound."""
    shares = {}
    for colour, (name, w) in enumerate(vectors.items(), 2):
        eps = np.arange(1, 3 * len(w) // 4) ** -0.5
        errors = np.array([np.linalg.norm(w - sparsify(w, each)) for each in eps]) / np.abs(w).sum()
        ax.loglog(eps, errors, color=f"C{colour}", linewidth=2, label=name)
        shares[name] = float((errors / eps).max())
    ax.loglog(eps, eps, color="black", linestyle="--", label="the bound ε")
    ax.set(title="keeping the 1/ε² largest weights", xlabel="ε", ylabel="‖w − sparse w‖₂ / ‖w‖₁")
    ax.legend(loc="lower right")
    return shares
