"""Several models' held-out errors on the same folds, with the standard errors of each and of their differences."""

from collections.abc import Sequence

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.ensembles.members import Member, held_out, rows_in_memory
from shrinkage.ensembles.mixtures import deviances
from shrinkage.losses.base import Loss
from shrinkage.tuning.folds import Folds
from shrinkage.tuning.scorers import scores_from_folds
from shrinkage.tuning.standard_errors import from_sums, row_sums, with_unsampled


class MemberScores:
    """`fold_errors` (members, folds) may be given, where one pass has found them all."""

    def __init__(self, loss: Loss, folds: Folds, members: Sequence[Member], fold_errors: Floats | None = None) -> None:
        self._folds, self._fold_weights = folds, np.array([test.weight for test in folds.tests])
        self.fold_errors = (
            np.array([each.errors(folds, loss) for each in members]) if fold_errors is None else fold_errors
        )
        self.errors = self._over_folds(self.fold_errors)[0]
        self._rows = _row_losses(loss, folds, members) if folds.are_dealt else None

    def standard_errors(self, against: int | None = None) -> Floats:
        """Of each member's error, or of its difference from that of the member `against`."""
        of_folds = self._over_folds(self.fold_errors - (0 if against is None else self.fold_errors[against]))[1]
        if self._rows is None:
            return of_folds
        losses, weights = self._rows
        # A wild row counts for more in a sample than among all rows, which the sample's own mean shows.
        means = losses @ weights / weights.sum()
        scales = np.divide(self.errors, means, out=np.zeros(len(means)), where=(means > 0) & np.isfinite(means))
        if against is not None:
            losses, scales = losses - losses[against], np.minimum(scales, scales[against])
        of_rows = scales * from_sums(self._folds, row_sums(losses, weights))[1]
        return with_unsampled(self._folds, len(weights), of_rows, of_folds)

    def _over_folds(self, errors: Floats) -> list[Floats]:
        return [part[:, 0] for part in scores_from_folds(errors.T[..., None], self._fold_weights)]


def _row_losses(loss: Loss, folds: Folds, members: Sequence[Member]) -> tuple[Floats, Floats] | None:
    """(members, rows) and the rows' weights; of a bounded sample, unless some member has predicted them all."""
    whole = any(member.fold_predictions is not None for member in members)
    block, losses, weights = rows_in_memory(folds, thinned=not whole), [], []
    for fold in range(len(folds.tests)):
        _, y, own = held_out(folds, fold, block)
        losses.append([deviances(loss, y, member.predictions(folds, fold, block)) for member in members])
        weights.append(own)
    joined = np.concatenate(weights)
    return (np.concatenate(losses, axis=1), joined / joined.max()) if len(joined) else None
