"""Compiled loops for `DenseBlock`. X arrives as a flat vector whose entry (i, j) is at i·down + j·across.

Working copies keep X's own order, since transposing costs more than anything else done to them here.
"""

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask, Matrix
from shrinkage.designs.summary import mirror, move_mean
from shrinkage.native import LOWER, PLAIN, TRANSPOSED, blas, dot, helper, kernel, vectorized

# The inner dimension of each symmetric product: BLAS's own panel depth.
DEPTH = 384
# Columns of row-major data that are centred together: DEPTH rows of them stay in cache.
TILE = 256
# Numbers in a cache line.
LINE = 8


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
    tile = max(n, 1) if across > down else LINE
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


# Means are taken of differences from the first row, which makes a constant column's mean exact and leaves the
# remainder of a large one known. Both helpers leave centred, root-weighted values, and fill `moments` with each
# column's mean, its remainder, and its sum of squares.


@vectorized
def _mean_difference(line: Floats, first: float, shares: Floats) -> float:
    total = 0.0
    for i in range(len(shares)):
        total += shares[i] * _difference(line[i], first)
    return total


@helper
def _difference(a: float, b: float) -> float:
    """Compiled apart, so that a caller which may reorder its sums cannot reorder this."""
    return a - b


@helper
def _centre_column(line: Floats, shares: Floats, roots: Floats, moments: Floats, j: int) -> None:
    first = line[0]
    offset = _mean_difference(line, first, shares)
    high = first + offset
    low = (first - high) + offset
    for i in range(len(roots)):
        line[i] = ((line[i] - high) - low) * roots[i]
    moments[0, j], moments[1, j], moments[2, j] = high, low, dot(line, line, len(roots))


@helper
def _centre_rows(panel: Floats, start: int, end: int, shares: Floats, roots: Floats, moments: Floats, j: int) -> None:
    """Columns start..end of the panel, whose moments go from column j on."""
    width = end - start
    first, high, low, squares = panel[0, start:], moments[0, j:], moments[1, j:], moments[2, j:]
    for k in range(width):
        low[k] = squares[k] = 0.0
    for i in range(len(shares)):
        line, share = panel[i, start:], shares[i]
        for k in range(width):
            low[k] += share * (line[k] - first[k])
    for k in range(width):
        high[k] = first[k] + low[k]
        low[k] += first[k] - high[k]
    for i in range(len(roots)):
        line, root = panel[i, start:], roots[i]
        for k in range(width):
            line[k] = ((line[k] - high[k]) - low[k]) * root
            squares[k] += line[k] * line[k]


@kernel
def accumulate(
    flat: Matrix,
    down: int,
    across: int,
    columns: Indices,
    Y: Floats,
    weights: Floats,
    labels: Indices,
    start: int,
    end: int,
    first_cell: int,
    end_cell: int,
    totals: Floats,
    means: Floats,
    squares: Floats,
    cross: Floats,
    stop: Mask,
) -> None:
    """Add rows start..end to the summaries of cells first_cell..end_cell, a panel of rows at a time."""
    d, height, width, by_column = len(columns), cross.shape[1], squares.shape[1], across > down
    # With no cross-products to form, each column or tile can overwrite the one before.
    depth, kept = min(DEPTH, end - start) + LINE, width if height else 1 if by_column else TILE
    panel = np.empty((kept, depth) if by_column else (depth, kept))
    moments, bridge, shares, roots = np.empty((3, width)), np.empty(width), np.empty(DEPTH), np.empty(DEPTH)
    waiting, count = np.empty((len(totals), DEPTH), np.intp), np.zeros(len(totals), np.intp)

    for step in range(start, end + end_cell - first_cell):  # The steps past `end` flush each cell's last panel.
        cell = labels[step] if step < end else first_cell + step - end
        if step < end and first_cell <= cell < end_cell and weights[step] > 0:
            waiting[cell, count[cell]] = step
            count[cell] += 1
        size = count[cell]
        if size == 0 or (size < DEPTH and step < end):
            continue
        if stop[0]:
            return
        rows, weight = waiting[cell, :size], 0.0
        for i in rows:
            weight += weights[i]
        for k, i in enumerate(rows):
            shares[k], roots[k] = weights[i] / weight, np.sqrt(weights[i])
        factors = shares[:size], roots[:size], moments
        if by_column:
            adjacent = _adjacent(rows, down)
            for j in range(width):
                line = panel[j if height else 0]
                if j < d:
                    _pick(flat[columns[j] * across :], down, rows, adjacent, line)
                for k in range(size if j >= d else 0):
                    line[k] = Y[rows[k], j - d]
                _centre_column(line, *factors, j)
        else:
            for left in range(0, width, TILE):
                right, some, place = min(left + TILE, width), columns[left : left + TILE], left if height else 0
                adjacent = _adjacent(some, across)
                for k, i in enumerate(rows):
                    line = panel[k, place:]
                    _pick(flat[i * down :], across, some, adjacent, line)
                    for j in range(max(left, d), right):
                        line[j - left] = Y[i, j - d]
                _centre_rows(panel, place, place + right - left, *factors, left)

        move_mean(means[cell], totals[cell, 0], moments, weight, bridge)
        for j in range(width):
            squares[cell, j] += moments[2, j] + bridge[j] ** 2
        if height:
            for j in range(width):  # The bridge joins the panel as one more row.
                panel[(j, size) if by_column else (size, j)] = bridge[j]
            into, stride = cross[cell], panel.shape[1]
            order, other = (TRANSPOSED, PLAIN) if by_column else (PLAIN, TRANSPOSED)
            blas("dsyrk", (LOWER, order, height, size + 1, 1.0, panel, stride, 1.0, into, width))
            if height < width:
                targets, shape = (
                    panel[height, 0:] if by_column else panel[0, height:],
                    (width - height, height, size + 1),
                )
                blas("dgemm", (order, other, *shape, 1.0, targets, stride, panel, stride, 1.0, into[0, height:], width))
        totals[cell, 0] += weight
        totals[cell, 1] += size
        count[cell] = 0

    for cell in range(first_cell, end_cell):
        mirror(cross[cell])
