"""Plots of an additive model's terms, from plain arrays."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.display.plots import shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_LEVELS, MOST_CURVES, ACROSS = 14, 8, 3


def panels(count: int) -> tuple[Figure, list[Axes]]:
    import matplotlib.pyplot as plt

    across = max(min(count, ACROSS), 1)
    down = max(-(-count // across), 1)
    figure = plt.figure(figsize=(4.2 * across, 2.9 * down), layout="constrained")
    return figure, [figure.add_subplot(down, across, k + 1) for k in range(count)]


def plot_main_effect(ax: Axes, name: str, x: Any, values: Floats, lower: Floats, upper: Floats, label: str) -> None:
    """A curve with its band, or levels with their bars: the lowest and the highest, if there are many."""
    ax.set_title(shorten(name), fontsize=10)
    if x.dtype != object:
        ax.axhline(0, color="0.6", linewidth=0.6)
        ax.fill_between(x, lower, upper, alpha=0.25, linewidth=0)
        ax.plot(x, values)
        ax.set_ylabel(label)
        _date_ticks(ax, x)
        return
    order = np.argsort(values) if x[0] != "Monday" else np.arange(len(x))[::-1]
    if len(order) > MOST_LEVELS:
        order = np.append(order[: MOST_LEVELS // 2], order[-MOST_LEVELS // 2 :])
        ax.axhline(MOST_LEVELS // 2 - 0.5, color="0.6", linewidth=0.6, linestyle=":")
        label += f" (the extremes of {len(x):,} levels)"
    ax.axvline(0, color="0.6", linewidth=0.6)
    ax.errorbar(values[order], np.arange(len(order)), xerr=(upper - values)[order], fmt="o", markersize=4)
    ax.set_yticks(np.arange(len(order)), [shorten(each) for each in x[order]], fontsize=8)
    ax.set_xlabel(label)


def plot_pair(ax: Axes, names: list[str], axes: tuple[Any, Any], values: Floats, label: str) -> None:
    """A few curves where one side has a few levels and the other is a number; otherwise a heat map."""
    (x, y), names = axes, [shorten(name) for name in names]
    ax.set_title(" × ".join(names), fontsize=10)
    if (x.dtype == object and y.dtype != object) or (len(x) == 2 < len(y)):
        x, y, values, names = y, x, values.T, names[::-1]
    ax.set_xlabel(names[0])
    if x.dtype != object and len(y) <= (MOST_CURVES if y.dtype == object else 2):
        lines = ax.plot(x, values)
        labels = [shorten(f"{each}") for each in y]
        ax.legend(lines, labels, fontsize=7, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, handlelength=1)
        ax.set_ylabel(label)
    else:
        places, reach = (
            [np.arange(len(each)) if each.dtype == object else each for each in (x, y)],
            np.abs(values).max(),
        )
        shading: Any = "nearest" if object in (x.dtype, y.dtype) else "gouraud"
        mesh = ax.pcolormesh(
            *places, values.T, cmap="RdBu_r", vmin=-reach, vmax=reach, shading=shading, rasterized=True
        )
        ax.figure.colorbar(mesh, ax=ax, label=label)
        ax.set_ylabel(names[1])
        if x.dtype == object:
            ax.set_xticks(places[0], [shorten(each) for each in x], fontsize=7, rotation=60, ha="right")
        if y.dtype == object:
            ax.set_yticks(places[1], [shorten(each) for each in y], fontsize=7)
    _date_ticks(ax, x)


def _date_ticks(ax: Axes, x: Any) -> None:
    if x.dtype.kind == "M":
        from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
