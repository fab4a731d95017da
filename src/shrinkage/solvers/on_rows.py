"""Working sets so large that a method which reads their rows is cheaper than factoring their Gram matrix."""

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.block import Block
from shrinkage.designs.dense import DenseBlock
from shrinkage.designs.sparse import SparseBlock
from shrinkage.solvers.coordinate_descent import solve_by_coordinate_descent
from shrinkage.solvers.dual_newton import solve_by_dual_newton
from shrinkage.solvers.exact import Solutions, in_turns
from shrinkage.solvers.problem import Problem

# Past this many working columns, sparse coordinate descent is the cheaper.
SPARSE_EXACT_LIMIT = 1000
# Past this many active columns for each row, the dual's n × n system is.
DUAL_RATIO = 1.3


def solve_on_rows(
    problem: Problem, block: Block, columns: Indices, active: int, lams: Floats, start: Floats
) -> Solutions | None:
    """With about `active` of the columns in use. None if no such method is worthwhile."""
    sample, goal = problem.sample, problem.goal
    many = (
        len(columns) > SPARSE_EXACT_LIMIT if sample.source.shape.sparse else active > DUAL_RATIO * sample.moments.rows
    )
    if not many or goal.refit or lams[-1] == 0:
        return None
    terms, root, centre = problem.terms.at(columns), np.sqrt(sample.selection.weights(block)), sample.moments.centre
    z, alone = problem.centred_target(block) * root, problem.alone
    if isinstance(block, SparseBlock):
        data = *block.columns(columns, centre, root), z, root, sample.norms[columns], terms
        return in_turns(lambda some: solve_by_coordinate_descent(*data, some, start, goal), lams, worthwhile=alone)
    free = (terms.l1 == 0) & (terms.lower == -np.inf) & (terms.upper == np.inf)
    if not (isinstance(block, DenseBlock) and terms.l2.any() and ((terms.l2 > 0) | free).all()):
        return None
    rows = root.nonzero()[0]
    dense = block.columns(rows, columns, centre) * root[rows]
    return in_turns(lambda some: solve_by_dual_newton(dense, z[rows], terms, some, start, goal), lams, worthwhile=alone)
