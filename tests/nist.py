"""NIST's linear regression reference sets. `python tests/nist.py FOLDER` prints the digits that each library gets."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

# The digits of the exact solution once the inputs are rounded to float64.
LIMITS = {
    "Norris": 14.1,
    "Pontius": 13.5,
    "NoInt1": 14.7,
    "NoInt2": 15,
    "Filip": 7.6,
    "Longley": 14.6,
    "Wampler1": 15,
    "Wampler2": 13.2,
    "Wampler3": 15,
    "Wampler4": 15,
    "Wampler5": 15,
}


def read(folder, name):
    """X, y, whether there is an intercept, and the certified estimates with their standard deviations."""
    lines = (folder / "nist" / f"{name}.dat").read_text().splitlines()
    certified = np.array([line.split()[1:] for line in lines[:60] if re.match(r"\s*B\d+\s+\S+\s+\S+\s*$", line)], float)
    table, intercept = np.loadtxt(lines[60:]), not name.startswith("NoInt")
    X = table[:, 1:] if table.shape[1] > 2 else table[:, 1:] ** np.arange(1, len(certified) + 1 - intercept)
    return X, table[:, 0], intercept, certified


def digits(estimates, certified):
    return -np.log10(max(np.abs(np.asarray(estimates) / certified - 1).max(), 1e-15))


def _by_r(X, y, intercept):
    fit = f"lm.fit(cbind({'1, ' * intercept}d[, -1]), d[, 1])"
    script = f"d = as.matrix(read.table('stdin')); cat(sprintf('%.17g', {fit}$coef))"
    table = "\n".join(" ".join(map(float.hex, row)) for row in np.column_stack([y, X]).tolist())
    printed = subprocess.run(["Rscript", "-e", script], input=table, text=True, capture_output=True, check=True).stdout
    return np.array(printed.replace("NA", "0").split(), float)


def _by_estimator(kind):
    def fit(X, y, intercept):
        model = kind(fit_intercept=intercept).fit(X, y)
        return [model.intercept_] * intercept + list(model.coef_)

    return fit


if __name__ == "__main__":
    from sklearn.linear_model import LinearRegression

    import shrinkage as sh

    fitters = {"shrinkage": _by_estimator(sh.LeastSquares), "scikit-learn": _by_estimator(LinearRegression)}
    fitters |= {"R `lm.fit`": _by_r} if shutil.which("Rscript") else {}
    print("| set | limit |", " | ".join(fitters), "|\n" + "|---" * (2 + len(fitters)) + "|")
    for name, limit in LIMITS.items():
        *problem, certified = read(Path(sys.argv[1]), name)
        cells = (f"{max(0.0, digits(fit(*problem), certified[:, 0])):.1f}" for fit in fitters.values())
        print(f"| {name} | {limit:.1f} |", " | ".join(cells), "|")
