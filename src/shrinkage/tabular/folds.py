"""The folds of a table: the model's own, or periods in time order."""

from typing import Any

import numpy as np
from sklearn.base import clone

from shrinkage import scalars
from shrinkage.designs.source import Source, join_each
from shrinkage.ensembles.members import is_native
from shrinkage.models.additive import AdditiveModel
from shrinkage.models.ridge import Ridge
from shrinkage.tuning.folds import DEFAULT_FOLDS, ByKey, Folds, make_folds, no_folds, of_cells


def table_folds(model: Any, source: Source, cv: Any, random_state: Any, *, ordered: bool) -> Folds:
    """The folds that the model would make by itself, unless `cv` is given or it would hold no rows out."""
    own = isinstance(model, AdditiveModel) or (model is not None and is_native(model))
    inherited = own and cv is None
    cv = model.cv if inherited else cv
    seed = scalars.seed(model.random_state if own and random_state is None else random_state)
    if ordered:
        return _ordered_folds(None if cv is None else scalars.count("With a time, cv", cv, 2), source)
    if inherited and (not isinstance(model, Ridge) or model._tunes()):
        probe = clone(model).set_params(random_state=seed)
        if isinstance(model, Ridge):  # whose names are not encoded yet; only its bounds bear on its folds
            probe.set_params(penalty_weights=None, shrink_toward=0, bounds=None if model.bounds is None else (0, 1))
        folds: Folds = probe._folds(source)
        if folds.trains or isinstance(model, Ridge):
            return folds
    return make_folds(source, cv, seed) if cv is not None or source.shape.rows > 1 else no_folds(source)


def _ordered_folds(folds: int | None, source: Source) -> Folds:
    """Cut the rows into periods by their keys. Each period but the first is predicted from all those before it."""
    thinned = source.shape.thinned
    (times,) = source.reduce_thinned(lambda block: [block.keys[thinned(block)]], join_each)
    periods = (folds or DEFAULT_FOLDS) + 1
    ends = np.unique(np.quantile(times, np.arange(1, periods) / periods, method="lower"))
    ends = np.append(ends[ends < times.max()], np.inf)
    if (cells := len(ends)) < 2:
        raise ValueError("Nearly all rows have the same time, so they cannot be cut into ordered folds.")
    return of_cells(source, ByKey(ends, np.arange(cells)), np.tri(cells)[:-1], np.eye(cells)[1:])
