"""Numbers such as −999 that stand for a missing cell. They are known by their form and their distance from the rest."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from shrinkage.arrays import Floats

_NINES = [10**digits - 1 + tail for digits in range(2, 10) for tail in (0, 0.9, 0.99) if digits < 6 or not tail]
_NEAR_NINES = [10**digits - less for digits in range(2, 6) for less in (2, 3)] + [777, 888, 7777, 8888]
_LIMITS = [32_767, 32_768, 65_535, 2**31 - 1, 2**31, 1e20, 1e30, 1e38]
# Forms that few measurements have, of either sign.
CONVENTIONAL = frozenset(float(sign * size) for size in _NINES + _NEAR_NINES + _LIMITS for sign in (1, -1))
CONVENTIONAL |= {-999.25, -6999.0, -7999.0}  # of well logs and data loggers
CONVENTIONAL |= {float(np.float32(code)) for code in CONVENTIONAL if code % 1 or abs(code) >= 1e20}
# Negative forms that real values have too.
ROUND = frozenset(-float(digit * 10**zeros) for digit in range(1, 10) for zeros in (0, 2, 3, 4))
ROUND |= {-float(digit * ones) for digit in range(1, 7) for ones in (111, 1111)} | {-150.0, -250.0}
FORMS = CONVENTIONAL | ROUND
_SORTED_FORMS = np.array(sorted(FORMS))

# How far a code lies from the other values, in multiples of their range.
FAR = 3  # Doses, prices and counts often end in a value that is twice or three times the one before.
CLEAR = 1  # is enough for a conventional form below the rest
APART = 0.1  # is enough for a round one that is the only negative value among many others
ASTRAY = 10  # is needed for a conventional form below the rest that occurs once
MANY_VALUES = 10  # Among fewer, a round number is one more level of a design or a scale.


@dataclass(frozen=True)
class Extremes:
    """A column's range without the values that have a code's form, and those of them that lie beyond it."""

    low: float = np.inf
    high: float = -np.inf
    beyond: Counter[float] = field(default_factory=Counter)
    examples: frozenset[float] = frozenset()  # some of the other values

    @classmethod
    def of(cls, values: Floats, low: float, high: float) -> "Extremes":
        """`low` and `high` are the least and the greatest of the values."""
        if low not in FORMS and high not in FORMS:
            return cls(low, high)
        different, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        others = different[_SORTED_FORMS.take(np.searchsorted(_SORTED_FORMS, different), mode="clip") != different]
        low, high = others.min(initial=np.inf), others.max(initial=-np.inf)
        outside = (different < low) | (different > high)
        beyond = Counter(dict(zip(different[outside].tolist(), counts[outside].tolist(), strict=True)))
        return cls(low, high, beyond, frozenset(others[:MANY_VALUES].tolist()))

    def merge(self, other: "Extremes") -> "Extremes":
        examples = frozenset(sorted(self.examples | other.examples)[:MANY_VALUES])
        return Extremes(min(self.low, other.low), max(self.high, other.high), self.beyond + other.beyond, examples)

    def codes(self) -> list[float]:
        """The values that stand for a missing cell."""
        if not self.low < self.high:
            return []
        below = sorted((value for value in self.beyond if value < self.low), reverse=True)
        above = sorted(value for value in self.beyond if value > self.high)
        return self._after_gap(below, self.low, self.high) + self._after_gap(above, self.high, self.low)

    def _after_gap(self, outward: list[float], end: float, other_end: float) -> list[float]:
        """All from the first value that a gap parts from the rest, if each of them could be a code."""
        for k, first in enumerate(outward):
            gap = abs(first - end) / abs(end - other_end)
            if all(self._is_code(value, gap, end) for value in outward[k:] if self.beyond[value] > 1 or value == first):
                return outward[k:]
            end = first
        return []

    def _is_code(self, value: float, gap: float, end: float) -> bool:
        """`end` is the nearest of the other values."""
        only_negative = value < 0 <= end
        if self.beyond[value] == 1:
            return value in CONVENTIONAL and value < min(end, -100) and gap >= ASTRAY
        if value in CONVENTIONAL:
            return only_negative or gap >= (CLEAR if value < min(end, 0) else FAR)
        distant = end - value >= 3 and gap >= (APART if only_negative else FAR)
        return value < end and distant and len(self.examples) >= MANY_VALUES
