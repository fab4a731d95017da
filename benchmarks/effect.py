"""CPU seconds for one effect among many controls: `python benchmarks/effect.py shrinkage` or `... doubleml`.

Run each in an environment that has it. DoubleML takes its default five folds, and scikit-learn's `LassoCV` on
standardized columns for both regressions.
"""

import sys
import time
from typing import Any

import numpy as np

SHAPES = (200, 300), (500, 1000), (5000, 1000), (100_000, 100)


def ours(X: Any, y: Any) -> tuple[float, float]:
    import shrinkage

    effect = shrinkage.estimate_effect(X, y, 0)
    return effect.estimate, effect.standard_error


def doubleml(X: Any, y: Any) -> tuple[float, float]:
    from doubleml import DoubleMLData, DoubleMLPLR
    from sklearn.linear_model import LassoCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    lasso = make_pipeline(StandardScaler(), LassoCV())
    fitted = DoubleMLPLR(DoubleMLData.from_arrays(X[:, 1:], y, X[:, 0]), lasso, lasso).fit()
    return fitted.coef[0], fitted.se[0]


def problem(n: int, d: int) -> tuple[Any, Any]:
    """Five controls confound an effect of 0.5."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    shared = 0.5 * X[:, 1:6].sum(axis=1)
    X[:, 0] += shared
    return X, 0.5 * X[:, 0] + 0.4 * shared + rng.normal(size=n)


if __name__ == "__main__":
    estimate = {"shrinkage": ours, "doubleml": doubleml}[sys.argv[1]]
    for n, d in SHAPES:
        data = problem(n, d)
        estimate(*data if estimate is ours else problem(50, 10))  # Imports and compiled code load first.
        start = time.process_time()
        effect, error = estimate(*data)
        print(f"{n:,} × {d:,}: {time.process_time() - start:.3f} s, {effect:.3f} ± {error:.3f}", flush=True)
