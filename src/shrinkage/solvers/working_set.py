"""L1 paths with too many columns for a Gram matrix: solve on a few promising columns, then check all the others.

Every problem (a fold and a target) advances in step. A round solves a batch of strengths on each one's working
set; one pass over X then gives the gradient of every column at every strength for every problem. Strengths up to
the first with a violator outside the working set are final, because the columns outside add nothing to their gap.
The same gradients, extrapolated, choose the next working set.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.designs.block import Block
from shrinkage.designs.dense import DenseBlock
from shrinkage.designs.design import TAME_OFFSET, Selection
from shrinkage.designs.source import add, add_each
from shrinkage.designs.sparse import SparseBlock
from shrinkage.display.progress import task
from shrinkage.memory import fits_in_memory, require_memory
from shrinkage.native import EPSILON, helper, kernel
from shrinkage.solvers.certificate import FORGIVEN
from shrinkage.solvers.coordinate_descent import solve_by_coordinate_descent
from shrinkage.solvers.dual_newton import solve_by_dual_newton
from shrinkage.solvers.exact import Solutions, solve_exactly
from shrinkage.solvers.fits import Fits, joined
from shrinkage.solvers.problem import Problem
from shrinkage.threads import checkpoint, parallel_map

# A round reaches this share of the last round's smallest strength, in at most so many more values.
REACH = 0.62
MOST_STRENGTHS = 16
# A column joins when its foretold gradient is this near its penalty; at least this many may join in a round.
PROMISING = 0.9
LEAST_ADMITTED = 150
# Past this many working columns, sparse coordinate descent beats factoring their Gram matrix.
SPARSE_EXACT_LIMIT = 1000
# Past this many active columns for each row, the dual's n × n system is the cheaper one.
DUAL_RATIO = 1.3


class _Query(NamedTuple):
    """Fits whose residuals are wanted."""

    rows: Selection
    centre: Floats
    target: int
    columns: Indices
    values: Floats


def gradients(problems: Sequence[Problem], fits: Sequence[tuple[Indices, Floats]], *, rough: bool) -> list[Floats]:
    """Aᵀ(z − A v) for each problem's fits, in one pass: a (fits, d) array each."""
    queries = []
    for problem, (columns, values) in zip(problems, fits, strict=True):
        used, sample = values.any(axis=0), problem.sample
        queries.append(_Query(sample.selection, sample.moments.centre, problem.target, columns[used], values[:, used]))
    sample = problems[0].sample
    products = sample.source.reduce(partial(_gradients, queries, sample.centre_for_products, rough), add)
    return np.split(products, np.cumsum([len(query.values) for query in queries[:-1]], dtype=np.intp))


def _gradients(queries: list[_Query], centre: Floats | None, rough: bool, block: Block) -> Floats:
    rows = np.arange(block.n_rows)

    def residuals(query: _Query) -> Floats:
        fitted = block.project(rows, query.columns, query.centre, query.values.T)
        return (block.targets(slice(None), query.centre)[:, query.target] - fitted.T) * query.rows.weights(block)

    work = block.n_rows * sum(20 * query.values.size for query in queries)
    return block.correlate(np.vstack(parallel_map(residuals, queries, work)), centre, rough=rough)


def _cross(queries: list[tuple[Selection, Floats, Indices, int]], block: Block) -> list[Floats]:
    work = block.n_rows * sum(len(columns) * (len(columns) - known + 20) for _, _, columns, known in queries)
    return parallel_map(lambda query: block.cross(query[0].weights(block), *query[1:]), queries, work)


def solve_on_working_sets(problems: Sequence[Problem], lams: Floats) -> list[Fits]:
    """Each problem's fits at the falling strengths `lams`, which must lie close together."""
    paths = [_Path(problem, lams) for problem in problems]
    source = problems[0].sample.source
    with task("Following the path", len(paths) * len(lams)) as advance:
        while going := [path for path in paths if path.done < len(lams)]:
            checkpoint()
            before = sum(path.done for path in going)
            work = source.shape.rows * source.shape.columns * len(going)
            parallel_map(_Path.choose, going, work)
            if growing := [path for path in going if path.method == "exact" and path.known < len(path.columns)]:
                queries = [path.cross_query() for path in growing]
                for path, products in zip(growing, source.reduce(partial(_cross, queries), add_each), strict=True):
                    path.products = products
            parallel_map(_Path.solve, going, work)
            fits = [(path.columns, path.solved.values) for path in going]
            checked = gradients([path.problem for path in going], fits, rough=True)
            parallel_map(lambda pair: pair[0].check(pair[1]), list(zip(going, checked, strict=True)), work)
            advance(sum(path.done for path in going) - before)
    return [joined(path.parts, axis=0) for path in paths]


