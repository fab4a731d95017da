"""Mean squared errors of fits on held-out rows: from their summary where that keeps its digits, else from the rows."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.block import CHUNK, Block
from shrinkage.designs.rowset import RowSet, Selection
from shrinkage.designs.source import add_each
from shrinkage.runtime.threads import parallel_map, spans
from shrinkage.solvers.fits import Fits, PathFits

# An error taken from a summary is a difference of squares. Below this share of them, it has under nine digits.
TRUSTED_SHARE = 1e-6
# Rows in one product with many targets' coefficients, to make reading those worthwhile.
LEAST_ROWS = 512


def training_errors(fits: Fits, rowset: RowSet) -> Floats:
    """Each target's, for fits of one strength."""
    errors: Floats = mean_squared_errors([fits], [rowset])[0, 0]
    return errors


def mean_squared_errors(fits: Sequence[PathFits], tests: Sequence[RowSet]) -> Floats:
    """Of each entry of `fits` on its own row set: (row sets, strengths, targets)."""
    pairs, shape = list(zip(fits, tests, strict=True)), tests[0].source.shape
    work = len(pairs) * fits[0].gaps.size * shape.columns**2 * tests[0].design.has_cross
    errors = parallel_map(lambda pair: _from_summary(*pair), pairs, work)
    if unsure := [k for k, error in enumerate(errors) if error is None]:
        queries = [(fits[k], tests[k].selection) for k in unsure]
        for k, sums in zip(unsure, tests[0].source.reduce(partial(_from_rows, queries), add_each), strict=True):
            errors[k] = sums / tests[k].weight
    return np.array(errors)


def _from_summary(fits: PathFits, test: RowSet) -> Floats | None:
    """The spread of the residuals plus the square of their mean."""
    test, d, errors = test.with_intercept(True), test.source.shape.columns, np.empty(fits.gaps.shape)
    if test.source.block is not None and fits.gaps.size > len(errors) and test.moments.rows < 2 * d:
        return None  # The rows are the smaller form.
    moments, cross = test.moments, test.cross() if test.design.has_cross else None
    for place, piece in fits.pieces():
        columns, v = piece.columns, piece.values
        if cross is None and len(columns):
            return None
        rows = np.empty((0, len(moments.squares))) if cross is None else cross[columns]
        gram, xy, yy = rows.take(columns, axis=1), rows[:, d:].T[place[1]], moments.squares[d:][place[1]]
        products = (v.reshape(piece.gaps.size, len(columns)) @ gram).reshape(v.shape)
        means = (moments.centre[:, None, d:][..., place[1]] - piece.levels).sum(axis=0)
        means -= v @ (moments.centre[:, columns] - piece.centre[:, columns]).sum(axis=0)
        squares = yy + np.einsum("stj,stj->st", v, products - 2 * xy) + moments.weight * means**2
        if (squares < TRUSTED_SHARE * (yy + v**2 @ gram.diagonal())).any():
            return None
        errors[place] = squares / moments.weight
    return errors


def _from_rows(queries: list[tuple[PathFits, Selection]], block: Block) -> list[Floats]:
    jobs: list[tuple[int, Indices, Floats]] = []
    for index, (fits, selection) in enumerate(queries):
        weights = selection.weights(block)
        present = np.flatnonzero(weights)
        pieces = spans(len(present), -(-len(present) // max(LEAST_ROWS, CHUNK // fits.gaps.size)))
        jobs += [(index, present[piece], weights[present[piece]]) for piece in pieces if len(present)]
    work = block.n_rows * (queries[0][0].gaps.size + 200) * min(block.n_columns, block.n_rows)
    totals = [np.zeros(fits.gaps.shape) for fits, _ in queries]
    parts = parallel_map(lambda job: queries[job[0]][0].sums_of_squares(block, *job[1:]), jobs, work)
    for job, part in zip(jobs, parts, strict=True):
        totals[job[0]] += part
    return totals
