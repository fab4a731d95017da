"""Conjugate gradients and multi-shift Lanczos, for symmetric systems that are known only by their products."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.linalg import norm

from shrinkage.arrays import Floats, Mask
from shrinkage.runtime.arithmetic import dot
from shrinkage.runtime.compiler import kernel
from shrinkage.runtime.threads import checkpoint

Operator: TypeAlias = Callable[[Floats], Floats]  # applied to each row

MOST_STEPS = 20_000


def shifted_solutions(matrix: Operator, right: Floats, shifts: Floats, tol: float) -> Floats:
    """(matrix + shift·I)⁻¹ right for every shift, from one Lanczos recurrence, to the relative residual `tol`."""
    first = float(norm(right, check_finite=False))
    solutions, directions = np.zeros((len(shifts), len(right))), np.tile(right, (len(shifts), 1))
    state = np.outer([first, 1, 0], np.ones(len(shifts)))
    basis, earlier, coupling = right / (first or 1), np.zeros(len(right)), 0.0
    for _ in range(MOST_STEPS):
        if not (going := np.abs(state[0]) > tol * first).any():
            break
        checkpoint()
        image = matrix(basis[None])[0]
        coupling = _lanczos_step(image, coupling, earlier, basis, shifts, going, state, solutions, directions)
        earlier, basis = basis, image
    return solutions


@kernel
def _lanczos_step(
    image: Floats,
    coupling: float,
    earlier: Floats,
    basis: Floats,
    shifts: Floats,
    going: Mask,
    state: Floats,
    solutions: Floats,
    directions: Floats,
) -> float:
    """Turn the `image` of `basis` into the next basis vector, advance the strengths, and return the new coupling."""
    d, residuals, pivots, carried = len(basis), state[0], state[1], state[2]
    diagonal = dot(image, basis, d)
    for j in range(d):
        image[j] -= diagonal * basis[j] + coupling * earlier[j]
    coupling = np.sqrt(dot(image, image, d))
    inverse = 1 / coupling if coupling else 0.0
    for j in range(d):
        image[j] *= inverse
    for k in range(len(going)):
        if going[k]:
            pivots[k] = step = 1 / (diagonal + shifts[k] - carried[k] / pivots[k])
            residuals[k] = residual = -residuals[k] * coupling * step
            carried[k] = kept = (coupling * step) ** 2
            solution, direction = solutions[k], directions[k]
            for j in range(d):
                solution[j] += step * direction[j]
                direction[j] = residual * image[j] + kept * direction[j]
    return float(coupling)
