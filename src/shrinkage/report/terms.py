"""An additive model's terms, in words and in pictures, over the ranges that hold most rows."""

import re
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.display.effect_plots import plot_by_class
from shrinkage.features.splines import Levels, Spline
from shrinkage.features.terms import Term, grid
from shrinkage.models.effects import Effect
from shrinkage.report.columns import MOST_INFLUENCES, Influence
from shrinkage.report.diagnostics import Diagnostics
from shrinkage.report.figures import Picture, picture
from shrinkage.report.wording import Scale
from shrinkage.tabular.model import TableModel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_PICTURES, MOST_CLASSES, MOST_LEGS = 9, 6, 3
INCHES = 3.7, 2.8  # three across a desktop
# A rise or fall is put in words if it is this share of the curve's range, and a term is drawn if it has this share of
# the greatest influence.
NOTABLE_TURN, NOTABLE_TERM = 0.2, 0.01
# Past this correlation, measured on so many rows, two curves are free to cancel each other.
COLLINEAR, FEWEST_ROWS = 0.95, 20
FEWEST_IN_CELL = 5  # sampled rows, for a combination to be quoted


class Terms:
    def __init__(self, model: TableModel, held: Diagnostics | None, scale: Scale) -> None:
        rows = [np.asarray(model.encoding_.transform(batch)) for batch in (held.sample if held else ())]
        self.sample, self.columns = np.vstack([np.empty((0, len(model.columns_))), *rows]), model.columns_
        self.terms: dict[str, Term] = {term.name: term for term in model.model_.terms_.terms}
        self.scale, self.classes = scale, model.target_classes_.names if model.target_classes_ else []
        by_output = [model.model_.effects(target=k) for k in range(model.model_.loss_.outputs)]
        self.effects = [[each[name] for each in by_output] for name in by_output[0]][:MOST_INFLUENCES]

    def influences(self) -> list[Influence]:
        largest = max((own[0].influence for own in self.effects), default=0) or 1
        return [
            Influence(own[0].name, self.scale.effect(size).removeprefix("+"), size / largest, self._words(own))
            for own in self.effects
            for size in [own[0].influence]
        ]

    def pictures(self) -> list[Picture]:
        return [
            picture(own[0].name, "", partial(self._draw, own), INCHES)
            for own in self.effects[:MOST_PICTURES]
            if own[0].influence >= NOTABLE_TERM * self.effects[0][0].influence
        ]

    def collinear(self) -> list[str]:
        """The listed numbers that move so closely with another that neither's curve can be read alone."""
        listed = (self.terms[own[0].name] for own in self.effects if own[0].kinds in (("number",), ("linear",)))
        columns = [term.bases[0].column for term in listed]
        X = self.sample[:, columns][~np.isnan(self.sample[:, columns]).any(axis=1)]
        if len(columns) < 2 or len(X) < FEWEST_ROWS:
            return []
        with np.errstate(invalid="ignore", divide="ignore"):
            close = (np.abs(np.corrcoef(X.T)) > COLLINEAR).sum(axis=1) > 1
        return [self.columns[column] for column, is_close in zip(columns, close, strict=True) if is_close]

    def _contrast(self, own: list[Effect]) -> tuple[Effect, str]:
        """Of many classes, the difference between the two that the term tells apart most, and their names."""
        if len(own) == 1:
            return own[0], ""
        values = np.array([each.values[each.bulk].ravel() for each in own])
        widths = np.array([np.ptp(row - values, axis=1) for row in values])
        high, low = sorted(divmod(int(widths.argmax()), len(own)), key=lambda k: values[k, 0] - values[k, -1])
        names = f"“{self.classes[high]}” against “{self.classes[low]}”"
        return replace(own[0], values=own[high].values - own[low].values), names

    def _words(self, own: list[Effect]) -> str:
        effect, classes = self._contrast(own)
        words = self._pair(effect) if len(effect.kinds) > 1 else _main_effect(effect, self.scale)
        return f"{classes}: " * bool(classes) + words

    def _pair(self, effect: Effect) -> str:
        """Its largest value among the combinations that rows really have."""
        if effect.vanished:
            return "asked for, but it shrinks to nothing"
        entries = np.array([_entries(basis, self.sample[:, basis.column]) for basis in self.terms[effect.name].bases])
        counts = np.zeros(effect.values.shape)
        np.add.at(counts, tuple(entries[:, (entries >= 0).all(axis=0)]), 1)
        if not (sizes := np.abs(effect.values) * (counts >= min(FEWEST_IN_CELL, counts.max() or 1))).any():
            return "each changes the other's effect"
        cell = np.unravel_index(sizes.argmax(), sizes.shape)
        first, second = (
            "near " * (not side.has_levels) + _point(effect, int(cell[k]), k) for k, side in enumerate(effect.sides())
        )
        return f"a further {self.scale.effect(effect.values[cell])} where the first is {first} and the second {second}"

    def _draw(self, own: list[Effect], ax: "Axes") -> None:
        effect, classes = self._contrast(own)
        ratio = self.scale.log or self.scale.ratio is not None
        label = "factor on the odds" if self.classes else "factor" if ratio else "effect"
        if len(own) > 1 and len(effect.kinds) == 1:
            values = np.array([each.values for each in own])
            values -= values.mean(axis=0)  # What all classes share moves no probability.
            drawn = np.sort(np.argsort(-np.ptp(values, axis=1))[:MOST_CLASSES])
            plot_by_class(ax, effect.sides()[0], values[drawn], [self.classes[k] for k in drawn], label)
        else:
            effect.plot(ax, classes.replace(" against ", "\nagainst ") or label, ratio=ratio)
        ax.title.set_text("")  # The page has it.


