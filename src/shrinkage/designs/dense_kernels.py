"""Compiled loops for `DenseBlock`. X arrives as a flat vector whose entry (i, j) is at i·down + j·across."""

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask, Matrix
from shrinkage.designs.summary import mirror, move_mean
from shrinkage.native import LOWER, PLAIN, TRANSPOSED, blas, helper, kernel

# The inner dimension of each symmetric product: BLAS's own panel depth, and a copy that stays in cache.
DEPTH = 384
# Columns whose moments are taken together when there are no cross-products to form.
TILE = 256
# Numbers in a cache line.
LINE = 8


@helper
def _gather(flat: Matrix, down: int, across: int, rows: Indices, columns: Indices, out: Floats) -> None:
    width = len(columns)
    adjacent = across == 1 and width > 0
    for j in range(1, width):
        adjacent &= columns[j] == columns[0] + j
    if adjacent:
        for i in range(len(rows)):
            source, target = flat[rows[i] * down + columns[0] :], out[i]
            for j in range(width):
                target[j] = source[j]
        return
    tile = LINE if across > down else max(width, 1)  # Column-major data is read as a few streams at a time.
    for first in range(0, width, tile):
        some = columns[first : first + tile]
        for i in range(len(rows)):
            source, target = flat[rows[i] * down :], out[i, first:]
            for j in range(len(some)):
                target[j] = source[np.uint64(some[j] * across)]


@helper
def _centre_rows(values: Floats, count: int, columns: Indices, centre: Floats, scales: Floats) -> None:
    """Centre and scale the leading `count` rows of gathered columns."""
    width = len(columns)
    high, low, scale = np.empty(width), np.empty(width), np.ones(width)
    for j in range(width):
        high[j], low[j] = centre[0, columns[j]], centre[1, columns[j]]
        if len(scales):
            scale[j] = scales[columns[j]]
    for i in range(count):
        row = values[i]
        for j in range(width):
            row[j] = ((row[j] - high[j]) - low[j]) * scale[j]


@kernel
def take(flat: Matrix, down: int, across: int, rows: Indices, columns: Indices, centre: Floats) -> Floats:
    out = np.empty((len(rows), len(columns)))
    _gather(flat, down, across, rows, columns, out)
    _centre_rows(out, len(rows), columns, centre, np.empty(0))
    return out


@kernel
def take_transposed(flat: Matrix, down: int, across: int, columns: Indices, out: Floats) -> None:
    _gather(flat, across, down, columns, np.arange(out.shape[1]), out)


@kernel
def centre_columns(store: Floats, slots: Indices, columns: Indices, centre: Floats, root: Floats) -> Floats:
    out = np.empty((len(columns), len(root)))
    for k, j in enumerate(columns):
        source, target, high, low = store[slots[j]], out[k], centre[0, j], centre[1, j]
        for i in range(len(root)):
            target[i] = ((source[i] - high) - low) * root[i]
    return out


@kernel
def row_products(
    flat: Matrix,
    down: int,
    across: int,
    rows: Indices,
    columns: Indices,
    centre: Floats,
    scales: Floats,
    stop: Mask,
) -> Floats:
    n = len(rows)
    products, panel = np.zeros((n, n)), np.empty((n, DEPTH))
    for first in range(0, len(columns), DEPTH):
        some = columns[first : first + DEPTH]
        _gather(flat, down, across, rows, some, panel)
        _centre_rows(panel, n, some, centre, scales)
        blas("dsyrk", (LOWER, TRANSPOSED, n, len(some), 1.0, panel, DEPTH, 1.0, products, n))
        if stop[0]:
            break
    mirror(products)
    return products


@helper
def _centre_panel(panel: Floats, width: int, weights: Floats, rows: Indices, mean: Floats) -> float:
    """Centre the panel's rows on their weighted mean and multiply each by its root weight. Returns the weight."""
    high, low = mean[0], mean[1]
    total = 0.0
    for j in range(width):
        high[j] = low[j] = 0.0
    first = panel[0]
    for i in range(len(rows)):
        row, weight = panel[i], weights[rows[i]]
        total += weight
        for j in range(width):
            low[j] += weight * (row[j] - first[j])
    # Summing differences from one row makes a constant column's mean exact, and leaves the remainder known.
    for j in range(width):
        offset = low[j] / total
        high[j] = first[j] + offset
        low[j] = (first[j] - high[j]) + offset
    for i in range(len(rows)):
        row, root = panel[i], np.sqrt(weights[rows[i]])
        for j in range(width):
            row[j] = ((row[j] - high[j]) - low[j]) * root
    return total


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
    d, targets, height = len(columns), Y.shape[1], cross.shape[1]
    tile = d if height else min(d, TILE)
    stride = tile + targets
    panel, panel_mean = np.empty((min(DEPTH, end - start) + 1, stride)), np.empty((2, stride))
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
        for left in range(0, d, tile):
            some = columns[left : left + tile]
            _gather(flat, down, across, rows, some, panel)
            width = len(some)
            if left + width == d:
                for i in range(size):
                    for k in range(targets):
                        panel[i, width + k] = Y[rows[i], k]
                width += targets
            weight = _centre_panel(panel, width, weights, rows, panel_mean)
            move_mean(means[cell], left, totals[cell, 0], panel_mean, weight, panel[size, :width])
            sums = squares[cell, left + height :]
            for i in range(size + 1):
                row = panel[i, height:width]
                for j in range(len(row)):
                    sums[j] += row[j] * row[j]
        if height:
            into = cross[cell]
            blas("dsyrk", (LOWER, PLAIN, height, size + 1, 1.0, panel, stride, 1.0, into, stride))
            if height < stride:
                shape = stride - height, height, size + 1
                factors = panel[0, height:], stride, panel, stride
                blas("dgemm", (PLAIN, TRANSPOSED, *shape, 1.0, *factors, 1.0, into[0, height:], stride))
        totals[cell, 0] += weight
        totals[cell, 1] += size
        count[cell] = 0

    for cell in range(first_cell, end_cell):
        mirror(cross[cell])
        for j in range(height):
            squares[cell, j] = cross[cell, j, j]
