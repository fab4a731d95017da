"""Sparse data without its empty columns. Hashing leaves most of them empty, and each would cost every fold memory."""

from dataclasses import dataclass, replace

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.source import Memory, Source, make_block

# Empty columns stay, up to this width. It is past every threshold on columns, so grids and pilot fits do not change.
LEAST_WIDTH = 10_000


@dataclass(frozen=True)
class Occupied:
    source: Source  # of the columns that have entries, and a few others
    columns: Indices  # where those are
    width: int  # among so many

    @classmethod
    def of(cls, source: Source) -> "Occupied | None":
        shape, block = source.shape, source.block
        plain = shape.names is None and shape.scales is None
        if block is None or not shape.sparse or shape.columns < 2 * LEAST_WIDTH or not plain:
            return None
        X, used = block.X, np.zeros(shape.columns, bool)
        used[X.indices if X.format == "csr" else np.diff(X.indptr) > 0] = True
        lacking = max(0, LEAST_WIDTH - int(np.count_nonzero(used)))
        used[np.flatnonzero(~used[:LEAST_WIDTH])[:lacking]] = True
        if 2 * len(columns := np.flatnonzero(used)) > shape.columns:  # Too few are empty to pay for the copy.
            return None
        if not np.isfinite(X.data).all():  # The error must name the user's own column.
            return None
        narrow = make_block(X[:, columns], block.Y, block.weights, block.positions, block.keys)
        precision = shape.precision[columns] if isinstance(shape.precision, np.ndarray) else shape.precision
        narrowed = replace(shape, columns=len(columns), precision=precision)
        return cls(Memory(narrow.with_offset(block.offset), narrowed), columns, shape.columns)

    def spread(self, values: Floats) -> Floats:
        """With zeros for the empty columns, along the last axis."""
        return with_zeros(values, self.columns, self.width)


def with_zeros(values: Floats, columns: Indices, width: int) -> Floats:
    """The values at `columns`, along a last axis of this width."""
    wide = np.zeros((*values.shape[:-1], width))
    wide[..., columns] = values
    return wide