class _Path:
    """One problem's progress. Strengths [0, done) are final and [done, end) are being solved."""

    def __init__(self, problem: Problem, lams: Floats) -> None:
        self.problem, self.lams = problem, lams
        self.parts: list[Fits] = []
        self.done, self.end = 0, self._horizon(0, 0)
        self.columns: Indices = np.empty(0, np.intp)
        self.gram, self.xy, self.products = np.empty((0, 0)), np.empty(0), np.empty((0, 0))
        self.reused: Indices = self.columns  # where the leading `known` columns sit in `gram`
        self.known, self.method = 0, "exact"
        self.solved = Solutions(np.empty((0, 0)), np.empty(0))
        self.keep = problem.terms.movable & ((problem.terms.l1 == 0) | (problem.start != 0))
        self.score, self.anchor = np.empty(len(problem.start)), problem.gradient
        self.anchor_lam = np.inf
        self._rank(problem.gradient[None], lams[self.end - 1 : self.end], np.zeros(1))

    def _horizon(self, done: int, reached: int) -> int:
        """Where the next batch ends: a stride past the last one, but at most two past what is final."""

        def stride(start: int) -> int:
            within = int(np.count_nonzero(self.lams[start:] >= REACH * self.lams[max(start - 1, 0)]))
            return min(start + min(max(within, 1), MOST_STRENGTHS), len(self.lams))

        return min(stride(reached), stride(stride(done)))

    def choose(self) -> None:
        problem, shape = self.problem, self.problem.sample.source.shape
        self.score[self.keep] = 0
        candidates = np.flatnonzero(self.score > PROMISING)
        n_kept = int(np.count_nonzero(self.keep))
        room = max(LEAST_ADMITTED, 2 * n_kept if shape.sparse else n_kept)
        if len(candidates) > room:
            candidates = candidates[np.argpartition(self.score[candidates], -room)[-room:]]
        self.keep[candidates] = True
        self.reused = np.flatnonzero(self.keep[self.columns[: len(self.gram)]])
        self.keep[self.columns[self.reused]] = False
        self.columns = np.concatenate([self.columns[self.reused], np.flatnonzero(self.keep)])
        self.known = len(self.reused)

        terms, block = problem.terms.at(self.columns), problem.sample.source.block
        self.method = "exact"
        if problem.goal.refit or self.lams[self.end - 1] == 0:
            return
        if isinstance(block, SparseBlock) and len(self.columns) > SPARSE_EXACT_LIMIT:
            self.method = "descent"
        elif isinstance(block, DenseBlock) and n_kept > DUAL_RATIO * problem.sample.moments.rows:
            unbounded = (terms.l1 == 0) & (terms.lower == -np.inf) & (terms.upper == np.inf)
            self.method = "dual" if terms.l2.any() and ((terms.l2 > 0) | unbounded).all() else "exact"

    def cross_query(self) -> tuple[Selection, Floats, Indices, int]:
        require_memory(4 * len(self.columns) ** 2, f"A fit with {len(self.columns):,} active columns")
        return self.problem.sample.selection, self.problem.sample.moments.centre, self.columns, self.known

    def solve(self) -> None:
        problem, columns, sample = self.problem, self.columns, self.problem.sample
        block, centre, size = sample.source.block, sample.moments.centre, len(columns)
        task = (
            problem.terms.at(columns),
            self.lams[self.done : self.end],
            problem.start[columns],
            problem.goal,
        )
        if self.method != "exact" and block is not None:
            root = np.sqrt(sample.selection.weights(block))
            z = block.targets(slice(None), centre)[:, problem.target] * root
            if isinstance(block, SparseBlock):
                matrix, offsets = block.columns(columns, centre, root)
                self.solved = solve_by_coordinate_descent(matrix, offsets, z, root, sample.norms[columns], *task)
            elif isinstance(block, DenseBlock):
                dense = np.compress(root > 0, block.columns(columns, centre, root), axis=1)
                self.solved = solve_by_dual_newton(dense, z[root > 0], *task)
            self.gram, self.known, self.reused = np.empty((0, 0)), 0, columns[:0]
            if self.solved.gaps.max() <= problem.goal.tol or not fits_in_memory(8 * size**2):
                return
            self.products = _cross([self.cross_query()], block)[0]
        gram, xy = np.empty((size, size)), self.xy[self.reused]
        _assemble(self.gram, self.reused, self.products, gram)
        if self.known < size:
            xy = np.concatenate([xy, self.products[:, size + problem.target]])
        self.gram, self.xy = gram, xy
        self.solved = solve_exactly(gram, xy, problem.yy, partial(problem.factor, columns), *task)

    def check(self, gradients: Floats) -> None:
        problem, solved, lams = self.problem, self.solved, self.lams[self.done : self.end]
        scales = problem.yy**0.5 + np.abs(solved.values) @ problem.sample.norms[self.columns]
        outside = problem.terms.movable
        outside[self.columns] = False
        passed = _count_optimal(gradients, lams, scales, outside, *self._limits())
        if passed:
            final = Solutions(*(None if part is None else part[:passed] for part in solved))  # type: ignore[arg-type]
            self.parts.append(problem.accept(self.columns, final, lams[passed - 1]))
            problem.gradient = gradients[passed - 1].copy()
        self.done, self.end = self.done + passed, self._horizon(self.done + passed, self.end)
        self.keep = problem.terms.movable & (problem.terms.l1 == 0)
        # Without progress nothing is let go, so the working set grows and the rounds must end.
        self.keep[self.columns[solved.values[passed - 1 :].any(axis=0)] if passed else self.columns] = True
        first = min(passed, len(lams) - 1)
        self._rank(gradients[first:], lams[first:], scales[first:])

    def _limits(self) -> tuple[Floats, Floats, Floats, Floats, float]:
        """What `_excess` needs. A gradient is unsure by the rounding of its product with the residual."""
        sample, terms = self.problem.sample, self.problem.terms
        unsure = sample.source.shape.precision * (sample.moments.rows**0.5 + TAME_OFFSET) * self.problem.yy**0.5
        return terms.l1, terms.lower, terms.upper, sample.norms, unsure

    def _rank(self, gradients: Floats, lams: Floats, scales: Floats) -> None:
        horizon, span = self.lams[self.end - 1], self.anchor_lam - lams[-1]
        reach = min((lams[-1] - horizon) / span, 2.0) if span > 0 else 0.0
        _score(gradients, lams, scales, self.anchor, reach, horizon, *self._limits(), self.score)
        if span > 0:
            self.anchor, self.anchor_lam = gradients[-1].copy(), lams[-1]


