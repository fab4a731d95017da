"""Local bases of one column: B-splines, and indicators of levels. A row touches at most four of their functions."""

from typing import Literal, NamedTuple, TypeAlias

import msgspec
import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.runtime.compiler import kernel

WIDTH = 4  # the functions that a cubic spline, or a product of two linear ones, has at a point


class Local(NamedTuple):
    """Row i has values[i, k] for function first[i] + steps[k], and zero for the others."""

    first: Indices
    values: Floats  # (rows, WIDTH)
    steps: Indices  # up to WIDTH of them


class Spline(msgspec.Struct, frozen=True, tag="spline", tag_field="kind", forbid_unknown_fields=True):
    """It is level beyond `low` and `high`. With a `period`, it takes x modulo that."""

    column: int
    knots: tuple[float, ...]  # rising, with `degree` more beyond each end
    degree: int
    fill: float  # stands for a missing cell
    period: float | None = None

    @property
    def size(self) -> int:
        return len(self.knots) - self.degree - 1

    @property
    def low(self) -> float:
        return self.knots[self.degree]

    @property
    def high(self) -> float:
        return self.knots[-self.degree - 1]

    def local(self, x: Floats) -> Local:
        first, values = np.empty(len(x), np.intp), np.zeros((len(x), WIDTH))
        x = np.array(x if self.period is None else x % self.period, np.float64)
        _de_boor(x, np.array(self.knots), self.degree, self.fill, first, values)
        return Local(first, values, np.arange(self.degree + 1))

    def line(self) -> Floats:
        """The coefficients that give x − low: the Greville abscissae."""
        inner = np.array(self.knots[1:-1]) - self.low
        return np.convolve(inner, np.ones(self.degree) / self.degree, "valid")


class Levels(msgspec.Struct, frozen=True, tag="levels", tag_field="kind", forbid_unknown_fields=True):
    """One indicator for each of the sorted `values`. Any other value has none."""

    column: int
    values: tuple[float, ...]
    of: Literal["value", "weekday", "missing"] = "value"  # Monday is 0, and a missing cell 1

    @property
    def size(self) -> int:
        return len(self.values)

    def local(self, x: Floats) -> Local:
        x, known = level_of(x, self.of), np.array(self.values)
        first, values = np.searchsorted(known, x).clip(max=self.size - 1), np.zeros((len(x), WIDTH))
        values[:, 0] = known[first] == x
        return Local(first, values, np.arange(1))


Basis: TypeAlias = Spline | Levels


def level_of(x: Floats, of: str) -> Floats:
    """A date counts days from Thursday, 1 January 1970."""
    return np.floor(x + 3) % 7 if of == "weekday" else np.isnan(x).astype(np.float64) if of == "missing" else x


def product(first: Local, second: Local, second_size: int) -> Local:
    """The tensor product, row-major."""
    a, b = len(first.steps), len(second.steps)
    values = np.zeros(first.values.shape)
    for k in range(a * b):
        np.multiply(first.values[:, k // b], second.values[:, k % b], out=values[:, k])
    return Local(
        first.first * second_size + second.first, values, np.add.outer(first.steps * second_size, second.steps).ravel()
    )


@kernel
def _de_boor(x: Floats, knots: Floats, degree: int, fill: float, first: Indices, values: Floats) -> None:
    last = len(knots) - degree - 2
    for i in range(len(x)):
        point, row = min(max(fill if np.isnan(x[i]) else x[i], knots[degree]), knots[last + 1]), values[i]
        span, count = degree, last - degree + 1
        while count > 1:  # A search without branches, since the rows come in no order.
            half = count // 2
            span += half * (knots[span + half] <= point)
            count -= half
        first[i], row[0] = span - degree, 1.0
        for order in range(1, degree + 1):
            carried = 0.0
            for k in range(order):
                right, left = knots[span + k + 1] - point, point - knots[span + k + 1 - order]
                share = row[k] / (right + left)
                row[k], carried = carried + right * share, left * share
            row[order] = carried
