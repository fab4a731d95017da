"""Numbers and names as a reader would say them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkage.display.sheet import printable, ratio

# Beyond this, a column all but decides the class, and the ratio's digits are the penalty's doing.
LARGEST_RATIO = 10_000


@dataclass(frozen=True)
class Scale:
    """Turns what was fitted back into the target's own units."""

    target: str
    log: bool
    digits: int = 4  # of the target's values
    ratio: str | None = None  # what a coefficient's exponential is, where the link is a log or the log-odds

    @property
    def fitted(self) -> str:
        return f"log({self.target})" if self.log else self.target

    def units(self, fitted: Any) -> Any:
        with np.errstate(over="ignore"):
            return np.exp(fitted) if self.log else fitted

    def value(self, fitted: float) -> str:
        return amount(self.units(fitted), self.digits)

    def change(self, difference: float) -> str:
        """A signed difference on the fitted scale: a percentage where that is a log."""
        size = self.units(difference) - self.log
        return ("−" if size < 0 else "+") + self.size(abs(size))

    def effect(self, difference: float) -> str:
        """A difference on the scale of the link: as a ratio where that is a log."""
        if self.ratio is None:
            return self.change(difference)
        if abs(difference) > np.log(LARGEST_RATIO):
            return f"over ×{LARGEST_RATIO:,}" if difference > 0 else f"under ×1/{LARGEST_RATIO:,}"
        return "×" + ratio(float(np.exp(difference)), 3)

    def size(self, size: float) -> str:
        return amount(100 * size, 2) + "%" if self.log else amount(size, 3)


def amount(value: float, digits: int) -> str:
    """About `digits` digits, with no exponent for sizes that people write in full."""
    whole = 10 ** (digits - 1) <= abs(value) < 1e12
    return format(value + 0.0, ",.0f" if whole else f",.{digits}g").replace("-", "−")


def aligned(value: float, digits: int = 4) -> str:
    """With its trailing zeros, for a column of like numbers."""
    return f"{value:#.{digits}g}" if 0 < abs(value) < 10 ** (digits - 1) else amount(value, digits)


def chance(probability: float) -> str:
    """A percentage that does not round to certainty."""
    return "under 0.1%" if probability < 0.001 else "over 99.9%" if probability > 0.999 else f"{probability:.1%}"


def joined(names: Sequence[str], most: int = 5) -> str:
    parts = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else list(names)
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def spoken(term: str) -> str:
    """A term's name inside a sentence, where "sold: weekday" is "the weekday of sold"."""
    return re.sub(r"(.+): (trend|weekday|yearly cycle|daily cycle)$", r"the \2 of \1", term)


def legible(value: Any) -> Any:
    """Text with its control characters spelled out, so that it cannot hide or reorder its neighbours."""
    return printable(value) if type(value) is str and not value.isprintable() else value
