"""The interface that every solver of a penalized objective presents to the models."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.designs.rowset import RowSet
from shrinkage.penalties.elastic_net import Penalty
from shrinkage.solvers.fits import Fits, PathFits
from shrinkage.solvers.gradients import loss_gradients
from shrinkage.solvers.later import Later
from shrinkage.solvers.plan import Plan
from shrinkage.solvers.spectrum import Spectrum


@dataclass(frozen=True)
class Solution:
    """The final fit to all rows. Arrays have a first dimension for targets."""

    fits: Fits  # of one strength
    intercepts: Floats
    training_error: Floats | None = None  # where the solver knows it without another look at the rows
    dual_coefs: Floats | None = None


class PathSolver(ABC):
    """Solves one penalty on several row sets: all rows first, and then each fold's training rows."""

    def __init__(self, rowsets: Sequence[RowSet], penalty: Penalty, plan: Plan) -> None:
        self.rowsets, self.whole, self.penalty, self.plan = rowsets, rowsets[0], penalty, plan

    @abstractmethod
    def solve(self, lams: Floats) -> Sequence[PathFits]:
        """Each row set's fits at falling strengths, warm-started from where the last call stopped."""

    def finish(self, lams: Floats, fits: Fits) -> Solution:
        """From the fits to all rows at the strengths chosen, one for each target."""
        return Solution(fits, fits.intercepts()[0])

    def gradient_at_lam_max(self) -> Floats:
        """(targets, d): the dual norm of each penalized column's gradient, while only free columns are fitted."""
        raise NotImplementedError

    def null_curvature(self) -> float:
        """The loss's mean second derivative in the model that uses no column."""
        return 1.0

    def gradients(self, fits: Fits) -> Floats:
        """(targets, d): the loss's, negated, at fits to all rows of one strength."""
        rowset, v = self.whole, fits.dense()[0]
        if not rowset.design.has_cross:
            return loss_gradients([(rowset, k, np.arange(len(row)), row[None]) for k, row in enumerate(v)])
        cross = rowset.cross()[: (d := v.shape[1])]
        return np.asarray(cross[:, d:].T - v @ cross[:, :d])

    def spectrum(self, lam: float, index: int = 0, *, by_svd: bool = False) -> Spectrum:
        """A row set's, accurate at `lam` and above. Only a spectral plan's solver has one."""
        raise NotImplementedError

    def rank(self) -> int | None:
        """Of the columns that are not fixed, where the plan can afford it."""
        return None

    def degrees_of_freedom(self, lams: Floats, deltas: Floats | None = None) -> Floats | None:
        """Of ridge at each strength, where the plan can afford them. Under bounds they depend on the fits too."""
        return None

    def degrees_when_read(self, lams: Floats) -> Floats | Later[Floats] | None:
        """The same, unless they would take longer than the fit did."""
        return self.degrees_of_freedom(lams)
