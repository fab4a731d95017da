"""Compiled loops for `DenseBlock`. X arrives as a flat vector whose entry (i, j) is at i·down + j·across.

Working copies keep X's own order, since transposing costs more than anything else done to them here.
"""

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask, Matrix
from shrinkage.designs.strips import add_products
from shrinkage.designs.summary import mirror
from shrinkage.runtime.blas import LOWER, PLAIN, TRANSPOSED, blas
from shrinkage.runtime.compiler import ZERO, compact, helper, kernel
from shrinkage.runtime.lanes import CACHE_LINE, LANES, gathered, load_vector, prefetch, store_vector
from shrinkage.runtime.tiles import AHEAD, STREAMS, TILE_ROWS, TILE_VECTORS, add_tile

# The inner dimension of each symmetric product: BLAS's own panel depth.
DEPTH = 384
# Sums that are kept while row-major data passes by: they stay in cache.
SUMS = 40_000
# Terms that are added up apart, so that the rounding of a long sum stays small.
RUN = 512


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
def take(
    flat: Matrix, down: int, across: int, places: Indices, rows: Indices, columns: Indices, centre: Floats
) -> Floats:
    """Centred entries of `columns`, which are stored at `places`. They come transposed if X is column-major."""
    out = np.empty((len(columns), len(rows)) if across > down else (len(rows), len(columns)))
    shift = np.empty((3, len(columns)))
    for k, j in enumerate(columns):
        shift[0, k], shift[1, k], shift[2, k] = centre[0, j], centre[1, j], 1.0
    _take_into(flat, down, across, rows, places, shift, out)
    return out


@kernel
def copy_columns(flat: Matrix, down: int, across: int, columns: Indices, out: Floats) -> None:
    """out[k, i] = X[i, columns[k]]. Row-major X is read as a few streams at a time."""
    n = out.shape[1]
    height = n if across > down else LANES
    for first in range(0, n, height):
        for k in range(len(columns)):
            source, target = flat[first * down + columns[k] * across :], out[k, first : first + height]
            for i in range(len(target)):
                target[i] = source[np.uint64(i * down)]


@compact
def cross(
    flat: Matrix,
    down: int,
    across: int,
    places: Indices,
    rows: Indices,
    columns: Indices,
    centre: Floats,
    Y: Floats,
    weights: Floats,
    strips: Floats,
    out: Floats,
    stop: Mask,
) -> None:
    """Add the weighted, centred products of the last len(out) of `columns` with all of them and then with Y."""
    size, targets, count = len(columns), Y.shape[1], -(-out.shape[1] // LANES)
    room, d = len(strips) // (count * LANES), centre.shape[1] - targets
    starts, shift, roots = np.empty((count + 1) * LANES, np.intp), np.empty((2, count * LANES)), np.empty(room)
    for k in range(len(starts)):
        starts[k] = places[min(k, size - 1)] * across
    for k in range(count * LANES):
        shift[0, k], shift[1, k] = centre[0, columns[min(k, size - 1)]], centre[1, columns[min(k, size - 1)]]
    for first in range(0, len(rows), room):
        some = rows[first : first + room]
        for slot, i in enumerate(some):
            roots[slot] = np.sqrt(weights[i])
        for left in range(0, count * LANES, LANES):
            where, high, low = load_vector(starts, left), load_vector(shift[0], left), load_vector(shift[1], left)
            for slot, i in enumerate(some):
                prefetch(flat, starts[left + LANES + slot % LANES] + i * down)
                centred = (gathered(flat, i * down, where) - high) - low
                store_vector(strips, left * room + slot * LANES, centred * roots[slot])
        for t in range(targets):
            into = strips[(size + t) // LANES * room * LANES + (size + t) % LANES :]
            for slot, i in enumerate(some):
                into[slot * LANES] = ((Y[i, t] - centre[0, d + t]) - centre[1, d + t]) * roots[slot]
        add_products(strips, room, ZERO, len(some), size - len(out), out, stop)
    mirror(out, size - len(out))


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
    mirror(products, ZERO)
    return products


@compact
def correlate(
    flat: Matrix, down: int, across: int, first: int, end: int, lanes: Matrix, sizes: Floats, out: Floats
) -> None:
    """out[k, first:end] = sizes[k] · lanes[:, k] @ X[:, first:end], in X's own precision."""
    (n, stride), count, line = lanes.shape, len(out), CACHE_LINE // lanes.itemsize
    wide, by_column = TILE_VECTORS * line, across > down
    width = 8 * TILE_ROWS if by_column else min(SUMS // count, end - first) // wide * wide + wide
    sums = np.empty(width * stride, lanes.dtype)
    for band in range(first, end, width):
        size = min(width, end - band)
        for place in range(len(sums)):
            sums[place] = 0
        if by_column:  # A few whole columns at a time, with the residuals side by side in registers.
            for j in range(0, size, TILE_ROWS):
                for top in range(0, n, RUN):
                    columns = flat, (band + j) * across + top * down, across, down
                    coming = flat, (band + j + TILE_ROWS) * across + top * TILE_ROWS, TILE_ROWS
                    for k in range(0, count, wide):
                        residuals = lanes, top * stride + k, stride, line
                        shape = size - j, min(wide, stride - k), min(RUN, n - top)
                        add_tile(columns, residuals, (sums, j * stride + k, stride), coming, shape)
        else:  # A few rows at a time, each read as a stream.
            for top in range(0, n, STREAMS):
                for j in range(0, size, wide):
                    rows = flat, top * down + band + j, down, line
                    coming = flat, rows[1] + AHEAD * line // LANES, down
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
