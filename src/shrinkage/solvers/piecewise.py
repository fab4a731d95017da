"""Paths for penalties with breakpoints (the lasso, the elastic net, any bounds), by the cheaper of two routes.

With few enough columns, each sample's Gram matrix is pooled from the cells' summaries. Otherwise: working sets.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.designs.sample import Sample, prepare
from shrinkage.display.progress import task
from shrinkage.memory import fits_in_memory
from shrinkage.solvers.exact import Goal, solve_by_qr
from shrinkage.solvers.fits import Fits, joined, kept_apart
from shrinkage.solvers.on_rows import DUAL_RATIO, SPARSE_EXACT_LIMIT
from shrinkage.solvers.penalty import Penalty, Terms
from shrinkage.solvers.problem import Problem
from shrinkage.solvers.screening import gradients
from shrinkage.solvers.working_set import LEAST_ADMITTED, solve_on_working_sets
from shrinkage.threads import parallel_map

# Up to this many columns a Gram matrix costs less than the bookkeeping of working sets, however few the rows.
FEW_COLUMNS = 300
# The same for the lasso; and the most for a path on nearly square data, where working sets would take most columns.
SOME_COLUMNS, COLUMNS_FOR_WIDE_PATHS = 450, 1000
# Up to this many, on tall data, it costs less than the passes that one path makes; more paths share its cost.
COLUMNS_FOR_ONE_PATH = 2000
COLUMNS_FOR_MANY_PATHS = 6000
# A path is followed in steps no longer than this ratio, and reaches zero from this share of its first strength.
LONGEST_STEP = 0.5
NEARLY_ZERO = 1e-9
# Problems that advance together hold this many gradient entries for each strength.
GRADIENT_ENTRIES = 4_000_000
# In memory, a pass gains nothing from serving more of them.
MOST_TOGETHER = 32


def uses_summaries(samples: Sequence[Sample], penalty: Penalty, *, one_strength: bool) -> bool:
    design, shape = samples[0].design, samples[0].source.shape
    d, many = shape.columns, len(samples) * shape.targets > 1
    if d <= FEW_COLUMNS or design.has_cross or penalty.matrix is not None:
        return True
    if d > shape.rows:  # With a quadratic term, the active set may outgrow the rows, and the dual is then cheaper.
        widest = SOME_COLUMNS + 3 * shape.rows if penalty.l1_ratio == 1 else DUAL_RATIO * shape.rows
        most = SOME_COLUMNS * (penalty.l1_ratio == 1) if one_strength else min(widest, COLUMNS_FOR_WIDE_PATHS)
    elif design.source.block is None:  # Passes are dear.
        most = COLUMNS_FOR_MANY_PATHS
    elif shape.sparse:
        most = SPARSE_EXACT_LIMIT
    else:
        most = COLUMNS_FOR_MANY_PATHS if many else COLUMNS_FOR_ONE_PATH // (3 if one_strength else 1)
    return d <= most and fits_in_memory(design.cross_numbers)


class PiecewiseSolver:
    """Solves every sample and target at the strengths it is given, each time from where it last stopped."""

    def __init__(
        self,
        samples: Sequence[Sample],
        penalty: Penalty,
        tol: float,
        *,
        refit: bool = False,
        one_strength: bool = False,
    ) -> None:
        self.samples, self.penalty = samples, penalty
        self._summarized = uses_summaries(samples, penalty, one_strength=one_strength)
        prepare(samples, cross=self._summarized)
        self._problems = list(self._pose(tol, refit=refit))
        self._entry: Floats | None = None

    def _pose(self, tol: float, *, refit: bool) -> Iterator[list[Problem]]:
        """Each sample's problems, one for each target."""
        targets = self.samples[0].source.shape.targets
        alone, distinct = len(self.samples) * targets == 1, targets if self.penalty.unit_free else 1
        for cohort, samples in groupby(self.samples, lambda sample: sample.cohort):
            terms = [list(map(Terms, *self.penalty.terms(cohort, target))) for target in range(distinct)]
            nulls = cohort.null_squares.tolist()
            for sample in samples:
                yield [
                    Problem(sample, target, terms[target % distinct][sample.index], Goal(null, tol, refit), alone=alone)
                    for target, null in enumerate(nulls[sample.index])
                ]

    def entry_pulls(self) -> Floats:
        """(targets, d): how hard the first sample pulls on each penalized column while only free ones move."""
        if self._entry is None:
            problems = self._problems[0]
            free = problems[0].terms.movable & (problems[0].terms.l1 + problems[0].terms.l2 == 0)
            starts = np.zeros((len(problems), len(free)))
            if free.any():
                alone = [
                    Problem(p.sample, p.target, p.terms.only(free), p.goal._replace(refit=False)) for p in problems
                ]
                starts = self._solve([alone], np.zeros(1))[0].dense(len(free))[0]
            if self._summarized:
                cross = self.samples[0].cross()[: len(free)]
                pulls = cross[:, len(free) :].T - starts @ cross[:, : len(free)]
            else:
                fits = [(np.arange(len(free)), start[None]) for start in starts]
                pulls = np.vstack(gradients(problems, fits, rough=False))
                for problem, pull in zip(problems, pulls, strict=True):
                    if not (free.any() or problem.start.any()):
                        problem.gradient = pull
            terms = problems[0].terms
            self._entry = np.maximum(pulls * (terms.upper > 0), -pulls * (terms.lower < 0)) * ~free
        return self._entry

    def solve(self, lams: Floats) -> list[Fits]:
        """One `Fits` for each sample, at falling strengths."""
        gradual = lams
        if lams[-1] == 0 or self.samples[0].moments.rows <= 2 * len(self.samples[0].norms):
            gradual = self._gradual(lams)
        lead = int(np.count_nonzero(gradual > lams[0]))
        if lead and lams[0] < LONGEST_STEP * gradual[lead - 1]:
            lead -= 1  # The last stop before a leap to zero chooses among the exact fits, so it must be final too.
        fits = self._solve(self._problems, gradual, lead)
        if len(gradual) == len(lams):
            return fits
        asked = np.searchsorted(-gradual, -lams) - len(gradual)  # from the end, since those that lead may be missing
        return [each.at(asked) for each in fits]

    def _gradual(self, lams: Floats) -> Floats:
        """`lams` with long jumps filled in: a saturated fit is far quicker to approach along the path."""
        l1 = self._problems[0][0].terms.l1
        if not l1.any():
            return lams
        entries = (self.entry_pulls()[:, l1 > 0] / l1[l1 > 0]).max(axis=0)
        # Up to where a few columns pull harder than their penalty, one step will do.
        top, few = float(entries.max()), min(self.samples[0].moments.rows // 4, LEAST_ADMITTED, len(entries) - 1)
        first = min(LONGEST_STEP * float(np.partition(entries, -1 - few)[-1 - few]), self._problems[0][0].lam)
        stops = np.clip([first, *lams], NEARLY_ZERO * top, top)
        filled = [
            np.geomspace(high, low, 2 + int(np.log(low / high) / np.log(LONGEST_STEP)))[1:]
            for high, low in pairwise(stops)
            if low < LONGEST_STEP * high
        ]
        return np.unique(np.concatenate([lams, *filled]))[::-1].copy() if filled else lams

    def _solve(self, problems: list[list[Problem]], lams: Floats, lead: int = 0) -> list[Fits]:
        d, targets = len(problems[0][0].start), len(problems[0])
        if self._summarized:
            work = len(problems) * targets * d * d * (d + 10 * len(lams)) * 10
            with task("Fitting the folds", len(problems)) as advance:

                def of_sample(some: list[Problem]) -> Fits:
                    cross = some[0].sample.cross()[:d]
                    fits = parallel_map(lambda problem: self._from_summary(problem, cross, lams), some, work)
                    advance(1)
                    return joined(fits, axis=1)

                return parallel_map(of_sample, problems, work)
        flat, fits = [problem for some in problems for problem in some], []
        most = len(flat) if self.samples[0].source.block is None else MOST_TOGETHER
        together = max(1, min(GRADIENT_ENTRIES // d, most))
        for first in range(0, len(flat), together):
            fits += solve_on_working_sets(flat[first : first + together], lams, lead)
        whole, *folds = (fits[first : first + targets] for first in range(0, len(fits), targets))
        return [joined(whole, axis=1), *(kept_apart(each) if targets > 1 else each[0] for each in folds)]

    def _from_summary(self, problem: Problem, cross: Floats, lams: Floats) -> Fits:
        d, matrix, overhang = len(cross), self.penalty.matrix, self.penalty.overhang
        if matrix is None or overhang is None:
            solved = problem.solve(cross, cross[:, d + problem.target].copy(), None, lams, problem.start)
            return problem.accept(np.arange(d), solved, lams[-1])
        # A penalty matrix within bounds: its rows join the data's, and what is left is bounded least squares.
        factor, parts = problem.factor(), []
        rows = np.column_stack([matrix, -matrix @ overhang]) * problem.sample.moments.weight**0.5
        for lam in lams:
            longer = np.vstack([factor, lam**0.5 * rows])
            solved = solve_by_qr(longer, problem.terms, np.zeros(1), problem.start, problem.goal)
            parts.append(problem.accept(np.arange(d), solved, lam))
        return joined(parts, axis=0)
