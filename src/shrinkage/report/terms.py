"""An additive model's terms, in words and in pictures, over the ranges that hold most rows."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from shrinkage.display.effect_plots import plot_by_class
from shrinkage.models.effects import Effect
from shrinkage.report.columns import MOST_INFLUENCES, Influence
from shrinkage.report.figures import Picture, picture
from shrinkage.report.wording import Scale
from shrinkage.tabular.model import TableModel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_PICTURES, MOST_CLASSES = 9, 6
INCHES = 3.7, 2.8  # three across a desktop
# A rise or fall is put in words if it is this share of the curve's range, and a term is drawn if it has this share of
# the greatest influence.
NOTABLE_TURN, NOTABLE_TERM = 0.2, 0.01


class Terms:
    def __init__(self, model: TableModel, scale: Scale) -> None:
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
        if len(effect.kinds) > 1:
            first, second = effect.sides()
            return f"the effect of {first.name} changes with {second.name}"
        return f"{classes}: " * bool(classes) + _main_effect(effect, self.scale)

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
        ax.set_title("")  # The page has it.


def _main_effect(effect: Effect, scale: Scale) -> str:
    (side,), values, (low, high) = effect.sides(), effect.values, effect.extremes()
    if effect.kinds == ("missing",):
        return f"{scale.effect(values[-1] - values[0])} where it is missing"
    if tuple(side.x) == ("no", "yes"):
        return f"{scale.effect(values[1] - values[0])} for yes"
    if side.has_levels or side.cycle:
        word = "for" if side.cycle is None else "at" if side.cycle == "day" else "around"
        top, bottom = (
            _quoted(effect.label(k)) if effect.kinds == ("category",) else effect.label(k) for k in (high, low)
        )
        return f"{scale.effect(values[high] - values[low])} {word} {top} over {bottom}"
    first, last = side.bulk.start, side.bulk.stop - 1
    legs = [
        f"{scale.effect(values[end] - values[start])} from {effect.label(start)} to {effect.label(end)}"
        for start, end in pairwise(sorted({first, low, high, last}))
        if abs(values[end] - values[start]) >= NOTABLE_TURN * (values[high] - values[low])
    ]
    return ", then ".join(legs).replace(" -", " −")


def _quoted(level: str) -> str:
    return {"(rare levels)": "rare levels", "(missing)": "missing"}.get(level, f"“{level}”")
