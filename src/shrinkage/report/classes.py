"""What the page shows of classes: calibration, the ROC curve and the confusion table."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.models.classifier import all_probabilities
from shrinkage.report.diagnostics import Diagnostics
from shrinkage.report.figures import ACCENT, INK, Picture, picture

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_CURVES = 6  # More classes than this cannot be told apart in one plot, so the commonest are drawn.
MOST_TABLED = 10  # classes in the confusion table; the rest share a row and a column
CALIBRATION_BINS, BIN_ROWS = 10, 20
LABEL_LENGTH = 24


@dataclass(frozen=True)
class Confusion:
    names: list[str]
    counts: list[list[float]]  # (actual, most probable), weighted


def confusion(held: Diagnostics, names: list[str]) -> Confusion:
    counts = held.scores.confusion
    if len(names) > MOST_TABLED:
        kept = _commonest(held, MOST_TABLED - 1)
        groups = np.eye(len(names))[kept]
        groups = np.vstack([groups, 1 - groups.sum(axis=0)])
        counts, names = groups @ counts @ groups.T, [*(names[k] for k in kept), "all others"]
    return Confusion(names, counts.tolist())


def pictures(held: Diagnostics, names: list[str]) -> list[Picture]:
    drawn = {1: names[1]} if len(names) == 2 else {k: names[k] for k in _commonest(held, MOST_CURVES)}
    each = " Each class is set against all others." * (len(names) > 2)
    return [
        picture(
            "Calibration",
            "Rows are grouped by their predicted probability. Honest probabilities lie on the line." + each,
            partial(_calibration, held, drawn),
        ),
        picture(
            "ROC curve",
            "What each threshold on the probability finds, against its false alarms. Guessing lies on the line." + each,
            partial(_roc, held, drawn),
        ),
    ]


def _commonest(held: Diagnostics, most: int) -> list[int]:
    return sorted(np.argsort(-held.scores.confusion.sum(axis=1), kind="stable")[:most].tolist())


def _against_rest(held: Diagnostics, k: int) -> tuple[Floats, Floats, Floats]:
    """A class's probabilities in rising order, with those rows' weights in it and outside it."""
    probabilities = all_probabilities(held.predicted.reshape(len(held.actual), -1))[:, k]
    order = np.argsort(probabilities, kind="stable")
    inside = held.weights * (held.actual == k)
    return probabilities[order], inside[order], (held.weights - inside)[order]


def _calibration(held: Diagnostics, drawn: dict[int, str], ax: "Axes") -> None:
    for k in drawn:
        probabilities, inside, outside = _against_rest(held, k)
        # Bins of equal width, each joined to the next until it has enough rows.
        starts = [0]
        for edge in np.searchsorted(probabilities, np.arange(1, CALIBRATION_BINS) / CALIBRATION_BINS).tolist():
            starts += [edge] * (min(edge - starts[-1], len(probabilities) - edge) >= BIN_ROWS)
        weights = inside + outside
        expected, seen, total = (np.add.reduceat(a, starts) for a in (probabilities * weights, inside, weights))
        ax.plot(expected / total, seen / total, "o-", markersize=4, color=ACCENT if len(drawn) == 1 else None)
    _frame(ax, drawn, "predicted probability", "share that occurred")


def _roc(held: Diagnostics, drawn: dict[int, str], ax: "Axes") -> None:
    for k in drawn:
        probabilities, inside, outside = _against_rest(held, k)
        starts = np.unique(probabilities, return_index=True)[1]
        false, true = (np.append(0, np.add.reduceat(a, starts)[::-1].cumsum()) for a in (outside, inside))
        ax.plot(false / (false[-1] or 1), true / (true[-1] or 1), color=ACCENT if len(drawn) == 1 else None)
    _frame(ax, drawn, "false positive rate", "true positive rate")


def _frame(ax: "Axes", drawn: dict[int, str], xlabel: str, ylabel: str) -> None:
    labels = [name[: LABEL_LENGTH - 1] + "…" if len(name) > LABEL_LENGTH else name for name in drawn.values()]
    for text in ax.legend(list(ax.lines), [f" {label}" for label in labels], loc="lower right").get_texts():
        text.set_parse_math(False)
    ax.plot([0, 1], [0, 1], color=INK, linewidth=0.9, zorder=1)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=xlabel, ylabel=ylabel)
