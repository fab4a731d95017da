"""Fitting a stack's combiner to its members' out-of-fold predictions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.designs.source import Memory, make_block
from shrinkage.ensembles.members import Member, block_of, held_out, rows_in_memory
from shrinkage.ensembles.mixtures import best_shares
from shrinkage.losses.base import Loss
from shrinkage.models.base import FoldModels
from shrinkage.tuning.folds import Folds, of_cells
from shrinkage.tuning.stacking import products_of_betas, products_of_rows, pseudo_folds

# Cross-products cannot tell predictions apart whose difference has less than this share of the squares.
SAME_PREDICTIONS = 1e-12


class OutOfFold(NamedTuple):
    """The held-out rows that are in memory, fold after fold."""

    y: Floats
    weights: Floats
    groups: Any
    folds: Indices
    means: Floats  # (members, rows, outputs)

    @classmethod
    def of(cls, folds: Folds, members: Sequence[Member]) -> "OutOfFold":
        block, numbers = rows_in_memory(folds), range(len(folds.tests))
        sides = [held_out(folds, fold, block) for fold in numbers]
        rows, y, weights = map(np.concatenate, zip(*sides, strict=True))
        means = np.array([np.concatenate([each.predictions(folds, k, block) for k in numbers]) for each in members])
        groups = None if block.keys is None else block.keys[rows]
        owners = np.repeat(numbers, [len(s[0]) for s in sides])
        return cls(y, weights, groups, owners, means.reshape(len(members), len(y), -1))


def fit_combiner(combiner: Any, folds: Folds, members: Sequence[Member], *, inner: bool = False) -> FoldModels:
    """Fit to a column of out-of-fold predictions for each member. An inner fit leaves out the combiner's own folds.

    Members that predict alike may still differ in their coefficients, so rounding must not choose among them. All but
    the first are hidden, unless the combiner gives weight even to a column of zeros.
    """

    def fit(hidden: Mask) -> FoldModels:
        data = pseudo_folds(products, folds)
        if hidden.any():
            data = _with_zeros(data, hidden)
        fitted: FoldModels = combiner.fit_folds(Folds(data.whole, inner=True) if inner else data)
        return fitted

    products = _out_of_fold_products(folds, members)
    repeats = _repeats(np.sum(products, axis=0))
    fitted = fit(repeats)
    return fit(np.zeros_like(repeats)) if combiner.coef_[repeats].any() else fitted


def stacked_shares(loss: Loss, folds: Folds, members: Sequence[Member]) -> tuple[Floats, Floats | None]:
    """`best_shares` and a constant of zero: from all folds, and for each fold from the others."""
    rows = OutOfFold.of(folds, members)

    def shares(kept: Mask) -> Floats:
        return np.append(best_shares(loss, rows.y[kept], [each[kept] for each in rows.means], rows.weights[kept]), 0)

    others = [rows.folds != fold for fold in range(len(folds.tests))]
    return shares(rows.folds >= 0), np.array([*map(shares, others)]) if all(map(np.any, others)) else None


def _repeats(products: Floats) -> Mask:
    """From the cross-products of [1 P y], the members that predict what an earlier one does."""
    cross = products[1:-1, 1:-1]
    squares = cross.diagonal() + cross.diagonal()[:, None]
    return np.asarray(np.tril(squares - 2 * cross <= SAME_PREDICTIONS * (squares + products[-1, -1]), -1).any(axis=1))


def _with_zeros(folds: Folds, columns: Mask) -> Folds:
    source, design = folds.whole.source, folds.whole.design
    block = block_of(source)
    zeroed = Memory(make_block(np.where(columns, 0, block.X), block.Y, block.weights, block.positions), source.shape)
    shape = len(folds.trains), len(folds.whole.counts)
    trains, tests = (np.reshape([each.counts for each in side], shape) for side in (folds.trains, folds.tests))
    return of_cells(zeroed, design.partition, trains, tests)


def _out_of_fold_products(folds: Folds, members: Sequence[Member]) -> list[Floats]:
    if all(member.is_linear for member in members):
        return products_of_betas(np.array([member.fold_betas for member in members]), folds)
    products, block = [], rows_in_memory(folds)
    for fold, train in enumerate(folds.trains):
        (_, y, weights), centre = held_out(folds, fold, block), train.moments.centre[:, -1]
        values = np.column_stack([*(member.predictions(folds, fold, block) for member in members), y])
        products.append(products_of_rows(values - centre[0] - centre[1], weights))
    return products
