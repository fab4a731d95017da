"""Exhaustive search of one small size: every subset, at a few arithmetic steps each. Wide data allows no useful bound.

All but the last three columns are projected out of the data. The last three are screened from blocks of
inner products, with a margin for the digits that those lose, and one that may beat the record is refitted.
"""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.runtime.compiler import kernel, vectorized
from shrinkage.solvers.subsets.records import Records, offer

BLOCK = 128  # rows of inner products held at once: enough for a matrix product to run at full speed
BLOCK_WORK = 1e9  # fewer rows where their product would take more steps than this, to keep Ctrl-C prompt
# Covers the rounding of inner products of unit vectors, through two eliminations with a pivot of 1.
MARGIN = 2e-13
PYTHON_WORK = 100_000  # arithmetic steps that take as long as setting up one projection


def scan_work(d: int, rows: int, size: int) -> int:
    """Roughly how many arithmetic steps `scan` takes."""
    projections = math.comb(d, max(size - 3, 0))
    return math.comb(d, size) + projections * (PYTHON_WORK + d * rows * size)


def scan(records: Records, size: int, work: int) -> Iterator[None]:
    """Prove the record of one size, at least 2, pausing after about `work` arithmetic steps."""
    for prefix in combinations(range(len(records.noise) - 3), size - 3) if size > 2 else [()]:
        yield from _scan_completions(records, list(prefix), size, work)
        if records.bar[size] == 0:
            break
    records.bar[size] = 0


def _scan_completions(records: Records, prefix: list[int], size: int, work: int) -> Iterator[None]:
    """Try every two or three later columns with the prefix."""
    start = prefix[-1] + 1 if prefix else 0
    left = records.vectors[start:]
    if prefix:
        basis, triangle = np.linalg.qr(records.vectors[prefix].T)
        yield
        if (np.abs(triangle.diagonal()) <= records.noise[prefix]).any():
            return
        left = left - (left @ basis) @ basis.T
    norms = np.sqrt(np.einsum("ij,ij->i", left, left))
    usable = np.flatnonzero(norms[:-1] > records.noise[start:])
    X = left[usable] / norms[usable, None]
    with_y, n, columns = X @ left[-1], len(usable), usable + start
    total = norms[-1] ** 2
    subset = np.array(prefix + [0] * (size - len(prefix)), dtype=np.intp)
    arrays = records.vectors, records.noise, records.best, records.rss, records.bar

    block = int(np.clip(BLOCK_WORK / max(X.size, 1), 1, BLOCK))
    for second in range(0, n, block):
        seconds = X[second : second + block] @ X[second:].T
        for first in range(0, second + 1, block) if size > 2 else [-1]:
            if first < 0:  # a pair is a triple whose first column is zero
                firsts = np.zeros((1, n - second))
            else:
                firsts = seconds if first == second else X[first : first + block] @ X[second:].T
            done = 0
            while done < len(firsts) * len(seconds) and records.bar[size] > 0:
                done = _screen(done, work, firsts, first, seconds, second, with_y, total, columns, subset, *arrays)
                yield


@kernel
def _screen(
    done: int,
    work: int,
    firsts: Floats,
    first: int,
    seconds: Floats,
    second: int,
    with_y: Floats,
    total: float,
    columns: Indices,
    subset: Indices,
    vectors: Floats,
    noise: Floats,
    best: Indices,
    rss: Floats,
    bar: Floats,
) -> int:
    """Screen the triples a < b < c with a and b in two blocks, going on after `done` pairs (a, b).

    The blocks start at columns `first` and `second`, and hold inner products with the columns from `second`
    on. `total` is y's squared norm. Returns the number of pairs done when the work is spent.
    """
    size = len(subset)
    for a in range(done // len(seconds), len(firsts)):
        y_a = with_y[first + a] if first >= 0 else 0.0
        for b in range(done % len(seconds), len(seconds)):
            if work <= 0:
                return done
            done += 1
            if first + a >= second + b:
                continue
            a_b = firsts[a, b]
            pivot = max(1 - a_b * a_b, MARGIN)
            reciprocal = 1 / pivot
            y_b = with_y[second + b] - y_a * a_b
            slope, margin = y_b * reciprocal, MARGIN * reciprocal
            needed = max(total * (1 - margin) - y_a * y_a - y_b * slope - bar[size], 0.0)
            with_a, with_b, with_target = firsts[a, b + 1 :], seconds[b, b + 1 :], with_y[second + b + 1 :]
            terms = a_b, reciprocal, y_a, slope, margin, needed
            work -= len(with_a) + 20

            passed = 0
            for c in range(len(with_a)):  # free of branches, so that it vectorizes
                passed += _may_gain(with_a[c], with_b[c], with_target[c], *terms)
            if passed == 0:
                continue
            if first >= 0:
                subset[size - 3] = columns[first + a]
            subset[size - 2] = columns[second + b]
            for c in range(len(with_a)):
                if _may_gain(with_a[c], with_b[c], with_target[c], *terms):
                    subset[size - 1] = columns[second + b + 1 + c]
                    work -= offer(subset, size, vectors, noise, best, rss, bar)
    return done


@vectorized
def _may_gain(
    a_c: float,
    b_c: float,
    y_c: float,
    a_b: float,
    reciprocal: float,
    y_a: float,
    slope: float,
    margin: float,
    needed: float,
) -> bool:
    """Whether column c, once a and b are eliminated, may lower the residual sum of squares by `needed`."""
    b_c -= a_b * a_c
    y_c -= y_a * a_c + slope * b_c
    return y_c * y_c >= needed * (1 - margin - a_c * a_c - b_c * b_c * reciprocal)
