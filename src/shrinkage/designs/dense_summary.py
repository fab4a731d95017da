"""The one pass that summarizes dense rows, cell by cell.

A run of rows, about DEPTH for each cell that it meets, is copied into strips in which every cell's rows lie together.
Each strip is centred while it is still in cache.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask, Matrix
from shrinkage.designs.strips import BAND, DEPTH, add_products
from shrinkage.designs.summary import CellSummaries, mirror, move_mean
from shrinkage.runtime.arithmetic import bits_of
from shrinkage.runtime.compiler import ZERO, compact, helper, vectorized
from shrinkage.runtime.lanes import (
    LANES,
    empty_vectors,
    gathered,
    gathered_square,
    load_vector,
    prefetch,
    store_vector,
    zeros_for,
)
from shrinkage.runtime.threads import checkpoint, stop_flag

# A flat vector, its steps, and some columns' places: entry (i, k) is at i·down + places[k]·across.
Stored: TypeAlias = tuple[Matrix, int, int, Indices]


class _Run(NamedTuple):
    rows: Indices
    slots: Indices  # where each of `rows` goes in a strip
    starts: Indices  # each cell's first slot. One spare slot follows its rows
    sizes: Indices
    anchors: Indices  # the slot of each cell's heaviest row
    weights: Floats  # of each cell's rows
    shares: Floats  # by slot: a row's part of that weight
    roots: Floats  # by slot: the root of a row's weight


def accumulate(
    X: Stored, Y: Stored, weights: Floats, labels: Indices, rows: slice, cells: slice, into: CellSummaries
) -> None:
    """Add some rows to the summaries of some cells."""
    count, band = -(-into.squares.shape[1] // LANES), 1 if X[2] >= X[1] else BAND
    wanted = cells.stop - cells.start
    room = (min((wanted + 1) * DEPTH, rows.stop - rows.start) + wanted) | 1  # Odd, to spread over the cache's sets.
    # With no cross-products to form, each band can overwrite the one before.
    strips = empty_vectors((count if into.cross.shape[1] else band) * room).ravel()
    limits = rows.start, rows.stop, cells.start, cells.stop, room, band
    _accumulate(X, Y, weights, labels, limits, strips, *into.arrays, stop_flag())
    checkpoint()


@compact
def _accumulate(
    X: Stored,
    Y: Stored,
    weights: Floats,
    labels: Indices,
    limits: tuple[int, int, int, int, int, int],
    strips: Floats,
    totals: Floats,
    means: Floats,
    squares: Floats,
    cross: Floats,
    stop: Mask,
) -> None:
    (start, end, first_cell, end_cell, room, band), height, width = limits, cross.shape[1], squares.shape[1]
    cells, count = end_cell - first_cell, -(-width // LANES)
    lists, sums = np.empty((5, room), np.intp), np.empty((3, room))
    run = _Run(lists[0], lists[1], lists[2, :cells], lists[3, :cells], lists[4], sums[0, :cells], sums[1], sums[2])
    moments, bridge = np.empty((cells, 3, count * LANES)), np.empty(width)
    d, starts = len(X[3]), np.empty((2, (count + 1) * LANES), np.intp)  # of X's columns, and of Y's after them
    for k in range(starts.shape[1]):  # Other lanes repeat the nearest.
        starts[0, k] = X[3][min(k, d - 1)] * X[2]
        starts[1, k] = Y[3][max(min(k, width - 1) - d, 0)] * Y[2] if width > d else 0

    while start < end and not stop[0]:
        start, size = _plan(run, weights, labels, start, end, first_cell)
        for first in range(0, count, band):
            last, place = min(first + band, count), first * room * LANES if height else ZERO
            _copy(X, ZERO, starts[0], run, size, first, last, strips[place:])
            _copy(Y, d, starts[1], run, size, first, last, strips[place:])
            for strip in range(first, last):
                for cell in range(cells):
                    _centre(strips[place + (strip - first) * room * LANES :], run, cell, moments[cell], strip)
        for cell in range(cells):
            if run.sizes[cell]:
                ours, spare = first_cell + cell, run.starts[cell] + run.sizes[cell]
                move_mean(means[ours], totals[ours, 0], moments[cell], run.weights[cell], bridge)
                totals[ours, 0] += run.weights[cell]
                totals[ours, 1] += run.sizes[cell]
                for j in range(width):
                    squares[ours, j] += moments[cell, 2, j] + bridge[j] ** 2
                if not height:
                    continue
                for j in range(count * LANES):  # The correction of Chan's update is one more row of the strips.
                    strips[(j // LANES * room + spare) * LANES + j % LANES] = bridge[j] if j < width else 0.0
                add_products(strips, room, run.starts[cell], spare + 1, ZERO, cross[ours], stop)

    for cell in range(first_cell, end_cell):
        mirror(cross[cell], ZERO)


@helper
def _plan(run: _Run, weights: Floats, labels: Indices, row: int, end: int, first_cell: int) -> tuple[int, int]:
    """Choose the next run and sort it by cell. Returns the row after it, and its size."""
    rows, slots, starts, sizes, anchors, totals, shares, roots = run
    cells, size, wanted = len(sizes), ZERO, 1
    for cell in range(cells):
        sizes[cell] = 0
    while row < end and (size < wanted or size + end - row < wanted + DEPTH):  # No short run is left for the end.
        own = np.uint64(labels[np.uint64(row)] - first_cell)
        if own < np.uint64(cells) and weights[np.uint64(row)] > 0:
            before = sizes[own]
            rows[np.uint64(size)], slots[np.uint64(size)], sizes[own] = row, before, before + 1
            size, wanted = size + 1, wanted + DEPTH * (before == 0)
        row += 1
    for cell in range(cells):
        starts[cell] = starts[cell - 1] + sizes[cell - 1] + 1 if cell else 0
    for k in range(size):
        source = np.uint64(rows[k])
        slots[k] += starts[np.uint64(labels[source] - first_cell)]
        roots[np.uint64(slots[k])] = weights[source]
    for cell in range(cells):
        totals[cell], anchor = _share_out(roots[starts[cell] :], shares[starts[cell] :], sizes[cell])
        anchors[cell] = starts[cell] + anchor
    return row, size


@vectorized
def _share_out(weights: Floats, shares: Floats, count: int) -> tuple[float, int]:
    """The weights' total and the greatest one's place. Their shares are filled in, and they become their own roots."""
    total, greatest, place = 0.0, 0, 0
    for k in range(count):  # Positive numbers are in the order of their bits, and a greatest integer vectorizes.
        total, greatest = total + weights[k], max(greatest, bits_of(weights[k]))
    while place < count and bits_of(weights[place]) != greatest:
        place += 1
    for k in range(count):
        shares[k], weights[k] = weights[k] / total, np.sqrt(weights[k])
    return total, place


@helper
def _copy(
    source: Stored, before: int, starts: Indices, run: _Run, size: int, first: int, last: int, strips: Floats
) -> None:
    """Fill the source's part of strips first..last, where `before` columns precede it."""
    flat, down, across, places = source
    by_column, end = across >= down, before + len(places)
    together = size if by_column else LANES  # rows, for memory to be read as a few streams
    for top in range(0, size, max(together, 1)):
        rows, slots = run.rows[top : min(top + together, size)], run.slots[top:]
        for left in range(max(first, before // LANES) * LANES, min(last * LANES, end), LANES):
            into = (left - first * LANES) * len(run.rows)
            if left < before:
                for j in range(before, min(left + LANES, end)):
                    for k in range(len(rows)):
                        entry = flat[np.uint64(rows[k] * down + starts[j])]
                        strips[np.uint64(into + slots[k] * LANES + j - left)] = entry
            elif across == 1 and not by_column and left + LANES <= end:  # A known step makes one load of it.
                for k in range(len(rows)):
                    prefetch(flat, (rows[k] + 2 * LANES) * down + starts[left])
                    store_vector(strips, into + slots[k] * LANES, gathered(flat, rows[k] * down + starts[left], 1))
            else:
                where, k = load_vector(starts, left), 0
                while k < len(rows):
                    if down == 1 and k + LANES <= len(rows) and rows[k + LANES - 1] == rows[k] + LANES - 1:
                        for lane, line in enumerate(gathered_square(flat, rows[k], where)):
                            prefetch(flat, rows[k] + starts[left + LANES + lane])
                            store_vector(strips, into + slots[k + lane] * LANES, line)
                        k += LANES
                    else:
                        prefetch(flat, rows[k] * down + starts[left + LANES + (k & (LANES - 1))])
                        store_vector(strips, into + slots[k] * LANES, gathered(flat, rows[k] * down, where))
                        k += 1


@helper
def _centre(values: Floats, run: _Run, cell: int, moments: Floats, strip: int) -> None:
    """Leave a cell's rows centred and root-weighted, and fill in their mean, its remainder and their squares.

    The mean is taken of differences from the heaviest row, which makes a constant column's exact and leaves the
    remainder of a large one known. Each sum has two accumulators, which hides the latency of addition.
    """
    start, end = np.uint64(run.starts[cell]), np.uint64(run.starts[cell] + run.sizes[cell])
    if start == end:
        return
    first, shares, roots = load_vector(values, run.anchors[cell] * LANES), run.shares, run.roots
    offset = other = zeros_for(values)
    for slot in range(start, end):
        offset, other = other, offset + (load_vector(values, slot * np.uint64(LANES)) - first) * shares[slot]
    offset += other
    high = first + offset
    low = (first - high) + offset
    squares = other = zeros_for(values)
    for slot in range(start, end):
        centred = ((load_vector(values, slot * np.uint64(LANES)) - high) - low) * roots[slot]
        store_vector(values, slot * np.uint64(LANES), centred)
        squares, other = other, squares + centred * centred
    store_vector(moments[0], strip * LANES, high)
    store_vector(moments[1], strip * LANES, low)
    store_vector(moments[2], strip * LANES, squares + other)
