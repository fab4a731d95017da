"""One mean for each bin, with a prior at the overall mean: thin bins shrink most, and empty ones keep the prior."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

import shrinkage as sh
from shrinkage.arrays import Floats
from shrinkage.display.sheet import Sheet, number, printable
from shrinkage.lab.data import open_table, predictors
from shrinkage.lab.drawing import Outcome, cells, panels

USUAL_BINS = 15
MOST_BINS = 200  # more are too thin to see
MOST_POINTS = 3000  # drawn; more would hide the bins
LEVEL = 0.9
# Bins narrower than this share of their position cannot be told apart in floating point.
NARROWEST = 1e-12


def run(
    *,
    table: Path | None,
    target: str | None,
    columns: list[str] | None,
    width: float | None,
    strength: float | None,
    **reading: Any,
) -> Outcome:
    rows, target, source = open_table(table, target, reading)
    names = predictors(rows, columns or ["bmi"] * (table is None), target)
    if not names:
        raise ValueError("Name the column to cut into bins with --column.")
    x, y = (np.concatenate([batch.numbers(name) for batch in rows]) for name in (names[0], target))
    known = ~np.isnan(x + y)
    x, y = x[known], y[known]
    for name, values in (names[0], x), (target, y):
        if len(np.unique(values)) < 2:
            raise ValueError(f"The column {name!r} needs two different numbers, in rows that have both columns.")

    edges = _edges(x, width)
    bins = sh.Bins(edges, sparse_output=True)
    X = bins.fit_transform(x[:, None])
    counts = X.T @ np.ones(len(y))
    means = X.T @ y / np.where(counts, counts, np.nan)
    model = sh.BayesianRegression(y.mean(), fit_intercept=False, standardize=False).fit(X, y)
    if strength is not None:
        noise = model.noise_variance_
        model.set_params(prior_variance=noise / (len(y) * strength), noise_variance=noise).fit(X, y)
    lower, upper = model.credible_interval(LEVEL).T

    title = f"Bin means shrunk toward the overall mean ({printable(source)})"
    figure, (ax,) = panels(title, 1, 1, widen=2.2)
    figure.set_figheight(5)
    step = -(-len(y) // MOST_POINTS)
    ax.scatter(x[::step], y[::step], s=8, color="0.6", alpha=0.5, linewidths=0, label="rows")
    ax.stairs(upper, edges, baseline=lower, fill=True, alpha=0.25, label=f"{LEVEL:.0%} posterior band")
    ax.stairs(model.coef_, edges, baseline=None, color="C0", linewidth=2, label="shrunk mean")
    ax.plot((edges[1:] + edges[:-1]) / 2, means, "D", color="C1", markersize=5, label="bin's own mean")
    ax.axhline(y.mean(), color="black", linestyle="--", linewidth=1, label="overall mean")
    ax.use_sticky_edges = False
    ax.set_xlabel(printable(names[0]), parse_math=False)
    ax.set_ylabel(printable(target), parse_math=False)
    figure.legend(loc="outside lower center", ncols=5, frameon=False)

    numbers = {"rows": counts, "own mean": means, "shrunk mean": model.coef_, "lower": lower, "upper": upper}
    facts = [
        ("rows", f"{len(y):,}" + f" ({np.sum(~known):,} more have a missing cell)" * (not known.all())),
        ("overall mean", number(y.mean())),
        ("lam", number(model.lam_) + " (by evidence)" * (strength is None)),
        ("the prior is worth", f"{number(model.lam_ * len(y), 3)} rows in each bin"),
    ]
    lines = zip(bins.get_feature_names_out(names[:1]), *numbers.values(), strict=True)
    notes = [f"Only the first --column, {names[0]}, is used."] * (len(names) > 1)
    sheet = Sheet(title, facts, ["bin", *numbers], [cells(name, row, 4) for name, *row in lines], notes)
    return Outcome(figure, sheet, numbers)


def _edges(x: Floats, width: float | None) -> Floats:
    """Multiples of the width, from just below the least value to the greatest."""
    if width is None:
        width = float(np.diff(MaxNLocator(USUAL_BINS).tick_values(0, np.ptp(x)))[0])
    if np.ptp(x) > MOST_BINS * width or width < NARROWEST * np.abs(x).max():
        raise ValueError(f"Bins of {width:g} are too narrow for values from {x.min():g} to {x.max():g}; raise --width.")
    first, last = np.ceil(np.round(np.array([x.min(), x.max()]) / width, 9))  # 2.1 / 0.3 is just above 7
    return np.asarray(width * np.arange(first - 1, last + 1))
