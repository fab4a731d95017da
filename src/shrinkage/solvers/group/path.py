"""Warm-started paths of squared error under the group penalty: on each row set's Gram matrix, or on working sets."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.designs.rowset import RowSet, prepare
from shrinkage.display.progress import task
from shrinkage.penalties.elastic_net import Penalty
from shrinkage.runtime.threads import parallel_map
from shrinkage.solvers.base import PathSolver, Solution
from shrinkage.solvers.fits import Fits, PathFits, joined
from shrinkage.solvers.group.block_descent import POLISHED
from shrinkage.solvers.group.problem import GroupProblem
from shrinkage.solvers.group.working_set import solve_on_working_sets
from shrinkage.solvers.l1.path import L1Solver, filled_in
from shrinkage.solvers.plan import Method, Plan

# In memory, this many problems advance together. Each holds a Gram matrix.
MOST_TOGETHER = 12
# A strength at which no group enters, whatever the data.
EXCLUDING = 1e150


class GroupSolver(PathSolver):
    """Each row set and target is a problem of its own, unless the groups span the targets."""

    def __init__(self, rowsets: Sequence[RowSet], penalty: Penalty, plan: Plan) -> None:
        super().__init__(rowsets, penalty, plan)
        prepare(rowsets, cross=plan.summaries)
        groups = penalty.norm(len(self.whole.norms))
        assert groups is not None
        self._groups = groups
        self._problems = [self._pose(rowset, refit=plan.job.refit) for rowset in rowsets]

    def _pose(self, rowset: RowSet, *, refit: bool = False) -> list[GroupProblem]:
        count = rowset.source.shape.targets
        spans = [slice(0, count)] if self.penalty.multi_task else [slice(k, k + 1) for k in range(count)]
        return [
            GroupProblem(
                rowset, span, self.penalty, self._groups, self.plan.job.tol, refit=refit, fold=rowset is not self.whole
            )
            for span in spans
        ]

    def gradient_at_lam_max(self) -> Floats:
        return self._at_lam_max

    @cached_property
    def _at_lam_max(self) -> Floats:
        problems, (targets, d) = self._pose(self.whole), (self.whole.source.shape.targets, len(self.whole.norms))
        terms, start = problems[0].terms, np.zeros((1, targets, d))
        if terms.free.any():
            start = self._solve([problems], np.full(1, EXCLUDING))[0].dense()
        found = self.gradients(Fits.through_means(self.whole, np.arange(d), start))
        return np.broadcast_to(self._groups.dual_norms(terms, found) * ~terms.free, found.shape)

    def solve(self, lams: Floats) -> Sequence[PathFits]:
        parts = []
        if len(positive := np.minimum(lams[lams > 0], EXCLUDING)):
            l1 = self._problems[0][0].terms.l1
            top = float((self._at_lam_max[:, l1 > 0] / l1[l1 > 0]).max(initial=0))
            gradual = filled_in(positive, min(top, self._problems[0][0].lams[-1]), top)
            asked = np.searchsorted(-gradual, -positive)
            parts.append([fits.at(asked) for fits in self._solve(self._problems, gradual)])
        if lams[-1] == 0:
            parts.append([joined([p for _, p in each.pieces()], axis=1) for each in self._unpenalized.solve(lams[-1:])])
        return [joined(each, axis=0) for each in zip(*parts, strict=True)]

    @cached_property
    def _unpenalized(self) -> L1Solver:
        """At lam = 0 there are no groups."""
        method = Method.GRAM if self.plan.summaries else Method.WORKING_SETS
        return L1Solver(self.rowsets, self.penalty, replace(self.plan, method=method, descent_beyond=np.inf))

    def finish(self, lams: Floats, fits: Fits) -> Solution:
        """Polish the fit to all rows."""
        if self.plan.job.refit or not lams.all():
            return super().finish(lams, fits)
        polished, v = [], fits.dense()
        for problem in self._pose(self.whole):
            problem.lams, problem.recent = np.minimum(lams[problem.targets][:1], EXCLUDING), v[:, problem.targets]
            problem.accuracy = problem.accuracy._replace(violation=POLISHED * problem.yy**0.5)
            polished.append(self._solve([[problem]], problem.lams)[0])
        return super().finish(lams, joined(polished, axis=1))

    def _solve(self, problems: list[list[GroupProblem]], lams: Floats) -> list[Fits]:
        d, each = len(self.whole.norms), len(problems[0])
        if self.plan.summaries:
            work = len(problems) * self.whole.source.shape.targets * d * (d + 200) * len(lams) * 50
            with task("Fitting the folds", len(problems)) as advance:

                def of_rowset(some: list[GroupProblem]) -> Fits:
                    cross = some[0].rowset.cross()[:d]
                    fits = parallel_map(lambda problem: _solve_on_gram(problem, cross, lams), some, work)
                    advance(1)
                    return joined(fits, axis=1)

                return parallel_map(of_rowset, problems, work)
        flat, fits = [problem for some in problems for problem in some], []
        together = len(flat) if self.whole.source.block is None else MOST_TOGETHER
        for first in range(0, len(flat), together):
            fits += solve_on_working_sets(flat[first : first + together], lams, self.plan.descent_beyond)
        return [joined(fits[first : first + each], axis=1) for first in range(0, len(fits), each)]


def _solve_on_gram(problem: GroupProblem, cross: Floats, lams: Floats) -> Fits:
    known = cross, cross[:, len(cross) :].T[problem.targets], np.arange(len(cross))
    return problem.accept(*known, lams, *problem.solve(*known, lams))
