"""The structure of an additive model: its bases, link and pairs, chosen on rows in memory.

Strengths come from the evidence. Structures are compared by their approximate leave-one-out error.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.designs.block import Block
from shrinkage.features.smooths import DAYS_PER_YEAR, TRENDS, Smooth, Variable, main_effect, margin, pair
from shrinkage.features.splines import Local
from shrinkage.losses.base import Loss
from shrinkage.losses.huber import Huber
from shrinkage.solvers.additive.basis_rows import BasisRows
from shrinkage.solvers.additive.design import AdditiveDesign, column_of
from shrinkage.solvers.additive.laplace import AdditiveFit, fit_additive, information, left_out
from shrinkage.solvers.additive.pairs import best_pairs, coarse
from shrinkage.tuning.threshold import EFFICIENT, LEAST_SHARE, robust_scale

# A curve has this many functions for each cube root of the rows, within limits; a pair's side, for each fourth root.
CURVE_SIZE, FEWEST_FUNCTIONS, MOST_FUNCTIONS = 3.0, 6, 64
SIDE_SIZE, FEWEST_FOR_SIDE, MOST_FOR_SIDE = 1.8, 4, 14
# A step of the evidence costs the cube of the coefficients, so curves share this many, and pairs stop at that many.
FOR_CURVES, IN_ALL = 700, 1600
# Only the largest category is eliminated. Another keeps this many levels, and its rarer ones have no effect.
MOST_DENSE_LEVELS = 1500
ROUNDS, PAIRS_PER_ROUND = 4, 8
# A pair with fewer degrees of freedom is left out of the next round.
LEAST_PAIR_DF = 1.0
# A pair is tried if its score promises this gain in log evidence, and so much more for each e-fold of candidates;
# among very many, nearly what chance alone would give.
LEAST_GAIN, GAIN_PER_CANDIDATE, FREE_CHANCE = 0.5, 0.3, 2.8
# A richer structure must lower the error by this many standard errors.
CLEARLY = 1.5
# At each end, this share of the rows' gains is winsorized: one Newton step fails on a lone row.
TRIMMED = 0.001
# Rounds of pairs stop when one lowers the error by a smaller share.
WORTH_A_ROUND = 0.01
# Where pairs are sought among the most influential variables only.
MOST_PAIRED = 40
CEILING = 1.2  # times the greatest target seen
# Huber's threshold follows the residuals for this many fits.
HUBER_ROUNDS = 4


def null_level(loss: Loss, block: Block) -> Floats:
    """The linear predictors that match the mean target. They are finite even where a fold lacks a class."""
    mean = np.average(loss.observed(block.Y[:, 0]), axis=1, weights=block.weights)
    if loss.link == "logit":
        mean = mean.clip(0.1 / block.n_rows, 1 - 0.1 / block.n_rows)
    elif loss.link == "log":
        exposure = 1 if block.offset is None else np.average(np.exp(block.offset[:, 0]), weights=block.weights)
        return np.log(np.maximum(mean, 1e-100) / exposure)
    return np.asarray(loss.predictor(mean) - (0 if block.offset is None else block.offset.mean(axis=0)))


def ceiling_of(block: Block) -> float:
    """The highest linear predictor under a log link, where effects that meet in an empty corner would multiply."""
    logs = np.log(np.maximum(block.Y[:, 0], 1e-300)) - (0 if block.offset is None else block.offset[:, 0])
    return float(logs.max() + np.log(CEILING))


@dataclass(frozen=True)
class Candidate:
    fit: AdditiveFit
    block: Block
    rows: BasisRows

    @cached_property
    def left_out(self) -> Floats:
        return left_out(self.fit, self.block, self.rows)

    def errors(self, measure: Loss) -> Floats:
        """Each row's weighted leave-one-out deviance. Squared error can measure any link's means."""
        eta = self.left_out
        if measure != self.fit.loss and self.fit.loss.link == "log":
            eta = self.fit.loss.mean(np.minimum(eta, ceiling_of(self.block)))
        return np.asarray(self.block.weights * measure.deviance(self.block.Y[:, 0], eta))

    def beats(
        self, other: "Candidate", measure: Loss, standard_errors: float, share: float = 0.0, variances: Any = 1.0
    ) -> bool:
        """Each row's error is divided by its entry of `variances`."""
        theirs = other.errors(measure) / variances
        gains = theirs - self.errors(measure) / variances
        gains = np.clip(gains, *np.quantile(gains, [TRIMMED, 1 - TRIMMED], method="nearest"))
        return bool(gains.mean() > max(standard_errors * gains.std() / len(gains) ** 0.5, share * theirs.mean()))


