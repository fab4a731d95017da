"""Checks on the values of targets and weights, made block by block wherever the blocks live."""

from typing import Any

import numpy as np

from shrinkage.arrays import Floats, Indices, Matrix
from shrinkage.designs.block import Block
from shrinkage.designs.design import describe_non_finite
from shrinkage.designs.source import make_block

# What the kernels read in place. Anything else is converted first.
_NATIVE = {np.dtype(code) for code in "?bBhHiIlLqQfd"}


def checked_block(
    X: Matrix, y: Any, weights: Any, keys: Any, start: int, names: tuple[str, ...] | None = None, offset: Any = None
) -> Block:
    """Rows from `start` on. X itself is checked by the first summary, which has to read it anyway."""
    n = X.shape[0]
    positions = np.arange(start, start + n)
    Y = np.array(y, np.float64, order="C")
    Y = Y[:, None] if Y.ndim == 1 else Y
    _require_finite("y", Y, positions)
    ours = np.ones(n) if weights is None else np.array(weights, np.float64)
    block = make_block(X if X.dtype in _NATIVE else X.astype(np.float64), Y, ours, positions, keys)
    if weights is not None and n:
        _require_finite("sample_weight", ours, positions)
        if (least := ours.min()) < 0:
            raise ValueError(
                f"sample_weight is negative ({least:g}) in row {positions[ours.argmin()]} (counting from 0)."
            )
        if least == 0 and (found := block.subset(np.flatnonzero(ours == 0)).first_non_finite()):
            raise ValueError(describe_non_finite(found, names))  # Summaries skip these rows.
    if offset is not None:
        block.offset = np.array(offset, np.float64).reshape(n, -1)
        _require_finite("offset", block.offset, positions)
    return block


def _require_finite(name: str, values: Floats, positions: Indices) -> None:
    if not np.isfinite(values).all():
        where = tuple(np.argwhere(~np.isfinite(values))[0])
        what = "NaN" if np.isnan(values[where]) else "infinity"
        raise ValueError(f"{name} contains {what} in row {positions[where[0]]} (counting from 0).")
