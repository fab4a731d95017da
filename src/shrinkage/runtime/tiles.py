"""One tile of a matrix product, summed in vector registers.

BLAS first copies its operands into a layout of its own. Where a product is narrow, or the rows must be copied anyway
to centre them, that copy costs more than the arithmetic. A tile reads its operands where they lie.
"""

from itertools import chain
from typing import Any

from llvmlite import ir
from numba.core import cgutils, codegen, config, types
from numba.extending import intrinsic

from shrinkage.arrays import Floats
from shrinkage.runtime.compiler import helper
from shrinkage.runtime.lanes import LANES, Vector, fetch, spread

# A tile's rows, and the cache lines in each: its sums take half of the processor's vector registers.
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
TILE_ROWS, TILE_VECTORS = (8, 2) if "+avx512f" in _FEATURES else (4, 1)
# Rows of a large matrix that are read side by side, and the entries by which each is fetched ahead.
STREAMS, AHEAD = 32, 64

_INDEX, _SMALL = ir.IntType(64), ir.IntType(32)


@intrinsic
def add_tile(_typing: Any, left: Any, right: Any, out: Any, ahead: Any, shape: Any) -> Any:
    """out[m, c] += Σₖ left[m, k] · right[k, c], for `shape` = (rows, columns, depth) of at most one tile.

    Each operand is an array, an offset in it, and steps, all counted in entries:
    `left` has its steps along m and k; `right`, along k and from one vector of columns to the next; `out`, along m.
    `ahead` has its step along k, and names memory that a later tile will need. It may lie beyond its array.
    """

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        def numbers(kinds: Any, packed: Any) -> list[Any]:
            pairs = zip(cgutils.unpack_tuple(builder, packed), kinds, strict=True)
            return [
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else context.cast(builder, value, kind, types.intp)
                for value, kind in pairs
            ]

        *operands, size = map(numbers, (left, right, out, ahead, shape), values)
        tile = _Tile(builder, context.get_value_type(Vector(out[0].dtype)), operands, *size)
        whole = builder.icmp_signed(">=", tile.columns, _INDEX(TILE_VECTORS * tile.vector.count))
        with builder.if_else(whole) as (full, partial):
            with full:
                tile.emit(TILE_VECTORS, masked=False)
            with partial:
                for vectors in range(1, TILE_VECTORS + 1):
                    needed = builder.sdiv(builder.sub(tile.columns, _INDEX(1)), _INDEX(tile.vector.count))
                    with builder.if_then(builder.icmp_signed("==", needed, _INDEX(vectors - 1))):
                        tile.emit(vectors, masked=True)

    return types.void(left, right, out, ahead, shape), generate


@helper
def add_product(
    left: tuple[Floats, int, int, int],
    right: tuple[Floats, int, int],
    out: tuple[Floats, int, int],
    ahead: tuple[Floats, int, int],
    shape: tuple[int, int, int],
) -> None:
    """`add_tile` for any number of rows and columns, where the vectors of `right` are adjacent."""
    rows, columns, depth = shape
    for c in range(0, columns if depth > 0 else 0, TILE_VECTORS * LANES):
        for m in range(0, rows, TILE_ROWS):
            add_tile(
                (left[0], left[1] + m * left[2], left[2], left[3]),
                (right[0], right[1] + c, right[2], LANES),
                (out[0], out[1] + m * out[2] + c, out[2]),
                (ahead[0], ahead[1] + c, ahead[2]),
                (rows - m, columns - c, depth),
            )


class _Tile:
    """Writes the instructions of `add_tile`."""

    def __init__(
        self, builder: Any, vector: Any, operands: list[list[Any]], rows: Any, columns: Any, depth: Any
    ) -> None:
        self.builder, self.vector, self.rows, self.columns, self.depth = builder, vector, rows, columns, depth
        self.left, self.right, self.out, self.ahead = operands
        self.name = f"v{vector.count}f{512 // vector.count}"

    def emit(self, vectors: int, *, masked: bool) -> None:
        """With `masked`, the last vector is cut short at the tile's columns."""
        builder, vector = self.builder, self.vector
        masks = [self._mask(q) if masked and q == vectors - 1 else None for q in range(vectors)]
        sums = [[cgutils.alloca_once_value(builder, vector(None)) for _ in masks] for _ in range(TILE_ROWS)]
        present = [builder.icmp_signed("<", _INDEX(m), self.rows) for m in range(TILE_ROWS)]
        rows = [builder.select(there, _INDEX(m), _INDEX(0)) for m, there in enumerate(present)]
        places = [[self._at(self.out, row, vector=q) for q in range(vectors)] for row in rows]
        for place in chain(*places):
            fetch(builder, place)
        with cgutils.for_range(builder, self.depth) as loop:
            rights = [self._load(self._at(self.right, loop.index, _INDEX(q)), mask) for q, mask in enumerate(masks)]
            for q in range(vectors):
                fetch(builder, self._at(self.ahead, loop.index, vector=q))
            for row, totals in zip(rows, sums, strict=True):
                factor = spread(builder, builder.load(self._at(self.left, row, loop.index)), vector.count)
                for total, right in zip(totals, rights, strict=True):
                    builder.store(self._call(f"fmuladd.{self.name}", vector, factor, right, builder.load(total)), total)
        for there, targets, totals in zip(present, places, sums, strict=True):
            with builder.if_then(there, likely=True):
                for place, total, mask in zip(targets, totals, masks, strict=True):
                    self._store(builder.fadd(self._load(place, mask), builder.load(total)), place, mask)

    def _at(self, operand: list[Any], *indices: Any, vector: int = 0) -> Any:
        data, offset, *steps = operand
        for index, step in zip(indices, steps, strict=True):
            offset = self.builder.add(offset, self.builder.mul(index, step))
        return self.builder.gep(data, [self.builder.add(offset, _INDEX(vector * self.vector.count))])

    def _mask(self, q: int) -> Any:
        count = self.vector.count
        places = ir.VectorType(_SMALL, count)([q * count + lane for lane in range(count)])
        return self.builder.icmp_signed(
            "<", places, spread(self.builder, self.builder.trunc(self.columns, _SMALL), count)
        )

    def _load(self, place: Any, mask: Any) -> Any:
        place = self.builder.bitcast(place, self.vector.as_pointer())
        if mask is None:
            return self.builder.load(place, align=4)
        return self._call(f"masked.load.{self.name}.p0", self.vector, place, _SMALL(4), mask, self.vector(None))

    def _store(self, value: Any, place: Any, mask: Any) -> None:
        place = self.builder.bitcast(place, self.vector.as_pointer())
        if mask is None:
            self.builder.store(value, place, align=4)
        else:
            self._call(f"masked.store.{self.name}.p0", ir.VoidType(), value, place, _SMALL(4), mask)

    def _call(self, name: str, result: Any, *arguments: Any) -> Any:
        prototype = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, prototype, f"llvm.{name}")
        return self.builder.call(function, arguments)
