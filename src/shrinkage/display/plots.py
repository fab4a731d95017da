"""Plots from plain arrays. Each draws on `ax`, or on a new figure, and returns the axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from shrinkage.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_LABELS = 10  # the number of distinct colours in Matplotlib's cycle
LONGEST_LABEL = 28  # characters; longer names would squeeze the plot
LABEL_POINTS = 9
LABEL_SPACING = 1.6 * LABEL_POINTS  # leaves room for a layout engine to shrink the axes afterwards
LABEL_OFFSET = 0.04  # of the axes' width, crossed by the line that leads from a path to its label
_PATH_OF = "_path of column "
# For a second panel, which may label other columns than the first.
_MORE_COLOURS = [
    "navy",
    "darkgoldenrod",
    "darkslategray",
    "maroon",
    "indigo",
    "teal",
    "deeppink",
    "darkolivegreen",
    "black",
    "slateblue",
]


def plot_path(
    x: ArrayLike,
    coefs: ArrayLike,
    names: Sequence[object],
    *,
    xlabel: str,
    log: bool,
    chosen: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each coefficient against x, with a dashed line at `chosen`. `coefs` has one row per x.

    The columns with the largest mean size along the path get a colour and a label, and the rest are grey, so
    pass coefficients on a common scale. Labels stand right of the axes, and the lines fan out toward them: a
    log axis (`lam`) falls from left to right, and a linear one (budget, degrees of freedom) rises.
    """
    from matplotlib.collections import LineCollection

    x, coefs, names = np.asarray(x, dtype=np.float64), np.asarray(coefs, dtype=np.float64), list(names)
    if coefs.shape != (len(x), len(names)):
        raise ValueError(
            f"coefs must have a row per x and a column per name, {(len(x), len(names))}, not {coefs.shape}."
        )
    ax = _strength_axes(ax, x, xlabel, log, chosen)
    # Where fits share an x, as the lasso's share a count of columns, the last one stands for them.
    order = len(x) - 1 - np.unique((-x if log else x)[::-1], return_index=True)[1]
    order = order[np.isfinite(x[order])]
    x, coefs = x[order], coefs[order]

    importance = np.abs(coefs).sum(axis=0)
    ranked = np.argsort(-importance, kind="stable")[: np.count_nonzero(importance)]
    spacing = LABEL_SPACING / (ax.bbox.height * 72 / ax.figure.dpi)  # as a share of the axes' height
    count = int(np.clip(1 / spacing, 1, MOST_LABELS))
    labelled, others = ranked[:count], ranked[count:]

    ax.axhline(0, color="0.3", linewidth=0.6)
    if len(others):
        lines = np.stack(np.broadcast_arrays(x, coefs[:, others].T), axis=-1)  # column × x × 2
        ax.add_collection(LineCollection(list(lines), colors="0.78", linewidths=0.6, zorder=1))
    colours = _colours(ax, labelled.tolist())
    for j, colour in zip(labelled, colours, strict=True):
        # A legend leaves out labels that begin with an underscore.
        ax.plot(x, coefs[:, j], color=colour, marker="o" if len(x) == 1 else "", label=f"{_PATH_OF}{j}")
    ax.set_ylabel("coefficient")
    ax.margins(x=0)
    if len(labelled):
        _label_ends(ax, x[-1], coefs[-1, labelled], [str(names[j]) for j in labelled], colours, spacing)
    return ax


