"""The one place that chooses a method, from the shape and storage of the data, the penalty and the job.

    penalty            when                                              method
    L1 or bounds       the Gram matrix costs less than passes would      GRAM
                       otherwise                                         WORKING_SETS
    groups             the Gram matrix costs less than passes would      GROUPS
                       otherwise                                         GROUP_WORKING_SETS
    ridge, none        too large to factor, or iterating is quicker      KRYLOV
                       least squares, where iterating may be quicker     KRYLOV, and CHOLESKY if it is not
                       one strength                                      CHOLESKY
                       many strengths, or leave-one-out                  EIGEN

Any other loss takes proximal Newton, whose steps the same solvers find.

    penalty            when                                              method
    ridge              tuned on too few rows to share a Hessian          NEWTON_KRYLOV
    any                few coefficients, or a penalty matrix             NEWTON
    L1, bounds, groups otherwise                                         NEWTON_WORKING_SETS
    ridge, none        otherwise                                         NEWTON_KRYLOV

Whatever the method, a solver falls back on the rows (QR or the SVD) when it finds that cross-products have lost digits.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shrinkage.designs.block import Block
from shrinkage.designs.dense import MOVE
from shrinkage.designs.rowset import RowSet
from shrinkage.designs.source import Source
from shrinkage.penalties.elastic_net import Penalty
from shrinkage.runtime.memory import fits_in_memory
from shrinkage.solvers.base import PathSolver
from shrinkage.solvers.bounded_ridge import BoundedRidgeSolver
from shrinkage.solvers.l1.path import L1Solver
from shrinkage.solvers.newton.path import NewtonSolver
from shrinkage.solvers.plan import Job, Method, Plan
from shrinkage.solvers.ridge.krylov import LEAST_SHARE, WIDEST_SPREAD, KrylovSolver, least_share
from shrinkage.solvers.ridge.spectral import SpectralSolver

# Up to this many columns a Gram matrix costs less than the bookkeeping of working sets, however few the rows.
FEW_COLUMNS = 300
# The same for the lasso; and the most for a path on nearly square data, where working sets would take most columns.
SOME_COLUMNS, COLUMNS_FOR_WIDE_PATHS = 450, 1000
# Up to this many, on tall data, it costs less than the passes that one path makes; more paths share its cost.
COLUMNS_FOR_ONE_PATH, COLUMNS_FOR_MANY_PATHS = 2000, 6000
# Past this many sparse columns, coordinate descent is cheaper than factoring their Gram matrix.
DESCENT_BEYOND = 1000
# An elastic net needs a new factor at most strengths, so its folds turn to descent sooner: from this many columns,
# where their number cubed is so many times the entries of X.
NET_FOLDS_BEYOND, NET_ENTRY_COST = 400, 3000
# Past this many active columns for each row, the dual's n × n system is.
DUAL_BEYOND = 1.3
# One pass of greedy selection costs as much for each entry of X as this many columns of a Gram matrix do.
COLUMNS_PER_PASS = 60
# The largest dense factorization worth making of sparse or out-of-memory data, for each use. Past its limit,
# leave-one-out would take over twice as long as ten folds do by iteration.
LARGEST_SPARSE, LARGEST_FOR_LEAVE_ONE_OUT, LARGEST_OUT_OF_MEMORY = 2000, 1200, 8000
# Conjugate gradients take about this many steps for each root of the condition number. A step's fixed cost is that of
# moving so many numbers.
STEPS_PER_ROOT, STEP_OVERHEAD = 20, 100_000
# An eigendecomposition takes as long as this many Cholesky factors.
EIGEN_COST = 6
# Up to this many coefficients Newton's Hessian is formed for all of them: under L1, and for ridge on tall dense data.
FEW_COEFFICIENTS, COEFFICIENTS_FOR_RIDGE = 200, 800
# Past this many sparse coefficients, coordinate descent is cheaper than their Hessian; and past this many dense ones.
NEWTON_SPARSE_BEYOND, NEWTON_DENSE_BEYOND = 300, 2000
# With this many rows for each coefficient, folds can share a Hessian.
ROWS_TO_SHARE = 5
# Where so many folds cannot, ridge is tuned sooner by conjugate gradients, past this many coefficients.
MANY_FOLDS, COEFFICIENTS_FOR_EACH_FOLD = 5, 150
# They then go on to this duality gap, which the Hessian's steps reach unasked.
AS_BY_HESSIAN = 1e-11


def plan(rowsets: Sequence[RowSet], penalty: Penalty, job: Job) -> Plan:
    source = rowsets[0].source
    if job.loss is not None:
        return _newton_plan(source, job.loss.outputs * source.shape.columns, penalty, job, len(rowsets) - 1)
    factorable = penalty.matrix is not None or can_factor(source, leave_one_out=job.leave_one_out)
    tall = source.shape.columns < source.shape.rows or source.block is None or penalty.matrix is not None

    if penalty.is_grouped:
        if _gram_pays(rowsets, 1.0, job):
            return Plan(job, Method.GROUPS, True, factorable)
        beyond = np.inf if job.refit or source.block is None else source.shape.rows
        return Plan(job, Method.GROUP_WORKING_SETS, False, factorable, descent_beyond=beyond)

    if not penalty.is_ridge or penalty.bounds is not None:
        spectrum_follows = penalty.is_ridge and len(rowsets) == 1 and factorable and tall
        if spectrum_follows or penalty.matrix is not None or _gram_pays(rowsets, penalty.l1_ratio, job):
            return Plan(job, Method.GRAM, True, factorable)
        working_sets = Plan(job, Method.WORKING_SETS, False, factorable)
        if job.refit or source.block is None:  # Refits need the factor, and the other methods need the rows.
            return working_sets
        if source.shape.sparse:
            for_folds = _sparse_gram_columns(source.block, penalty.l1_ratio, folds=True)
            return replace(working_sets, descent_beyond=DESCENT_BEYOND, fold_descent_beyond=for_folds)
        return replace(working_sets, dual_beyond=DUAL_BEYOND)

    if not factorable or _iterating_pays(rowsets, penalty, job):
        return Plan(job, Method.KRYLOV, False, factorable)
    if steps := _steps_on_trial(rowsets, penalty, job):
        return Plan(job, Method.KRYLOV, False, factorable, most_steps=steps)
    return Plan(job, Method.EIGEN if job.is_path or job.leave_one_out else Method.CHOLESKY, tall)


def _newton_plan(source: Source, coefficients: int, penalty: Penalty, job: Job, folds: int) -> Plan:
    shape, smooth = source.shape, penalty.l1_ratio == 0 and penalty.bounds is None
    if source.block is None:  # Passes are dear.
        most = COLUMNS_FOR_ONE_PATH
    else:
        tall = shape.rows > coefficients and not shape.sparse
        most = COEFFICIENTS_FOR_RIDGE if smooth and tall else FEW_COEFFICIENTS
    shared = shape.rows / ROWS_TO_SHARE
    tuned_ridge = smooth and job.lams is None and folds >= MANY_FOLDS and source.block is not None
    if tuned_ridge and penalty.matrix is None and max(shared, COEFFICIENTS_FOR_EACH_FOLD) < coefficients <= most:
        exact = replace(job, tol=min(job.tol, AS_BY_HESSIAN))
        return Plan(exact, Method.NEWTON_KRYLOV, False, descent_beyond=COEFFICIENTS_FOR_EACH_FOLD)
    if coefficients <= most or penalty.matrix is not None:
        return Plan(job, Method.NEWTON, False, shared_up_to=shared)
    if smooth:
        return Plan(job, Method.NEWTON_KRYLOV, False, descent_beyond=FEW_COEFFICIENTS, coarse_grid=True)
    beyond: float = NEWTON_SPARSE_BEYOND if shape.sparse else NEWTON_DENSE_BEYOND
    beyond = np.inf if source.block is None or penalty.is_grouped else beyond
    if beyond < np.inf and penalty.l1_ratio < 1:  # Past the number of rows, the dual is smaller.
        beyond = min(beyond, max(NEWTON_SPARSE_BEYOND, DUAL_BEYOND * shape.rows * (coefficients // shape.columns)))
    return Plan(job, Method.NEWTON_WORKING_SETS, False, descent_beyond=beyond, shared_up_to=shared)


def make_solver(rowsets: Sequence[RowSet], penalty: Penalty, chosen: Plan) -> PathSolver:
    if chosen.job.loss is not None:
        return NewtonSolver(rowsets, penalty, chosen)
    if penalty.is_grouped:
        from shrinkage.solvers.group.path import GroupSolver  # Plain fits never need it.

        return GroupSolver(rowsets, penalty, chosen)
    if chosen.spectral:
        return SpectralSolver(rowsets, penalty, chosen)
    if chosen.method is Method.KRYLOV:
        return KrylovSolver(rowsets, penalty, chosen)
    return (BoundedRidgeSolver if penalty.is_ridge else L1Solver)(rowsets, penalty, chosen)


def solver_for(rowsets: Sequence[RowSet], penalty: Penalty, job: Job) -> PathSolver:
    return make_solver(rowsets, penalty, plan(rowsets, penalty, job))


def spectral_solver(rowset: RowSet, penalty: Penalty) -> PathSolver:
    """For work that needs the whole spectrum, whatever that costs."""
    source = rowset.source
    tall = source.shape.columns < source.shape.rows or source.block is None
    return SpectralSolver([rowset], penalty, Plan(Job(), Method.EIGEN, tall))


def can_factor(source: Source, *, leave_one_out: bool = False) -> bool:
    shape = source.shape
    if source.block is None:
        return shape.columns <= LARGEST_OUT_OF_MEMORY
    largest = LARGEST_FOR_LEAVE_ONE_OUT if leave_one_out else LARGEST_SPARSE
    return not shape.sparse or min(shape.rows, shape.columns) <= largest


def offers_leave_one_out(source: Source, penalty: Penalty) -> bool:
    return penalty.bounds is None and (penalty.matrix is not None or can_factor(source, leave_one_out=True))


def selects_from_summaries(rowsets: Sequence[RowSet], steps: int | None = None) -> bool:
    """For greedy selection: whether the Gram matrix costs less than a pass for each step."""
    design, shape = rowsets[0].design, rowsets[0].source.shape
    few = steps is not None and design.source.block is not None and shape.columns > COLUMNS_PER_PASS * (steps + 5)
    few |= shape.columns > max(shape.rows, FEW_COLUMNS)  # Wide data supports few steps.
    return design.has_cross or (not few and _gram_pays(rowsets, 1.0, Job()))


def _gram_pays(rowsets: Sequence[RowSet], l1_ratio: float, job: Job) -> bool:
    design, shape = rowsets[0].design, rowsets[0].source.shape
    if shape.columns <= FEW_COLUMNS or design.has_cross:
        return True
    if (
        shape.columns > shape.rows
    ):  # With a quadratic term the active set may outgrow the rows, and the dual is cheaper.
        widest = SOME_COLUMNS + 3 * shape.rows if l1_ratio == 1 else DUAL_BEYOND * shape.rows
        most: float = min(widest, COLUMNS_FOR_WIDE_PATHS) if job.is_path else SOME_COLUMNS * (l1_ratio == 1)
    elif design.source.block is None:  # Passes are dear.
        most = COLUMNS_FOR_MANY_PATHS
    elif shape.sparse:
        most = _sparse_gram_columns(design.source.block, l1_ratio, folds=len(rowsets) > 1 and not job.refit)
    elif len(rowsets) * shape.targets > 1:
        most = COLUMNS_FOR_MANY_PATHS
    else:
        most = COLUMNS_FOR_ONE_PATH if job.is_path else COLUMNS_FOR_ONE_PATH // 3
    return shape.columns <= most and fits_in_memory(design.cross_numbers)


def _sparse_gram_columns(block: Block, l1_ratio: float, *, folds: bool) -> float:
    if not (folds and 0 < l1_ratio < 1):
        return DESCENT_BEYOND
    return float(np.clip(np.cbrt(NET_ENTRY_COST * block.X.nnz), NET_FOLDS_BEYOND, DESCENT_BEYOND))


def _steps_in_a_factorization(rowsets: Sequence[RowSet], penalty: Penalty, job: Job) -> float:
    """How many steps of conjugate gradients cost as much, on sparse data; 0 if they are too few or will not do."""
    whole, block, shape = rowsets[0], rowsets[0].source.block, rowsets[0].source.shape
    lone_path = job.is_path and len(rowsets) == 1  # Its degrees of freedom need the spectrum anyway.
    if not shape.sparse or block is None or penalty.matrix is not None or job.leave_one_out or lone_path:
        return 0
    (short, long), strengths = sorted((shape.rows, shape.columns)), 100 if job.lams is None else len(job.lams)
    factoring = (short**3 / 3 + 30 * MOVE * short**2) * (EIGEN_COST if job.is_path else 1)
    factoring += MOVE * block.X.nnz**2 / long + (shape.rows == short) * 60 * MOVE * short**2
    step = MOVE * (STEP_OVERHEAD + 2 * block.X.nnz + 8 * (short + long) + strengths * shape.columns / 2) * shape.targets
    return 0 if factoring < STEPS_PER_ROOT * step or whole.cancels_digits else float(factoring / step)


def _iterating_pays(rowsets: Sequence[RowSet], penalty: Penalty, job: Job) -> bool:
    """On sparse data that could be factored. The penalty must make the system well conditioned."""
    if not (steps := _steps_in_a_factorization(rowsets, penalty, job)):
        return False
    whole = rowsets[0]
    short, long = sorted((whole.source.shape.rows, whole.source.shape.columns))
    share = 1.0 if job.lams is None else least_share(whole, penalty.terms(whole), job.lams.min())
    # The columns' own curvature bounds the condition number too, unless the data is nearly square.
    least = share + (1 - (short / long) ** 0.5) ** 2
    return share >= LEAST_SHARE and STEPS_PER_ROOT * least**-0.5 < steps


def _steps_on_trial(rowsets: Sequence[RowSet], penalty: Penalty, job: Job) -> float:
    """For one plain fit of least squares, whose condition only iterating shows. 0 if it is to be factored at once."""
    whole, shape = rowsets[0], rowsets[0].source.shape
    plain = len(rowsets) == 1 and penalty.weights is None and shape.scales is None
    unpenalized = job.lams is not None and not job.lams.any()
    if not (plain and unpenalized and (steps := _steps_in_a_factorization(rowsets, penalty, job))):
        return 0
    # Beyond this spread, iteration would not give the solution of least norm.
    deviations = whole.norms[whole.varies] / penalty.scales(whole)[whole.varies]
    return steps * shape.targets if len(deviations) and deviations.max() < WIDEST_SPREAD**0.5 * deviations.min() else 0
