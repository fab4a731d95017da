"""Plots of an additive model's terms, from plain arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.display.plots import shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

MOST_LEVELS, MOST_CURVES, MOST_TICKS, ACROSS = 14, 8, 8, 3
# A curve's tails are drawn unless they would make its axis this many times as long as the bulk of the rows needs.
LONGEST_TAILS = 1.5
LEGEND_LETTERS = 48  # that fit across a panel
CYCLE_TICKS = {
    "year": {0: "Jan", 90: "Apr", 181: "Jul", 273: "Oct", 365: "Jan"},
    "day": {hour: f"{hour:02d}:00" for hour in range(0, 25, 6)},
}


class Side(NamedTuple):
    """One variable of a term."""

    name: str
    x: Any  # numbers, dates, or the levels' names
    bulk: slice  # the entries among which nearly all rows lie
    cycle: str | None = None  # "year", in days, or "day", in hours

    @property
    def has_levels(self) -> bool:
        return bool(self.x.dtype == object)

    @property
    def shown(self) -> slice:
        far = self.x.dtype.kind == "f" and np.ptp(self.x) > LONGEST_TAILS * np.ptp(self.x[self.bulk])
        return self.bulk if far else slice(None)


def panels(count: int) -> tuple[Figure, list[Axes]]:
    import matplotlib.pyplot as plt

    across = max(min(count, ACROSS), 1)
    down = max(-(-count // across), 1)
    figure = plt.figure(figsize=(4.2 * across, 2.9 * down), layout="constrained")
    return figure, [figure.add_subplot(down, across, k + 1) for k in range(count)]


def plot_main_effect(
    ax: Axes, side: Side, values: Floats, band: tuple[Floats, Floats], label: str, *, ratio: bool
) -> None:
    """A curve with its band, or levels with their bars."""
    if side.has_levels:
        order = _level_rows(ax, side, values, label)
        ax.errorbar(values[order], np.arange(len(order)), xerr=(band[1] - values)[order], fmt="o", markersize=4)
    else:
        x, y, lower, upper = (each[side.shown] for each in (side.x, values, *band))
        (line,) = ax.plot(x, y, marker="o" if _is_discrete(x) else "", markersize=3)
        ax.fill_between(x, lower, upper, alpha=0.22, linewidth=0, color=line.get_color())
        _curve_axes(ax, side, label)
    _finish(ax, shorten(side.name), ax.xaxis if side.has_levels else ax.yaxis, ratio=ratio)


def plot_by_class(ax: Axes, side: Side, values: Floats, classes: Sequence[str], label: str) -> None:
    """A main effect's `values` for each of several classes, as (classes, points)."""
    if side.has_levels:
        order = _level_rows(ax, side, values[np.ptp(values, axis=1).argmax()], label)
        lines = ax.plot(values[:, order].T, np.arange(len(order)), "o", markersize=4)
    else:
        lines = ax.plot(side.x[side.shown], values[:, side.shown].T)
        _curve_axes(ax, side, label)
    _legend(ax, lines, classes)
    _finish(ax, shorten(side.name), ax.xaxis if side.has_levels else ax.yaxis, ratio=True)


def plot_pair(ax: Axes, sides: Sequence[Side], values: Floats, label: str, *, ratio: bool) -> None:
    """A few curves where one side has a few levels and the other is a number; otherwise a heat map."""
    title, values = " × ".join(shorten(side.name) for side in sides), values[tuple(side.bulk for side in sides)]
    across, up = (side._replace(x=side.x[side.bulk], bulk=slice(None)) for side in sides)
    few = [len(side.x) <= (MOST_CURVES if side.has_levels else 2) for side in (across, up)]
    if (across.has_levels and not up.has_levels) or (few[0] and not few[1] and not up.has_levels):
        across, up, values, few = up, across, values.T, few[::-1]
    if few[1] and not across.has_levels:
        names = [each if up.has_levels else f"{each:g}" if up.x.dtype.kind == "f" else str(each) for each in up.x]
        _legend(ax, ax.plot(across.x, values), names)
        _curve_axes(ax, across, label)
        scale = ax.yaxis
    else:
        places = [np.arange(len(side.x)) if side.has_levels else side.x for side in (across, up)]
        shading: Any = "nearest" if across.has_levels or up.has_levels else "gouraud"
        reach = np.abs(values).max()
        mesh = ax.pcolormesh(*places, values.T, cmap="RdBu_r", vmin=-reach, vmax=reach, shading=shading)
        mesh.set_rasterized(True)
        scale = ax.figure.colorbar(mesh, ax=ax, label=_literal(label)).ax.yaxis
        ax.set_ylabel(_literal(shorten(up.name)))
        _ticks(ax.xaxis, across, rotation=60, ha="right")
        _ticks(ax.yaxis, up)
    ax.set_xlabel(_literal(shorten(across.name)))
    _finish(ax, title, scale, ratio=ratio)


