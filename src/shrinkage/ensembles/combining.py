"""Fitting a stack's combiner to its members' out-of-fold predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shrinkage.arrays import Floats, Mask
from shrinkage.designs.source import Memory, make_block
from shrinkage.ensembles.members import Member, block_of, held_out
from shrinkage.models.base import FoldModels
from shrinkage.tuning.folds import Folds, of_cells
from shrinkage.tuning.stacking import products_of_betas, products_of_rows, stand_in_folds

# Cross-products cannot tell predictions apart whose difference has less than this share of the squares.
SAME_PREDICTIONS = 1e-12


def fit_combiner(combiner: Any, folds: Folds, members: Sequence[Member], *, inner: bool = False) -> FoldModels:
    """Fit to a column of out-of-fold predictions for each member. An inner fit leaves out the combiner's own folds.

    Members that predict alike may still differ in their coefficients, so rounding must not choose among them. All but
    the first are hidden, unless the combiner gives weight even to a column of zeros.
    """

    def fit(hidden: Mask) -> FoldModels:
        data = stand_in_folds(products, folds)
        if hidden.any():
            data = _with_zeros(data, hidden)
        fitted: FoldModels = combiner.fit_folds(Folds(data.whole, inner=True) if inner else data)
        return fitted

    products = _out_of_fold_products(folds, members)
    repeats = _repeats(np.sum(products, axis=0))
    fitted = fit(repeats)
    return fit(np.zeros_like(repeats)) if combiner.coef_[repeats].any() else fitted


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
    if all(member.fold_betas is not None for member in members):
        return products_of_betas(np.array([member.fold_betas for member in members]), folds)
    products = []
    for fold, train in enumerate(folds.trains):
        (_, y, weights), centre = held_out(folds, fold), train.moments.centre[:, -1]
        values = np.column_stack([*(member.predictions(folds, fold) for member in members), y])
        products.append(products_of_rows(values - centre[0] - centre[1], weights))
    return products
