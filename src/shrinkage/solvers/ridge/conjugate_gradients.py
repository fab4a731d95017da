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
# Basis vectors that are kept, however many shifts there are.
MOST_KEPT = 200


def shifted_solutions(matrix: Operator, right: Floats, shifts: Floats, tol: float) -> Floats:
    """(matrix + shift·I)⁻¹ right for every shift, from one Lanczos recurrence, to the relative residual `tol`.

    While there are fewer basis vectors than shifts, they are kept, and the iterates are coordinates in that basis.
    """
    first, room = float(norm(right, check_finite=False)), min(len(shifts), MOST_KEPT)
    kept, units = np.empty((room, len(right))), np.eye(room)
    solutions, directions = np.zeros((len(shifts), room)), np.outer(np.full(len(shifts), first), units[0])
    state = np.outer([first, 1, 0], np.ones(len(shifts)))
    basis, earlier, coupling, step = right / (first or 1), np.zeros(len(right)), 0.0, 0
    while step < MOST_STEPS and (going := np.abs(state[0]) > tol * first).any():
        checkpoint()
        if step < room:
            kept[step] = basis
        if step == room - 1:
            solutions, directions = solutions @ kept, directions @ kept
        image = matrix(basis[None])[0]
        diagonal, coupling = _lanczos_step(image, coupling, earlier, basis)
        newest = units[step + 1] if step < room - 1 else image
        _advance(newest, diagonal, coupling, shifts, going, state, solutions, directions)
        earlier, basis, step = basis, image, step + 1
    return solutions[:, :step] @ kept[:step] if step < room else solutions


@kernel
def _lanczos_step(image: Floats, coupling: float, earlier: Floats, basis: Floats) -> tuple[float, float]:
    """Turn the `image` of `basis` into the next basis vector. Return the new entries of the tridiagonal matrix."""
    d = len(basis)
    diagonal = dot(image, basis, d)
    for j in range(d):
        image[j] -= diagonal * basis[j] + coupling * earlier[j]
    coupling = np.sqrt(dot(image, image, d))
    inverse = 1 / coupling if coupling else 0.0
    for j in range(d):
        image[j] *= inverse
    return diagonal, coupling


@kernel
def _advance(
    newest: Floats,
    diagonal: float,
    coupling: float,
    shifts: Floats,
    going: Mask,
    state: Floats,
    solutions: Floats,
    directions: Floats,
) -> None:
    """One step of conjugate gradients for each shift that is still going, given the `newest` basis vector."""
    residuals, pivots, carried = state[0], state[1], state[2]
    for k in range(len(going)):
        if going[k]:
            pivots[k] = step = 1 / (diagonal + shifts[k] - carried[k] / pivots[k])
            residuals[k] = residual = -residuals[k] * coupling * step
            carried[k] = kept = (coupling * step) ** 2
            solution, direction = solutions[k], directions[k]
            for j in range(len(newest)):
                solution[j] += step * direction[j]
                direction[j] = residual * newest[j] + kept * direction[j]
