"""Compiled loops for `SparseBlock`, over the three arrays of a compressed matrix."""

import numpy as np

from shrinkage.arrays import Floats, Indices, Matrix
from shrinkage.designs.summary import mirror
from shrinkage.runtime.compiler import ZERO, compact, helper, kernel
from shrinkage.runtime.lanes import LANES, load_vector, prefetch, store_vector, zeros_for

# Columns whose products are turned to lie along the output's rows together.
TILE = 64
# The rows of a table that has more than these are fetched so many entries ahead.
NEAR_ROWS, AHEAD = 32_000, 24


@kernel
def count_entries(columns: Indices, counts: Indices) -> None:
    for j in columns:
        counts[np.uint64(j)] += 1


@compact
def moments(
    starts: Indices,
    places: Indices,
    values: Floats,
    by_row: bool,
    first: int,
    end: int,
    weights: Floats,
    labels: Indices,
    totals: Floats,
    means: Floats,
    squares: Floats,
) -> None:
    """Each cell's mean and centred sum of squares of columns first..end, in two passes. By row, of all columns."""
    cells, band = len(totals), end if by_row else TILE
    table = np.empty((band * cells, 5))  # mean, weight and number of the stored entries, drift, square
    for left in range(first, end, band):
        right = min(left + band, end)
        for place in range(len(table)):
            for kind in range(5):
                table[place, kind] = 0.0
        for second in range(2):
            for line in range(0 if by_row else left, len(weights) if by_row else right):
                for k in range(np.uint64(starts[line]), np.uint64(starts[line + 1])):
                    i, j = (line, np.intp(places[k])) if by_row else (np.intp(places[k]), line)
                    at, weight = np.uint64((j - left) * cells + labels[np.uint64(i)]), weights[np.uint64(i)]
                    if second:
                        apart = values[k] - table[at, 0]
                        table[at, 3] += weight * apart
                        table[at, 4] += weight * apart**2
                    else:
                        table[at, 0] += weight * values[k]
                        table[at, 1] += weight
                        table[at, 2] += weight > 0
            for c in range(cells):
                total, share = totals[c, 0], 1 / totals[c, 0] if totals[c, 0] > 0 else 0.0
                for j in range(left, right):
                    sums = table[(j - left) * cells + c]
                    if second:
                        implicit = max(total - sums[1], 0.0) if sums[2] < totals[c, 1] else 0.0
                        means[c, 0, j], means[c, 1, j] = sums[0], (sums[3] - implicit * sums[0]) * share
                        squares[c, j] = abs(sums[4] + implicit * sums[0] ** 2 - total * means[c, 1, j] ** 2)
                    else:
                        sums[0] *= share


@compact
def cross(
    starts: Indices,
    columns: Indices,
    values: Floats,
    Y: Floats,
    weights: Floats,
    rows: Indices,
    bands: Indices,
    into: Floats,
) -> None:
    """Add some rows' products to the upper triangle, one band (first, end) of it at a time. Y is centred."""
    cursors, d = np.empty(len(rows), np.intp), into.shape[1] - Y.shape[1]
    for place, i in enumerate(rows):
        cursors[place] = starts[i]
    for first, end in bands:
        for place, i in enumerate(rows):
            a, last = np.uint64(cursors[place]), np.uint64(starts[i + 1])
            while a < last and columns[a] < end:
                if columns[a] >= first:
                    row, weighted = into[columns[a]], weights[i] * values[a]
                    for b in range(a, last):
                        row[np.uint64(columns[b])] += weighted * values[b]
                    for k in range(Y.shape[1]):
                        row[d + k] += weighted * Y[i, k]
                a += np.uint64(1)
            cursors[place] = a


@compact
def weighted_columns(
    starts: Indices, rows: Indices, values: Floats, columns: Indices, scales: Floats, room: int
) -> tuple[Floats, Indices, Indices]:
    """Some columns with each row times its scale, less the zeros that this makes, as SciPy takes them."""
    entries, places, ends = np.empty(room + 1), np.empty(room + 1, rows.dtype), np.zeros(len(columns) + 1, starts.dtype)
    size = np.uint64(0)
    for place, j in enumerate(columns):
        for k in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            entries[size], places[size] = values[k] * scales[np.uint64(rows[k])], rows[k]
            size += np.uint64(entries[size] != 0)
        ends[place + 1] = size
    return entries[:size], places[:size], ends


