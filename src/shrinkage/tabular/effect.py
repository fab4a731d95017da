"""The effect of one column of a table. Every other is a control, and a numeric control may be a curve."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.interpolate import CubicSpline

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.block import Block
from shrinkage.designs.source import make_block
from shrinkage.models.double_selection import Effect, effects_of
from shrinkage.tables import Encoding
from shrinkage.tables.encoding.columns import Numeric
from shrinkage.tables.rows import Rows
from shrinkage.tabular.contrasts import levels_of, outputs_of, used_column

# A control's curve has about the cube root of the number of rows as knots, within these limits.
FEWEST_KNOTS, MOST_KNOTS = 3, 10


@dataclass(frozen=True)
class _Curve:
    """What a natural cubic spline adds to a column's line: orthogonal bends, from the smoothest up."""

    output: int
    knots: Floats
    values: Floats  # (knots, bends)

    @classmethod
    def of(cls, output: int, x: Floats, size: int) -> "_Curve | None":
        distinct = np.unique(x)
        knots = distinct if len(distinct) <= size else np.unique(np.quantile(x, np.linspace(0, 1, size)))
        if len(knots) < FEWEST_KNOTS:
            return None
        line = (knots - knots[0]) / np.ptp(knots)
        values = np.polynomial.legendre.legvander(line + np.linspace(0, 1, len(knots)) - 1, len(knots) - 1)
        values[:, 1] = line
        triangle = np.linalg.qr(cls(output, knots, values).at(x), mode="r")
        return cls(output, knots, values @ np.linalg.pinv(triangle)[:, 2:] * len(x) ** 0.5)

    def at(self, x: Floats) -> Floats:
        return np.asarray(CubicSpline(self.knots, self.values, bc_type="natural")(x.clip(*self.knots[[0, -1]])))


@dataclass(frozen=True)
class _Layout:
    """From the encoded columns to the effect's own, then the controls, then their curves."""

    own: list[int | None]  # None stands for a baseline level
    siblings: Indices  # all the encoded columns that come from the effect's
    missing: int | None  # the indicator of rows that lack the effect's number, which are left out
    curves: list[_Curve]

    def __call__(self, block: Block) -> Block:
        own = [1 - sum(_values(block, k) for k in self.siblings) if j is None else _values(block, j) for j in self.own]
        parts = [np.column_stack(own), block.X[:, np.setdiff1d(np.arange(block.n_columns), self.siblings)]]
        parts += [curve.at(_values(block, curve.output)) for curve in self.curves]
        X = sp.hstack(list(map(sp.csr_array, parts)), format="csr") if sp.issparse(block.X) else np.hstack(parts)
        weights = block.weights if self.missing is None else block.weights * (1 - _values(block, self.missing))
        return make_block(X, block.Y, weights, block.positions, block.keys)


def _values(block: Block, output: int) -> Floats:
    return block.take(np.arange(block.n_rows), np.array([output]), np.zeros((2, block.n_columns)))[:, 0]


def table_effects(
    rows: Rows,
    encoding: Encoding,
    name: str,
    reference: Any,
    level: float,
    frequency_weights: bool,
    random_state: Any,
) -> list[Effect]:
    """One for a number, and for a category one for each level against the reference."""
    classes, column, places = rows.special.classes, used_column("the effect", name, encoding), outputs_of(encoding)
    if classes is not None and len(classes.labels) > 2:
        raise ValueError("An effect needs a target of numbers, or of two classes.")
    if rows.special.exposure is not None:
        raise ValueError("An effect is a difference in the target's own units, so it takes no exposure.")
    siblings, levels, missing = places[column.name], levels_of(encoding, reference).get(column.name), None
    if levels is not None:
        own, names = [e.output for e in levels[1:]], [f"{e.name} against {levels[0].label}" for e in levels[1:]]
    elif len(siblings) > 1 + column.has_missing:
        raise ValueError(f"Column {column.name!r} is expanded into a curve, so it has no single effect.")
    else:
        own, names = [siblings[0]], [encoding.outputs.names[siblings[0]]]
        missing = siblings[-1] if column.has_missing else None

    source = rows.source(encoding)
    sample, size = source.sample().block, int(np.clip(rows.count ** (1 / 3), FEWEST_KNOTS, MOST_KNOTS))
    numbers = (c for c in encoding.used if isinstance(c, Numeric) and c.expansion is None and c is not column)
    curves = [_Curve.of(j, _values(sample, j), size) for j in (places[c.name][0] for c in numbers)]
    layout = _Layout(own, np.array(siblings), missing, [curve for curve in curves if curve is not None])
    names += [each for j, each in enumerate(encoding.outputs.names) if j not in siblings]
    for curve in layout.curves:
        names += [f"bend {k + 1} of {encoding.outputs.names[curve.output]}" for k in range(curve.values.shape[1])]
    shape = replace(source.shape, columns=len(names), names=tuple(names), scales=None, classes=None)
    effects = effects_of(source.map(layout, shape), np.arange(len(own)), level, frequency_weights, random_state)
    target = f"log({rows.special.target})" if rows.special.log_target else rows.special.target
    target = target if classes is None else f"the probability that {target} is {classes.names[1]}"
    return [replace(effect, target=target) for effect in effects]
