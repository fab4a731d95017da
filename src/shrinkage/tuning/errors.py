"""Mean squared errors of fits on held-out rows: from their summary where that keeps its digits, else from the rows."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.block import CHUNK, Block
from shrinkage.designs.design import Sample, Selection
from shrinkage.designs.source import add_each
from shrinkage.native import dot, kernel
from shrinkage.solvers.fits import Fits
from shrinkage.threads import checkpoint, parallel_map, spans

# An error taken from a summary is a difference of squares. Below this share of them, it has under nine digits.
TRUSTED_SHARE = 1e-6
# Rows in one product with many targets' coefficients, to make reading those worthwhile.
LEAST_ROWS = 512


class Trial(NamedTuple):
    """Fits, the sample that they were fitted to, and the one that judges them."""

    fits: Fits
    train: Sample
    test: Sample


def mean_squared_errors(trials: Sequence[Trial]) -> Floats:
    """(trials, strengths, targets)."""
    pieces = [[trial._replace(fits=part) for part in trial.fits.parts] or [trial] for trial in trials]
    errors = iter(_errors([piece for some in pieces for piece in some]))
    return np.array([np.hstack([next(errors) for _ in some]) if len(some) > 1 else next(errors) for some in pieces])


def _errors(trials: Sequence[Trial]) -> list[Floats]:
    work = sum(trial.fits.gaps.size * len(trial.fits.columns) ** 2 for trial in trials)
    errors = dict(enumerate(parallel_map(_from_summary, trials, work)))
    if unsure := [index for index, error in errors.items() if error is None]:
        queries = [(trials[i].fits, trials[i].train.moments.centre, trials[i].test.selection) for i in unsure]
        sums = trials[0].test.source.reduce(partial(_squares, queries), add_each)
        errors |= {index: total / trials[index].test.weight for index, total in zip(unsure, sums, strict=True)}
    return [error for error in errors.values() if error is not None]


def _from_summary(trial: Trial) -> Floats | None:
    fits, train, test = trial
    columns, d = fits.columns, test.source.shape.columns
    if len(columns) and not test.design.has_cross:
        return None
    summary = test.design.summaries(cross=False).pooled(test.counts, intercept=True, cross=len(columns) > 0)
    if summary.rows < len(columns) and fits.basis is not None and test.source.block is not None:
        return None  # The rows are the smaller form.
    apart = summary.centre - train.moments.centre
    apart = apart[0] + apart[1]
    cross, offsets = (summary.cross[:d], apart[:d]) if len(columns) == d else (summary.cross[columns], apart[columns])
    gram, xy = cross[:, :d] if len(columns) == d else cross.take(columns, axis=1), cross[:, d:][:, fits.targets]
    if fits.basis is not None:
        gram, xy, offsets = fits.basis.T @ gram @ fits.basis, fits.basis.T @ xy, offsets @ fits.basis
    errors, first = np.empty(fits.gaps.shape), 0
    moments = (
        xy.T.copy(),
        summary.squares[d:][fits.targets],
        gram.diagonal().copy(),
        offsets,
        apart[d:][fits.targets],
        summary.weight,
    )
    for slab in fits.slabs():
        rows = np.ascontiguousarray(slab).reshape(len(slab) * len(xy.T), len(gram))
        if not _expand_squares(rows, rows @ gram, *moments, errors[first : first + len(slab)]):
            return None
        first += len(slab)
    return errors


@kernel
def _expand_squares(
    coefs: Floats,
    products: Floats,
    xy: Floats,
    yy: Floats,
    diagonal: Floats,
    offsets: Floats,
    target_offsets: Floats,
    weight: float,
    errors: Floats,
) -> bool:
    """The spread of the residuals plus the square of their mean. False where too much of it cancels."""
    d, targets = len(offsets), len(yy)
    for row in range(len(coefs)):
        w, t = coefs[row], row % targets
        size = yy[t]
        for j in range(d):
            size += w[j] * w[j] * diagonal[j]
        squares = yy[t] + dot(w, products[row], d) - 2 * dot(w, xy[t], d)
        squares += weight * (target_offsets[t] - dot(w, offsets, d)) ** 2
        if squares < TRUSTED_SHARE * size:
            return False
        errors[row // targets, t] = squares / weight
    return True


def _squares(queries: list[tuple[Fits, Floats, Selection]], block: Block) -> list[Floats]:
    def of_rows(job: tuple[int, Indices, Floats]) -> Floats:
        (fits, centre, _), rows, weights = queries[job[0]], *job[1:]
        if fits.basis is None or fits.filters is None:
            return np.tensordot(weights, residuals(block, rows, fits, centre) ** 2, 1)
        root, total = np.sqrt(weights)[:, None], np.empty(fits.gaps.shape)
        directions, Y = block.project(rows, fits.columns, centre, fits.basis) * root, block.targets(rows, centre) * root
        misses = np.empty(Y.shape)
        for k, kept in enumerate(fits.filters):
            checkpoint()
            np.matmul(directions * kept, fits.values[0].T, out=misses)
            misses -= Y
            total[k] = np.einsum("it,it->t", misses, misses)
        return total

    jobs: list[tuple[int, Indices, Floats]] = []
    for index, (fits, _, selection) in enumerate(queries):
        weights = selection.weights(block)
        present = np.flatnonzero(weights)
        widest = max(fits.values.shape[0] * fits.values.shape[1], 0 if fits.basis is None else fits.basis.shape[1])
        pieces = spans(len(present), -(-len(present) // max(LEAST_ROWS, CHUNK // widest)))
        jobs += [(index, present[piece], weights[present[piece]]) for piece in pieces if len(present)]
    work = block.n_rows * sum((fits.gaps.size + 200) * len(fits.columns) for fits, _, _ in queries) / len(queries)
    totals = [np.zeros(fits.gaps.shape) for fits, _, _ in queries]
    for job, part in zip(jobs, parallel_map(of_rows, jobs, work), strict=True):
        totals[job[0]] += part
    return totals


def residuals(block: Block, rows: Indices, fits: Fits, centre: Floats) -> Floats:
    """(rows, strengths, targets), for unfactored fits."""
    fitted = block.project(rows, fits.columns, centre, fits.values.reshape(fits.gaps.size, len(fits.columns)).T)
    return block.targets(rows, centre)[:, None, fits.targets] - fitted.reshape(len(rows), *fits.gaps.shape)
