"""Kernels mean what their Python source means, where the library lowers it in its own way."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from shrinkage.runtime.compiler import compact, kernel


def extremes(a, b):
    return min(a, b), max(a, b), min(a, 0), max(b, a, 1)


def allocations(n, like):
    return np.zeros(n), np.zeros((n, 2), np.intp), np.zeros((1, n, n), like.dtype), np.empty((n, 3), np.bool_).shape


def entries(table, flags, i, j):
    table[i, j] += table[-1, np.uint64(1)] * 2.5
    table[j, -2] = flags[i]
    flags[j] = table[i, j]
    table[0] = table[i][j]
    return table[i, j], flags[-1]


def test_least_and_greatest():
    compiled, numbers = kernel(extremes), (-np.inf, -1.5, 0.0, 2.0, np.nan)
    for pair in [*itertools.product(numbers, numbers), (3, -4), (3, 2.5), (np.uint8(200), np.int8(-1)), (True, False)]:
        assert_array_equal(compiled(*pair), extremes(*pair))


@pytest.mark.parametrize("n", [0, 5])
def test_new_arrays(n):
    like = np.ones(1, np.float32)
    for ours, theirs in zip(kernel(allocations)(n, like), allocations(n, like), strict=True):
        assert_array_equal(ours, theirs, strict=True)
    with pytest.raises(ValueError, match="negative dimensions"):
        kernel(allocations)(-1, like)


@pytest.mark.parametrize("decorator", [kernel, compact])
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, lambda a: a[::-1, ::2]], ids=list("CFA"))
def test_entries_are_read_and_written(decorator, layout):
    compiled = decorator(entries)
    for i, j in (1, 2), (-1, 0), (2, -3):
        ours, theirs = ((layout(np.arange(32, dtype=np.float32).reshape(4, 8)), np.arange(4) > 1) for _ in range(2))
        assert compiled(*ours, i, j) == entries(*theirs, i, j)
        for pair in zip(ours, theirs, strict=True):
            assert_array_equal(*pair)
