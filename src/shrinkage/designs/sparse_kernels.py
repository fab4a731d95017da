"""Compiled loops for `SparseBlock`, over the three arrays of a compressed matrix."""

import numpy as np

from shrinkage.arrays import Floats, Indices, Matrix
from shrinkage.designs.summary import mirror
from shrinkage.lanes import line_at, put_line, zeros_for
from shrinkage.native import ZERO, helper, kernel

# Columns whose products are turned to lie along the output's rows together.
TILE = 64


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
    mirror(into, ZERO)


@helper
def _weighted_rows(table: Matrix, rows: Indices, weights: Floats, first: int, end: int, out: Matrix) -> None:
    """out ← Σ weights[k]·table[rows[k]] over k in first..end, for a table whose rows are one cache line each."""
    even, odd, width = zeros_for(table), zeros_for(table), table.shape[1]  # Two sums, so that neither waits.
    for k in range(first + (end - first) % 2, end, 2):
        even += line_at(table, rows[np.uint64(k)] * width) * weights[np.uint64(k)]
        odd += line_at(table, rows[np.uint64(k + 1)] * width) * weights[np.uint64(k + 1)]
    if (end - first) % 2:
        even += line_at(table, rows[first] * width) * weights[first]
    put_line(out, 0, even + odd)


@kernel
def correlate(
    starts: Indices, rows: Indices, values: Floats, first: int, end: int, lanes: Matrix, sizes: Floats, out: Floats
) -> None:
    """out[k, first:end] = sizes[k] · lanes[:, k] @ X[:, first:end]. Each row of `lanes` is one cache line."""
    sums = np.empty((TILE, lanes.shape[1]), lanes.dtype)
    for left in range(first, end, TILE):
        width = min(TILE, end - left)
        for j in range(width):
            _weighted_rows(lanes, rows, values, starts[left + j], starts[left + j + 1], sums[j])
        for k in range(len(out)):
            target = out[k, left:]
            for j in range(width):
                target[j] = sizes[k] * sums[j, k]


@kernel
def column_products(
    starts: Indices, rows: Indices, values: Floats, weights: Floats, columns: Indices, known: int, lanes: Floats
) -> Floats:
    """Weighted products of columns[known:] with all `columns`. `lanes` is scratch, with a cache line for each row.

    A line's worth of new columns is spread out in `lanes`, and meets the old columns and those after it. Long columns
    should come first, since later ones are read more often.
    """
    size, width = len(columns), lanes.shape[1]
    products, sums = np.empty((size - known, size)), np.empty(width)
    for i in range(len(lanes)):
        put_line(lanes, i * width, zeros_for(lanes))
    for first in range(known, size, width):
        group = columns[first : first + width]
        for lane, j in enumerate(group):
            for k in range(starts[j], starts[j + 1]):
                lanes[rows[k], lane] = weights[rows[k]] * values[k]
        for place, j in enumerate(columns):
            if place < known or place >= first:
                _weighted_rows(lanes, rows, values, starts[j], starts[j + 1], sums)
            for lane in range(len(group)):
                earlier = known <= place < first
                products[first - known + lane, place] = products[place - known, first + lane] if earlier else sums[lane]
        for lane, j in enumerate(group):
            for k in range(starts[j], starts[j + 1]):
                lanes[rows[k], lane] = 0.0
    return products


@kernel
def column_sums(starts: Indices, rows: Indices, values: Floats, columns: Indices, weights: Floats) -> Floats:
    sums = np.zeros(len(columns))
    for place, j in enumerate(columns):
        total = 0.0
        for k in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            total += values[k] * weights[np.uint64(rows[k])]
        sums[place] = total
    return sums
