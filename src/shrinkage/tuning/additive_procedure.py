"""The whole procedure of an additive fit, on any row set: a sample chooses the structure, and all rows the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import msgspec
import numpy as np

from shrinkage.arrays import Floats, Matrix
from shrinkage.designs.block import Block
from shrinkage.designs.rowset import Selection
from shrinkage.designs.source import Source, add_each, joined_blocks, spread_evenly
from shrinkage.features.smooths import Variable, variables_of, with_copies_marked
from shrinkage.features.terms import AdditiveTerms
from shrinkage.features.wild import wild_rows, without_rows, zero_weights
from shrinkage.losses.base import Loss
from shrinkage.losses.squared import SQUARED
from shrinkage.losses.tweedie import Tweedie
from shrinkage.solvers.additive.description import described
from shrinkage.solvers.additive.design import AdditiveDesign, column_of
from shrinkage.solvers.additive.laplace import AdditiveFit, fit_additive, left_out
from shrinkage.tuning.additive import CLEARLY, Candidate, StructureSearch, ceiling_of, null_level

# Rows in which pairs are sought, and rows that are enough to place knots and choose a link. Wide data gets fewer.
ROWS_FOR_PAIRS, ROWS_FOR_CURVES, SAMPLED_NUMBERS = 60_000, 20_000, 3_000_000
# Rows whose leave-one-out predictions give intervals where no fold does.
ROWS_FOR_INTERVALS = 5000
# Curves must also lower the error of lines by this share.
WORTH_CURVES = 0.005
# Leave-one-out holds the strengths fixed, so curves gain about this many rows' error for each variable by chance.
CHANCE_PER_VARIABLE = 1.0
# Links are compared with a row's variance as its mean plus this share of the average, so that none is near zero.
LEAST_VARIANCE = 0.1

HeldOutRows: TypeAlias = tuple[Floats, Floats, Floats, Any]  # targets, predictions, weights and groups


@dataclass(frozen=True)
class Specification:
    loss: Loss | None  # None chooses between squared error and a log link
    roles: Sequence[str]
    pairs: int | Sequence[tuple[int, int]] | None  # None keeps those that help
    basis_size: int | None
    prefers_lines: bool = False  # unless curves and pairs are clearly better
    needs_lines: bool = True  # if not, lines that win are left as the sample gave them
    floored: bool = False  # whether a target that is never negative gets no negative prediction, whatever the loss


@dataclass(frozen=True)
class FittedTerms:
    terms: AdditiveTerms
    loss: Loss
    straight: bool = False  # whether lines were as good

    def means(self, block: Block) -> Floats:
        """(outputs, rows)."""
        return self.loss.mean(self.predictors(block))

    def unit_means(self, X: Matrix) -> Floats:
        """(rows, outputs), with no offset."""
        return self.loss.mean(self.terms.predictors(X)).T

    def predictors(self, block: Block) -> Floats:
        eta = self.terms.predictors(block.X)
        return eta if block.offset is None else eta + block.offset.T


@dataclass(frozen=True)
class NestedModels:
    """What the procedure fits to one row set."""

    chosen: FittedTerms
    lines: FittedTerms | None
    null: FittedTerms  # with no term
    left_out: Callable[[], HeldOutRows]  # by leave-one-out


class AdditiveProcedure:
    """It reads the source once, for a sample, each category's levels, and the weight of each row set.

    In its own `source` and `sample`, rows with a wild cell have no weight.
    """

    def __init__(self, spec: Specification, source: Source, selections: Sequence[Selection]) -> None:
        self.spec, self.selections, shape = spec, selections, source.shape
        wanted = min(
            ROWS_FOR_CURVES if spec.pairs == 0 else ROWS_FOR_PAIRS,
            max(SAMPLED_NUMBERS // shape.columns, ROWS_FOR_INTERVALS),
        )
        categories = [column for column, role in enumerate(spec.roles) if role == "category"]
        self._is_sampled = shape.rows > wanted
        survey = partial(_survey, spec.loss or SQUARED, wanted / shape.rows, categories, selections)
        blocks, levels, self._totals, least = source.reduce(survey, add_each)
        self.sample, self._never_negative = joined_blocks(blocks), min(least) >= 0
        if not self._totals[0, 0]:
            raise ValueError("sample_weight is zero for every row, so there is nothing to fit.")
        self.rows = int(self._totals[0, 1])
        if spec.loss is not None and spec.loss.link == "log" and not self.sample.Y.any():
            raise ValueError(f"The target is zero in every row, so the {spec.loss.name} loss has no finite fit.")
        self._levels = {c: np.unique(np.concatenate(levels[k :: len(categories)])) for k, c in enumerate(categories)}
        self.wild = wild_positions(self.sample, spec.roles, shape.classes is None)
        self.wild_rows = np.array([*self.wild], np.intp)
        self.source, self.sample = without_rows(source, self.wild), zero_weights(self.wild_rows, self.sample)

    def has_weight(self, index: int) -> bool:
        return bool(self._totals[index, 0])

    def fit(self, index: int) -> NestedModels:
        weigh = partial(_weights, self.selections[index], self._totals[index])
        spec, shape, weights = self.spec, self.source.shape, weigh(self.sample)
        block = self.sample.with_response(self.sample.Y, weights).subset(np.flatnonzero(weights))
        block.weights /= block.weights.mean()
        names = shape.names or [f"x{column}" for column in range(shape.columns)]
        variables = [
            variable
            for column, (name, role) in enumerate(zip(names, spec.roles, strict=True))
            for variable in variables_of(name, column, role, column_of(block, column))
        ]
        variables = with_copies_marked(variables, partial(column_of, block))
        if shape.keyed and not shape.timed and 1 < len(np.unique(block.keys)) < block.n_rows:
            variables.append(Variable("group", -1, "group"))  # Rows of a group share a random intercept.
        measure, count = spec.loss or SQUARED, int(self._totals[index, 1])
        search = StructureSearch(block, variables, measure, spec.basis_size, count, self._levels)
        lines = search.curves(measure, straight=True) if spec.prefers_lines else None
        best = self._with_pairs(search, self._curves(search))
        share = max(WORTH_CURVES, CHANCE_PER_VARIABLE * len(variables) / block.n_rows)
        if straight := lines is not None and not best.beats(lines, measure, CLEARLY, share):
            best = lines or best
        fit = best.fit
        if self._is_sampled and (spec.needs_lines or not straight):
            fit = fit_additive(
                fit, lambda f: self.source.reduce(partial(_over, best.fit.design, weigh, f), add_each), count
            )
        return NestedModels(
            self._described(fit, best, straight=straight),
            None if lines is None else self._described(lines.fit, lines, straight=True),
            FittedTerms(AdditiveTerms(tuple(null_level(measure, block).tolist()), ()), measure),
            partial(_left_out, best),
        )

    def _curves(self, search: StructureSearch) -> Candidate:
        plain = search.curves(self.spec.loss or SQUARED)
        if self.spec.loss is not None or not self._never_negative or not search.block.Y.any():
            return plain
        logged = search.curves(Tweedie(1.0))
        # Pearson residuals, or the few largest targets would decide.
        means = np.exp(np.minimum(logged.left_out[0], ceiling_of(search.block)))
        variances = means + LEAST_VARIANCE * means.mean()
        return logged if logged.beats(plain, SQUARED, 0, variances=variances) else plain

    def _with_pairs(self, search: StructureSearch, best: Candidate) -> Candidate:
        if (pairs := self.spec.pairs) is None or isinstance(pairs, int):
            return best if pairs == 0 else search.with_pairs(best, pairs)
        own = {v.column: k for k, v in reversed(list(enumerate(search.variables))) if v.kind != "missing"}
        return search.with_named_pairs(best, [(own[a], own[b]) for a, b in pairs if a in own and b in own])

    def _described(self, fit: AdditiveFit, candidate: Candidate, *, straight: bool) -> FittedTerms:
        named = isinstance(self.spec.pairs, Sequence)
        terms = described(fit, candidate.block, candidate.rows, straight=straight, named_pairs=named)
        if fit.loss.link == "log":
            terms = msgspec.structs.replace(terms, ceiling=ceiling_of(candidate.block))
        elif (self.spec.loss is None or self.spec.floored) and self._never_negative:
            terms = msgspec.structs.replace(terms, floor=0.0)
        return FittedTerms(terms, fit.loss, straight)


def wild_positions(block: Block, roles: Sequence[str], with_target: bool) -> dict[int, int]:
    """The position of each row with a wild cell, and its column. The target's is the one after the last."""
    rows, columns = np.flatnonzero(block.weights), [j for j, role in enumerate(roles) if role in ("number", "linear")]
    # A long exposure explains a large count.
    y = block.Y[rows, 0] if with_target and block.offset is None else None
    found = wild_rows([column_of(block, column)[rows] for column in columns], y)
    return {int(block.positions[rows[row]]): [*columns, len(roles)][k] for row, k in found.items()}