@helper
def _first_from(starts: Indices, rows: Indices, j: int, row: int) -> int:
    """Where column j's entries from this row on begin."""
    low, high = starts[j] + ZERO, starts[j + 1] + ZERO
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if rows[middle] < row else (low, middle)
    return int(low)


@compact
def panel(
    starts: Indices, rows: Indices, values: Floats, first: int, end: int, columns: Indices, shifts: Floats
) -> tuple[Floats, Indices, Indices]:
    """Rows first..end of some columns less their shifts, and then a column of ones, as SciPy takes them."""
    count, height = len(columns), end - first
    lows, highs, ends = np.zeros(count + 1, np.intp), np.zeros(count + 1, np.intp), np.zeros(count + 2, starts.dtype)
    for place, j in enumerate(columns):
        lows[place], highs[place] = _first_from(starts, rows, j, first), _first_from(starts, rows, j, end)
        ends[place + 1] = ends[place] + (height if shifts[place] else highs[place] - lows[place])
    ends[count + 1] = ends[count] + height
    entries, places = np.empty(ends[count + 1]), np.empty(ends[count + 1], rows.dtype)
    for place in range(count + 1):
        at, filled = ends[place], place == count or shifts[place] != 0
        for i in range(height if filled else 0):
            entries[at + i], places[at + i] = 1.0 if place == count else -shifts[place], i
        for k in range(lows[place], highs[place]):
            if filled:
                entries[at + rows[k] - first] += values[k]
            else:
                entries[at + k - lows[place]], places[at + k - lows[place]] = values[k], rows[k] - first
    return entries, places, ends


@kernel
def normal_product(
    starts: Indices,
    columns: Indices,
    values: Floats,
    first: int,
    end: int,
    weights: Floats,
    coefs: Floats,
    level: float,
) -> Floats:
    """u @ [X 1] over rows first..end, where u = weights · (X·coefs − level). Each row is read once."""
    out, total = np.zeros(len(coefs) + 1), 0.0
    for i in range(first, end):
        if weights[i]:
            one = other = 0.0  # Two sums hide the latency of addition. Rows are too short for vector gathers.
            for k in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                one, other = other, one + values[k] * coefs[np.uint64(columns[k])]
            fitted = weights[i] * (one + other - level)
            for k in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                out[np.uint64(columns[k])] += fitted * values[k]
            total += fitted
    out[-1] = total
    return out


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


@compact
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
    total = other = zeros_for(table)  # Two accumulators hide the latency of addition.
    width, last = table.shape[1], np.uint64(len(rows) - 1)
    for k in range(np.uint64(first), np.uint64(end)):
        if len(table) > NEAR_ROWS:
            prefetch(table, rows[min(k + np.uint64(AHEAD), last)] * width)
        total, other = other, total + load_vector(table, rows[k] * width) * weights[k]
    store_vector(out, 0, total + other)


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


@compact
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
                store_vector(sums, i * LANES, zeros_for(sums))
            for place, j in enumerate(columns):
                line, k, last = load_vector(coefs, place * coefs.shape[1] + first), cursors[place], starts[j + 1]
                while k < last and rows[np.uint64(k)] < end:
                    at = (rows[np.uint64(k)] - top) * LANES
                    store_vector(sums, at, load_vector(sums, at) + line * values[np.uint64(k)])
                    k += 1
                cursors[place] = k
            for lane in range(min(LANES, count - first)):
                target = out[first + lane, top:]
                for i in range(end - top):
                    target[i] = sums[i, lane]


@compact
def column_products(starts: Indices, rows: Indices, values: Floats, lanes: Floats, out: Floats) -> None:
    """Products of the first len(out) columns with themselves and the later ones, as the upper triangle.

    A cache line's worth of them is spread out in `lanes`, which has a cache line of scratch for each row. Long columns
    should come first, since later ones are read more often.
    """
    sums = np.empty(LANES)
    for i in range(len(lanes)):
        store_vector(lanes, i * LANES, zeros_for(lanes))
    for first in range(0, len(out), LANES):
        end = min(first + LANES, len(out))
        for j in range(first, end):
            for k in range(starts[j], starts[j + 1]):
                lanes[rows[k], j - first] = values[k]
        for j in range(first, len(starts) - 1):
            _weighted_rows(lanes, rows, values, starts[j], starts[j + 1], sums)
            for i in range(first, min(end, j + 1)):
                out[i, j] = sums[i - first]
        for k in range(starts[first], starts[end]):
            store_vector(lanes, rows[k] * LANES, zeros_for(lanes))
