"""Compiled loops for `SparseBlock`, over the three arrays of a compressed matrix."""

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask, Matrix
from shrinkage.designs.summary import mirror
from shrinkage.lanes import LANES, line_at, prefetch, put_line, zeros_for
from shrinkage.native import ZERO, helper, kernel

# Columns whose products are turned to lie along the output's rows together.
TILE = 64
# Entries by which the rows of a table are fetched ahead.
AHEAD = 24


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
    rows: Indices,
    ours: Mask,
    into: Floats,
) -> None:
    """Add some rows' products to the upper triangle, in the rows of it that are `ours`. Y is centred."""
    for i in rows:
        where, entries = columns[starts[i] : starts[i + 1]], values[starts[i] : starts[i + 1]]
        for a in range(len(where)):
            if ours[where[a]]:
                row, weighted = into[where[a]], weights[i] * entries[a]
                later, later_entries = where[a:], entries[a:]
                for b in range(len(later)):
                    row[np.uint64(later[b])] += weighted * later_entries[b]
                for k in range(Y.shape[1]):
                    row[len(ours) + k] += weighted * Y[i, k]


@kernel
def centre_cross(weight: float, mean: Floats, squares: Floats, cross: Floats) -> None:
    """Complete a cell's cross-products, given its moments. `mean` is of X alone."""
    for a in range(len(mean)):
        row, others, weighted = cross[a, a:], mean[a:], weight * mean[a]
        for b in range(len(others)):
            row[b] -= weighted * others[b]
    for a in range(len(cross)):
        cross[a, a] = squares[a]
    mirror(cross, ZERO)


@kernel
def centred_products(upper: Floats, places: Indices, sums: Floats, offsets: Floats, totals: Floats) -> Floats:
    """(A − 1·offsetsᵀ)ᵀ Ω [A − 1·offsetsᵀ, Y] for the last len(upper) columns, from the upper part of Aᵀ Ω [A, Y].

    Column k is at places[k] in the others. `sums` and `totals` are weighted sums before and after centring.
    """
    (new, width), size = upper.shape, len(places)
    out = np.empty((new, width))
    mirror(upper, ZERO)
    for a in range(new):
        i, row = places[size - new + a], out[a]
        source, total, offset = upper[i], sums[i], offsets[i]
        for j in range(size):
            source[j] -= total * offsets[j]
        for j in range(width):
            source[j] -= offset * totals[j]
        for b in range(width):
            row[b] = source[np.uint64(places[b] if b < size else b)]
    return out


@helper
def _weighted_rows(table: Matrix, rows: Indices, weights: Floats, first: int, end: int, out: Matrix) -> None:
    """out ← Σ weights[k]·table[rows[k]] over k in first..end, for a table whose rows are one cache line each."""
    even, odd, width = zeros_for(table), zeros_for(table), table.shape[1]  # Two sums, so that neither waits.
    for k in range(first + (end - first) % 2, end, 2):
        for coming in range(k + AHEAD, k + AHEAD + 2):
            prefetch(table, rows[np.uint64(min(coming, len(rows) - 1))] * width)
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
def project(
    starts: Indices, rows: Indices, values: Floats, columns: Indices, coefs: Floats, sums: Floats, out: Floats
) -> None:
    """out = (X[:, columns] @ coefs)ᵀ. Rows of `coefs` are whole cache lines; `sums` has one for each of some rows."""
    (count, n), cursors = out.shape, np.empty(len(columns), np.intp)
    for first in range(0, count, LANES):
        for place, j in enumerate(columns):
            cursors[place] = starts[j]
        for top in range(0, n, len(sums)):
            end = min(top + len(sums), n)
            for i in range(end - top):
                put_line(sums, i * LANES, zeros_for(sums))
            for place, j in enumerate(columns):
                line, k, last = line_at(coefs, place * coefs.shape[1] + first), cursors[place], starts[j + 1]
                while k < last and rows[np.uint64(k)] < end:
                    at = (rows[np.uint64(k)] - top) * LANES
                    put_line(sums, at, line_at(sums, at) + line * values[np.uint64(k)])
                    k += 1
                cursors[place] = k
            for lane in range(min(LANES, count - first)):
                target = out[first + lane, top:]
                for i in range(end - top):
                    target[i] = sums[i, lane]


@kernel
def column_products(
    starts: Indices, rows: Indices, values: Floats, weights: Floats, lanes: Floats, out: Floats
) -> None:
    """Weighted products of the first len(out) columns with themselves and the later ones, as the upper triangle.

    A line's worth of them is spread out in `lanes`, which has a cache line of scratch for each row. Long columns
    should come first, since later ones are read more often.
    """
    sums = np.empty(LANES)
    for i in range(len(lanes)):
        put_line(lanes, i * LANES, zeros_for(lanes))
    for first in range(0, len(out), LANES):
        end = min(first + LANES, len(out))
        for j in range(first, end):
            for k in range(starts[j], starts[j + 1]):
                lanes[rows[k], j - first] = weights[rows[k]] * values[k]
        for j in range(first, len(starts) - 1):
            _weighted_rows(lanes, rows, values, starts[j], starts[j + 1], sums)
            for i in range(first, min(end, j + 1)):
                out[i, j] = sums[i - first]
        for k in range(starts[first], starts[end]):
            put_line(lanes, rows[k] * LANES, zeros_for(lanes))
