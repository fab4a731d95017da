"""Sparse problems with thousands of non-zeros, whose Gram matrix would be too costly to factor.

Cyclic coordinate descent on the sparse columns, started from the line through the last two solutions, sped up by
Anderson extrapolation, and stopped on the duality gap. Centring stays implicit: with root weights q and offsets m,
the centred column is aⱼ − q·mⱼ, and the kernel tracks ρ = z − A v, whose centred form is ρ + q·(m·v).
"""

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask, Matrix
from shrinkage.native import dot, helper, kernel, vectorized
from shrinkage.solvers.active_set import descent, minimizer
from shrinkage.solvers.certificate import gap_at
from shrinkage.solvers.exact import Goal, Solutions
from shrinkage.solvers.penalty import Terms
from shrinkage.threads import checkpoint, stop_flag

# Sweeps combined by each extrapolation.
MEMORY = 5
# Sweeps at one strength before the exact solver is the better bet.
MOST_SWEEPS = 5000


def solve_by_coordinate_descent(
    columns: Matrix,
    offsets: Floats,
    z: Floats,
    root_weights: Floats,
    norms: Floats,
    terms: Terms,
    lams: Floats,
    start: Floats,
    goal: Goal,
) -> Solutions:
    values, gaps = np.empty((len(lams), len(start))), np.empty(len(lams))
    matrix = columns.indptr.astype(np.intp), columns.indices.astype(np.uint32), columns.data
    allowed = goal.tol * goal.null_squares / 2
    _descend(
        *matrix,
        offsets,
        z,
        root_weights,
        norms,
        *terms,
        lams,
        start.copy(),
        allowed,
        values,
        gaps,
        stop_flag(),
    )
    checkpoint()
    return Solutions(values, gaps * (2 / goal.null_squares))


@vectorized
def _column_dot(rows: Indices, entries: Floats, first: int, end: int, vector: Floats) -> float:
    total = 0.0
    for k in range(np.uint64(first), np.uint64(end)):
        total += entries[k] * vector[rows[k]]
    return total


@helper
def _column_subtract(rows: Indices, entries: Floats, first: int, end: int, weight: float, vector: Floats) -> None:
    for k in range(np.uint64(first), np.uint64(end)):
        vector[rows[k]] -= weight * entries[k]


@helper
def _mixture(history: Floats, count: int, weights: Floats) -> bool:
    """Weights summing to one that make the combined step between successive rows of `history` shortest."""
    system = np.zeros((MEMORY, MEMORY))
    for a in range(MEMORY):
        for b in range(a + 1):
            total = 0.0
            for i in range(count):
                total += (history[a + 1, i] - history[a, i]) * (history[b + 1, i] - history[b, i])
            system[a, b] = system[b, a] = total
        system[a, a] *= 1 + 1e-10
        weights[a] = 1.0
    for a in range(MEMORY):  # Gauss–Jordan; the system is positive definite.
        if not system[a, a] > 0:
            return False
        for b in range(MEMORY):
            ratio = system[b, a] / system[a, a] if b != a else 0.0
            weights[b] -= ratio * weights[a]
            for c in range(MEMORY):
                system[b, c] -= ratio * system[a, c]
    total = 0.0
    for a in range(MEMORY):
        weights[a] /= system[a, a]
        total += weights[a]
    for a in range(MEMORY):
        weights[a] /= total
    return total > 0


