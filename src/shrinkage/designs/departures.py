"""Cross-products of dense columns that mostly repeat one value, as indicators and rare counts do.

A centred column is orthogonal to a constant. So its product with another needs only that one's departures from any
constant, and the commonest value leaves few.
"""

from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.designs.strips import BAND
from shrinkage.lanes import LANES, line_at, put_line, zeros_for
from shrinkage.native import helper

# Tiles take as long as this many departures in each row of a strip, and listing those as long as so many tiles.
MOST_DEPARTURES, LISTING = 2.5, 5
# Rows that vote on the commonest value.
VOTERS = 9
# A value with more than this many times its column's mean square would cancel in the sums.
FAR = 16.0


class Departures(NamedTuple):
    tiled: Mask  # the strips that have too many
    starts: Indices  # where each column's are in the lists
    slots: Indices
    values: Floats
    sums: Floats  # scratch, for a band of lines and three more


@helper
def list_departures(
    strips: Floats, room: int, start: int, end: int, roots: Floats, squares: Floats, weight: float, found: Departures
) -> None:
    """In rows start..end, which are centred and multiplied by `roots`. Row `end` has a root of zero, so it departs."""
    tiled, starts, slots, values, commons = found
    size, rows = 0, end - start
    for strip in range(len(tiled)):
        right, first, left = len(tiled) - strip, size, strip * LANES
        allowed = int(MOST_DEPARTURES * rows * (right - LISTING) / right) if rows > 4 * VOTERS else 0
        lines, expected = strips[strip * room * LANES :], 0
        for lane in range(LANES):
            if expected < allowed:
                common, lead = _commonest(lines[lane:], roots, start)
                near = common**2 * weight <= FAR * squares[left + lane]
                commons[lane], expected = common if near else 0.0, expected + rows * (lead < 2 or not near)
        for lane in range(LANES):
            starts[left + lane], common = size, commons[lane]
            if max(expected, size - first) < allowed:
                for slot in range(np.uint64(start), np.uint64(end + 1)):
                    slots[np.uint64(size)] = slot
                    size += lines[slot * np.uint64(LANES) + np.uint64(lane)] != common * roots[slot]
                for k in range(starts[left + lane], size):
                    values[k] = lines[slots[k] * LANES + lane] - common * roots[slots[k]]
        tiled[strip] = max(expected, size - first) >= allowed
        size = first if tiled[strip] else size
        starts[left + LANES] = size


@helper
def _commonest(column: Floats, roots: Floats, start: int) -> tuple[float, int]:
    """Boyer and Moore's majority vote, with the winner's lead."""
    common, lead = 0.0, 0
    for slot in range(start, start + VOTERS):
        value = column[slot * LANES] / roots[slot]
        common = common if lead else value
        lead += 1 if value == common else -1
    return common, lead


@helper
def add_departures(strips: Floats, room: int, found: Departures, cross: Floats) -> None:
    """What `add_products` leaves out for the strips that are not tiled."""
    (height, width), (tiled, starts, slots, values, sums) = cross.shape, found
    for band in range(0, len(tiled), BAND):
        band_end = min(band + BAND, len(tiled))
        for j in range(min(height, band_end * LANES)):
            first = max(band, j // LANES)
            if tiled[j // LANES] or starts[j] == starts[j + 1]:
                continue
            for strip in range(first, band_end, 4):
                a = b = c = d = zeros_for(strips)
                at, step, spare = strip * room * LANES, room * LANES, band_end - 1 - strip
                second, third, fourth = step * min(spare, 1), step * min(spare, 2), step * min(spare, 3)
                for k in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
                    row, value = at + slots[k] * LANES, values[k]
                    a, b = a + line_at(strips, row) * value, b + line_at(strips, row + second) * value
                    c, d = c + line_at(strips, row + third) * value, d + line_at(strips, row + fourth) * value
                for q, line in enumerate((a, b, c, d)):
                    put_line(sums, (strip - first + q) * LANES, line)
            ours = cross[j, first * LANES :]
            for k in range(min(band_end * LANES, width) - first * LANES):
                ours[k] += sums[k]
