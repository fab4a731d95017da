"""Ways to turn one numeric column into others, in the form in which a model file holds them."""

import math
from itertools import pairwise
from typing import TypeAlias

import msgspec
import numpy as np

from shrinkage.arrays import Floats
from shrinkage.features.bases import legendre, trigonometric
from shrinkage.tables.limits import MAX_EXPANSION
from shrinkage.tables.reading.text import quoted

# A block of columns shares one scale, so that a rare level is shrunk more than a common one.
INDICATOR_SCALE = 0.5  # the standard deviation of an indicator that splits the rows evenly


class Saved(msgspec.Struct, frozen=True, tag_field="kind", tag=str.lower, forbid_unknown_fields=True):
    """A part of the model file."""


class Log(Saved, frozen=True):
    """log x from `floor`, the least positive value seen, and its tangent below: finite at 0 and beyond."""

    floor: float

    def names(self, name: str) -> list[str]:
        return [f"log({name})"]

    def apply(self, x: Floats) -> Floats:
        return (np.log(np.maximum(x, self.floor)) + np.minimum(x - self.floor, 0) / self.floor)[:, None]


class Legendre(Saved, frozen=True):
    """Polynomials on the range seen. They are held level outside it, where they would explode."""

    degree: int
    low: float
    high: float
    scale: float = math.sqrt(1 / 3)  # the standard deviation of P₁ over its domain

    def names(self, name: str) -> list[str]:
        return [f"P{k + 1}({name})" for k in range(self.degree)]

    def apply(self, x: Floats) -> Floats:
        return legendre(np.clip(x, self.low, self.high), self.degree, (self.low, self.high))


class Trigonometric(Saved, frozen=True):
    degree: int
    period: float
    scale: float = math.sqrt(1 / 2)  # the standard deviation of a sine over its period

    def names(self, name: str) -> list[str]:
        return [f"{wave}{k + 1}({name})" for k in range(self.degree) for wave in ("sin", "cos")]

    def apply(self, x: Floats) -> Floats:
        return trigonometric(x * (math.tau / self.period), self.degree)


class Bins(Saved, frozen=True):
    edges: tuple[float, ...]
    scale: float = INDICATOR_SCALE

    def names(self, name: str) -> list[str]:
        return [f"{name} in ({low:.12g}, {high:.12g}]" for low, high in pairwise(self.edges)]


Expansion: TypeAlias = Log | Legendre | Trigonometric | Bins


def parse_expansion(text: str, name: str, span: tuple[float, float], period: float, log: Log | None) -> Expansion:
    """Read a user's words for an expansion, given what is known of the column, such as its natural `period`."""
    kind, _, arguments = text.lower().partition(":")
    try:
        numbers = [float(part) for part in arguments.split(",")] if arguments else []
    except ValueError:
        numbers = [math.nan]
    where = f"{quoted(text)} for column {quoted(name)}"
    match kind.strip(), numbers if all(map(math.isfinite, numbers)) else None:
        case "log", []:
            if log is None:
                raise ValueError(f"{where} needs numbers of at least 0, some of them above 0.")
            return log
        case "legendre", [degree]:
            return Legendre(_size(degree, where), *span)
        case "trigonometric", [degree]:
            return Trigonometric(_size(degree, where), period)
        case "trigonometric", [degree, stated] if stated > 0:
            return Trigonometric(_size(degree, where), stated)
        case "bins", [count]:
            return Bins(tuple(np.linspace(*span, _size(count, where) + 1).tolist()))
        case "bins", [_, *rest] if all(low < high for low, high in pairwise(numbers)):
            _size(len(rest), where)
            return Bins(tuple(numbers))
    raise ValueError(
        f"{where} is not an expansion; write log, legendre:DEGREE, trigonometric:DEGREE[,PERIOD], "
        "bins:COUNT, or bins: with rising edges such as bins:0,1,2."
    )


def _size(number: float, where: str) -> int:
    if number != int(number) or not 1 <= number <= MAX_EXPANSION:
        raise ValueError(f"{where} needs a whole number of terms from 1 to the limit of {MAX_EXPANSION:,}.")
    return int(number)
