"""From the user's `cv` to folds: rows are dealt into cells, and each side of a fold is a set of cells."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.block import Block, Partition
from shrinkage.designs.design import Design
from shrinkage.designs.rowset import RowSet, rowsets_of, shifted
from shrinkage.designs.source import Source, join_each
from shrinkage.display.sheet import counted
from shrinkage.runtime.compiler import kernel
from shrinkage.tuning.stratified import Stratified, stratified

DEFAULT_FOLDS = 10
# Folds that overlap cut the rows into ever more cells. Past this many, the next folds get a design of their own.
MOST_CELLS = 40


@dataclass(frozen=True)
class Folds:
    """All the rows, and the training and held-out side of each fold."""

    whole: RowSet
    trains: Sequence[RowSet] = ()
    tests: Sequence[RowSet] = ()
    # An inner fit of nested cross-validation needs only its coefficients, so models skip all that describes a fit.
    inner: bool = field(default=False, kw_only=True)

    @property
    def rowsets(self) -> list[RowSet]:
        """What gets fitted."""
        return [self.whole, *self.trains]

    @property
    def are_dealt(self) -> bool:
        """Whether single rows were dealt into them, as by default without groups."""
        return isinstance(self.whole.design.partition, Dealt | Stratified)

    def adapted(self, *, intercept: bool, shift: Floats | None) -> "Folds":
        """For a model with or without an intercept, and with X·shift taken from the targets."""
        fitted = [*self.rowsets, *self.tests]
        if shift is None and all(rowset.intercept == intercept for rowset in fitted):
            return self
        fitted = [rowset.with_intercept(intercept) for rowset in fitted]
        fitted = fitted if shift is None else shifted(fitted, shift)
        count = len(self.trains)
        return replace(self, whole=fitted[0], trains=fitted[1 : 1 + count], tests=fitted[1 + count :])

    def as_inner(self) -> "Folds":
        return replace(self, inner=True)

    def usable(self) -> "Folds":
        """Without the folds that have no weight on one side."""
        pairs = [(a, b) for a, b in zip(self.trains, self.tests, strict=True) if a.weight > 0 and b.weight > 0]
        if len(pairs) == len(self.trains):
            return self
        if not pairs:
            raise ValueError("No fold has weight on both sides, so nothing can be tuned; give a fixed value instead.")
        return replace(self, trains=[pair[0] for pair in pairs], tests=[pair[1] for pair in pairs])

    def only(self, kept: Iterable[int]) -> "Folds":
        kept = list(kept)
        return replace(self, trains=[self.trains[k] for k in kept], tests=[self.tests[k] for k in kept])

    def inside(self, fold: int) -> "Folds":
        """Folds of one fold's training rows, for nested tuning: the other folds, cut down to those rows."""
        outer = self.trains[fold]
        pairs = [pair for pair in zip(self.trains, self.tests, strict=True) if pair[0].design is outer.design]
        sides = np.minimum([[side.counts for side in pair] for pair in pairs], outer.counts)
        trains, tests = sides[sides.max(axis=2).min(axis=1) > 0].swapaxes(0, 1).copy()
        return Folds(outer, *(rowsets_of(outer.design, each, intercept=outer.intercept) for each in (trains, tests)))


@dataclass(frozen=True)
class Dealt:
    """Each run of k consecutive rows is shuffled and dealt, so a row's fold depends only on its position."""

    k: int
    seed: int

    def __call__(self, block: Block) -> Indices:
        return _deal(block.positions, self.k, self.seed)


@dataclass(frozen=True, eq=False)
class ByPosition:
    labels: Indices

    def __call__(self, block: Block) -> Indices:
        return self.labels[block.positions]


@dataclass(frozen=True, eq=False)
class ByKey:
    """A row's cell is that of the first of the sorted `keys` that is at or above its own."""

    keys: Any
    labels: Indices

    def __call__(self, block: Block) -> Indices:
        return np.asarray(self.labels[np.searchsorted(self.keys, block.keys)])


def no_folds(source: Source) -> Folds:
    return Folds(rowsets_of(Design(source), np.ones((1, 1)))[0])


