"""A fitted table model on rows that it has not seen: those of another table, or those that each fold held out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.metrics import r2_score

from shrinkage.arrays import Floats, Indices
from shrinkage.ensembles.members import is_native
from shrinkage.features.wild import without_rows
from shrinkage.losses.squared import SQUARED
from shrinkage.models.additive import AdditiveModel
from shrinkage.models.ridge import Ridge
from shrinkage.tables import Batch, Encoding
from shrinkage.tables.rows import Rows
from shrinkage.tabular.additive import fit_additive_model
from shrinkage.tabular.fitting import fit_own, foreign_fold_fits, loss_of, scorable
from shrinkage.tabular.folds import table_folds
from shrinkage.tabular.means import FoldFit, exposed, model_means
from shrinkage.tabular.predicting import TablePredictor


@dataclass(frozen=True)
class HeldOutBatch:
    """Some rows with predictions by a fit that did not see them, on the scale that was fitted."""

    rows: Batch
    identifiers: list[str]  # the first identifier column's text, or else the row's number in the file
    actual: Floats  # for classes, each row's number among `classes_`
    predicted: Floats  # means: for two classes the positive one's probability, and for more (rows, classes)
    weights: Floats


def tested_rows(table: TablePredictor, rows: Rows) -> Iterator[HeldOutBatch]:
    weight = 0.0
    for batch, block in rows.tested(table.encoding_):
        predicted = exposed(table._floored(model_means(table.model_, block.X)), block).reshape(-1, *table._per_class)
        weight += block.weights.sum()
        yield HeldOutBatch(batch, [""] * len(batch), block.Y.reshape(-1, *table._per_target), predicted, block.weights)
    if not weight:
        raise ValueError(f"{rows.table.header.origin} has no row with a value for {rows.special.target!r} to test on.")


def score_of(table: TablePredictor, rows: Rows) -> float:
    rows.special = replace(rows.special, log_target=False)
    parts = [(part.actual, part.predicted, part.weights) for part in tested_rows(table, rows)]
    actual, means, weights = map(np.concatenate, zip(*parts, strict=True))
    if (classes := table.target_classes_) is not None:
        actual = np.array(classes.values if classes.averaged else table.classes_)[actual.astype(np.intp)]
    predicted = table._from_means(means.reshape(len(actual), -1))
    if table._gives_labels:
        return float(np.average(actual == predicted, weights=weights))
    return float(r2_score(actual, predicted, sample_weight=weights))


def held_out_rows(table: TablePredictor, rows: Rows, fits: Sequence[FoldFit]) -> Iterator[HeldOutBatch]:
    naming = next((column.name for column in table.encoding_.columns if column.role == "identifier"), None)
    for batch, block in rows.special.encoded(rows.table, table.encoding_):
        means = np.full((len(batch), table.loss_.outputs), np.nan)
        for fit in fits:
            if len(where := np.flatnonzero(fit.test.weights(block))):
                matrix = block.X if fit.encoding is table.encoding_ else fit.encoding.transform(batch)
                means[where] = fit.means(matrix[where])
        kept = batch.filter(known := ~np.isnan(means[:, 0]) & ~np.isin(block.positions, table.wild_rows_))
        names = kept.text(naming) if naming else [f"row {row}" for row in kept.rows.tolist()]
        predicted = exposed(table._floored(means), block)[known].reshape(-1, *table._per_class)
        yield HeldOutBatch(kept, names, block.Y[known, 0], predicted, block.weights[known])


def refitted_folds(
    model: Any, rows: Rows, encoding: Encoding, wild: Indices, cv: Any, random_state: Any
) -> list[FoldFit]:
    """The folds' fits of a model that kept none: after leave-one-out, from another library, or from a model file."""
    time, classes, native = rows.special.time, rows.special.classes, is_native(model)
    again, additive = clone(model), isinstance(model, AdditiveModel)
    if isinstance(again, Ridge) and model.loss_ == SQUARED:  # It keeps the strength that leave-one-out chose.
        again.set_params(lam=model.lam_, budget=None, df=None)
    source = rows.source(encoding, in_memory=not (native or additive))
    source = source if additive else without_rows(source, wild)  # An additive fit finds them again.
    folds = table_folds(again, source, cv, random_state, ordered=time is not None)
    if additive:
        return fit_additive_model(model, folds, encoding, time).fold_fits
    if native:
        return fit_own(again, folds, encoding).fold_fits
    return list(foreign_fold_fits(again, scorable(folds, loss_of(model, classes and classes.labels)), encoding))
