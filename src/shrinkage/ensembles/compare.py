"""One comparison of the library's models on the same folds, with a recommendation."""

from typing import Any

import numpy as np

from shrinkage import scalars
from shrinkage.designs.source import Shape
from shrinkage.ensembles.compare_deviance import compare_deviances
from shrinkage.ensembles.compare_squared import NestedFits
from shrinkage.ensembles.comparison import Comparison
from shrinkage.ensembles.targets import CLASS_LOSSES, has_two_values, holds_labels
from shrinkage.models import options
from shrinkage.models.logistic import LogisticRegression
from shrinkage.models.mean import Mean
from shrinkage.models.ridge import Ridge
from shrinkage.runtime.threads import interruptible
from shrinkage.tuning.folds import Folds, make_folds
from shrinkage.tuning.nesting import prepared

SHARED = (
    "fit_intercept",
    "standardize",
    "penalty_weights",
    "shrink_toward",
    "bounds",
    "rule",
    "tol",
    "random_state",
    "frequency_weights",
)


def compare(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    *,
    cv: Any = None,
    loss: str | None = None,
    power: float = 1.5,
    offset: Any = None,
    **shared: Any,
) -> Comparison:
    """Compare models on the same folds, by nested cross-validation.

    Under squared error they are the mean, least squares, ridge, the lasso, the relaxed lasso, the elastic net, forward
    stepwise, Bayesian regression, and an average and a stack of the last six. For classes and under other losses they
    are the base rate or the mean, ridge, the lasso and the elastic net.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The predictors.
    y : array-like of shape (n_samples,)
        The target. Text, booleans and numbers with two distinct values are classes, unless `loss` is given.
    sample_weight : array-like of shape (n_samples,), default=None
        Row weights.
    groups : array-like of shape (n_samples,), default=None
        Rows that share a value are kept together.
    cv : int, splitter, (train, test) pairs or fold numbers, default=None
        The outer folds; 10 by default.
    loss : str, default=None
        "squared", "poisson", "tweedie", "gamma" or "huber" for numbers; "logistic" takes any target as classes.
    power : float, default=1.5
        Of the Tweedie loss.
    offset : array-like of shape (n_samples,), default=None
        Added to every model's linear predictor.
    **shared
        Options for every model: `fit_intercept`, `standardize`, `penalty_weights`, `shrink_toward`, `bounds`, `rule`,
        `tol` and `random_state`. A model that cannot honour one is left out.

    Returns
    -------
    Comparison
        The table of errors, with each model fitted to all rows.
    """
    reader = Mean(cv=cv) if loss in (None, "squared") else Ridge(cv=cv, loss=str(loss), power=power)
    classes = loss in CLASS_LOSSES or (loss is None and holds_labels(y))
    if not classes:
        source = reader._read(X, y, sample_weight, groups)[0]
        classes = loss is None and source.shape.targets == 1 and has_two_values(source)
    if classes or offset is not None:
        source = (LogisticRegression(cv=cv) if classes else reader)._read(X, y, sample_weight, groups, offset)[0]
    folds = make_folds(source, cv, scalars.seed(shared.get("random_state")))
    return compare_folds(folds, loss=loss, power=power, **shared)


def compare_folds(folds: Folds, loss: str | None = None, power: float = 1.5, **shared: Any) -> Comparison:
    """`compare` on given folds. The result's `fold_numbers` are places in `folds.usable()`."""
    shape = folds.whole.source.shape
    if unknown := [name for name in shared if name not in SHARED]:
        raise ValueError(f"compare has no option {unknown[0]!r}; it takes {', '.join(SHARED)}.")
    if shape.targets > 1 or not folds.trains:
        raise ValueError("A comparison needs one target and at least one fold.")
    if shape.classes is not None and loss not in (None, *CLASS_LOSSES):
        raise ValueError(f"loss={loss!r} is for numbers, but the target holds classes.")
    shared["random_state"] = scalars.seed(shared.get("random_state"))
    null_is_allowed = _allows_no_column(shape, shared)

    def run() -> Comparison:
        if shape.classes is None and loss in (None, "squared"):
            return NestedFits(prepared(folds), shared, null_is_allowed=null_is_allowed).run()
        return compare_deviances(folds, loss, power, shared, null_is_allowed=null_is_allowed)

    # Whatever the size of the data, this is many fits, so it is always watched for Ctrl-C.
    return interruptible(run, np.inf)


def _allows_no_column(shape: Shape, shared: dict[str, Any]) -> bool:
    weights = options.penalty_weights(shared.get("penalty_weights"), shape)
    bounds = options.bounds(shared.get("bounds"), shape)
    allows_zero = bounds is None or bool((bounds[0] <= 0).all() and (bounds[1] >= 0).all())
    return allows_zero and (weights is None or bool(weights.all()))
