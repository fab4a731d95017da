"""A working-set method, for L1 paths too wide for a Gram matrix: solve on a few columns, then KKT-check the others.

Every problem (a fold and a target) advances in step. A round solves a batch of strengths on each one's working
set; one pass over X then gives the gradient of every column at every strength for every problem. Strengths up to
the first with a KKT violator outside the working set are final, because the columns outside add nothing to their gap.
The same gradients, extrapolated, choose the next working set. Strengths that only warm-start others need not be final.
Outside the working set a column is zero or, where many are at their bounds, is pinned there.
"""

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.block import Block
from shrinkage.display.progress import task
from shrinkage.runtime.memory import fits_in_memory
from shrinkage.runtime.threads import checkpoint, parallel_map
from shrinkage.solvers.fits import Fits, joined
from shrinkage.solvers.l1.dual_newton import has_smooth_dual
from shrinkage.solvers.l1.exact import Solutions
from shrinkage.solvers.l1.problem import Problem
from shrinkage.solvers.l1.screening import Screen, gradients
from shrinkage.solvers.l1.working_gram import WorkingGram, complete_grams
from shrinkage.solvers.plan import FOLD_CHECKS, Plan

# A stride multiplies the strength by this ratio. It lengthens after each batch that passes whole, up to a limit.
STRIDE, LENGTHENING, LONGEST_STRIDE = 0.62, 1.5, 0.1
ENDLESS_STRIDE, MOST_STRENGTHS = 1e-100, 32
# A column joins when its predicted gradient is this near its penalty; at least this many may join in a round.
PROMISING = 0.9
LEAST_ADMITTED = 150
# More columns than this at their bounds cost more in the Gram matrix than a pass that takes them from the target.
WORTH_PINNING = 150
# An inactive column costs coordinate descent little, and a missed one costs it the whole batch.
PROMISING_FOR_DESCENT = 0.7
# A batch goes on for this many strengths past the one at which a column left out for lack of room should enter.
BEYOND_PREDICTED = 3
# The Gram matrices of all problems may always hold this many numbers between rounds.
KEPT_PRODUCTS = 3e7


def solve_on_working_sets(problems: Sequence[Problem], lams: Floats, lead: int, plan: Plan) -> list[Fits]:
    """Each problem's fits at lams[lead:], after warm starts at the others. Wide data needs a fine grid."""
    if cold := [problem for problem in problems if not len(problem.gradient)]:
        nothing = [(np.empty(0, np.intp), np.empty((1, 0)))] * len(cold)
        for problem, gradient in zip(cold, gradients(cold, nothing, rough=False), strict=True):
            problem.gradient = gradient[0]
    paths = [_Path(problem, lams, lead, plan) for problem in problems]
    source = problems[0].rowset.source
    with task("Following the path", len(paths) * len(lams)) as advance:
        while going := [path for path in paths if path.done < len(lams)]:
            checkpoint()
            before = sum(path.done for path in going)
            _round(going, work=2 * source.shape.rows * source.shape.columns * len(going))
            advance(sum(path.done for path in going) - before)
    return [joined(path.parts, axis=0) for path in paths]


def _round(paths: list["_Path"], work: float) -> None:
    source = paths[0].problem.rowset.source
    if source.block is None:  # The new columns' products take a pass, which all problems share.
        for path in paths:
            path.choose()
        _complete_grams(paths)
    # Where the Gram matrices would outweigh the data, they are quick to make again.
    room = np.inf if source.block is None else max(KEPT_PRODUCTS, 4 * source.block.X.size) / len(paths)
    parallel_map(lambda path: path.solve(room), paths, work)
    rough = all(path.lams[path.end - 1] >= path.screen.rough_from for path in paths)
    fits = [(path.solved_columns, path.solved.values[path.checked]) for path in paths]
    checked = gradients([path.problem for path in paths], fits, rough=rough)
    parallel_map(lambda k: paths[k].check(checked[k], rough=rough), range(len(paths)), work / 4)


def _complete_grams(paths: list["_Path"]) -> None:
    complete_grams([(path.gram, path.problem.rowset, path.problem.target) for path in paths])