@helper
def _excess(gradient: float, l1: float, lower: float, upper: float, norm: float, unsure: float, scale: float) -> float:
    """A resting column's gradient over what it may be. Above 1 it has to be looked at."""
    pull = max(gradient if upper > 0 else 0.0, -gradient if lower < 0 else 0.0)
    return pull / max(l1 - unsure * norm, FORGIVEN * EPSILON * norm * scale, 1e-300)


@kernel
def _count_optimal(
    gradients: Floats,
    lams: Floats,
    scales: Floats,
    outside: Mask,
    l1: Floats,
    lower: Floats,
    upper: Floats,
    norms: Floats,
    unsure: float,
) -> int:
    for k, lam in enumerate(lams):
        gradient, scale, violators = gradients[k], scales[k], 0
        for j in range(len(l1)):
            violators += outside[j] & (
                _excess(gradient[j], lam * l1[j], lower[j], upper[j], norms[j], unsure, scale) > 1
            )
        if violators:
            return k
    return len(lams)


@kernel
def _score(
    gradients: Floats,
    lams: Floats,
    scales: Floats,
    anchor: Floats,
    reach: float,
    horizon: float,
    l1: Floats,
    lower: Floats,
    upper: Floats,
    norms: Floats,
    unsure: float,
    score: Floats,
) -> None:
    """Each column's largest excess over the batch and at the horizon. Violators at the first strength come first."""
    first, middle, last = gradients[0], gradients[len(lams) // 2], gradients[-1]
    lam, middle_lam, last_lam, scale = lams[0], lams[len(lams) // 2], lams[-1], scales[0]
    for j in range(len(l1)):
        limits = lower[j], upper[j], norms[j], unsure, scale
        now = _excess(first[j], lam * l1[j], *limits)
        soon = max(_excess(middle[j], middle_lam * l1[j], *limits), _excess(last[j], last_lam * l1[j], *limits))
        later = _excess(last[j] + reach * (last[j] - anchor[j]), horizon * l1[j], *limits)
        score[j] = 1e3 + now if now > 1 else min(max(now, soon, later), 1e3)


@kernel
def _assemble(old: Floats, reused: Indices, products: Floats, gram: Floats) -> None:
    """The Gram matrix of the reused columns followed by the new ones, whose products with all are given."""
    known, size = len(reused), len(gram)
    for i in range(known):
        source, target = old[reused[i]], gram[i]
        for k in range(known):
            target[k] = source[np.uint64(reused[k])]
        for k in range(known, size):
            target[k] = products[k - known, i]
    for i in range(known, size):
        source, target = products[i - known], gram[i]
        for k in range(size):
            target[k] = source[k]