def make_folds(source: Source, cv: Any, seed: int) -> Folds:
    """`cv` is None, a number of folds, a splitter, index pairs, each row's fold, or a function from a source."""
    if cv is None or isinstance(cv, Integral):
        return _k_folds(source, None if cv is None else int(cv), seed)
    if callable(cv):
        folds: Folds = cv(source)
        return folds
    if hasattr(cv, "split") and not isinstance(cv, str):
        return _from_pairs(source, _split(cv, source))
    if isinstance(cv, str) or not isinstance(cv, Iterable):
        raise ValueError(f"cv must be a number of folds, a splitter or a list of (train, test) pairs, not {cv!r}.")
    if hasattr(cv, "__len__") and np.isscalar(next(iter(cv), None)):
        return _from_fold_numbers(source, np.asarray(cv))
    return _from_pairs(source, cv)


def _from_fold_numbers(source: Source, numbers: Any) -> Folds:
    """As glmnet's `foldid`. As in scikit-learn's `PredefinedSplit`, −1 marks rows that are never held out."""
    if len(numbers) != source.shape.rows or (numbers != numbers).any():
        raise ValueError(f"cv as fold numbers needs one for each of the {source.shape.rows} rows, with none missing.")
    names, labels = np.unique(numbers, return_inverse=True)
    if len(names) < 2:
        raise ValueError("cv as fold numbers puts every row in one fold, which leaves none to fit.")
    folds = (k for k, name in enumerate(names.tolist()) if name != -1)
    return _from_pairs(source, ((labels != k, labels == k) for k in folds))


def of_cells(source: Source, partition: Partition, trains: Floats, tests: Floats) -> Folds:
    """Folds given by how often each cell (column) is in each fold's (row's) training and held-out side."""
    design = Design(source, partition, trains.shape[1])
    whole, *sides = rowsets_of(design, np.concatenate([np.ones((1, design.n_cells)), trains]))
    return Folds(whole, sides, rowsets_of(design, np.ascontiguousarray(tests, float)))


def _k_folds(source: Source, k: int | None, seed: int) -> Folds:
    if k is not None and k < 2:
        raise ValueError(f"cv must be at least 2 folds, not {k}.")
    keys, sizes = distinct_keys(source) if source.shape.keyed else (None, None)
    count, unit = (source.shape.rows, "sample") if keys is None else (len(keys), "group")
    if count < (k or 2):
        raise ValueError(f"Cannot make {k or 'any'} folds from {counted(count, unit)}.")
    k = k or min(DEFAULT_FOLDS, count)
    partition: Partition = Dealt(k, seed)
    if sizes is not None:  # Dealing the groups from largest to smallest balances the folds.
        labels = np.empty(count, np.intp)
        labels[np.argsort(-sizes, kind="stable")] = _deal(np.arange(count), k, seed)
        partition = ByKey(keys, labels)
    elif source.shape.classes is not None:
        partition = stratified(source, k, partition, lambda ranks: _deal(ranks, k, seed))
        return of_cells(source, partition, 1 - np.eye(k, k + 1), np.eye(k, k + 1))
    return of_cells(source, partition, 1 - np.eye(k), np.eye(k))


def distinct_keys(source: Source) -> tuple[Any, Floats]:
    """The rows' sorted distinct keys, with the number of rows that have each."""

    def tally(keys: Any, counts: Floats) -> tuple[Any, Floats]:
        distinct, where = np.unique(keys, return_inverse=True)
        return distinct, np.bincount(where, counts).astype(float)

    return source.reduce(lambda b: tally(b.keys, np.ones(b.n_rows)), lambda a, b: tally(*join_each([*a], [*b])))


def _split(splitter: Any, source: Source) -> Iterator[tuple[Any, Any]]:
    keyed = source.shape.keyed
    Y, *keys = source.reduce(lambda block: [block.Y, block.keys][: 1 + keyed], join_each)
    X = sp.csr_array((len(Y), 1)) if source.block is None else source.block.X
    yield from splitter.split(X, Y[:, 0] if Y.shape[1] == 1 else Y, *keys)


