"""The incumbents: the best subset so far of each size, which every search shares. Greedy swaps improve them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from shrinkage.arrays import Floats, Indices
from shrinkage.runtime.arithmetic import dot
from shrinkage.runtime.compiler import kernel

# Residual norms this close, relative to the target's norm, differ by rounding alone and count as tied.
# Otherwise an exact fit would send the search through every one of its supersets.
TIE = 1e-13


@dataclass(frozen=True)
class Records:
    """The problem, and the arrays that searches update in place."""

    vectors: Floats  # (d + 1) × m: one row per column, then the target, none longer than 1
    noise: Floats  # per column, the norm that counts as zero
    best: Indices  # best[size, :size] are the columns
    rss: Floats  # per size; infinite until a subset is found
    bar: Floats  # per size, the residual sum of squares to beat; 0 once the size is proven

    def offer(self, subset: Indices) -> bool:
        """Record the subset if it beats the bar of its size, and say whether it did."""
        before = self.rss[len(subset)]
        offer(subset, len(subset), self.vectors, self.noise, self.best, self.rss, self.bar)
        return bool(self.rss[len(subset)] < before)

    def extend_to_larger_sizes(self) -> None:
        """Where ties or a time limit left a record worse than the one before it, extend that one."""
        for size in range(1, np.isfinite(self.rss).sum()):
            if self.rss[size] > self.rss[size - 1]:
                smaller = self.best[size - 1, : size - 1]
                subset = np.append(smaller, np.setdiff1d(self.best[size, :size], smaller)[0])
                self.best[size, :size], self.rss[size] = subset, self.rss[size - 1]
                bar = np.full_like(self.bar, self.rss[size])
                offer(subset, size, self.vectors, self.noise, self.best, self.rss, bar)
                np.minimum(self.bar, bar, out=self.bar, where=np.arange(len(bar)) >= size)

    def swap_columns(self, size: int) -> Iterator[None]:
        """Make the best exchange of one column for another until none helps, pausing after each."""
        X, y = self.vectors[:-1], self.vectors[-1]
        while self.bar[size] > 0:
            subset = self.best[size, :size].copy()
            basis, triangle = np.linalg.qr(X[subset].T)
            lost = solve_triangular(triangle, basis.T)  # per member, the direction that leaves with it
            lost /= np.linalg.norm(lost, axis=1, keepdims=True)
            left = X - (X @ basis) @ basis.T
            X_lost, y_lost = X @ lost.T, lost @ y  # d × size; size
            squares = np.einsum("ij,ij->i", left, left)[:, None] + X_lost**2
            squares[squares <= self.noise[:, None] ** 2] = np.inf
            gain = ((left @ y)[:, None] + X_lost * y_lost) ** 2 / squares - y_lost**2
            entering, leaving = np.unravel_index(gain.argmax(), gain.shape)
            subset[leaving] = entering
            improved = self.offer(subset)
            yield
            if not improved:
                return


@kernel
def record(subset: Indices, size: int, value: float, best: Indices, rss: Floats, bar: Floats) -> None:
    """Keep subset[:size], whose residual sum of squares is `value`. Larger subsets must beat it too."""
    for i in range(size):
        best[size, i] = subset[i]
    rss[size] = value
    lowered = max(math.sqrt(value) - TIE, 0.0) ** 2
    for larger in range(size, len(bar)):
        bar[larger] = min(bar[larger], lowered)


@kernel
def offer(subset: Indices, size: int, vectors: Floats, noise: Floats, best: Indices, rss: Floats, bar: Floats) -> int:
    """Refit subset[:size] by modified Gram–Schmidt, and record it if it beats the bar. Returns the work done.

    Every record passes here or through the greedy start, so a search's own rounding never reaches the result.
    A subset is rejected if its columns have a combination that is no larger than the noise of one term.
    """
    m = vectors.shape[1]
    work: int = (m + size) * (size + 2) ** 2
    left = np.empty((size + 1, m + size))  # what is left of each vector, then the combination that leaves it
    for i in range(size + 1):
        source = subset[i] if i < size else len(vectors) - 1
        for row in range(m):
            left[i, row] = vectors[source, row]
        for k in range(size):
            left[i, m + k] = noise[source] if k == i else 0.0

    square = 0.0
    for i in range(size + 1):
        square = dot(left[i], left[i], m)
        if i == size:
            break
        for k in range(i + 1):
            if square <= left[i, m + k] ** 2:
                return work
        for later in range(i + 1, size + 1):
            product = dot(left[i], left[later], m) / square
            for row in range(m + i + 1):
                left[later, row] -= product * left[i, row]
    if square < bar[size]:
        record(subset, size, square, best, rss, bar)
    return work
