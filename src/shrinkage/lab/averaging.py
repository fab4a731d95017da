"""An average's error is its members' mean error minus their disagreement, so it gains as they grow apart.

Each member is ridge with a random share of the columns hidden from it.
"""

import numpy as np

import shrinkage as sh
from shrinkage.display.sheet import Sheet
from shrinkage.ensembles.average import Average
from shrinkage.ensembles.select_best import SelectBest
from shrinkage.ensembles.stack import Stack
from shrinkage.lab.drawing import Outcome, cells, panels

COLUMNS, MEMBERS, FOLDS = 30, 6, 5
HIDDEN = np.arange(0, 25, 8)  # columns hidden from each member
CORRELATION = 0.8  # between neighbouring columns, so that one can stand in for another
REPEATS = 12
TEST_ROWS = 2000
NAMES = ("mean member", "SelectBest", "Average", "Stack", "disagreement")


def run(*, samples: int, noise: float, strength: float, seed: int) -> Outcome:
    generator, places = np.random.default_rng(seed), np.arange(COLUMNS)
    covariance = CORRELATION ** np.abs(places - places[:, None])
    errors = np.empty((REPEATS, len(HIDDEN), len(NAMES)))
    for repeat in range(REPEATS):
        truth = generator.standard_normal(COLUMNS)
        truth *= 2 / np.sqrt(truth @ covariance @ truth)
        rows = generator.multivariate_normal(np.zeros(COLUMNS), covariance, samples + TEST_ROWS, method="cholesky")
        targets = rows @ truth + noise * generator.standard_normal(len(rows))
        (X, X_new), (y, y_new) = np.split(rows, [samples]), np.split(targets, [samples])
        shuffles = [generator.permutation(COLUMNS) for _ in range(MEMBERS)]
        for level, hidden in enumerate(HIDDEN):
            members = [sh.Ridge(lam=strength, penalty_weights=np.where(s < hidden, np.inf, 1)) for s in shuffles]
            risk = Average(members, cv=2).fit(X, y).risk(X_new, y_new)  # Its folds change no prediction.
            best, stack = (
                np.mean((kind(members, cv=FOLDS).fit(X, y).predict(X_new) - y_new) ** 2) for kind in (SelectBest, Stack)
            )
            errors[repeat, level] = risk.member_risk, best, risk.risk, stack, risk.disagreement
    mean, spread = errors.mean(axis=0).T, errors.std(axis=0, ddof=1).T / REPEATS**0.5
    mean[-1] = mean[-1].round(12)  # Equal members differ by rounding alone.

    title = f"Combining {MEMBERS} ridge models, on {samples:,} rows"
    figure, (ax,) = panels(title, 1, 1, widen=1.7)
    figure.set_figheight(4.6)
    for name, colour, curve, band in zip(NAMES, ("0.4", "C3", "C0", "C2"), mean, spread, strict=False):
        ax.errorbar(HIDDEN, curve, band, fmt="o-", color=colour, linewidth=2, elinewidth=1, capsize=3, label=name)
    ax.fill_between(HIDDEN, mean[0], mean[2], color="C0", alpha=0.12, label="disagreement: what averaging gains")
    ax.set(
        xlabel=f"columns hidden from each member, of {COLUMNS}", ylabel="test error ± 1 standard error", xticks=HIDDEN
    )
    ax.legend(loc="upper left")
    lines = [
        cells(str(hidden), [*row, most]) for hidden, row, most in zip(HIDDEN, mean.T, spread.max(axis=0), strict=True)
    ]
    notes = [f"Mean squared error on new rows, over {REPEATS} problems; ± is one standard error."]
    sheet = Sheet(title, (), ["hidden columns", *NAMES, "± at most"], lines, notes)
    return Outcome(figure, sheet, dict(zip(NAMES, mean, strict=True)))
