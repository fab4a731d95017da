"""Working sets of whole groups, for paths too wide for a Gram matrix. The scheme is that of `l1/working_set.py`.

A round solves a batch of strengths on each problem's working set. One pass then gives every group's dual norm at each
of them. Strengths up to the first with a violator outside the set are final, and the same norms choose the next set.
"""

from collections.abc import Sequence

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.display.progress import task
from shrinkage.penalties.groups import in_units
from shrinkage.runtime.arithmetic import EPSILON
from shrinkage.runtime.threads import checkpoint, parallel_map
from shrinkage.solvers.fits import Fits, joined
from shrinkage.solvers.gradients import loss_gradients
from shrinkage.solvers.group.problem import GroupProblem
from shrinkage.solvers.group.working_columns import WorkingColumns
from shrinkage.solvers.l1.certificate import ROUNDING_SLACK
from shrinkage.solvers.l1.working_gram import WorkingGram, complete_grams

# A batch's strengths lie within this ratio of the last that is final. Passes over a stream are dear.
STRIDE, STREAMED_STRIDE, MOST_STRENGTHS = 0.7, 0.4, 16
# A group joins when its predicted dual norm is this near the strength; at least so many columns may join in a round.
PROMISING, LEAST_ADMITTED = 0.95, 150


def gradients(problems: Sequence[GroupProblem], fits: Sequence[tuple[Indices, Floats]]) -> list[Floats]:
    """From each problem's columns and values, its gradients over all columns: (strengths, targets, d)."""
    queries = [
        (problem.rowset, problem.targets.start + k, columns, values[:, k])
        for problem, (columns, values) in zip(problems, fits, strict=True)
        for k in range(values.shape[1])
    ]
    shapes = [values.shape[:2] for _, values in fits]
    parts = np.split(loss_gradients(queries), np.cumsum(np.prod(shapes, axis=1))[:-1])
    return [part.reshape(k, count, -1).swapaxes(0, 1) for part, (count, k) in zip(parts, shapes, strict=True)]


def solve_on_working_sets(problems: Sequence[GroupProblem], lams: Floats, rows_beyond: float) -> list[Fits]:
    """Each problem's fits. Wide data needs a fine grid. A set of over `rows_beyond` columns has no Gram matrix."""
    if cold := [problem for problem in problems if not len(problem.xy)]:
        nothing = [(np.empty(0, np.intp), problem.recent[-1:, :, :0]) for problem in cold]
        for problem, gradient in zip(cold, gradients(cold, nothing), strict=True):
            problem.xy = problem.gradient = gradient[0]
    paths, source = [_Path(problem, lams, rows_beyond) for problem in problems], problems[0].rowset.source
    with task("Following the path", len(paths) * len(lams)) as advance:
        while going := [path for path in paths if len(path.lams)]:
            checkpoint()
            before, work = sum(len(path.lams) for path in going), source.shape.bulk * len(going)
            for path in going:
                path.choose()
            complete_grams([(path.gram, path.problem.rowset, 0) for path in going if path.by_rows is None])
            solved = parallel_map(_Path.solve, going, 100 * work)
            checked = gradients([path.problem for path in going], solved)
            parallel_map(lambda pair: pair[0].check(pair[1]), list(zip(going, checked, strict=True)), work)
            advance(before - sum(len(path.lams) for path in going))
    return [joined(path.parts, axis=0) for path in paths]


class _Path:
    """One problem's progress: `lams` remain, and the first `count` of them are being solved."""

    def __init__(self, problem: GroupProblem, lams: Floats, rows_beyond: float) -> None:
        self._rows_beyond = rows_beyond
        self.by_rows: WorkingColumns | None = None
        self.problem, self.lams, self.gram = problem, lams, WorkingGram()
        self.parts: list[Fits] = []
        self._stride = STREAMED_STRIDE if problem.rowset.source.block is None else STRIDE
        self._rounding = ROUNDING_SLACK * EPSILON * problem.yy**0.5 * self._dual_norms(problem.rowset.norms[None])
        self._norms, self._slopes = self._dual_norms(problem.gradient), np.zeros(len(self._rounding))
        self._lam = min(float(problem.lams[-1]), float(self._norms.max()))  # where those are from
        self._keep = self._used(np.arange(len(problem.terms.l1)), problem.recent[-1:])

    def _dual_norms(self, gradients: Floats) -> Floats:
        """Each group's: the strength below which it violates its KKT condition at zero."""
        return np.sqrt(self.problem.groups.sums(in_units(self.problem.terms, gradients) ** 2))[..., 0, :]

    def _used(self, columns: Indices, values: Floats) -> Mask:
        groups, kept = self.problem.groups, np.zeros(len(self._rounding), bool)
        kept[groups.numbers[columns[values.any(axis=(0, 1))]]] = kept[groups.numbers[self.problem.terms.free]] = True
        return kept

    def choose(self) -> None:
        problem, lams, sizes = self.problem, self.lams, self.problem.groups.sizes
        self.count = int(np.clip(np.count_nonzero(lams >= self._stride * min(self._lam, lams[0])), 1, MOST_STRENGTHS))
        horizon = lams[self.count - 1]
        scores = np.maximum(self._norms + self._slopes * (horizon - self._lam), 0) / horizon
        violators = self._norms > self._lam
        scores = np.where(violators, scores.max() + self._norms / horizon + 1, scores)
        candidates = np.flatnonzero((scores > PROMISING) & ~self._keep)
        candidates = candidates[np.argsort(-scores[candidates], kind="stable")]
        before = np.cumsum(sizes[candidates]) - sizes[candidates]
        self._keep[candidates[before < max(LEAST_ADMITTED, int(sizes @ self._keep))]] = True
        self._wanted = self._keep[problem.groups.numbers] & problem.terms.movable
        if self.by_rows is None and np.count_nonzero(self._wanted) > self._rows_beyond:
            self.by_rows, self.gram = WorkingColumns(problem.rowset), WorkingGram()
        if self.by_rows is None:
            self.gram.select(self._wanted)

    def solve(self) -> tuple[Indices, Floats]:
        problem, held = self.problem, self.by_rows
        if held is None:
            self._known = self.gram.matrix, problem.xy[:, self.gram.columns], self.gram.columns
        else:
            self._known = held.select(self._wanted), held.targets[problem.targets], held.columns
        self._values, self._gaps = problem.solve(*self._known, self.lams[: self.count], by_rows=held is not None)
        return self._known[2], self._values

    def check(self, gradients: Floats) -> None:
        problem, lams, norms = self.problem, self.lams[: self.count], self._dual_norms(gradients)
        violated = ((norms > lams[:, None] + self._rounding) & ~self._keep).any(axis=1)
        passed = int(violated.argmax()) if violated.any() else len(lams)
        if passed:  # Without progress no group is dropped, so the working set grows and the rounds must end.
            self.parts.append(problem.accept(*self._known, lams[:passed], self._values[:passed], self._gaps[:passed]))
            problem.gradient, self.lams = gradients[passed - 1].copy(), self.lams[passed:]
            self._keep = self._used(self._known[2], self._values[passed - 1 :])
        seen = min(passed, len(lams) - 1)
        if (span := self._lam - lams[seen]) > 0:
            self._slopes = (self._norms - norms[seen]) / span
        self._norms, self._lam = norms[seen], float(lams[seen])
