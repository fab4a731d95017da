"""The steps that every penalized model takes: folds, a solver, a strength (given, matched or tuned), the final fit."""

import copy
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning

from shrinkage import scalars
from shrinkage.arrays import Floats, Indices
from shrinkage.designs.rowset import RowSet, prepare
from shrinkage.designs.source import Shape, Source
from shrinkage.display.sheet import number
from shrinkage.losses.base import Loss
from shrinkage.losses.huber import Huber
from shrinkage.losses.measures import describe_deviance, describe_loss
from shrinkage.losses.names import named_loss
from shrinkage.losses.squared import SQUARED
from shrinkage.models import options
from shrinkage.models.base import FoldModels
from shrinkage.models.grouping import group_facts
from shrinkage.models.linear import of_target
from shrinkage.models.occupied import Occupied
from shrinkage.models.results import CrossValidation, Path
from shrinkage.models.unpenalized import WithStandardErrors
from shrinkage.penalties.elastic_net import Penalty
from shrinkage.penalties.scales import nonzero_inflation, rival_scaling
from shrinkage.runtime.threads import interruptible, parallel_map
from shrinkage.solvers import routing
from shrinkage.solvers.base import PathSolver
from shrinkage.solvers.fits import Fits, PathFits
from shrinkage.solvers.newton.path import NewtonSolver
from shrinkage.solvers.plan import Job
from shrinkage.solvers.routing import solver_for
from shrinkage.tuning.deviance import DevianceScorer, fittable
from shrinkage.tuning.errors import training_errors
from shrinkage.tuning.folds import Folds, no_folds
from shrinkage.tuning.grids import Grid, automatic_grid, search_grid
from shrinkage.tuning.matching import MATCHING_TOL, strength_for
from shrinkage.tuning.scorers import FoldScorer, Scorer
from shrinkage.tuning.search import Search, first_best, search
from shrinkage.tuning.threshold import huber_threshold

# Any greater strength gives the same fit, and its products would overflow.
STRONGEST = 1e200
LOSS_OPTIONS = {"loss": "squared", "power": 1.5, "threshold": None}


class _Strengths(NamedTuple):
    falling: Floats | None  # the distinct ones to solve at; None for an automatic grid
    order: Indices | slice  # where the user's candidates are among them
    pinned: Indices | None  # where each target's is among them, if that is not tuned
    apart: bool  # whether each target reports its own


