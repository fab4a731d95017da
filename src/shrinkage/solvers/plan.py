"""What a model asks of the router, and the plan that it gets back."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.losses.base import Loss

# A fold's fit only gives a held-out error. Where descent would take long to prove more, its gap may be this many times
# `tol`, as a share of its own objective. The true excess is nearer the square of that share.
FOLD_SLACK = 1000
# Where the KKT check would take much of the time, it is made at every so many of a fold's strengths.
FOLD_CHECKS = 4


@dataclass(frozen=True)
class Job:
    lams: Floats | None = None  # the only strengths that will be asked for, if those are known
    tol: float = 1e-6  # the largest acceptable duality gap
    refit: bool = False  # whether each fit's unpenalized refit is wanted too, for the relaxed lasso
    leave_one_out: bool = False  # whether leave-one-out errors are wanted
    loss: Loss | None = None  # None for squared error

    @property
    def is_path(self) -> bool:
        return self.lams is None or len(self.lams) > 1


class Method(Enum):
    GRAM = "active set on the Gram matrix of all columns"
    WORKING_SETS = "working sets, with a KKT check of the other columns"
    GROUPS = "block descent and Newton steps on the Gram matrix of all columns"
    GROUP_WORKING_SETS = "the same on working sets, with a KKT check of the other groups"
    EIGEN = "one eigendecomposition for all strengths"
    CHOLESKY = "one Cholesky factorization for one strength"
    KRYLOV = "conjugate gradients"
    NEWTON = "proximal Newton on the Hessian of all columns"
    NEWTON_WORKING_SETS = "proximal Newton on working sets, with a KKT check of the other columns"
    NEWTON_KRYLOV = "Newton's method with conjugate gradients"


@dataclass(frozen=True)
class Plan:
    job: Job
    method: Method
    summaries: bool  # whether one pass forms the cross-products of all columns
    factorable: bool = True  # whether a spectrum can be afforded, which rank and degrees of freedom need
    # A working set is solved by the active set on its own Gram matrix, unless it is larger than one of these.
    descent_beyond: float = np.inf  # columns, for coordinate descent on the rows
    fold_descent_beyond: float = np.inf  # the same for a fold, if that is fewer
    dual_beyond: float = np.inf  # active columns for each row, for Newton's method on the dual
    shared_up_to: float = 0  # coefficients, for which Newton's Hessian of all rows serves the folds too
    coarse_grid: bool = False  # whether tuning takes only some values of the automatic grid
    most_steps: float = np.inf  # of conjugate gradients, before least squares is factored after all

    @property
    def spectral(self) -> bool:
        return self.method in (Method.EIGEN, Method.CHOLESKY)