def _survey(
    loss: Loss, share: float, categories: list[int], selections: Sequence[Selection], block: Block
) -> list[Any]:
    loss.require_valid(block.Y[:, 0], block.positions)
    sample = block if share >= 1 else block.subset(np.flatnonzero(spread_evenly(block.positions, share)))
    levels = [np.unique(column_of(block, column)) for column in categories]
    totals = [((weights := selection.weights(block)).sum(), np.count_nonzero(weights)) for selection in selections]
    return [[sample], levels, np.array(totals), [block.Y.min()]]


def _weights(selection: Selection, totals: Floats, block: Block) -> Floats:
    """A row set's, scaled to average about one, so that their scale decides nothing."""
    return np.asarray(selection.weights(block) * (totals[1] / totals[0]))


def _over(design: AdditiveDesign, weigh: Callable[[Block], Floats], function: Any, block: Block) -> list[Any]:
    return design.over(block.with_response(block.Y, weigh(block)), function)


def _left_out(candidate: Candidate) -> HeldOutRows:
    fit, block = candidate.fit, candidate.block
    block = block.subset(np.flatnonzero(spread_evenly(np.arange(block.n_rows), ROWS_FOR_INTERVALS / block.n_rows)))
    eta = left_out(fit, block, rows := fit.design.rows(block))
    for k, smooth in enumerate(fit.design.smooths, 1):
        if smooth.variables[0].kind == "group":
            eta -= rows.times(fit.functions(), slice(k, k + 1))
    return block.Y[:, 0], fit.loss.mean(eta).T, block.weights, block.keys
