"""Cross-products of columns that have been copied into strips.

A strip holds one cache line of adjacent columns for each of `room` rows, and two strips give a tile of the products.
"""

from shrinkage.arrays import Floats, Mask
from shrinkage.runtime.compiler import helper
from shrinkage.runtime.lanes import LANES
from shrinkage.runtime.tiles import TILE_ROWS, TILE_VECTORS, add_tile

# Rows in one product: enough to make reading and writing the sums a small matter.
DEPTH = 256
# Strips that are worked on together, and so stay in cache.
BAND = 16


@helper
def add_products(strips: Floats, room: int, start: int, end: int, skipped: int, cross: Floats, stop: Mask) -> None:
    """Add the products of rows start..end. `cross` has no rows for the first `skipped` columns, whole strips of them.

    What lies below the diagonal is left for `mirror`.
    """
    (height, width), wide = cross.shape, TILE_VECTORS * LANES
    pieces = max(1, (end - start) // DEPTH)
    for piece in range(pieces):
        first, last = start + (end - start) * piece // pieces, start + (end - start) * (piece + 1) // pieces
        for band in range(0, width, BAND * LANES):
            for top in range(skipped, skipped + height * (not stop[0]), TILE_ROWS):
                at, left, band_end = (top // LANES * room + first) * LANES, band, min(band + BAND * LANES, width)
                while (left := left if left < skipped else max(left, top // LANES * LANES)) < band_end:
                    add_tile(
                        (strips, at + top % LANES, 1, LANES),
                        (strips, (left // LANES * room + first) * LANES, LANES, room * LANES),
                        (cross, (top - skipped) * width + left, width),
                        (strips, at + room * LANES, LANES),
                        (skipped + height - top, min(wide, band_end - left), last - first),
                    )
                    left += wide
