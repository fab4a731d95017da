"""Mean squared errors of fits on held-out rows: from their summary where that keeps its digits, else from the rows."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.designs.block import CHUNK, Block
from shrinkage.designs.sample import Cohort, Sample, Selection
from shrinkage.designs.source import add_each
from shrinkage.native import kernel, vectorized
from shrinkage.solvers.fits import Fits, joined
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


class Batch(NamedTuple):
    """Trials that are judged by samples of one cohort. Their fits are joined, as if they were more strengths."""

    fits: Fits
    centres: Floats
    cohort: Cohort
    members: Indices | slice


def batches(trials: Sequence[Trial]) -> list[Batch]:
    def kind(trial: Trial) -> object:
        fits, cohort = trial.fits, trial.test.cohort
        joinable = len(cohort.counts) > 1 and fits.basis is None and fits.targets == slice(None)
        return (cohort, len(fits.gaps)) if joinable else object()

    found = []
    for _, some in groupby(trials, kind):
        fits, trains, tests = zip(*some, strict=True)
        first, centres = tests[0].index, np.array([train.moments.centre for train in trains])
        members = np.array([test.index for test in tests]) if len(tests) > 1 else slice(first, first + 1)
        found.append(Batch(joined(fits, axis=0), centres, tests[0].cohort, members))
    return found


def training_errors(fits: Fits, sample: Sample) -> Floats:
    """Each target's, for fits of one strength."""
    errors: Floats = mean_squared_errors([Trial(fits, sample, sample)])[0, 0]
    return errors


def mean_squared_errors(trials: Sequence[Trial]) -> Floats:
    """(trials, strengths, targets)."""
    if trials[0].fits.parts:
        apart = mean_squared_errors([trial._replace(fits=part) for trial in trials for part in trial.fits.parts])
        return apart.reshape(len(trials), len(trials[0].fits.parts), -1).swapaxes(1, 2)
    groups = batches(trials)
    work = sum(group.fits.gaps.size * len(group.fits.columns) ** 2 for group in groups)
    errors, trusted = (np.concatenate(each) for each in zip(*parallel_map(_from_summaries, groups, work), strict=True))
    if not trusted.all():
        unsure = [trial for trial, sure in zip(trials, trusted, strict=True) if not sure]
        queries = [(fits, train.moments.centre, test.selection) for fits, train, test in unsure]
        sums = trials[0].test.source.reduce(partial(_squares, queries), add_each)
        errors[~trusted] = [total / trial.test.weight for trial, total in zip(unsure, sums, strict=True)]
    return errors


def _from_summaries(batch: Batch) -> tuple[Floats, Mask]:
    """Each trial's errors, and whether they can be trusted."""
    fits, centres, cohort, members = batch
    columns, d, count, cohort = fits.columns, cohort.source.shape.columns, len(centres), cohort.with_intercept(True)
    errors, trusted = np.empty(fits.gaps.shape), np.zeros(count, np.bool_)
    results = errors.reshape(count, len(errors) // count, -1), trusted
    if len(columns) and not cohort.design.has_cross:
        return results
    if fits.basis is not None and cohort.source.block and cohort.moments.totals[members, 1].sum() < len(columns):
        return results  # The rows are the smaller form.
    summaries = cohort.summaries() if len(columns) else cohort.moments
    apart = (summaries.centre[members] - centres).sum(axis=1)
    used = slice(d) if len(columns) == d else columns
    cross, offsets = summaries.cross[members][:, used], apart[:, None, used]
    gram = cross[..., :d] if len(columns) == d else cross.take(columns, axis=2)
    xy = cross[..., d:][..., fits.targets].swapaxes(1, 2)
    if fits.basis is not None:
        gram, xy, offsets = fits.basis.T @ gram @ fits.basis, xy @ fits.basis, offsets @ fits.basis
    moments = (
        np.ascontiguousarray(xy),
        gram.diagonal(0, 1, 2).copy(),
        offsets[:, 0].copy(),
        summaries.squares[members, d:][:, fits.targets].copy(),
        apart[:, d:][:, fits.targets].copy(),
        summaries.totals[members],
    )
    trusted[:], first = True, 0
    for slab in fits.slabs():
        rows = np.ascontiguousarray(slab).reshape(count, len(slab) * xy.shape[1] // count, xy.shape[2])
        if not _expand_squares(rows, rows @ gram, *moments, errors[first : (first := first + len(slab))], trusted):
            break
    return results


@kernel
def _expand_squares(
    coefs: Floats,
    products: Floats,
    xy: Floats,
    diagonals: Floats,
    offsets: Floats,
    yy: Floats,
    target_offsets: Floats,
    totals: Floats,
    errors: Floats,
    trusted: Mask,
) -> bool:
    """The spread of the residuals plus the square of their mean. Returns whether any trial is still trusted."""
    (count, rows), targets, flat, some = coefs.shape[:2], yy.shape[1], errors.ravel(), False
    for k in range(count):
        weight, t = totals[k, 0], 0
        for row in range(rows):
            size, squares, level = _sums(coefs[k, row], products[k, row], xy[k, t], diagonals[k], offsets[k])
            squares += yy[k, t] + weight * (target_offsets[k, t] - level) ** 2
            trusted[k] &= not squares < TRUSTED_SHARE * (yy[k, t] + size)
            flat[k * rows + row], t = squares / weight, (t + 1) * (t + 1 < targets)
        some |= trusted[k]
    return some


@vectorized
def _sums(w: Floats, products: Floats, xy: Floats, diagonal: Floats, offsets: Floats) -> tuple[float, float, float]:
    size = squares = level = 0.0
    for j in range(len(w)):
        size += w[j] * w[j] * diagonal[j]
        squares += w[j] * (products[j] - 2 * xy[j])
        level += w[j] * offsets[j]
    return size, squares, level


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