def _level_rows(ax: Axes, side: Side, values: Floats, label: str) -> Any:
    """Label a row for each level, or for the lowest and the highest of many, and return their entries."""
    ordered = side.x[0] == "Monday" or tuple(side.x) in (("no", "yes"), ("present", "missing"))
    order = np.arange(len(values))[::-1] if ordered else np.argsort(values)
    if len(order) > MOST_LEVELS:
        order = np.append(order[: MOST_LEVELS // 2], order[-MOST_LEVELS // 2 :])
        ax.axhline(MOST_LEVELS // 2 - 0.5, color="0.6", linewidth=0.6, linestyle=":")
        label += f"\n(the extremes of {len(values):,} levels)"
    ax.axvline(0, color="0.6", linewidth=0.6)
    ax.set_yticks(np.arange(len(order)), [_literal(shorten(each)) for each in side.x[order]], fontsize=9)
    ax.set_ylim(-0.6, len(order) - 0.4)
    ax.set_xlabel(_literal(label))
    return order


def _curve_axes(ax: Axes, side: Side, label: str) -> None:
    ax.axhline(0, color="0.6", linewidth=0.6, zorder=1)
    ax.set_ylabel(_literal(label))
    _ticks(ax.xaxis, side)


def _is_discrete(x: Any) -> bool:
    return x.dtype.kind == "f" and len(x) <= MOST_TICKS and not (x % 1).any() and np.ptp(x) < 2 * len(x)


def _ticks(axis: Axis, side: Side, **of_levels: Any) -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
    from matplotlib.ticker import MaxNLocator

    if side.has_levels:
        axis.set_ticks(np.arange(len(side.x)), [_literal(shorten(each)) for each in side.x], fontsize=7, **of_levels)
    elif side.cycle:
        axis.set_ticks(list(CYCLE_TICKS[side.cycle]), list(CYCLE_TICKS[side.cycle].values()))
    elif side.x.dtype.kind == "M":
        axis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=6))  # type: ignore[no-untyped-call]
        axis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=not (side.x % 1).any()))
        axis.get_major_formatter().set_useOffset(False)  # type: ignore[attr-defined]


def _finish(ax: Axes, title: str, scale: Axis, *, ratio: bool) -> None:
    """`scale` is the axis of the effect."""
    from matplotlib.ticker import MaxNLocator

    ax.title.set(text=_literal(title), fontsize=10)
    if not ratio:
        scale.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        return
    factors = round_values(*scale.get_view_interval())
    scale.set_ticks(np.log(factors), [f"×{each:,.10g}" if 1e-4 < each < 1e5 else f"×{each:.0e}" for each in factors])


def round_values(low: float, high: float) -> list[float]:
    """A few round numbers whose logs lie between the limits."""
    from matplotlib.ticker import LogLocator, MaxNLocator

    low, high = np.exp(np.clip([low, high], -700, 700))
    narrow, wide = high < 5 * low, high > 100 * low
    locator = (
        MaxNLocator(5, steps=[1, 2, 5, 10]) if narrow else LogLocator(subs=(1,) if wide else (1, 2, 5), numticks=7)
    )
    return [tick for tick in locator.tick_values(low, high) if low <= tick <= high]


def _legend(ax: Axes, lines: Sequence[Any], names: Sequence[str]) -> None:
    labels = [" " + _literal(shorten(name)) for name in names]  # A leading underscore would hide the entry.
    across = max(min(len(labels), LEGEND_LETTERS // (max(map(len, labels)) + 3)), 1)
    spacing: dict[str, Any] = {"handlelength": 1, "handletextpad": 0.3, "columnspacing": 0.8, "labelspacing": 0.2}
    ax.legend(
        lines, labels, fontsize=8, frameon=False, ncols=across, loc="lower center", bbox_to_anchor=(0.5, 1), **spacing
    )
    ax.set_title("", pad=12 + 10 * -(-len(labels) // across))  # The title goes above it.


def _literal(text: str) -> str:
    """Matplotlib takes what lies between two dollar signs for mathematics."""
    return text.replace("$", r"\$")
