"""Some rows in the local bases of an additive model's terms, and their products."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shrinkage.arrays import Floats, Indices, Matrix
from shrinkage.features.splines import WIDTH, Local
from shrinkage.runtime.compiler import kernel
from shrinkage.runtime.threads import parallel_map

# Rows in one visit of a pair of terms, whose block of products then stays in cache.
RUN = 4096
ENTRY_COST = 10  # one scattered multiply-add, counted in BLAS's


class BasisRows:
    """The intercept is function 0, and the terms follow it in order."""

    modes: Floats | None = None  # (modes, rows), where the bases are so small that BLAS on this is quicker

    def __init__(self, locals_: Sequence[Local], sizes: Sequence[int], rows: int) -> None:
        constant = Local(np.zeros(rows, np.intp), np.eye(1, WIDTH).repeat(rows, axis=0), np.arange(1))
        parts, self.starts = [constant, *locals_], np.cumsum([0, 1, *sizes])
        self.first = np.array([part.first + start for part, start in zip(parts, self.starts, strict=False)], np.uint32)
        self.values = np.array([part.values for part in parts])
        self.widths = np.array([len(part.steps) for part in parts])
        self.steps = np.array([np.pad(part.steps, (0, WIDTH - len(part.steps))) for part in parts], np.uint32)
        self._work = ENTRY_COST * rows * int(self.widths.sum()) ** 2 / 2

    def times(self, coefs: Floats, terms: slice = slice(None)) -> Floats:
        """From (outputs, functions) to (outputs, rows)."""
        out = np.zeros((len(coefs), self.first.shape[1]))
        for row, total in zip(np.ascontiguousarray(coefs), out, strict=True):
            _times(self.first[terms], self.values[terms], self.steps[terms], row, total)
        return out

    def transposed_times(self, residuals: Floats) -> Floats:
        out = np.zeros(self.starts[-1])
        _transposed_times(self.first, self.values, self.steps, np.ascontiguousarray(residuals), out)
        return out

    def gram(self, weights: Floats, dense: int) -> tuple[Floats, Floats]:
        """The products of the first `dense` terms, the intercept among them, with those from there on; and the
        diagonal of the rest."""
        size, weights = self.starts[dense], np.ascontiguousarray(weights)
        gram = np.zeros((size, self.starts[-1]))
        parallel_map(lambda term: _gram(*self._arrays, term, weights, gram), range(dense), self._work)
        return gram, self.transposed_times(weights)[size:]

    def quadratic_forms(self, matrix: Floats, diagonal: Floats, dense: int) -> Floats:
        """Each row's bᵀMb, for a matrix laid out as `gram` gives it."""
        parts = parallel_map(lambda term: _forms(*self._arrays, term, matrix), range(dense), self._work)
        return np.asarray(
            sum(parts) + self.times(np.append(np.zeros(len(matrix)), diagonal)[None], slice(dense, None))[0]
        )

    @property
    def _arrays(self) -> tuple[Any, Floats, Any, Indices]:
        return self.first, self.values, self.steps, self.widths


@kernel
def _times(first: Matrix, values: Floats, steps: Matrix, coefs: Floats, out: Floats) -> None:
    for term in range(len(first)):
        for i in range(len(out)):
            total = 0.0
            for k in range(WIDTH):
                total += values[term, i, k] * coefs[first[term, i] + steps[term, k]]
            out[i] += total


@kernel
def _transposed_times(first: Matrix, values: Floats, steps: Matrix, residuals: Floats, out: Floats) -> None:
    for term in range(len(first)):
        for i in range(len(residuals)):
            for k in range(WIDTH):
                out[first[term, i] + steps[term, k]] += values[term, i, k] * residuals[i]


@kernel
def _gram(first: Matrix, values: Floats, steps: Matrix, widths: Indices, a: int, weights: Floats, out: Floats) -> None:
    """Term a's rows of the Gram matrix, from its own block rightward."""
    flat, stride = out.ravel(), np.uint64(out.shape[1])
    for top in range(0, len(weights), RUN):
        for b in range(a, len(first)):
            p, q, r = np.uint64(steps[b, 1]), np.uint64(steps[b, 2]), np.uint64(steps[b, 3])
            for k in range(widths[a]):
                down, wide = np.uint64(steps[a, k]), widths[b] > 1
                for i in range(np.uint64(top), np.uint64(min(top + RUN, len(weights)))):
                    at, height = (first[a, i] + down) * stride + first[b, i], weights[i] * values[a, i, k]
                    flat[at] += height * values[b, i, 0]
                    if wide:
                        flat[at + p] += height * values[b, i, 1]
                        flat[at + q] += height * values[b, i, 2]
                        flat[at + r] += height * values[b, i, 3]


@kernel
def _forms(first: Matrix, values: Floats, steps: Matrix, widths: Indices, a: int, matrix: Floats) -> Floats:
    flat, stride, out = matrix.ravel(), np.uint64(matrix.shape[1]), np.zeros(first.shape[1])
    for top in range(0, len(out), RUN):
        for b in range(a, len(first)):
            p, q, r, both = np.uint64(steps[b, 1]), np.uint64(steps[b, 2]), np.uint64(steps[b, 3]), 1.0 + (b > a)
            for k in range(widths[a]):
                down = np.uint64(steps[a, k])
                for i in range(np.uint64(top), np.uint64(min(top + RUN, len(out)))):
                    at = (first[a, i] + down) * stride + first[b, i]
                    total = flat[at] * values[b, i, 0] + flat[at + p] * values[b, i, 1]
                    total += flat[at + q] * values[b, i, 2] + flat[at + r] * values[b, i, 3]
                    out[i] += both * values[a, i, k] * total
    return out