def plot_tuning(
    x: ArrayLike,
    error: ArrayLike,
    standard_error: ArrayLike,
    *,
    xlabel: str,
    log: bool,
    chosen: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Held-out error against x, with bars of one standard error. The x axis runs as in `plot_path`."""
    x = np.asarray(x, dtype=np.float64)
    ax = _strength_axes(ax, x, xlabel, log, chosen)
    ax.errorbar(
        x,
        error,
        yerr=standard_error,
        fmt="o-",
        markersize=3,
        linewidth=1,
        ecolor="0.7",
        label="error ± 1 standard error",
    )
    ax.set_ylabel("held-out mean squared error")
    _legend(ax, "upper center")  # The curve is high at its ends.
    return ax


def plot_curve(
    grid: ArrayLike,
    prediction: ArrayLike,
    *,
    band: ArrayLike | None = None,
    points: tuple[ArrayLike, ArrayLike] | None = None,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A fit of one variable, with its `band` and the data `points`, a pair (x, y).

    `band` is a tuple (lower, upper), or an array with those two columns, as `predict_interval` returns.
    """
    grid, prediction = np.ravel(grid), np.ravel(prediction)
    if len(prediction) != len(grid):
        raise ValueError(f"There are {len(prediction)} predictions for {len(grid)} grid points.")
    limits = np.column_stack(band) if isinstance(band, tuple) else band
    if limits is not None and np.shape(limits) != (len(grid), 2):
        raise ValueError(f"band must hold a lower and an upper limit for each of the {len(grid)} grid points.")

    ax = _axes(ax)
    order = np.argsort(grid, kind="stable")
    (line,) = ax.plot(grid[order], prediction[order], linewidth=2, label=label)
    if limits is not None:
        lower, upper = np.asarray(limits)[order].T
        ax.fill_between(grid[order], lower, upper, color=line.get_color(), alpha=0.2, linewidth=0)
    if points is not None:
        # Many points are drawn small and faint, so that they do not bury the curve.
        weight = float(np.clip(10 / np.sqrt(max(np.size(points[1]), 1)), 0.15, 1))
        ax.scatter(*points, s=20 * weight, color="0.2", alpha=weight, linewidths=0, zorder=1.5)
    if label is not None:
        _legend(ax)
    return ax


def _axes(ax: Axes | None) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(layout="constrained")
    return ax


def _strength_axes(ax: Axes | None, x: Floats, xlabel: str, log: bool, chosen: float | None) -> Axes:
    """Axes on which regularization weakens from left to right, with the chosen value marked."""
    from matplotlib.ticker import MaxNLocator

    ax = _axes(ax)
    if log:
        if (x > 0).all():
            ax.set_xscale("log")
            if x.min() == x.max():  # Matplotlib cannot scale a log axis to one point
                ax.set_xlim(x[0] / 10, x[0] * 10)
        else:  # lam = 0 has no logarithm, so the axis is linear below the smallest positive value
            ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(min(x[x > 0], default=1))))
        ax.xaxis.set_inverted(True)
    elif (x == np.round(x)).all():
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_xlabel(xlabel, parse_math=False)
    if chosen is not None:
        # Alone, the mark would give the axis a range of one point.
        ax.update_datalim([(each, 0) for each in x], updatey=False)
        ax.axvline(chosen, color="0.2", linestyle="--", linewidth=1, clip_on=False, label=f"chosen: {chosen:.4g}")
    return ax


def _colours(ax: Axes, columns: list[int]) -> list[str]:
    """All different, and the same for a column in every panel of the figure.

    A column takes the colour of its position where that is free, so it often keeps it from figure to figure too.
    """
    lines = (line for panel in ax.figure.axes for line in panel.lines)
    drawn = {str(line.get_label()): str(line.get_color()) for line in lines}
    given = {int(label.removeprefix(_PATH_OF)): c for label, c in drawn.items() if label.startswith(_PATH_OF)}
    for j in columns:
        if j not in given:
            choices = [f"C{(j + k) % MOST_LABELS}" for k in range(MOST_LABELS)] + _MORE_COLOURS
            here = [given.get(k) for k in columns]
            given[j] = min(choices, key=lambda colour: (colour in here, colour in given.values()))
    return [given[j] for j in columns]


def _label_ends(ax: Axes, x: float, ends: Floats, names: list[str], colours: list[str], spacing: float) -> None:
    """Put each name right of the axes, as near to its line's end as keeps the names `spacing` apart."""
    from scipy.optimize import isotonic_regression

    bottom, top = ax.get_ylim()
    order = np.argsort(ends, kind="stable")
    # Heights are far enough apart exactly when they still rise once these steps are taken off.
    steps = spacing * (np.arange(len(ends)) + 0.5)
    slack = isotonic_regression((ends[order] - bottom) / (top - bottom) - steps).x
    heights = np.clip(slack, 0, 1 - spacing * len(ends)) + steps
    for rank, height in zip(order, heights, strict=True):
        colour = colours[rank]
        ax.annotate(
            shorten(names[rank]),
            (x, ends[rank]),
            (1 + LABEL_OFFSET, height),
            textcoords="axes fraction",
            arrowprops={"arrowstyle": "-", "color": colour, "linewidth": 0.6, "relpos": (0, 0.5)},
            annotation_clip=False,
            color=colour,
            fontsize=LABEL_POINTS,
            verticalalignment="center",
            parse_math=False,
            usetex=False,
        )


def shorten(name: str) -> str:
    """The name on one line. A long one loses its middle, since names often differ only at the end."""
    name = " ".join(name.split())
    half = LONGEST_LABEL // 2
    return name if len(name) <= LONGEST_LABEL else f"{name[: half - 1]}…{name[-half:]}"


def _legend(ax: Axes, place: Literal["best", "upper center"] = "best") -> None:
    for text in ax.legend(loc=place).get_texts():
        text.set_parse_math(False)
