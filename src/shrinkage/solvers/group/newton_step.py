"""Newton's method on the active groups, where the objective is smooth. It ends what descent would take long to.

For u, the Hessian is B − Σ_g (lam / ‖u_g‖) e_g e_gᵀ, where e_g is the group's direction and B is G plus a diagonal.
Targets share B, so with several Woodbury's identity leaves one equation for each group. A group that a step would take
through zero leaves, as in the lasso's active-set method.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_solve

from shrinkage.arrays import Floats
from shrinkage.penalties.groups import Groups
from shrinkage.runtime.arithmetic import EPSILON
from shrinkage.runtime.lapack import cholesky

# These shares of its diagonal are added to a matrix in turn. Where active columns are dependent, the step then runs
# along their null space until a group leaves.
DAMPINGS = (1e-14, 1e-11, 1e-8, 1e-5, 1.0)
BACKTRACKING = 0.3 ** np.arange(12)


def newton_step(gram: Floats, gradient: Floats, u: Floats, groups: Groups, lam: float, ridges: Floats) -> Floats:
    """A better u, (targets, columns), or the same. All its groups are active. `ridges` has each column's, times lam."""
    norms = groups.norms(u)[0]
    directions, bends = u / norms, lam / norms
    step = _direction(gram, gradient - (bends + ridges) * u, directions, groups, bends, ridges)
    inward = -groups.sums(directions * step)[0, groups.numbers]
    crossings = np.divide(norms, inward, out=np.full(len(norms), np.inf), where=inward > 0)
    first = min(float(crossings.min()), 1.0)
    for length in (*BACKTRACKING[:3][BACKTRACKING[:3] > first], *(first * BACKTRACKING)):
        new = np.where(crossings <= length, 0.0, u + length * step)
        move = new - u
        squares = move * (new + u)  # The change in a norm is formed from this, without cancellation.
        change = np.vdot(move, move @ gram / 2 - gradient)
        change += (squares * (lam / (groups.norms(new) + norms) + ridges / 2)).sum()
        if change <= EPSILON * np.vdot(np.abs(move), np.abs(gradient)):
            return new
    return u


def _direction(
    gram: Floats, slope: Floats, directions: Floats, groups: Groups, bends: Floats, ridges: Floats
) -> Floats:
    if len(slope) == 1:
        within = np.eye(len(gram)) - directions.T * directions * (groups.numbers[:, None] == groups.numbers)
        return _solver(gram + within * bends + np.diag(ridges))(slope.T).T
    inverse = _solver(gram + np.diag(bends + ridges))(np.eye(len(gram)))
    plain, columns = slope @ inverse, Groups(groups.numbers)
    coupling = columns.sums(columns.sums(inverse * (directions.T @ directions)).T)
    schur = np.diag(1 / bends[groups.members[groups.starts]]) - coupling
    radial = _solver(schur)(groups.sums(directions * plain)[0])
    return np.asarray(plain + (directions * radial[groups.numbers]) @ inverse)


def _solver(matrix: Floats) -> Callable[[Floats], Floats]:
    for damping in DAMPINGS:
        root = matrix.copy()
        root.flat[:: len(root) + 1] += damping * np.abs(matrix.diagonal())
        if cholesky(root):
            return lambda right: cho_solve((root.T, True), right, check_finite=False)
    return np.zeros_like
