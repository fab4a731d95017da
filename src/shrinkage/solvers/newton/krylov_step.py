"""Newton's step for ridge on many columns, by preconditioned conjugate gradients (truncated Newton)."""

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.runtime.arithmetic import EPSILON
from shrinkage.solvers.newton.iteration import Iterates, Status

MOST_STEPS = 1000
# The residual must fall by a factor between these: the root of the fit's error, which keeps convergence superlinear.
LOOSEST, TIGHTEST = 0.1, 0.01


def krylov_step(fits: Iterates, some: Indices, gradients: Floats, status: Status) -> Floats:
    v, terms = fits.v[some], fits.terms.at(some)
    product = fits.rows.hessian_products(fits.owners[some], fits.shaped(v))
    ridge, going = fits.lams[some, None] * terms.l2, np.arange(len(some))

    # The diagonal, if the working weights were all alike. The first intercept's curvature is their sum.
    unit, intercept, squares = np.zeros(v.shape), len(fits.rows.columns), fits.lengths[some] ** 2
    unit[:, intercept] = 1 / squares[:, intercept]
    curvatures = np.maximum(product(going, fits.shaped(unit))[:, :1, -1], EPSILON)
    inverse = terms.movable / (curvatures * squares + ridge)

    residual = gradients - ridge * v
    direction = inverse * residual
    size = np.vecdot(residual, direction)
    wanted, aims = size * np.clip(status.errors, TIGHTEST**2, LOOSEST**2), v.copy()
    for _ in range(MOST_STEPS):
        image = product(going, fits.shaped(direction)).reshape(direction.shape) + ridge * direction
        length = (size / np.maximum(np.vecdot(direction, image), EPSILON * size + 1e-300))[:, None]
        aims[going] += length * direction
        residual -= length * image
        scaled = inverse * residual
        earlier, size = size, np.vecdot(residual, scaled)
        direction = scaled + (size / np.where(earlier, earlier, 1))[:, None] * direction
        if not (more := size > wanted).any():
            break
        if not more.all():
            going, residual, direction, ridge, inverse, size, wanted = (
                each[more] for each in (going, residual, direction, ridge, inverse, size, wanted)
            )
    return aims
