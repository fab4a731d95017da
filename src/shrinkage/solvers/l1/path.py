"""Warm-started paths of the lasso, the elastic net and bounds: on each row set's Gram matrix, or on working sets."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.designs.rowset import RowSet, prepare
from shrinkage.display.progress import task
from shrinkage.penalties.elastic_net import Penalty
from shrinkage.runtime.threads import parallel_map
from shrinkage.solvers.base import PathSolver, Solution
from shrinkage.solvers.fits import Fits, PathFits, joined
from shrinkage.solvers.l1.exact import Goal, solve_by_qr
from shrinkage.solvers.l1.problem import Problem
from shrinkage.solvers.l1.screening import gradients
from shrinkage.solvers.l1.working_set import LEAST_ADMITTED, solve_on_working_sets
from shrinkage.solvers.many_targets import FitsByTarget
from shrinkage.solvers.plan import FOLD_SLACK, Method, Plan
from shrinkage.solvers.ridge.refinement import refine
from shrinkage.solvers.ridge.svd import from_factor

# A path is followed in steps no longer than this ratio, and reaches zero from this share of its first strength.
LONGEST_STEP = 0.5
NEARLY_ZERO = 1e-9
# Problems that advance together hold this many gradient entries for each strength.
GRADIENT_ENTRIES = 4_000_000
# In memory, a pass gains nothing from serving more of them.
MOST_TOGETHER = 32
# A fit's terms cancel if together they are this many times as long as the target.
CANCELLING = 1e4


class L1Solver(PathSolver):
    """Each row set and target is a `Problem` of its own."""

    def __init__(self, rowsets: Sequence[RowSet], penalty: Penalty, plan: Plan) -> None:
        super().__init__(rowsets, penalty, plan)
        prepare(rowsets, cross=plan.summaries)
        self._problems = [self._pose(rowset) for rowset in rowsets]
        self._at_lam_max: Floats | None = None

    def _pose(self, rowset: RowSet) -> list[Problem]:
        job, shared = self.plan.job, None if self.penalty.unit_free else self.penalty.terms(rowset)
        slack = FOLD_SLACK * job.tol * (rowset is not self.whole)
        return [
            Problem(rowset, target, shared or self.penalty.terms(rowset, target), Goal(null, job.tol, job.refit, slack))
            for target, null in enumerate(rowset.null_squares.tolist())
        ]

    def gradient_at_lam_max(self) -> Floats:
        if self._at_lam_max is None:
            problems = self._problems[0]
            terms, d = problems[0].terms, len(self.whole.norms)
            starts = np.zeros((len(problems), d))
            if terms.free.any():
                goals = (problem.goal._replace(refit=False) for problem in problems)
                restricted = [Problem(self.whole, k, terms.only(terms.free), goal) for k, goal in enumerate(goals)]
                starts = self._solve([restricted], np.zeros(1))[0].dense()[0]
            if self.plan.summaries:
                cross = self.whole.cross()[:d]
                found = cross[:, d:].T - starts @ cross[:, :d]
            else:
                found = np.vstack(gradients(problems, [(np.arange(d), start[None]) for start in starts], rough=False))
                for problem, gradient in zip(problems, found, strict=True):
                    if not (terms.free.any() or problem.start.any()):
                        problem.gradient = gradient
            self._at_lam_max = terms.dual_norms(found) * ~terms.free
        return self._at_lam_max

    def solve(self, lams: Floats) -> Sequence[PathFits]:
        gradual = lams
        if lams[-1] == 0 or self.whole.moments.rows <= 2 * len(self.whole.norms):
            gradual = self._gradual(lams)
        lead = int(np.count_nonzero(gradual > lams[0]))
        if lead and lams[0] < LONGEST_STEP * gradual[lead - 1]:
            lead -= 1  # The last stop before a leap to zero chooses among the exact fits, so it must be final too.
        fits = self._solve(self._problems, gradual, lead)
        if len(gradual) == len(lams):
            return fits
        asked = np.searchsorted(-gradual, -lams) - len(gradual)  # from the end, since those that lead may be missing
        return [each.at(asked) for each in fits]

    def finish(self, lams: Floats, fits: Fits) -> Solution:
        """Where the lasso's terms cancel, even QR loses digits. With its signs known, it is refined as ridge is."""
        whole, problem, v = self.whole, self._problems[0][0], fits.dense()[0, 0]
        plain = len(lams) == 1 and self.penalty.l1_ratio == 1 and self.penalty.bounds is None and not problem.goal.refit
        if plain and self.plan.summaries and np.abs(v) @ whole.norms > CANCELLING * problem.yy**0.5:
            active = np.flatnonzero(v)
            A, z = np.hsplit(problem.factor(active), [-1])
            most_rank = whole.moments.rows - whole.intercept
            spectrum = from_factor(
                active, A, z, np.zeros(len(active)), whole.noise[active], most_rank, unpenalized=True
            )
            refined, intercepts = refine(whole, spectrum, lams, fits, lambda _: (problem.terms.l1 * np.sign(v))[None])
            if spectrum.rank == len(active) and (np.sign(refined.dense()[0, 0]) == np.sign(v)).all():
                return Solution(refined, intercepts)
        return super().finish(lams, fits)

    def _gradual(self, lams: Floats) -> Floats:
        """`lams` with long jumps filled in: a saturated fit is far quicker to approach along the path."""
        l1 = self._problems[0][0].terms.l1
        if not l1.any():
            return lams
        entries = (self.gradient_at_lam_max()[:, l1 > 0] / l1[l1 > 0]).max(axis=0)
        # Up to where only a few columns violate the KKT conditions, one step will do.
        top, few = float(entries.max()), min(self.rowsets[0].moments.rows // 4, LEAST_ADMITTED, len(entries) - 1)
        first = min(LONGEST_STEP * float(np.partition(entries, -1 - few)[-1 - few]), self._problems[0][0].lam)
        return filled_in(lams, first, top)

    def _solve(self, problems: list[list[Problem]], lams: Floats, lead: int = 0) -> Sequence[PathFits]:
        d, targets = len(self.whole.norms), len(problems[0])
        if self.plan.method is Method.GRAM:
            work = len(problems) * targets * d * d * (d + 10 * len(lams)) * 10
            with task("Fitting the folds", len(problems)) as advance:

                def of_rowset(some: list[Problem]) -> Fits:
                    fits = parallel_map(partial(self._solve_on_gram, some[0].rowset.cross()[:d], lams), some, work)
                    advance(1)
                    return joined(fits, axis=1)

                return parallel_map(of_rowset, problems, work)
        flat, fits = [problem for some in problems for problem in some], []
        most = len(flat) if self.whole.source.block is None else MOST_TOGETHER
        together = max(1, min(GRADIENT_ENTRIES // d, most))
        for first in range(0, len(flat), together):
            fits += solve_on_working_sets(flat[first : first + together], lams, lead, self.plan)
        by_rowset = (fits[first : first + targets] for first in range(0, len(fits), targets))
        return [FitsByTarget(each) if targets > 1 else each[0] for each in by_rowset]

    def _solve_on_gram(self, cross: Floats, lams: Floats, problem: Problem) -> Fits:
        d, matrix, overhang = len(cross), self.penalty.matrix, self.penalty.overhang
        if matrix is None or overhang is None:
            solved = problem.solve_on_gram(cross, cross[:, d + problem.target].copy(), None, lams, problem.start)
            return problem.accept(np.arange(d), solved, lams[-1])
        # A penalty matrix within bounds: its rows join the data's, and what is left is bounded least squares.
        factor, parts = problem.factor(), []
        rows = np.column_stack([matrix, -matrix @ overhang]) * problem.rowset.moments.weight**0.5
        for lam in lams:
            longer = np.vstack([factor, lam**0.5 * rows])
            solved = solve_by_qr(longer, problem.terms, np.zeros(1), problem.start, problem.goal)
            parts.append(problem.accept(np.arange(d), solved, lam))
        return joined(parts, axis=0)


def filled_in(lams: Floats, first: float, top: float) -> Floats:
    """With stops in the long jumps from `first` on. Above `top` no column has entered."""
    stops = np.clip([first, *lams], NEARLY_ZERO * top, top)
    filled = [
        np.geomspace(high, low, 2 + int(np.log(low / high) / np.log(LONGEST_STEP)))[1:]
        for high, low in pairwise(stops)
        if low < LONGEST_STEP * high
    ]
    return np.unique(np.concatenate([lams, *filled]))[::-1].copy() if filled else lams
