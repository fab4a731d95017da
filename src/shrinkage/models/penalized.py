"""The steps that every penalized model takes: folds, a solver, a strength (given, matched or tuned), the final fit."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from shrinkage import scalars
from shrinkage.arrays import Floats, Indices
from shrinkage.designs.sample import Sample, intercepts_for, prepare
from shrinkage.designs.source import Shape
from shrinkage.display.sheet import number
from shrinkage.models import options
from shrinkage.models.base import FoldModels, LinearModel, of_target
from shrinkage.models.inputs import read_source
from shrinkage.models.intervals import ResidualQuantiles
from shrinkage.models.results import CrossValidation, Path
from shrinkage.solvers.fits import Fits
from shrinkage.solvers.penalty import Penalty
from shrinkage.solvers.piecewise import PiecewiseSolver, uses_summaries
from shrinkage.threads import interruptible, parallel_map
from shrinkage.tuning.errors import training_errors
from shrinkage.tuning.folds import Folds, no_folds
from shrinkage.tuning.grids import Grid, l1_grid
from shrinkage.tuning.judges import FoldJudge
from shrinkage.tuning.matching import strength_for
from shrinkage.tuning.search import Judge, Search, Solver, first_best, search

# Any greater strength gives the same fit, and its products would overflow.
STRONGEST = 1e200


class _Strengths(NamedTuple):
    falling: Floats | None  # the distinct ones to solve at; None for an automatic grid
    order: Indices | slice  # where the user's candidates are among them
    pinned: Indices | None  # where each target's is among them, if that is not tuned
    apart: bool  # whether each target reports its own


class PenalizedModel(LinearModel):
    """Subclasses name their parameters and give their penalties; ridge also brings its own solvers."""

    lam: Any
    fit_intercept: bool
    standardize: bool
    penalty_weights: Any
    shrink_toward: Any
    bounds: Any
    rule: str
    per_target: bool
    tol: float

    lam_: Any
    gap_: Any
    path_: Path

    def path(self, X: Any, y: Any, lams: Any = None, sample_weight: Any = None) -> Path:
        """The fits at `lams`: by default the model's own `lam` if that is a sequence, or else an automatic grid."""
        source, several = read_source(X, y, sample_weight)
        penalty, *others = self._penalties(source.shape)
        if others:
            raise ValueError("A path needs one l1_ratio, not a sequence.")
        lams = self.lam if lams is None and np.ndim(self.lam) else lams
        given = None if lams is None else np.atleast_1d(options.candidates("lams", lams))

        def follow() -> Path:
            folds = no_folds(source).adapted(intercept=self.fit_intercept, shift=penalty.rest)
            solver = self._solver(folds.samples, penalty, one_strength=given is not None and len(given) == 1)
            falling, order = _falling(self._grid(solver, folds.whole, penalty).lams if given is None else given)
            fits = solver.solve(falling)
            self._warn_unless_certified(fits)
            path = self._path(solver, folds.whole, penalty, falling, order, fits, several)
            path.coefs  # noqa: B018  (they are what was asked for, so they are spread out now)
            return path

        return interruptible(follow, source.shape.bulk)

    # What subclasses may change.

    def _penalties(self, shape: Shape) -> list[Penalty]:
        """The penalties to choose among."""
        raise NotImplementedError

    def _strength_option(self) -> tuple[str, Any]:
        """Which parameter sets the strength, and its value; None asks for an automatic grid."""
        given = [(name, value) for name in ("lam", "budget", "df") if (value := getattr(self, name, None)) is not None]
        if len(given) > 1:
            raise ValueError(f"{given[0][0]} and {given[1][0]} both set the strength; give only one of them.")
        return (given[0][0], options.candidates(*given[0])) if given else ("lam", None)

    def _uses_summaries(self, samples: Sequence[Sample], penalty: Penalty, *, one_strength: bool) -> bool:
        return uses_summaries(samples, penalty, one_strength=one_strength)

    def _solver(self, samples: Sequence[Sample], penalty: Penalty, *, one_strength: bool) -> Solver:
        return PiecewiseSolver(samples, penalty, self.tol, refit=self._relaxes(), one_strength=one_strength)

    def _grid(self, solver: Any, sample: Sample, penalty: Penalty) -> Grid:
        return l1_grid(solver, per_target=self.per_target)

    def _judge(self, solver: Any, folds: Folds) -> Judge:
        if not folds.trains:
            raise ValueError("Tuning needs at least one fold.")
        return FoldJudge(folds)

    def _relaxes(self) -> bool:
        return False

    def _degrees_of_freedom(self, solver: Any, lams: Floats) -> Floats | None:
        return None

    def _match(self, solver: Any, sample: Sample, penalty: Penalty, name: str, value: float) -> Floats:
        """Each target's strength at which the budget is met."""
        scales, d = penalty.scales(sample), sample.source.shape.columns
        if value < (least := float(penalty.size(scales, np.zeros(d)))) * (1 - 1e-12) and penalty.matrix is None:
            raise ValueError(f"budget={value:g} cannot be met: the bounds alone use {least:g}.")
        start = float(self._grid(solver, sample, penalty).lams[0])

        def strength(target: int) -> float:
            def size(lam: float) -> float:
                return float(penalty.size(scales, solver.solve(np.array([lam]))[0].dense(d)[0, target]))

            lam = strength_for(size, max(value, least * (penalty.matrix is None)), start)
            if penalty.matrix is not None and (used := size(lam)) > value * (1 + 1e-6) + 1e-12 * least:
                raise ValueError(f"budget={value:g} cannot be met: the bounds alone use {used:g}.")
            return lam

        return np.array([strength(target) for target in range(sample.source.shape.targets)])

    def _finish(self, solver: Any, sample: Sample, penalty: Penalty, lams: Floats, fits: Fits) -> None:
        """Keep the whole sample's fit at each target's strength."""
        moves = fits.dense(sample.source.shape.columns)[0]
        intercepts = intercepts_for(sample.moments.centre, fits.columns, fits.values[0])
        self._record_moves(sample, penalty, moves, intercepts, training_errors(fits, sample))

    def _record_moves(self, sample: Sample, penalty: Penalty, moves: Floats, intercepts: Floats, error: Floats) -> None:
        self._record(sample, penalty.coefs(moves), intercepts, error)
        if hasattr(self, "budget"):
            self.budget_ = self._per_target(penalty.size(penalty.scales(sample), moves))

    # The steps themselves.

    def _penalty(self, shape: Shape, l1_ratio: float, **more: Any) -> Penalty:
        scalars.flag("fit_intercept", self.fit_intercept)
        scalars.positive("tol", self.tol)
        return Penalty(
            l1_ratio,
            scalars.flag("standardize", self.standardize),
            options.penalty_weights(self.penalty_weights, shape),
            options.centre("shrink_toward", self.shrink_toward, shape),
            options.bounds(self.bounds, shape),
            **more,
        )

    def _tunes(self) -> bool:
        value = self._strength_option()[1]
        return value is None or value.ndim > 0 or self._relaxes()

    def _fit(self, folds: Folds) -> FoldModels:
        (name, value), penalties = self._strength_option(), self._penalties(folds.whole.source.shape)
        scalars.one_of("rule", self.rule, ("min", "1se"))
        one = name == "lam" and value is not None and value.ndim == 0
        folds = folds.adapted(intercept=self.fit_intercept, shift=penalties[0].rest)
        prepare(folds.samples, cross=self._uses_summaries(folds.samples, penalties[0], one_strength=one))
        folds = folds.usable()
        asked = self._strengths(folds.whole, penalties[0], name, value)
        if folds.trains or self._tunes():
            return self._fit_judged(folds, penalties, asked, one_strength=one)
        assert asked.falling is not None
        assert asked.pinned is not None
        solver = self._solver(folds.samples, penalties[0], one_strength=one)
        fits = solver.solve(asked.falling)[0].pick(asked.pinned)
        self._warn_unless_certified([fits])
        self._keep(solver, folds, penalties[0], asked.falling[asked.pinned], fits, apart=asked.apart)
        return FoldModels([], [])

    def _strengths(self, whole: Sample, penalty: Penalty, name: str, value: Any) -> _Strengths:
        """What `lam`, `budget` or `df` asks for."""
        apart, targets = scalars.flag("per_target", self.per_target), whole.source.shape.targets
        if value is None:
            return _Strengths(None, slice(None), None, apart)
        if name == "budget" and value.ndim and targets > 1:
            raise ValueError("A sequence of budgets can be tuned for one target only; give lam instead.")
        lams = np.repeat(value.reshape(-1, 1), targets, axis=1)  # (candidates, targets)
        if name != "lam":
            matcher = self._solver([whole], penalty, one_strength=False)
            lams = np.array([self._match(matcher, whole, penalty, name, each) for each in value.flat])
        if value.ndim:
            return _Strengths(*_falling(lams[:, 0]), None, apart)
        falling, order = _falling(lams[0])
        return _Strengths(falling, slice(None), np.arange(len(falling))[order], name == "budget")

    def _fit_judged(
        self, folds: Folds, penalties: list[Penalty], asked: _Strengths, *, one_strength: bool
    ) -> FoldModels:
        tried: list[tuple[Search, Judge, Solver]] = []
        for penalty in penalties:
            solver = self._solver(folds.samples, penalty, one_strength=one_strength)
            grid = self._grid(solver, folds.whole, penalty) if asked.falling is None else Grid(asked.falling)
            judge = self._judge(solver, folds)
            tried.append((search(solver, judge, grid, per_target=asked.apart, relax=self._relaxes()), judge, solver))
        best = first_best([each[0] for each in tried])
        (found, judge, solver), penalty = tried[best], penalties[best]
        self._warn_unless_certified([fits for piece in found.pieces for fits in piece])

        chosen, shape = found.chosen(self.rule) if asked.pinned is None else asked.pinned, folds.whole.source.shape
        work = len(folds.samples) * shape.columns**2 * (shape.targets - 1)
        fitted = parallel_map(lambda sample: found.fits(sample, chosen), range(len(folds.samples)), work)
        self._keep(solver, folds, penalty, found.lams[chosen], fitted[0], apart=asked.apart)
        if not folds.rehearsal:
            self._keep_search(found, judge, chosen, asked.order, apart=asked.apart, leave_one_out=not folds.trains)
            pieces, several = [piece[0].relaxed(found.blend) for piece in found.pieces], bool(self.target_shape_)
            self.path_ = self._path(solver, folds.whole, penalty, found.lams, asked.order, pieces, several)
            self.spread_ = self.spread_ or ResidualQuantiles.of(*judge.residuals(found.lams[chosen], fitted))
        return FoldModels(fitted[1:], list(folds.trains), penalty.rest)

    def _keep(self, solver: Solver, folds: Folds, penalty: Penalty, lams: Floats, fits: Fits, *, apart: bool) -> None:
        self.lam_ = self._per_target(lams) if apart else float(lams[0])
        self.gap_ = self._per_target(fits.gaps[0])
        if folds.rehearsal:
            self._record_roughly(folds.whole, fits, penalty.rest)
        else:
            self._finish(solver, folds.whole, penalty, lams, fits)

    def _keep_search(
        self,
        found: Search,
        judge: Judge,
        chosen: Indices,
        order: Indices | slice,
        *,
        apart: bool,
        leave_one_out: bool,
    ) -> None:
        shown = slice(-1) if apart and self.target_shape_ else -1
        error, standard_error = (part[order, shown] for part in found.scores)
        places = chosen if isinstance(order, slice) else np.argmax(order == chosen[:, None], axis=1)
        index, baseline = places if error.ndim == 2 else int(places[0]), self._per_target(judge.baseline())
        self.cv_ = CrossValidation(
            "lam", found.lams[order], error, standard_error, index, baseline, judge.count, leave_one_out
        )
        self.held_out_error_ = self._per_target(found.scores.error[chosen, np.arange(len(chosen))])
        if self._relaxes():
            self.blend_ = found.blend

    def _path(
        self,
        solver: Solver,
        sample: Sample,
        penalty: Penalty,
        lams: Floats,
        order: Any,
        pieces: list[Fits],
        several: bool,
    ) -> Path:
        dfs = self._degrees_of_freedom(solver, lams[order])
        context = sample.moments.centre, penalty.scales(sample), penalty, slice(None) if several else 0
        return Path(lams[order], dfs, sample.source.shape.names, pieces, order, *context)

    def _warn_unless_certified(self, fits: Sequence[Fits]) -> None:
        if not (worst := np.concatenate([each.gaps for each in fits]).max()) <= self.tol:
            message = f"The duality gap is {worst:.2g}, above tol={self.tol:g}; some columns may be nearly dependent."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)

    def _facts(self, target: int) -> list[tuple[str, str]]:
        tuned = hasattr(self, "cv_") and len(self.cv_.candidates) > 1
        facts = [("lam", number(of_target(self.lam_, target)) + f" (tuned, rule {self.rule})" * tuned)]
        labels = {
            "l1_ratio_": "l1_ratio",
            "blend_": "lasso's share",
            "budget_": "budget",
            "df_": "degrees of freedom",
        }
        known = ((label, getattr(self, name, None)) for name, label in labels.items())
        return facts + [(label, number(of_target(value, target))) for label, value in known if value is not None]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _falling(lams: Floats) -> tuple[Floats, Indices | slice]:
    """The distinct values from largest to smallest, and where each of `lams` is among them."""
    lams = np.minimum(lams, STRONGEST)
    if (lams[1:] < lams[:-1]).all():
        return np.ascontiguousarray(lams), slice(None)
    negated, order = np.unique(-lams, return_inverse=True)
    return 0.0 - negated, order
