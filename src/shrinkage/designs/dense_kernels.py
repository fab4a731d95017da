"""Compiled loops for `DenseBlock`. X arrives as a flat vector whose entry (i, j) is at i·down + j·across.

Working copies keep X's own order, since transposing costs more than anything else done to them here.
"""

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask, Matrix
from shrinkage.designs.summary import mirror
from shrinkage.lanes import CACHE_LINE, LANES
from shrinkage.native import LOWER, PLAIN, TRANSPOSED, blas, helper, kernel
from shrinkage.tiles import TILE_LINES, TILE_ROWS, add_tile

# The inner dimension of each symmetric product: BLAS's own panel depth.
DEPTH = 384
# Row-major data is multiplied so many rows at a time, into so many sums, and fetched so many tiles ahead.
STREAMS, BAND, AHEAD = 32, 40_000, 4


@helper
def _adjacent(indices: Indices, step: int) -> bool:
    adjacent = step == 1 and len(indices) > 0
    for k in range(1, len(indices)):
        adjacent &= indices[k] == indices[0] + k
    return adjacent


@helper
def _pick(line: Matrix, step: int, indices: Indices, adjacent: bool, out: Floats) -> None:
    """Some entries of one row or one column."""
    if adjacent:
        run = line[indices[0] :]
        for k in range(len(indices)):
            out[k] = run[k]
    else:
        for k in range(len(indices)):
            out[k] = line[np.uint64(indices[k] * step)]


@helper
def _take_into(
    flat: Matrix, down: int, across: int, rows: Indices, columns: Indices, shift: Floats, out: Floats
) -> None:
    """(X − shift[0] − shift[1]) · shift[2], transposed if X is column-major."""
    high, low, scale = shift[0], shift[1], shift[2]
    if across > down:
        adjacent = _adjacent(rows, down)
        for j in range(len(columns)):
            line, a, b, c = out[j], high[j], low[j], scale[j]
            _pick(flat[columns[j] * across :], down, rows, adjacent, line)
            for i in range(len(rows)):
                line[i] = ((line[i] - a) - b) * c
    else:
        adjacent = _adjacent(columns, across)
        for i in range(len(rows)):
            line = out[i]
            _pick(flat[rows[i] * down :], across, columns, adjacent, line)
            for j in range(len(columns)):
                line[j] = ((line[j] - high[j]) - low[j]) * scale[j]


@kernel
def take(flat: Matrix, down: int, across: int, rows: Indices, columns: Indices, centre: Floats) -> Floats:
    """Centred entries, transposed if X is column-major."""
    out = np.empty((len(columns), len(rows)) if across > down else (len(rows), len(columns)))
    shift = np.empty((3, len(columns)))
    for k, j in enumerate(columns):
        shift[0, k], shift[1, k], shift[2, k] = centre[0, j], centre[1, j], 1.0
    _take_into(flat, down, across, rows, columns, shift, out)
    return out


@kernel
def copy_columns(flat: Matrix, down: int, across: int, columns: Indices, out: Floats) -> None:
    """One column in each row of `out`. Row-major data is read as a few streams at a time."""
    n = out.shape[1]
    tile = max(n, 1) if across > down else LANES
    for first in range(0, n, tile):
        for k in range(len(columns)):
            source, target = flat[first * down + columns[k] * across :], out[k, first : first + tile]
            for i in range(len(target)):
                target[i] = source[np.uint64(i * down)]


@kernel
def centre_columns(store: Floats, slots: Indices, columns: Indices, centre: Floats, root: Floats, first: int) -> Floats:
    out = np.empty((len(columns), len(root)))
    for k, j in enumerate(columns):
        source, target, high, low = store[slots[j], first:], out[k], centre[0, j], centre[1, j]
        for i in range(len(root)):
            target[i] = ((source[i] - high) - low) * root[i]
    return out


@kernel
def row_products(
    flat: Matrix, down: int, across: int, rows: Indices, columns: Indices, centre: Floats, scales: Floats, stop: Mask
) -> Floats:
    n, by_column = len(rows), across > down
    products, shift = np.zeros((n, n)), np.empty((3, DEPTH))
    panel = np.empty((DEPTH, n) if by_column else (n, DEPTH))
    for first in range(0, len(columns), DEPTH):
        some = columns[first : first + DEPTH]
        for k, j in enumerate(some):
            shift[0, k], shift[1, k], shift[2, k] = centre[0, j], centre[1, j], scales[j]
        _take_into(flat, down, across, rows, some, shift, panel)
        order = PLAIN if by_column else TRANSPOSED
        blas("dsyrk", (LOWER, order, n, len(some), 1.0, panel, panel.shape[1], 1.0, products, n))
        if stop[0]:
            break
    mirror(products)
    return products


@kernel
def correlate(
    flat: Matrix, down: int, across: int, first: int, end: int, lanes: Matrix, sizes: Floats, out: Floats
) -> None:
    """out[k, first:end] = sizes[k] · lanes[:, k] @ X[:, first:end], in X's own precision."""
    (n, stride), count, line = lanes.shape, len(out), CACHE_LINE // lanes.itemsize
    wide, by_column = TILE_LINES * line, across > down
    width = 8 * TILE_ROWS if by_column else min(BAND // count, end - first) // wide * wide + wide
    sums = np.empty(width * stride, lanes.dtype)
    for band in range(first, end, width):
        size = min(width, end - band)
        for place in range(len(sums)):
            sums[place] = 0
        if by_column:  # A few whole columns at a time, with the residuals side by side in registers.
            for j in range(0, size, TILE_ROWS):
                columns = flat, (band + j) * across, across, down
                coming = flat, (band + j + TILE_ROWS) * across, TILE_ROWS
                for k in range(0, count, wide):
                    shape = size - j, min(wide, stride - k), n
                    add_tile(columns, (lanes, k, stride, line), (sums, j * stride + k, stride), coming, shape)
        else:  # A few rows at a time, each read as a stream.
            for top in range(0, n, STREAMS):
                for j in range(0, size, wide):
                    rows = flat, top * down + band + j, down, line
                    coming = flat, rows[1] + AHEAD * wide, down
                    for k in range(0, count, TILE_ROWS):
                        shape = count - k, min(wide, size - j), min(STREAMS, n - top)
                        add_tile(
                            (lanes, top * stride + k, 1, stride), rows, (sums, k * width + j, width), coming, shape
                        )
        for k in range(count):
            start, step = (k, stride) if by_column else (k * width, 1)
            target = out[k, band:]
            for j in range(size):
                target[j] = sizes[k] * sums[np.uint64(start + j * step)]
