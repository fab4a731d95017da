"""An additive model's terms side by side: from local functions, where rows are sparse, to modes, where priors are."""

from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from shrinkage.arrays import Floats
from shrinkage.designs.block import Block
from shrinkage.designs.source import add_each
from shrinkage.features.smooths import Smooth, local_form
from shrinkage.features.splines import Local
from shrinkage.features.terms import dense_column
from shrinkage.runtime.threads import parallel_map, spans
from shrinkage.solvers.additive.basis_rows import BasisRows
from shrinkage.solvers.ridge.variance_components import Components

# A category with more levels than this is eliminated by its Schur complement, if it is the largest.
WORTH_ELIMINATING = 60
# Entries of the local bases that are held at once for rows that are not kept.
HELD_ENTRIES = 2_000_000
# With fewer functions than this for each term, the basis is held dense, up to so many numbers.
FULL, HELD_DENSE = 14, 20_000_000


def column_of(block: Block, column: int) -> Floats:
    """Column −1 stands for the rows' groups."""
    return np.asarray(block.keys, np.float64) if column < 0 else dense_column(block.X, column)


class AdditiveDesign:
    def __init__(self, smooths: Sequence[Smooth]) -> None:
        plain = [smooth for smooth in smooths if smooth.rotation is None and smooth.size > WORTH_ELIMINATING]
        largest = max(plain, key=lambda smooth: smooth.size, default=None)
        self.smooths = sorted(smooths, key=lambda smooth: smooth is largest)
        self.dense = 1 + len(smooths) - (largest is not None)  # terms, with the intercept
        self.functions = _slices([1, *(smooth.size for smooth in self.smooths)])
        self.modes = _slices([1, *(smooth.components.shape[1] for smooth in self.smooths)])
        self.strengths = _slices([len(smooth.components) for smooth in self.smooths])
        self._rotations = [None, *(smooth.rotation for smooth in self.smooths)]

    @cached_property
    def components(self) -> Components:
        matrix = sp.block_diag([np.zeros((0, 1)), *(smooth.components for smooth in self.smooths)], format="csr")
        return Components(sp.csr_array(matrix), np.arange(matrix.shape[1]) == 0)

    def to_functions(self, values: Floats) -> Floats:
        """Coefficients along the last axis."""
        parts = zip(self.modes, self._rotations, strict=True)
        return np.concatenate([values[..., s] if T is None else values[..., s] @ T.T for s, T in parts], axis=-1)

    def to_modes(self, values: Floats) -> Floats:
        """Products with the functions, likewise."""
        parts = zip(self.functions, self._rotations, strict=True)
        return np.concatenate([values[..., s] if T is None else values[..., s] @ T for s, T in parts], axis=-1)

    def times(self, rows: BasisRows, coefs: Floats) -> Floats:
        """From (outputs, modes) to (outputs, rows)."""
        return rows.times(self.to_functions(coefs)) if rows.modes is None else coefs @ rows.modes

    def gram(self, rows: BasisRows, weights: Floats) -> tuple[Floats, Floats]:
        """Of the modes: the dense terms' rows, and the diagonal of the rest."""
        if rows.modes is None:
            gram, diagonal = rows.gram(weights, self.dense)
            return self._both_sides(gram, to_modes=True), diagonal
        scaled = rows.modes.compress(weights > 0, axis=1)
        scaled *= np.sqrt(weights[weights > 0])
        return scaled @ scaled.T, np.empty(0)

    def quadratic_forms(self, rows: BasisRows, covariance: Floats, diagonal: Floats) -> Floats:
        """Each row's xᵀCx, for a covariance laid out as `gram` is."""
        if rows.modes is None:
            return rows.quadratic_forms(self._both_sides(covariance, to_modes=False), diagonal, self.dense)
        used = np.flatnonzero(covariance.diagonal())  # Most modes have been shrunk to nothing.
        modes = rows.modes[used]
        return np.asarray(np.einsum("mi,mi->i", covariance[np.ix_(used, used)] @ modes, modes))

    def _both_sides(self, matrix: Floats, *, to_modes: bool) -> Floats:
        """A Gram matrix to modes, or a covariance to functions. It has rows for the dense terms only.

        Blocks below the diagonal are not read.
        """
        old, new = (self.functions, self.modes) if to_modes else (self.modes, self.functions)
        changes = [T if T is None or to_modes else T.T for T in self._rotations]
        height = new[self.dense - 1].stop
        half, changed = np.empty((height, matrix.shape[1])), np.empty((height, new[-1].stop))
        for before, after, T in zip(old[: self.dense], new, changes, strict=False):
            band = matrix[before, before.start :]
            half[after, before.start :] = band if T is None else T.T @ band
        for before, after, T in zip(old, new, changes, strict=True):
            band = half[: after.stop, before]
            changed[: after.stop, after] = band if T is None else band @ T
            if after.start < height:
                changed[after, : after.start] = changed[: after.start, after].T
        return changed

    def rows(self, block: Block, known: dict[Any, Local] | None = None) -> BasisRows:
        """`known` keeps the terms' local forms for the next design on the same rows."""
        known = {} if known is None else known

        def local(smooth: Smooth) -> Local:
            return local_form(smooth.bases, [column_of(block, basis.column) for basis in smooth.bases])

        new = [smooth for smooth in self.smooths if smooth.bases not in known]
        known.update(zip((s.bases for s in new), parallel_map(local, new, 500 * block.n_rows * len(new)), strict=True))
        rows = BasisRows([known[s.bases] for s in self.smooths], [s.size for s in self.smooths], block.n_rows)
        most = min(FULL * len(self.smooths), HELD_DENSE / max(block.n_rows, 1))
        if self.dense == len(self.functions) and self.functions[-1].stop < most:
            rows.modes = np.concatenate([self._modes_of_term(rows, k) for k in range(self.dense)])
        return rows

    def _modes_of_term(self, rows: BasisRows, k: int) -> Floats:
        own, rotation = self.modes[k], self._rotations[k]
        coefs = np.zeros((own.stop - own.start, self.functions[-1].stop))
        coefs[:, self.functions[k]] = np.eye(len(coefs)) if rotation is None else rotation.T
        return rows.times(coefs, slice(k, k + 1))

    def over(self, block: Block, function: Callable[[Block, BasisRows], list[Any]]) -> list[Any]:
        """The sums of `function` over pieces of a block."""
        pieces = spans(block.n_rows, -(-block.n_rows * len(self.functions) // HELD_ENTRIES))
        parts = (block.subset(np.arange(piece.start, piece.stop)) for piece in pieces) if len(pieces) > 1 else [block]
        return reduce(add_each, (function(part, self.rows(part)) for part in parts))


def _slices(sizes: Sequence[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(np.cumsum([0, *sizes]).tolist())]