def _from_pairs(source: Source, pairs: Iterable[tuple[Any, Any]]) -> Folds:
    """Rows that every fold treats alike share a cell."""
    n = source.shape.rows
    batches: list[Folds] = []
    labels, counts = np.zeros(n, np.intp), np.empty((2, n), np.intp)
    sides = np.empty((0, 2, 1))  # (folds, train or test, cells)
    for number, pair in enumerate(pairs):
        if not _count(*_row_numbers(pair, n, number), counts):
            raise ValueError(f"Fold {number} of cv names a row outside the {n} rows of X.")
        finer, firsts = _subdivide(labels, sides.shape[2], counts)
        if len(firsts) > MOST_CELLS and len(sides):
            batches.append(of_cells(source, ByPosition(labels), sides[:, 0].copy(), sides[:, 1].copy()))
            labels, sides = np.zeros(n, np.intp), np.empty((0, 2, 1))
            finer, firsts = _subdivide(labels, 1, counts)
        labels, sides = finer, np.concatenate([sides.take(labels[firsts], axis=2), counts.take(firsts, axis=1)[None]])
    if not len(sides):
        raise ValueError("cv holds no folds.")
    batches.append(of_cells(source, ByPosition(labels), sides[:, 0].copy(), sides[:, 1].copy()))
    return Folds(batches[0].whole, [s for b in batches for s in b.trains], [s for b in batches for s in b.tests])


def _row_numbers(pair: Any, n: int, number: int) -> tuple[Indices, Indices]:
    sides = [np.asarray(side) for side in pair] if isinstance(pair, Iterable) else []
    sides = [np.flatnonzero(side) if side.dtype.kind == "b" and side.shape == (n,) else side for side in sides]
    if len(sides) != 2 or any(s.ndim != 1 or not s.size or s.dtype.kind not in "iu" for s in sides):
        raise ValueError(f"Fold {number} of cv must be a (train, test) pair of non-empty lists of row numbers.")
    return sides[0].astype(np.intp), sides[1].astype(np.intp)


@kernel
def _count(train: Indices, test: Indices, counts: Indices) -> bool:
    """How often each row is on each side of one fold. False if a row does not exist."""
    for side, rows in enumerate((train, test)):
        for row in range(counts.shape[1]):
            counts[side, row] = 0
        for row in rows:
            if not 0 <= row < counts.shape[1]:
                return False
            counts[side, row] += 1
    return True


@kernel
def _subdivide(labels: Indices, cells: int, counts: Indices) -> tuple[Indices, Indices]:
    """Cells in which the counts are alike too, and the first row of each."""
    trains = tests = 1
    for row in range(len(labels)):
        trains, tests = max(trains, counts[0, row] + 1), max(tests, counts[1, row] + 1)
    names, found = np.zeros((cells, trains, tests), np.intp), 0  # from 1, so that 0 is no name yet
    finer, firsts = np.empty(len(labels), np.intp), np.empty(min(names.size, len(labels)), np.intp)
    for row in range(len(labels)):
        kind = labels[row], counts[0, row], counts[1, row]
        if not names[kind]:
            firsts[found], found = row, found + 1
            names[kind] = found
        finer[row] = names[kind] - 1
    return finer, firsts[:found]


@kernel
def _deal(positions: Indices, k: int, seed: int) -> Indices:
    labels, deck, run = np.empty(len(positions), np.intp), np.empty(k, np.intp), -1
    for i, position in enumerate(positions):
        if not run * k <= position < (run + 1) * k:
            run = position // k
            state = np.uint64(seed) * np.uint64(0xD1342543DE82EF95) + np.uint64(run * k) * np.uint64(0x9E3779B97F4A7C15)
            for card in range(k):  # Fisher–Yates, with SplitMix64 for its random numbers.
                state += np.uint64(0x9E3779B97F4A7C15)
                bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
                bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
                other = np.intp(((bits >> np.uint64(32)) * np.uint64(card + 1)) >> np.uint64(32))
                deck[card] = deck[other]
                deck[other] = card
        labels[i] = deck[position - run * k]
    return labels
