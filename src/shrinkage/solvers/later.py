"""Results that need a factorization which the fit did without. They wait to be read, with a copy of the rows."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

from shrinkage.designs.design import Design
from shrinkage.designs.rowset import RowSet, rowsets_of
from shrinkage.designs.source import Memory, make_block
from shrinkage.runtime.threads import interruptible

T = TypeVar("T")


class Later(Generic[T]):
    """`function` of a row set in memory, called once if ever."""

    def __init__(self, rowset: RowSet, function: Callable[[RowSet], T]) -> None:
        block, intercept = rowset.source.block, rowset.intercept
        assert block is not None
        own = make_block(block.X.copy(), block.Y.copy(), rowset.selection.weights(block), block.positions, block.keys)
        source = Memory(own, rowset.source.shape)

        def find() -> T:
            return function(rowsets_of(Design(source), np.ones((1, 1)), intercept=intercept)[0])

        self._get: Callable[[], T] = lambda: interruptible(find, source.shape.bulk)

    def get(self) -> T:
        value = self._get()
        self._get = lambda: value  # which frees the rows
        return value

    def __reduce__(self) -> tuple[Any, tuple[T]]:
        """A pickle holds the result, never the rows."""
        return known, (self.get(),)


def known(value: T | Later[T]) -> T:
    return value.get() if isinstance(value, Later) else value