@kernel
def _descend(
    starts: Indices,
    rows: Indices,
    entries: Floats,
    offsets: Floats,
    z: Floats,
    root: Floats,
    norms: Floats,
    l1: Floats,
    l2: Floats,
    lower: Floats,
    upper: Floats,
    lams: Floats,
    v: Floats,
    allowed: float,
    solutions: Floats,
    gaps: Floats,
    stop: Mask,
) -> None:
    d, n = len(v), len(z)
    total, target_norm = dot(root, root, n), np.sqrt(dot(z, z, n))
    residual, trial, gradient, proposal = np.empty(n), np.empty(n), np.empty(d), np.empty(d)
    moving, history, weights = np.empty(d, np.intp), np.empty((MEMORY + 1, d)), np.empty(MEMORY)
    in_play = np.zeros(d, np.bool_)
    for i in range(n):
        residual[i] = z[i]
    for j in range(d):
        _column_subtract(rows, entries, starts[j], starts[j + 1] if v[j] else 0, v[j], residual)

    for index, lam in enumerate(lams):
        count = 0
        for j in range(d):
            in_play[j] = v[j] != 0 or (index > 0 and abs(gradient[j]) > (2 * lam - lams[index - 1]) * l1[j])
            if in_play[j] and lower[j] < upper[j]:
                moving[count] = j
                count += 1
        propose = index > 1 and lams[index - 1] != lams[index - 2]
        if propose:
            reach = (lam - lams[index - 1]) / (lams[index - 1] - lams[index - 2])
            for i in range(count):
                proposal[i] = v[moving[i]] + reach * (v[moving[i]] - solutions[index - 2, moving[i]])
        offset, patience, remembered = dot(offsets, v, d), 1.0, 0

        for sweep in range(MOST_SWEEPS):
            if stop[0]:
                return
            if propose:  # Jump, without crossing a breakpoint, if that lowers the objective.
                gain, new_offset = 0.0, offset
                for i in range(n):
                    trial[i] = residual[i]
                for i in range(count):
                    j = moving[i]
                    new = min(max(proposal[i] if proposal[i] * v[j] > 0 else 0.0, lower[j]), upper[j])
                    if new != v[j]:
                        _column_subtract(rows, entries, starts[j], starts[j + 1], new - v[j], trial)
                    gain += lam * (l1[j] * (abs(v[j]) - abs(new)) + l2[j] * (v[j] ** 2 - new**2) / 2)
                    new_offset += offsets[j] * (new - v[j])
                    proposal[i] = new
                gain += (dot(residual, residual, n) - dot(trial, trial, n) - total * (offset**2 - new_offset**2)) / 2
                if gain > 0:
                    residual, trial, offset = trial, residual, new_offset
                    for i in range(count):
                        v[moving[i]] = proposal[i]
                remembered = 0

            worst, penalty = 0.0, 0.0
            for i in range(count):
                j = moving[i]
                curvature = norms[j] ** 2
                pull = _column_dot(rows, entries, starts[j], starts[j + 1], residual) + total * offsets[j] * offset
                new = minimizer(pull + curvature * v[j], lam * l1[j], curvature + lam * l2[j], lower[j], upper[j])
                if new != v[j]:
                    _column_subtract(rows, entries, starts[j], starts[j + 1], new - v[j], residual)
                    offset += offsets[j] * (new - v[j])
                    worst = max(
                        worst,
                        abs(new - v[j]) * curvature / (lam * l1[j] if l1[j] else norms[j] * target_norm),
                    )
                    v[j] = new
                history[remembered, i] = new * norms[j]
                penalty += lam * l1[j] * abs(new)
            remembered += 1

            # The gap is about the worst relative violation times the penalty, and a sweep lowers it further.
            if worst * penalty <= patience * allowed or sweep % 64 == 63 or sweep == MOST_SWEEPS - 1:
                scale, before = target_norm, count
                for j in range(d):
                    product = _column_dot(rows, entries, starts[j], starts[j + 1], residual)
                    gradient[j] = product + total * offsets[j] * offset
                    scale += abs(v[j]) * norms[j]
                    if not in_play[j] and descent(v[j], gradient[j], lam * l1[j], lower[j], upper[j]) != 0:
                        in_play[j], moving[count] = True, j
                        count += 1
                length = np.sqrt(max(dot(residual, residual, n) - total * offset**2, 0.0))
                gaps[index] = gap_at(v, gradient, lam, l1, l2, lower, upper, norms, scale, length, 0.0)
                if gaps[index] <= allowed:
                    break
                if count > before:
                    remembered = 0
                elif worst * penalty <= patience * allowed:
                    patience *= max(min(allowed / gaps[index], 0.5), 0.01)

            propose = remembered > MEMORY and _mixture(history, count, weights)
            if propose:
                for i in range(count):
                    proposal[i] = 0.0
                    for a in range(MEMORY):
                        proposal[i] += weights[a] * history[a + 1, i] / norms[moving[i]]
            remembered %= MEMORY + 1
        for j in range(d):
            solutions[index, j] = v[j]