class StructureSearch:
    """The block's weights are positive and average one. `rows` is the number that the final fit will have,
    and `levels` are all of each category's there."""

    def __init__(
        self,
        block: Block,
        variables: Sequence[Variable],
        loss: Loss,
        size: int | None,
        rows: int,
        levels: Mapping[int, Floats],
    ) -> None:
        self.block, self.variables, self._levels = block, list(variables), levels
        self._known: dict[Any, Local] = {}
        outputs, classes = loss.outputs, loss.link == "logit"
        self._most = IN_ALL / outputs**0.5
        most_levels = rows
        if classes:  # A row of a common class says little.
            rows = int(rows * min(1, 2 * (1 - np.bincount(block.Y[:, 0].astype(np.intp)).max() / block.n_rows)))
        curves = sum(variable.kind in ("number", "cycle", *TRENDS) for variable in variables)
        wanted = min(CURVE_SIZE * rows ** (1 / 3), MOST_FUNCTIONS, FOR_CURVES / outputs**0.5 / max(curves, 1))
        size = size or max(int(wanted), FEWEST_FUNCTIONS)
        self._side = int(np.clip(SIDE_SIZE * rows**0.25, FEWEST_FOR_SIDE, MOST_FOR_SIDE))
        mains = [self._main(variable, size, most_levels) for variable in variables]
        largest = max(mains, key=lambda smooth: smooth.size, default=None)
        self.mains = [
            self._main(variable, size, MOST_DENSE_LEVELS)
            if smooth.size > MOST_DENSE_LEVELS and smooth is not largest
            else smooth
            for variable, smooth in zip(variables, mains, strict=True)
        ]
        self._margins: dict[int, Smooth] = {}

    def _values(self, variable: Variable) -> Floats:
        return column_of(self.block, variable.column)

    def _main(self, variable: Variable, size: int, most_levels: int) -> Smooth:
        others = self._levels.get(variable.column, np.empty(0))
        return main_effect(variable, np.append(self._values(variable), others), size, most_levels)

    def _fitted(self, start: AdditiveFit) -> Candidate:
        block, rows = self.block, start.design.rows(self.block, self._known)
        for _ in range(HUBER_ROUNDS if (estimated := start.estimates_threshold) else 1):
            if estimated:
                residuals = block.Y[:, 0] - start.predictors(block, rows)[0]
                scale = max(robust_scale(residuals, block.weights), LEAST_SHARE * residuals.std(), 1e-300)
                start = replace(start, loss=Huber(EFFICIENT * scale))
            start = fit_additive(start, lambda function: function(block, rows), block.n_rows)
        return Candidate(start, block, rows)

    def curves(self, loss: Loss, *, straight: bool = False) -> Candidate:
        """The main effects; if `straight`, only what a plain linear model has of them."""
        mains = [  # A line needs only two functions.
            self._main(variable, 2, 0) if straight and variable.kind == "number" else smooth
            for variable, smooth in zip(self.variables, self.mains, strict=True)
        ]
        design, level = AdditiveDesign(mains), null_level(loss, self.block)
        allowed = np.concatenate([np.empty(0, bool), *(smooth.straight | (not straight) for smooth in design.smooths)])
        scales = np.where(allowed, np.nan, 0)
        start = AdditiveFit(design, loss, level, np.zeros((loss.outputs, design.modes[-1].stop)), scales)
        return self._fitted(replace(start, estimates_threshold=isinstance(loss, Huber) and np.isnan(loss.threshold)))

    def with_named_pairs(self, best: Candidate, pairs: Sequence[tuple[int, int]]) -> Candidate:
        for k in {k for both in pairs for k in both} - self._margins.keys():
            self._margins[k] = margin(self.variables[k], self._values(self.variables[k]), self._side)
        added = [pair(self._margins[a], self._margins[b]) for a, b in pairs]
        return self._fitted(best.fit.on(AdditiveDesign([*self._useful(best), *added])))

    def _design_effect(self, residuals: Floats) -> float:
        """How many times the variance of a sum of residuals exceeds that of independent rows."""
        if all(variable.kind != "group" for variable in self.variables):
            return 1.0
        groups = np.unique(self.block.keys, return_inverse=True)[1]
        squares = sum((np.bincount(groups, each) ** 2).sum() for each in residuals)
        return float(max(squares / max((residuals**2).sum(), 1e-300), 1))

    def _useful(self, candidate: Candidate) -> list[Smooth]:
        design, degrees = candidate.fit.design, np.sum([each.degrees for each in candidate.fit.posteriors], axis=0)
        terms = zip(design.smooths, design.modes[1:], strict=True)
        return [smooth for smooth, own in terms if len(smooth.variables) == 1 or np.sum(degrees[own]) >= LEAST_PAIR_DF]

    def with_pairs(self, best: Candidate, count: int | None) -> Candidate:
        """That many of the most promising pairs, or with None those that help."""
        fit, block = best.fit, self.block
        functions, order = fit.functions(), {id(s): k + 1 for k, s in enumerate(fit.design.smooths)}
        spreads = [
            best.rows.times(functions, slice(order[id(s)], order[id(s)] + 1)).std(axis=1).sum() for s in self.mains
        ]
        ranked = [k for k in np.argsort(spreads)[::-1].tolist() if self.variables[k].kind != "group"][:MOST_PAIRED]
        codes = np.zeros((len(self.variables), block.n_rows), np.intp)
        for k in ranked:
            codes[k] = coarse(self.variables[k], self._values(self.variables[k]))
        waiting = [both for both in combinations(sorted(ranked), 2) if may_pair(*(self.variables[k] for k in both))]
        chance = np.log(max(len(waiting), 1))  # about what the best of so many gains by chance
        least = -1.0 if count else LEAST_GAIN + max(GAIN_PER_CANDIDATE * chance, chance - FREE_CHANCE)
        for _ in range(1 if count else ROUNDS):
            loss, eta = best.fit.loss, best.fit.predictors(block, best.rows)
            residuals = loss.evaluate(block.Y[:, 0], eta).gradient * block.weights
            weights = information(loss, eta) * block.weights
            used = max(np.count_nonzero(each.variances[: len(each.products.gram)]) for each in best.fit.posteriors)
            room = min(
                self._most - used, 2 * self._most - sum(s.size for s in self._useful(best) if s.rotation is not None)
            )
            wanted = count or min(PAIRS_PER_ROUND, int(room / self._side**2))
            chosen = best_pairs(codes, waiting, residuals, weights, wanted, least, self._design_effect(residuals))
            if not chosen:
                break
            waiting, richer = [both for both in waiting if both not in chosen], self.with_named_pairs(best, chosen)
            if not count and not richer.beats(best, loss, CLEARLY):
                break
            best, earlier = richer, best
            if not count and not best.beats(earlier, loss, 0, WORTH_A_ROUND):
                break
        return best


def may_pair(first: Variable, second: Variable) -> bool:
    """A column held linear stays so. A trend and its own yearly cycle would pick out single dates."""
    periods = {first.period, second.period}
    same = first.column == second.column and (
        "missing" in (first.kind, second.kind) or (DAYS_PER_YEAR in periods and "date" in (first.kind, second.kind))
    )
    return not (same or first.copy or second.copy) and "linear" not in (first.kind, second.kind)