def _entries(basis: Spline | Levels, x: Floats) -> Indices:
    """Each value's nearest point of the basis's grid, or −1."""
    if isinstance(basis, Levels):
        local = basis.local(x)
        return np.where(local.values[:, 0], local.first, -1)
    points, x = grid(basis), x if basis.period is None else x % basis.period
    return np.where(np.isnan(x), -1, np.searchsorted((points[1:] + points[:-1]) / 2, x))


def _main_effect(effect: Effect, scale: Scale) -> str:
    (side,), values, (low, high) = effect.sides(), effect.values, effect.extremes()
    if effect.kinds == ("missing",):
        return f"{scale.effect(values[-1] - values[0])} where it is missing"
    if tuple(side.x) == ("no", "yes"):
        return f"{scale.effect(values[1] - values[0])} for yes"
    if side.has_levels or side.cycle:
        word = "for" if side.cycle is None else "at" if side.cycle == "day" else "around"
        top, bottom = _point(effect, high), _point(effect, low)
        return f"{scale.effect(values[high] - values[low])} {word} {top} over {bottom}"
    turns = [side.bulk.start + k for k in _turns(values[side.bulk])]
    wavy = len(turns) - 1 > MOST_LEGS
    turns = sorted((low, high)) if wavy else turns
    legs = [
        scale.effect(values[end] - values[start])
        + f" from {_point(effect, start)}" * (start == turns[0])
        + f" to {_point(effect, end)}"
        for start, end in pairwise(turns)
    ]
    return "up and down, by as much as " * wavy + ", then ".join(legs)


def _turns(values: Floats) -> list[int]:
    """The entries between which a curve notably rises and falls in turn."""
    least, turns, low, high = NOTABLE_TURN * np.ptp(values), list[int](), 0, 0
    rising: bool | None = None
    for k, value in enumerate(values.tolist()):
        low, high = k if value < values[low] else low, k if value > values[high] else high
        if rising is not True and value - values[low] > least:
            turns, rising, high = [*turns, low], True, k
        elif rising is not False and values[high] - value > least:
            turns, rising, low = [*turns, high], False, k
    return [*turns, high if rising else low]


def _point(effect: Effect, entry: int, variable: int = 0) -> str:
    level = effect.label(entry, variable)
    if effect.kinds[variable] != "category":
        return re.sub("^-", "−", level)
    return {"(rare levels)": "rare levels", "(missing)": "missing"}.get(level, f"“{level}”")
