"""Compiled loops for `SparseBlock`, over the three arrays of a compressed matrix."""

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.summary import mirror
from shrinkage.native import kernel

# Residuals carried through one pass over X: together they fill a cache line.
LANES = 8


@kernel
def moments(
    starts: Indices,
    rows: Indices,
    values: Floats,
    first: int,
    end: int,
    weights: Floats,
    labels: Indices,
    totals: Floats,
    means: Floats,
    squares: Floats,
) -> None:
    """Each cell's mean and centred sum of squares of columns first..end, in two passes."""
    cells = len(totals)
    mean, square, drift = np.empty(cells), np.empty(cells), np.empty(cells)
    stored, count = np.empty(cells), np.empty(cells)
    for j in range(first, end):
        for c in range(cells):
            mean[c] = square[c] = drift[c] = stored[c] = count[c] = 0.0
        for k in range(starts[j], starts[j + 1]):
            c, weight = labels[rows[k]], weights[rows[k]]
            mean[c] += weight * values[k]
            stored[c] += weight
            count[c] += weight > 0
        for c in range(cells):
            mean[c] = mean[c] / totals[c, 0] if totals[c, 0] > 0 else 0.0
        for k in range(starts[j], starts[j + 1]):
            c, weight = labels[rows[k]], weights[rows[k]]
            drift[c] += weight * (values[k] - mean[c])
            square[c] += weight * (values[k] - mean[c]) ** 2
        for c in range(cells):
            implicit = max(totals[c, 0] - stored[c], 0.0) if count[c] < totals[c, 1] else 0.0
            remainder = (drift[c] - implicit * mean[c]) / totals[c, 0] if totals[c, 0] > 0 else 0.0
            means[c, 0, j], means[c, 1, j] = mean[c], remainder
            squares[c, j] = abs(square[c] + implicit * mean[c] ** 2 - totals[c, 0] * remainder**2)


@kernel
def cross(
    starts: Indices,
    columns: Indices,
    values: Floats,
    Y: Floats,
    weights: Floats,
    labels: Indices,
    cell: int,
    totals: Floats,
    means: Floats,
    squares: Floats,
    products: Floats,
) -> None:
    """One cell's centred cross-products, given its moments and centred targets."""
    into, mean = products[cell], means[cell, 0]
    d = len(mean) - Y.shape[1]
    for i in range(len(labels)):
        if labels[i] != cell:
            continue
        where, entries = columns[starts[i] : starts[i + 1]], values[starts[i] : starts[i + 1]]
        for a in range(len(where)):
            row, weighted = into[where[a]], weights[i] * entries[a]
            later, later_entries = where[a:], entries[a:]
            for b in range(len(later)):
                row[np.uint64(later[b])] += weighted * later_entries[b]
            for k in range(Y.shape[1]):
                row[d + k] += weighted * Y[i, k]
    for a in range(d):
        row, others, weighted = into[a, a:d], mean[a:d], totals[cell, 0] * mean[a]
        for b in range(len(row)):
            row[b] -= weighted * others[b]
    for a in range(len(into)):
        into[a, a] = squares[cell, a]
    mirror(into)


@kernel
def correlate(
    starts: Indices, rows: Indices, values: Floats, first: int, end: int, residuals: Floats, out: Floats
) -> None:
    """out[:, first:end] = residuals @ X[:, first:end], for up to LANES residuals."""
    count, n = residuals.shape
    if count == 1:
        for j in range(first, end):
            total = 0.0
            for k in range(starts[j], starts[j + 1]):
                total += values[np.uint64(k)] * residuals[0, np.uint64(rows[np.uint64(k)])]
            out[0, j] = total
        return
    lanes = np.zeros((n, LANES))
    for i in range(n):
        for lane in range(count):
            lanes[i, lane] = residuals[lane, i]
    for j in range(first, end):
        a = b = c = d = e = f = g = h = 0.0  # Named sums stay in registers.
        for k in range(starts[j], starts[j + 1]):
            value, row = values[np.uint64(k)], np.uint64(rows[np.uint64(k)])
            a, b = a + value * lanes[row, 0], b + value * lanes[row, 1]
            c, d = c + value * lanes[row, 2], d + value * lanes[row, 3]
            e, f = e + value * lanes[row, 4], f + value * lanes[row, 5]
            g, h = g + value * lanes[row, 6], h + value * lanes[row, 7]
        sums = a, b, c, d, e, f, g, h
        for lane in range(count):
            out[lane, j] = sums[lane]
