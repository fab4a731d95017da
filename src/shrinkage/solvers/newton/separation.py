"""Unpenalized coefficients that have no finite optimum: complete and quasi-complete separation."""

import warnings

from shrinkage.arrays import Floats
from shrinkage.designs.rowset import RowSet
from shrinkage.losses.base import Loss

# With no penalty, a deviance below this share of the null model's shows that the classes can be separated.
SEPARATED = 1e-5
# Polishing that moves a coefficient by this much for each standard deviation shows that it has no finite optimum.
DIVERGING = 0.1


def require_finite_optimum(loss: Loss, rowset: RowSet, unexplained: float, moves: Floats) -> None:
    """From the share of the null deviance that is left, and how far polishing moved each column's coefficients."""
    if loss.link == "logit" and unexplained < SEPARATED:
        raise ValueError(
            "Unpenalized columns separate the classes completely, so their coefficients have no finite best "
            "value; give them a penalty, or let lam be tuned."
        )
    moves, names = moves * rowset.norms / rowset.weight**0.5, rowset.source.shape.names
    if moves[column := int(moves.argmax())] > DIVERGING:
        message = (
            f"Column {column if names is None else repr(names[column])} picks out rows that all have one class, or "
            "a count of zero, so its coefficient has no finite best value. The predictions are not affected."
        )
        warnings.warn(message, UserWarning, stacklevel=2)