class _Path:
    """One problem's progress. Strengths [0, done) are final and [done, end) are being solved."""

    def __init__(self, problem: Problem, lams: Floats, lead: int, plan: Plan) -> None:
        self.problem, self.lams, self.screen = problem, lams, Screen(problem)
        self._rising, self._movable = (-lams).tolist(), problem.terms.movable
        self._unpenalized = self._movable & (problem.terms.l1 == 0)
        if self._unpenalized.sum() > problem.rowset.moments.rows and not (lams[-1] and problem.terms.l2.any()):
            self._unpenalized[:] = False  # A few of them already fit all that they can, so they are screened too.
        self.parts: list[Fits] = []
        self.lead, self.stride, self.progressed, self.plan = lead, STRIDE, True, plan
        self._descent_beyond = min(plan.descent_beyond, plan.fold_descent_beyond if problem.goal.slack else np.inf)
        self.done, self.end = 0, self._stride_from(0, STRIDE)
        self.gram = WorkingGram()
        self.pins: Indices = np.empty(0, np.intp)
        self.solved = Solutions(np.empty((0, 0)), np.empty(0))
        self.start = problem.start
        self._keep_used(np.arange(len(self.start)), self.start[None])
        self.anchor, self.anchor_lam = problem.gradient, np.inf
        self._rank(problem.gradient[None], lams[self.end - 1 : self.end], 0.0, rough=False)

    @property
    def columns(self) -> Indices:
        return self.gram.columns

    @property
    def solved_columns(self) -> Indices:
        return np.concatenate([self.columns, self.pins])

    @property
    def checked(self) -> Indices:
        """The strengths of the batch that get a KKT check."""
        problem, places = self.problem, np.arange(self.end - self.done)
        spaced = problem.goal.slack and problem.rowset.source.shape.sparse and self.done >= self.lead
        return places[places[::-1] % FOLD_CHECKS == 0] if spaced and self.progressed else places

    def _keep_used(self, columns: Indices, values: Floats) -> None:
        """Keep the columns that some of these fits use, unless many of them are at one bound in all."""
        problem, used = self.problem, values.any(axis=0)
        if np.count_nonzero(used) > WORTH_PINNING and not problem.goal.refit and problem.rowset.source.block:
            lower, upper = problem.terms.lower[columns], problem.terms.upper[columns]
            stuck = used & ((values == lower).all(axis=0) | (values == upper).all(axis=0))
            used &= ~stuck | (np.count_nonzero(stuck) <= WORTH_PINNING)
        self.keep = self._unpenalized.copy()
        self.keep[columns[used]] = True

    def _outside_at_bounds(self) -> Indices:
        return np.flatnonzero((self.start != 0) & ~self.keep)

    def _stride_from(self, start: int, stride: float) -> int:
        within = bisect_right(self._rising, stride * self._rising[max(start - 1, 0)])
        return min(max(within, start + 1), start + MOST_STRENGTHS, len(self.lams))

    def choose(self) -> int:
        """Pick the working set, and return how many of its columns were needed so far."""
        self.score[self.keep] = 0
        candidates, needed = np.flatnonzero(self.score > PROMISING), int(np.count_nonzero(self.keep))
        room = max(LEAST_ADMITTED, needed if self.progressed else 3 * needed)
        if needed + min(len(candidates), max(room, 3 * needed)) > self._descent_beyond:
            candidates = np.flatnonzero(self.score > PROMISING_FOR_DESCENT)
            self.end = min(self.end, self._stride_from(self.done, STRIDE))
        elif len(candidates) > room:
            candidates = candidates[np.argpartition(self.score[candidates], -room)[-room:]]
            if (
                self.problem.rowset.source.shape.sparse
            ):  # Sparse columns barely overlap, so those left out will enter when predicted.
                predicted = float(self.score[candidates].min()) * self._rising[self.end - 1]
                self.end = min(self.end, max(bisect_right(self._rising, predicted), self.done) + BEYOND_PREDICTED)
        self.keep[candidates] = True
        if len(self.columns) < 2 * LEAST_ADMITTED:  # Too few to be worth dropping and fetching again.
            self.keep[self.columns] = True
        if self.keep[self._movable].all():  # Nothing can be missed, so only a strength of zero ends the batch early.
            self.end = max(self.end, self._stride_from(self.done, ENDLESS_STRIDE))
        self.gram.select(self.keep)
        self.pins = self._outside_at_bounds()
        return needed

    def solve(self, room: float) -> None:
        self.solved = solved = self._solve_batch()
        if len(self.pins):
            held = np.broadcast_to(self.start[self.pins], (len(solved.gaps), len(self.pins)))
            self.solved = solved._replace(values=np.hstack([solved.values, held]))
        if len(self.columns) ** 2 > room:
            self.gram.forget()

    def _solve_batch(self) -> Solutions:
        problem, rowset = self.problem, self.problem.rowset
        if (block := rowset.source.block) is None:
            return problem.solve_on_gram(self.gram.matrix, self.gram.xy, self.columns, *self._batch())
        active = self.choose()
        problem = problem.pinned(block, self.pins, self.start[self.pins])
        if (solved := self._solve_on_rows(problem, block, active)) is not None:
            self.gram.forget()
            if solved.gaps.max() <= problem.goal.tol or not fits_in_memory(8 * len(self.columns) ** 2):
                return solved
        _complete_grams([self])
        xy = self.gram.xy
        if len(self.pins):
            weighted = problem.centred_target(block) * rowset.selection.weights(block)
            xy = block.correlate(weighted[None], rowset.centre_for_products)[0, self.columns]
        return problem.solve_on_gram(self.gram.matrix, xy, self.columns, *self._batch())

    def _solve_on_rows(self, problem: Problem, block: Block, active: int) -> Solutions | None:
        """Where the plan finds the working set too large for its Gram matrix."""
        if self.lams[self.end - 1] == 0:
            return None
        if len(self.columns) > self._descent_beyond:
            return problem.solve_by_descent(block, self.columns, *self._batch())
        if active > self.plan.dual_beyond * problem.rowset.moments.rows and has_smooth_dual(
            problem.terms.at(self.columns)
        ):
            return problem.solve_in_dual(block, self.columns, *self._batch())
        return None

    def _batch(self) -> tuple[Floats, Floats]:
        """The strengths, and where the working set starts."""
        return self.lams[self.done : self.end], self.start[self.columns]

    def check(self, gradients: Floats, *, rough: bool) -> None:
        problem, solved, columns, lams = self.problem, self.solved, self.solved_columns, self.lams[self.done : self.end]
        checked = self.checked
        scales = problem.yy**0.5 + np.abs(solved.values[checked]) @ problem.rowset.norms[columns]
        outside = self._movable.copy()
        outside[self.columns] = False
        mirrored = self.screen.reflected(gradients, lams[checked], self.pins, self.start[self.pins])
        leading = min(max(self.lead - self.done, 0), len(lams))
        cleared = max(self.screen.kkt_check(mirrored, lams[checked], scales, outside, rough=rough), leading)
        passed = int(checked[cleared - 1]) + 1 if cleared else 0
        if passed > leading:
            self.parts.append(problem.accept(columns, solved.part(slice(leading, passed)), lams[passed - 1]))
            problem.gradient = gradients[cleared - 1].copy()
        self.done, self.progressed = self.done + passed, passed > 0
        if self.done == len(self.lams):
            self.gram.forget()
            return
        self.start = np.zeros(len(outside))
        self.start[columns] = solved.values[min(passed, len(lams) - 1)]
        self.stride = max(self.stride**LENGTHENING, LONGEST_STRIDE) if passed == len(lams) else STRIDE
        # The next batch ends a stride past this one, but at most two past what is final.
        self.end = self._stride_from(min(self.end, self._stride_from(self.done, self.stride)), self.stride)
        if passed:  # Without progress no column is dropped, so the working set grows and the rounds must end.
            self._keep_used(columns, solved.values[passed - 1 :])
        first = min(cleared, len(checked) - 1)
        seen = slice(first, max(int(np.searchsorted(checked, passed + self.end - self.done)), first + 1))
        self._rank(gradients[seen], lams[checked[seen]], scales[seen][0], rough=rough)

    def _rank(self, gradients: Floats, lams: Floats, scale: float, *, rough: bool) -> None:
        horizon, span = self.lams[self.end - 1], self.anchor_lam - lams[-1]
        reach = min((lams[-1] - horizon) / span, 2.0) if span > 0 else 0.0
        pins, then = self._outside_at_bounds(), np.array([self.anchor_lam if reach else 0.0])
        mirrored = self.screen.reflected(gradients, lams, pins, self.start[pins])
        anchor = self.screen.reflected(self.anchor[None], then, pins, self.start[pins])
        self.score = self.screen.score(mirrored, lams, scale, anchor[0], reach, horizon, rough=rough)
        if span > 0:
            self.anchor, self.anchor_lam = gradients[-1].copy(), lams[-1]
