"""The one pass that summarizes dense rows, cell by cell. X arrives as in `dense_kernels`.

A run of rows, about DEPTH for each cell that it meets, is copied into strips in which every cell's rows lie together.
Each strip is centred while it is still in cache.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask, Matrix
from shrinkage.designs.strips import BAND, DEPTH, add_products
from shrinkage.designs.summary import CellSummaries, mirror, move_mean
from shrinkage.lanes import LANES, empty_lines, gathered, line_at, prefetch, put_line, zeros_for
from shrinkage.native import ZERO, helper, kernel
from shrinkage.threads import checkpoint, stop_flag

Strided: TypeAlias = tuple[Matrix, int, int, int]  # a flat vector, its steps down and across, and its columns


class _Run(NamedTuple):
    rows: Indices
    slots: Indices  # where each of `rows` goes in a strip
    starts: Indices  # each cell's first slot. One spare slot follows its rows
    sizes: Indices
    weights: Floats  # of each cell's rows
    shares: Floats  # by slot: a row's part of that weight
    roots: Floats  # by slot: the root of a row's weight


def accumulate(
    X: Strided, Y: Strided, weights: Floats, labels: Indices, rows: slice, cells: slice, into: CellSummaries
) -> None:
    """Add some rows to the summaries of some cells."""
    count, band = -(-into.squares.shape[1] // LANES), 1 if X[2] > X[1] else BAND
    wanted = cells.stop - cells.start
    room = (min((wanted + 1) * DEPTH, rows.stop - rows.start) + wanted) | 1  # Odd, to spread over the cache's sets.
    # With no cross-products to form, each band can overwrite the one before.
    strips = empty_lines((count if into.cross.shape[1] else band) * room).ravel()
    limits = rows.start, rows.stop, cells.start, cells.stop, room, band
    _accumulate(X, Y, weights, labels, limits, strips, *into.arrays, stop_flag())
    checkpoint()


@kernel
def _accumulate(
    X: Strided,
    Y: Strided,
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
    lists, sums = np.empty((4, room), np.intp), np.empty((3, room))
    run = _Run(lists[0], lists[1], lists[2, :cells], lists[3, :cells], sums[0, :cells], sums[1], sums[2])
    moments, bridge = np.empty((cells, 3, count * LANES)), np.empty(width)

    while start < end and not stop[0]:
        start, size = _plan(run, weights, labels, start, end, first_cell)
        for first in range(0, count, band):
            last, place = min(first + band, count), first * room * LANES if height else ZERO
            _copy(X, ZERO, run, size, first, last, strips[place:])
            _copy(Y, X[3], run, size, first, last, strips[place:])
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
                for j in range(width if height else 0):  # The bridge joins the strips as one more row.
                    strips[(j // LANES * room + spare) * LANES + j % LANES] = bridge[j]
                add_products(strips, room, run.starts[cell], spare + 1, ZERO, cross[ours], stop)

    for cell in range(first_cell, end_cell):
        mirror(cross[cell], ZERO)


@helper
def _plan(run: _Run, weights: Floats, labels: Indices, row: int, end: int, first_cell: int) -> tuple[int, int]:
    """Choose the next run and sort it by cell. Returns the row after it, and its size."""
    cells, size, wanted = len(run.sizes), ZERO, 1
    for cell in range(cells):
        run.sizes[cell], run.weights[cell] = 0, 0.0
    while row < end and (size < wanted or size + end - row < wanted + DEPTH):  # No short run is left for the end.
        cell = labels[row] - first_cell
        if 0 <= cell < cells and weights[row] > 0:
            wanted += DEPTH * (run.sizes[cell] == 0)
            run.rows[size], run.slots[size] = row, run.sizes[cell]
            run.sizes[cell] += 1
            run.weights[cell] += weights[row]
            size += 1
        row += 1
    for cell in range(cells):
        run.starts[cell] = run.starts[cell - 1] + run.sizes[cell - 1] + 1 if cell else 0
    for k in range(size):
        cell, weight = labels[run.rows[k]] - first_cell, weights[run.rows[k]]
        run.slots[k] = slot = run.slots[k] + run.starts[cell]
        run.shares[slot], run.roots[slot] = weight / run.weights[cell], np.sqrt(weight)
    return row, size


@helper
def _copy(source: Strided, before: int, run: _Run, size: int, first: int, last: int, strips: Floats) -> None:
    """Fill the source's part of strips first..last, where `before` columns precede it. Lanes after it become zero."""
    flat, down, across, width = source
    together = size if across > down else LANES  # rows, for memory to be read as a few streams
    for top in range(0, size, max(together, 1)):
        rows, slots = run.rows[top : min(top + together, size)], run.slots[top:]
        for strip in range(max(first, before // LANES), min(last, -(-(before + width) // LANES))):
            left, into = strip * LANES - before, (strip - first) * len(run.rows)
            for k in range(len(rows)):
                entry, place = rows[k] * down + left * across, (into + slots[k]) * LANES
                prefetch(flat, entry + ((LANES + k % LANES) * across if across > down else 2 * LANES * down))
                if not 0 <= left <= width - LANES:
                    for lane in range(max(-left, 0), LANES):
                        inside = left + lane < width
                        strips[np.uint64(place + lane)] = flat[np.uint64(entry + lane * across)] if inside else 0.0
                elif across == 1:  # A known step lets the compiler make one load of it.
                    put_line(strips, place, gathered(flat, entry, 1))
                else:
                    put_line(strips, place, gathered(flat, entry, across))


@helper
def _centre(values: Floats, run: _Run, cell: int, moments: Floats, strip: int) -> None:
    """Leave a cell's rows centred and root-weighted, and fill in their mean, its remainder and their squares.

    The mean is taken of differences from the first row, which makes a constant column's exact and leaves the
    remainder of a large one known.
    """
    start, end = np.uint64(run.starts[cell]), np.uint64(run.starts[cell] + run.sizes[cell])
    if start == end:
        return
    first, offset, squares = line_at(values, start * LANES), zeros_for(values), zeros_for(values)
    for slot in range(start, end):
        offset += (line_at(values, slot * LANES) - first) * run.shares[slot]
    high = first + offset
    low = (first - high) + offset
    for slot in range(start, end):
        centred = ((line_at(values, slot * LANES) - high) - low) * run.roots[slot]
        put_line(values, slot * LANES, centred)
        squares += centred * centred
    put_line(moments[0], strip * LANES, high)
    put_line(moments[1], strip * LANES, low)
    put_line(moments[2], strip * LANES, squares)
