"""Rows reduced to their moments and a root of their cross-products: all that a quadratic fit needs, and mergeable."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.designs.design import Design
from shrinkage.designs.rowset import RowSet, rowsets_of
from shrinkage.designs.source import Shape, Source
from shrinkage.designs.summary import CellSummaries


@dataclass(frozen=True)
class Condensed:
    weight: float
    rows: int
    centre: Floats  # (2, d + t): the mean and its remainder
    factor: Floats  # factorᵀ·factor holds the centred cross-products of [X Y]

    @classmethod
    def of(cls, rowset: RowSet) -> "Condensed":
        rowset = rowset.with_intercept(True)
        factor = rowset.quick_factor
        moments = rowset.moments
        return cls(moments.weight, moments.rows, moments.centre, rowset.factor() if factor is None else factor)


class _Forgotten(Source):
    def __init__(self, shape: Shape) -> None:
        self.shape = shape

    def reduce(self, function: Callable[[Any], Any], merge: Callable[[Any, Any], Any]) -> Any:
        raise RuntimeError("Condensed rows cannot be read again.")


def rowset_of(parts: Sequence[Condensed], shape: Shape, *, intercept: bool) -> RowSet:
    """All the parts' rows, as a row set that has moments and a factor but no cross-products."""
    squares = np.array([(part.factor**2).sum(axis=0) for part in parts])
    totals, means = np.array([[p.weight, p.rows] for p in parts], float), np.array([p.centre for p in parts])
    summaries = CellSummaries(totals, means, squares, np.zeros((len(parts), 0, squares.shape[1])))
    source = _Forgotten(replace(shape, rows=sum(part.rows for part in parts)))
    design = Design.of_factors(source, summaries, [p.factor for p in parts])
    return rowsets_of(design, np.ones((1, len(parts))), intercept=intercept)[0]
