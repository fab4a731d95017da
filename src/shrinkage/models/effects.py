"""An additive model's terms as curves and tables that a person can read."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtri

from shrinkage.arrays import Floats
from shrinkage.display.effect_plots import Side, panels, plot_main_effect, plot_pair
from shrinkage.display.sheet import PrintsAsSheet, Sheet, number, within
from shrinkage.display.sheet import ratio as factor
from shrinkage.features.smooths import HOURS_PER_DAY
from shrinkage.features.splines import Levels, Spline
from shrinkage.features.terms import VANISHED, Term, grid, values_at

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LINE_POINTS = 41
WEEKDAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"


@dataclass(frozen=True)
class Effect:
    """One term, on the scale of the link, centred on the training rows.

    Attributes
    ----------
    name : str
    kinds : tuple of str
        For each of its one or two variables: "number", "linear", "trend", "date", "cycle",
        "weekday", "category" or "missing".
    x : array, or two of them for a pair
        Numbers, dates, or the levels' names.
    values : array of shape (len(x),), or (len(x[0]), len(x[1])) for a pair
    lower, upper : arrays like `values`, or None for a pair
        A pointwise credible band.
    influence : float
        The term's standard deviation over the training rows.
    df : float
        Its effective degrees of freedom.
    """

    name: str
    kinds: tuple[str, ...]
    x: Any = field(repr=False)
    values: Floats = field(repr=False)
    lower: Floats | None = field(repr=False)
    upper: Floats | None = field(repr=False)
    influence: float
    df: float
    bulk: tuple[slice, ...] = field(repr=False)  # for each variable, the entries of x among which nearly all rows lie

    @classmethod
    def of(cls, term: Term, output: int, level: float, labels: Sequence[Sequence[str]]) -> "Effect":
        grids = [grid(basis) for basis in term.bases]
        if line := _is_line(term):  # Its two ends would hide both the bulk and the band's waist.
            grids = [np.union1d(np.linspace(grids[0][0], grids[0][-1], LINE_POINTS), np.array(term.bulk[0]))]
        cells = np.meshgrid(*map(values_at, term.bases, grids), indexing="ij")
        values = term.within([each.ravel() for each in cells])[output].reshape(cells[0].shape)
        x = tuple(_shown(*each, labels) for each in zip(term.bases, term.kinds, grids, strict=True))
        lower = upper = None
        if term.deviations:
            half = ndtri((1 + level) / 2) * np.array(term.deviations[output])
            half = np.abs(values) * half.sum() / (np.ptp(values) or 1) if line else half  # Only the slope is uncertain.
            lower, upper = values - half, values + half
        bulk = tuple(map(_bulk, term.kinds, grids, term.bulk))
        shown = x if len(x) > 1 else x[0]
        return cls(term.name, term.kinds, shown, values, lower, upper, term.influence, term.degrees, bulk)

    @property
    def vanished(self) -> bool:
        """Whether it has shrunk to nothing. Only a pair that was asked for by name is kept then."""
        return self.df < VANISHED

    def extremes(self) -> tuple[int, int]:
        """The entries of a main effect's lowest and highest values, where most rows lie."""
        first, own = self.bulk[0].start, self.values[self.bulk[0]]
        return first + int(own.argmin()), first + int(own.argmax())

    def label(self, entry: int, variable: int = 0) -> str:
        """A point of one of its variables, as a person would write it."""
        point = (side := self.sides()[variable]).x[entry]
        if side.cycle == "year":
            return _day_of_year(point)
        if side.cycle == "day":
            return f"{int(point) % 24:02d}:{int(point % 1 * 60):02d}"
        if self.kinds[variable] == "date" and np.ptp(side.x) > np.timedelta64(2 * 365, "D"):
            return str(point.astype("datetime64[M]"))
        return within(float(point), np.ptp(side.x[side.bulk])) if side.x.dtype.kind == "f" else str(point)

    def sides(self) -> list[Side]:
        """Its one or two variables, as they are drawn."""
        names, axes = ([self.name], [self.x]) if len(self.kinds) == 1 else (self.name.split(" × ", 1), self.x)
        return [
            Side(name, x, bulk, None if kind != "cycle" else "year" if x[-1] > 2 * HOURS_PER_DAY else "day")
            for name, x, bulk, kind in zip(names, axes, self.bulk, self.kinds, strict=True)
        ]

    def plot(self, ax: "Axes | None" = None, label: str = "effect", *, ratio: bool = False) -> "Axes":
        """A curve or levels with the band; a pair as a heat map, or as a few curves. `ratio` labels logs as factors."""
        ax = panels(1)[1][0] if ax is None else ax
        if self.lower is None or self.upper is None:
            plot_pair(ax, self.sides(), self.values, label, ratio=ratio)
        else:
            plot_main_effect(ax, self.sides()[0], self.values, (self.lower, self.upper), label, ratio=ratio)
        return ax

    def shape(self, ratio: bool) -> str:
        """In a few words, from its lowest value to its highest."""
        if len(self.kinds) > 1:
            return "none" if self.vanished else "interaction"
        low, high = self.extremes()
        rise = self.values[high] - self.values[low]
        if self.kinds[0] in ("number", "linear", "trend", "date", "missing") and low > high:
            low, high, rise = high, low, -rise
        size = f"×{factor(np.exp(min(rise, 700)), 3)}" if ratio else "+" * int(rise > 0) + number(rise, 3)
        return f"{size} from {self.label(low)} to {self.label(high)}"


def _is_line(term: Term) -> bool:
    """Whether it is a straight line through a number that has more than two values."""
    (basis, *others), (low, high) = term.bases, term.bulk[0]
    if others or not isinstance(basis, Spline) or basis.size > 2 or term.kinds[0] not in ("number", "linear"):
        return False
    return basis.low < low < basis.high or basis.low < high < basis.high


def _bulk(kind: str, points: Floats, ends: tuple[float, float]) -> slice:
    first, last = np.searchsorted(points, ends[0], "right") - 1, np.searchsorted(points, ends[1])
    return (
        slice(max(int(first), 0), int(last) + 1)
        if kind in ("number", "linear") and last > first
        else slice(0, len(points))
    )


def _day_of_year(days: float) -> str:
    day = date(2001, 1, 1) + timedelta(int(days))
    return f"{day.day} {day:%B}"


def _shown(basis: Spline | Levels, kind: str, points: Floats, labels: Sequence[Sequence[str]]) -> Any:
    if kind == "date":
        return np.floor(points).astype(np.int64).astype("datetime64[D]")
    if isinstance(basis, Spline) and not (labels[basis.column] and points.tolist() == [0, 1]):  # or else a boolean
        return points * HOURS_PER_DAY if basis.period == 1 else points
    names = {"weekday": WEEKDAYS, "missing": ("present", "missing")}.get(kind, labels[basis.column])
    return np.array([f"{point:.15g}" if not names else names[int(point)] for point in points.tolist()], object)


class Effects(PrintsAsSheet, dict[str, Effect]):
    """By name, the most influential first. It prints as a table."""

    ratio = False  # whether the link is a log, so that differences are ratios

    def sheet(self, most: int | None = None) -> Sheet:
        rows = [
            [each.name, number(each.influence, 3), f"{each.df:.1f}", each.shape(self.ratio)] for each in self.values()
        ]
        notes = [f"{len(rows) - most:,} smaller terms are not listed."] if most is not None and len(rows) > most else []
        notes += [
            f"The pair {each.name} was asked for, but it shrinks to nothing." for each in self.values() if each.vanished
        ]
        return Sheet("Terms by influence", (), ["term", "influence", "df", "effect"], rows[:most], notes)
