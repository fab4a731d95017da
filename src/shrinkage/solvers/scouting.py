"""A rough fit on all columns of dense data, which spares a distant strength its many growing working sets.

Where columns are nearly uncorrelated, a few dozen sweeps of coordinate descent in single precision find the support.
"""

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.designs.dense import DenseBlock
from shrinkage.solvers.coordinate_descent import solve_by_coordinate_descent
from shrinkage.solvers.problem import Problem
from shrinkage.solvers.screening import SINGLE_RANGE

# The gap at which all but a few signs are right, and the rounds after which an exact solver is the quicker.
ROUGH_GAP, ROUNDS = 3e-3, 40
# Growing a support of k columns out of d costs more than scouting for it once k² exceeds d times this.
WORTH_SCOUTING = 100
# With this many rows for each of those columns, the gradient alone foretells them well.
TALL = 6
# Descent is quick while a column's squared correlations with the others add up to less than this.
OVERLAP = 1.0


def worth_scouting(problem: Problem, lam: float, gradient: Floats, gram: Floats) -> bool:
    """Judged by the gradient at a greater strength, and by the Gram matrix of a few columns."""
    violators = np.count_nonzero(problem.terms.movable & (np.abs(gradient) > lam * problem.terms.l1))
    rows = problem.sample.moments.rows
    support = violators / (1 + violators / rows)  # Fewer enter as the rows are used up.
    if support**2 < WORTH_SCOUTING * len(gradient) or rows > TALL * support:
        return False
    lengths = np.append(problem.sample.norms[problem.terms.movable], problem.yy**0.5)
    if not 1 / SINGLE_RANGE < lengths.min() <= lengths.max() < SINGLE_RANGE:
        return False
    inverses = 1 / gram.diagonal()
    return bool(inverses @ gram[:, : len(gram)] ** 2 @ inverses < (1 + OVERLAP) * len(gram))


def scout(problem: Problem, block: DenseBlock, lam: float, start: Floats) -> tuple[Floats, Floats]:
    """Rough coefficients at `lam`, and their gradient."""
    sample, movable = problem.sample, np.flatnonzero(problem.terms.movable)
    root, centre = np.sqrt(sample.selection.weights(block)), sample.moments.centre
    columns = block.rough_columns(movable, centre, root)
    z = problem.centred_target(block) * root
    data = columns, np.zeros(len(movable)), z, root, sample.norms[movable], problem.terms.at(movable)
    goal = problem.goal._replace(tol=ROUGH_GAP)
    found = solve_by_coordinate_descent(*data, np.array([lam]), start[movable], goal, ROUNDS).values[0]
    values, gradient = np.zeros((2, len(start)))
    values[movable] = found
    gradient[movable] = columns @ (z - found.astype(np.float32) @ columns).astype(np.float32)
    return values, gradient