class PenalizedModel(WithStandardErrors):
    """Subclasses name their parameters, give their penalties, and keep what is particular to them of a fit."""

    lam: Any
    fit_intercept: bool
    standardize: bool | str
    penalty_weights: Any
    shrink_toward: Any
    bounds: Any
    rule: str
    per_target: bool
    tol: float

    lam_: Any
    gap_: Any
    path_: Path
    standardize_: bool | str
    dual_coef_: Floats

    def path(self, X: Any, y: Any, lams: Any = None, sample_weight: Any = None, offset: Any = None) -> Path:
        """The fits at `lams`: by default the model's own `lam` if that is a sequence, or else an automatic grid."""
        source, several = self._read(X, y, sample_weight, None, offset)
        occupied = Occupied.of(source)
        if occupied is None or (narrow := self._narrowed(occupied, source.shape)) is None:
            path = self._path(source, lams, several=several)
        else:
            path = narrow._path(occupied.source, lams, several=several)
            path = path.widened(occupied, self._penalties(source.shape)[0])
        path.coefs  # noqa: B018  (they are what was asked for, so they are spread out now)
        return path

    def _path(self, source: Source, lams: Any, *, several: bool) -> Path:
        penalty, *others = self._penalties(source.shape)
        if others:
            raise ValueError("A path needs one l1_ratio, not a sequence.")
        lams = self.lam if lams is None and np.ndim(self.lam) else lams
        given = None if lams is None else np.atleast_1d(options.candidates("lams", lams))

        def follow() -> Path:
            folds, job = self._folds_and_job(no_folds(source), penalty, given, tuned=False)
            solver = solver_for(folds.rowsets, self._with_scales(penalty, folds.whole), job)
            falling, order = _falling(
                automatic_grid(solver, per_target=self.per_target).lams if given is None else given
            )
            fits = solver.solve(falling)
            self._warn_unless_certified(fits)
            return Path.of(solver, falling, order, fits, several=several or is_classifier(self))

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

    def _scorer(self, solver: PathSolver, folds: Folds) -> Scorer:
        if not folds.trains:
            raise ValueError("Tuning needs at least one fold.")
        return DevianceScorer(folds, solver) if isinstance(solver, NewtonSolver) else FoldScorer(folds)

    def _loss(self, shape: Shape) -> Loss:
        return self._named_loss()

    def _named_loss(self) -> Loss:
        return named_loss(*(getattr(self, name, default) for name, default in LOSS_OPTIONS.items()))

    def _relaxes(self) -> bool:
        return scalars.flag("relax", getattr(self, "relax", False))

    def _match(self, solver: PathSolver, name: str, value: float) -> Floats:
        """Each target's strength at which the budget is met."""
        rowset, penalty = solver.whole, solver.penalty
        scales, d = penalty.scales(rowset), rowset.source.shape.columns
        outputs = self._loss(rowset.source.shape).outputs  # Classes share one budget.
        if (
            value < (least := float(penalty.size(scales, np.zeros((outputs, d))).sum())) * (1 - 1e-12)
            and penalty.matrix is None
        ):
            raise ValueError(f"budget={value:g} cannot be met: the bounds alone use {least:g}.")
        start = float(automatic_grid(solver, per_target=self.per_target).lams[0])

        def strength(target: int) -> float:
            def size(lam: float) -> float:
                deltas = solver.solve(np.array([lam]))[0].dense()[0, target : target + outputs]
                return float(penalty.size(scales, deltas).sum())

            lam = strength_for(size, max(value, least * (penalty.matrix is None)), start)
            if penalty.matrix is not None and (used := size(lam)) > value * (1 + 1e-6) + 1e-12 * least:
                raise ValueError(f"budget={value:g} cannot be met: the bounds alone use {used:g}.")
            return lam

        return np.repeat([strength(target) for target in range(rowset.source.shape.targets)], outputs)

    @property
    def threshold_(self) -> float:
        """Huber's, in the target's units."""
        if not isinstance(self.loss_, Huber):
            raise AttributeError('Only a model fitted with loss="huber" has a threshold_.')
        return self.loss_.threshold

    def _describe(self, solver: PathSolver, lams: Floats, deltas: Floats) -> None:
        """Keep more about the final fit, given each target's strength and coefficients less their rest."""

    # The steps themselves.

    def _penalty(self, shape: Shape, l1_ratio: float, **more: Any) -> Penalty:
        scalars.flag("fit_intercept", self.fit_intercept)
        scalars.positive("tol", self.tol)
        self._check_error_options()
        return Penalty(
            l1_ratio,
            options.standardizes(self.standardize),
            options.penalty_weights(self.penalty_weights, shape),
            options.centre("shrink_toward", self.shrink_toward, shape),
            options.bounds(self.bounds, shape),
            **more,
        )

    def _tunes(self) -> bool:
        value = self._strength_option()[1]
        ratios = options.candidates("l1_ratio", getattr(self, "l1_ratio", 1), 1)
        return value is None or value.ndim > 0 or self._relaxes() or ratios.ndim > 0

    def _narrowed(self, occupied: Occupied, shape: Shape) -> Self | None:
        penalty, kept, narrow = self._penalties(shape)[0], occupied.columns, copy.copy(self)
        coupled = penalty.matrix is not None or getattr(self, "column_groups", None) is not None
        if coupled or penalty.toward is not None or penalty.rest is not None:
            return None
        if self._is_unpenalized() and routing.can_factor(occupied.source):  # Its covariance spans every column.
            return None
        narrow.penalty_weights = None if penalty.weights is None else penalty.weights[kept]
        narrow.bounds = None if penalty.bounds is None else [bound[kept] for bound in penalty.bounds]
        return narrow

    def _widen(self, narrow: Self, occupied: Occupied, shape: Shape) -> None:
        super()._widen(narrow, occupied, shape)
        if "path_" in vars(self):
            self.path_ = self.path_.widened(occupied, self._penalties(shape)[0])

    def _is_unpenalized(self) -> bool:
        return self.lam is not None and not np.any(self.lam)

    def _with_scales(self, penalty: Penalty, whole: RowSet) -> Penalty:
        return replace(penalty, inflation=nonzero_inflation(whole)) if self.standardize == "nonzero" else penalty

    def _folds_and_job(self, folds: Folds, penalty: Penalty, lams: Floats | None, *, tuned: bool) -> tuple[Folds, Job]:
        """The folds as the solver takes them, after their first pass, and its job."""
        loss = self._loss(folds.whole.source.shape)
        job = Job(lams, self.tol, self._relaxes(), tuned and not folds.trains)
        if loss == SQUARED:
            folds = folds.adapted(intercept=self.fit_intercept, shift=penalty.rest)
            prepare(folds.rowsets, cross=routing.plan(folds.rowsets, penalty, job).summaries)
            return folds.usable(), job
        if scalars.flag("per_target", self.per_target):
            raise ValueError(f"The {loss.name} loss fits one target, so per_target has no meaning; leave it out.")
        if loss.outputs > 1 and penalty.toward is not None:
            raise ValueError("shrink_toward would move every class alike, which changes no probability; leave it out.")
        folds = fittable(folds.adapted(intercept=self.fit_intercept, shift=None).usable(), loss)
        if isinstance(loss, Huber) and np.isnan(loss.threshold):
            loss = Huber(huber_threshold(folds.whole, penalty, scalars.seed(self.random_state)))
        return folds, replace(job, loss=loss)

    def _fit(self, folds: Folds) -> FoldModels:
        (name, value), penalties = self._strength_option(), self._penalties(folds.whole.source.shape)
        scalars.one_of("rule", self.rule, ("min", "1se"))
        given = np.atleast_1d(value) if name == "lam" and value is not None else None
        folds, job = self._folds_and_job(folds, penalties[0], given, tuned=self._tunes())
        self.loss_ = job.loss or SQUARED
        penalties = [self._with_scales(penalty, folds.whole) for penalty in penalties]
        asked = self._strengths(folds.whole, penalties[0], job, name, value)
        if not (folds.trains or self._tunes()):
            assert asked.falling is not None
            assert asked.pinned is not None
            solver = solver_for(folds.rowsets, penalties[0], job)
            fits = solver.solve(asked.falling)[0].pick(asked.pinned)
            self._warn_unless_certified([fits])
            self._keep(solver, folds, asked.falling[asked.pinned], fits, apart=asked.apart)
            return FoldModels([])

        found, scorer, solver = self._best_search(folds, penalties, job, asked)
        found = found if folds.inner and self.rule == "min" else found.with_row_errors(scorer)
        self._warn_unless_certified([fits for piece in found.pieces for fits in piece])
        chosen, shape = found.chosen(self.rule) if asked.pinned is None else asked.pinned, folds.whole.source.shape
        work = len(folds.rowsets) * shape.columns**2 * (shape.targets - 1)
        whole, *fitted = parallel_map(lambda rowset: found.fits(rowset, chosen), range(len(folds.rowsets)), work)
        self._keep(solver, folds, found.lams[chosen], whole, apart=asked.apart)
        if not folds.inner:
            self._keep_search(found, scorer, chosen, asked.order, apart=asked.apart, leave_one_out=not folds.trains)
            pieces = [piece[0].relaxed(found.blend) for piece in found.pieces]
            self.path_ = Path.of(solver, found.lams, asked.order, pieces, several=bool(self.target_shape_))
            self._record_intervals(folds, lambda: scorer.held_out(found.lams[chosen], fitted))
        return FoldModels(fitted, solver.penalty.rest)

    def _strengths(self, whole: RowSet, penalty: Penalty, job: Job, name: str, value: Any) -> _Strengths:
        """What `lam`, `budget` or `df` asks for."""
        apart, targets = scalars.flag("per_target", self.per_target), whole.source.shape.targets
        if value is None:
            return _Strengths(None, slice(None), None, apart)
        if name == "budget" and value.ndim and targets > 1:
            raise ValueError("A sequence of budgets can be tuned for one target only; give lam instead.")
        lams = np.repeat(value.reshape(-1, 1), targets * self.loss_.outputs, axis=1)  # (candidates, targets)
        if name != "lam":
            matcher = solver_for([whole], penalty, replace(job, lams=None, leave_one_out=False, tol=MATCHING_TOL))
            lams = np.array([self._match(matcher, name, each) for each in value.flat])
        if value.ndim:
            return _Strengths(*_falling(lams[:, 0]), None, apart)
        falling, order = _falling(lams[0])
        return _Strengths(falling, slice(None), np.arange(len(falling))[order], name == "budget")

    def _best_search(
        self, folds: Folds, penalties: list[Penalty], job: Job, asked: _Strengths
    ) -> tuple[Search, Scorer, PathSolver]:
        def best_of(candidates: list[Penalty]) -> tuple[Search, Scorer, PathSolver]:
            tried = []
            for penalty in candidates:
                solver = solver_for(folds.rowsets, penalty, job)
                grid = search_grid(solver, per_target=asked.apart) if asked.falling is None else Grid(asked.falling)
                scorer = self._scorer(solver, folds)
                tried.append((search(solver, scorer, grid, per_target=asked.apart, relax=job.refit), scorer, solver))
            return tried[first_best([each[0] for each in tried])]

        best = best_of(penalties)
        is_open = self.standardize == "auto" and asked.falling is None and penalties[0].matrix is None
        if not is_open or (rescaled := rival_scaling(folds.whole)) is None:
            return best
        other = best_of([rescaled(penalty) for penalty in penalties])
        return other if other[0].clearly_beats(best[0]) else best

    def _keep(self, solver: PathSolver, folds: Folds, lams: Floats, fits: Fits, *, apart: bool) -> None:
        """Keep the fit to all rows, at each target's strength."""
        whole, penalty = solver.whole, solver.penalty
        self.lam_ = self._per_fit(lams) if apart else float(lams[0])
        self.gap_ = self._per_fit(fits.gaps[0])
        if folds.inner:
            self._record_inner(fits, penalty.rest)
            return
        solution = solver.finish(lams, fits)
        self.gap_ = self._per_fit(solution.fits.gaps[0])
        deltas, error = solution.fits.dense()[0], solution.training_error
        error = training_errors(solution.fits, whole) if error is None else error
        self._record(whole, penalty.coefs(deltas), solution.intercepts, error)
        self.standardize_ = penalty.standardize if penalty.inflation is None else "nonzero"
        if hasattr(self, "budget"):
            sizes = penalty.size(penalty.scales(whole), deltas)
            self.budget_ = float(sizes.sum()) if is_classifier(self) else self._per_target(sizes)
        if solution.dual_coefs is not None:
            self.dual_coef_ = self._per_target(solution.dual_coefs)
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = penalty.l1_ratio
        self._describe(solver, lams, deltas)
        if self._is_unpenalized():
            self._infer(solver, solution.fits)

    def _keep_search(
        self,
        found: Search,
        scorer: Scorer,
        chosen: Indices,
        order: Indices | slice,
        *,
        apart: bool,
        leave_one_out: bool,
    ) -> None:
        shown = slice(-1) if apart and self.target_shape_ and not is_classifier(self) else -1
        error, standard_error = (part[order, shown] for part in found.scores)
        places = chosen if isinstance(order, slice) else np.argmax(order == chosen[:, None], axis=1)
        index, baseline = places if error.ndim == 2 else int(places[0]), self._per_fit(scorer.baseline())
        measure = describe_deviance(self.loss_)
        self.cv_ = CrossValidation(
            "lam", found.lams[order], error, standard_error, index, baseline, scorer.count, leave_one_out, measure
        )
        self.held_out_error_ = self._per_fit(found.scores.error[chosen, np.arange(len(chosen))])
        if self._relaxes():
            self.blend_ = found.blend

    def _warn_unless_certified(self, fits: Sequence[PathFits]) -> None:
        if not (worst := np.concatenate([each.gaps for each in fits]).max()) <= self.tol:
            message = f"The duality gap is {worst:.2g}, above tol={self.tol:g}; some columns may be nearly dependent."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)

    def _facts(self, target: int) -> list[tuple[str, str]]:
        tuned = hasattr(self, "cv_") and len(self.cv_.candidates) > 1
        facts = [("lam", number(of_target(self.lam_, target)) + f" (tuned, rule {self.rule})" * tuned)]
        facts += [("loss", describe_loss(self.loss_))] * (self.loss_ != SQUARED)
        facts += group_facts(self, target)
        labels = {
            "l1_ratio_": "l1_ratio",
            "blend_": "lasso's share",
            "budget_": "budget",
            "df_": "degrees of freedom",
        }
        known = ((label, getattr(self, name, None)) for name, label in labels.items())
        if (used := getattr(self, "standardize_", True)) == "nonzero" or (self.standardize == "auto" and not used):
            facts.append(("scales", "from each column's non-zero values" if used else "none: the columns' own units"))
        facts += [(label, number(of_target(value, target))) for label, value in known if value is not None]
        return facts + self._error_facts()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = getattr(self, "loss", "squared") == "squared"
        tags.target_tags.positive_only = getattr(self, "loss", None) in ("poisson", "tweedie", "gamma")
        return tags


def _falling(lams: Floats) -> tuple[Floats, Indices | slice]:
    """The distinct values from largest to smallest, and where each of `lams` is among them."""
    lams = np.minimum(lams, STRONGEST)
    if (lams[1:] < lams[:-1]).all():
        return np.ascontiguousarray(lams), slice(None)
    negated, order = np.unique(-lams, return_inverse=True)
    return 0.0 - negated, order
