"""Coordinate descent with soft thresholding, for sparse problems whose Gram matrix would be too costly to factor.

Cyclic coordinate descent on the columns, started from the line through the last two solutions, sped up by
Anderson extrapolation, and stopped on the duality gap. In counts of words and the like, a few columns hold most
entries while the many short ones overlap and converge slowly, so the short ones are swept several times a round.

Centring stays implicit: with root weights q and offsets m, the centred column is aⱼ − q·mⱼ. The kernel tracks
ρ = z − A v and the level m·v, and the centred residual is ρ + q·level.

A duality gap of `tol` asks far more than an objective within `tol`, so it takes more rounds than glmnet's rule would.
"""

from typing import Any, NamedTuple

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask, Matrix
from shrinkage.penalties.coordinates import kkt_violation, soft_threshold
from shrinkage.penalties.terms import Terms
from shrinkage.runtime.arithmetic import dot
from shrinkage.runtime.compiler import NO, YES, ZERO, helper, kernel
from shrinkage.runtime.threads import checkpoint, stop_flag
from shrinkage.solvers.l1.anderson import MEMORY, extrapolate
from shrinkage.solvers.l1.certificate import gap_at
from shrinkage.solvers.l1.exact import Goal, Solutions

# Rounds at one strength before falling back on the active-set method.
MOST_ROUNDS = 3000
# Visiting a column costs about as much as this many of its entries.
OVERHEAD = 12
# A column is long with this share of the mean number of entries. Short ones get at most so many sweeps a round.
LONG, MOST_SWEEPS = 0.5, 6


class _Columns(NamedTuple):
    starts: Indices
    rows: Indices
    entries: Floats
    offsets: Floats
    norms: Floats
    total: float  # of the weights


def solve_by_coordinate_descent(
    matrix: Matrix,
    offsets: Floats,
    z: Floats,
    root_weights: Floats,
    norms: Floats,
    terms: Terms,
    lams: Floats,
    start: Floats,
    goal: Goal,
) -> Solutions:
    """`matrix` and `offsets` are as `Block.sparse_columns` gives them."""
    values, gaps = np.empty((len(lams), len(start))), np.empty(len(lams))
    total = float(root_weights @ root_weights)
    columns = _Columns(
        matrix.indptr.astype(np.intp), matrix.indices.astype(np.uint32), matrix.data, offsets, norms, total
    )
    limits = goal.tol * goal.null_squares / 2, goal.slack
    _descend(columns, terms, z, lams, start.copy(), limits, values, gaps, stop_flag())
    checkpoint()
    return Solutions(values, gaps * (2 / goal.null_squares))


@helper
def _gradient(A: _Columns, j: int, residual: Floats, level: float) -> float:
    total, other = A.total * A.offsets[j] * level, 0.0  # Two sums hide the latency of addition.
    for k in range(np.uint64(A.starts[j]), np.uint64(A.starts[np.uint64(j + 1)])):
        total, other = other, total + A.entries[k] * residual[A.rows[k]]
    return float(total + other)


@helper
def _move(A: _Columns, j: int, change: float, residual: Floats) -> float:
    """Update the residual for a change in coefficient j, and return the change in the level."""
    if change != 0:
        for k in range(np.uint64(A.starts[j]), np.uint64(A.starts[np.uint64(j + 1)])):
            residual[A.rows[k]] -= change * A.entries[k]
    return float(A.offsets[j] * change)


@helper
def _sweep(
    A: _Columns,
    terms: Terms,
    lam: float,
    order: Indices,
    v: Floats,
    residual: Floats,
    level: float,
    unit: float,
    short: bool,
) -> tuple[float, float]:
    """The new level, and the largest violation met: over the column's penalty, or over `unit` times its norm.

    Short columns barely move the intercept, so it is held fixed for them, which removes a dependency between steps.
    """
    worst, first_level = 0.0, level
    for place in order:
        j: Any = np.uint64(place)
        curvature, l1 = A.norms[j] ** 2 + short * A.total * A.offsets[j] ** 2, lam * terms.l1[j]
        z = (_gradient(A, j, residual, first_level) if short else _gradient(A, j, residual, level)) + curvature * v[j]
        new = soft_threshold(z, l1, curvature + lam * terms.l2[j], terms.lower[j], terms.upper[j])
        level += _move(A, j, new - v[j], residual)
        worst, v[j] = max(worst, abs(new - v[j]) * curvature / (l1 if l1 else A.norms[j] * unit)), new
    return level, worst


@helper
def _try_extrapolation(
    A: _Columns, terms: Terms, lam: float, aim: Floats, v: Floats, residual: Floats, level: float, trial: Floats
) -> float:
    """Go to `aim`, short of any breakpoint, if that lowers the objective. Returns the level."""
    n, gain, new_level = len(residual), 0.0, level
    for i in range(n):
        trial[i] = residual[i]
    for j in range(len(v)):
        aim[j] = new = min(max(aim[j] if aim[j] * v[j] > 0 else 0.0, terms.lower[j]), terms.upper[j])
        new_level += _move(A, j, new - v[j], trial)
        gain += lam * (terms.l1[j] * (abs(v[j]) - abs(new)) + terms.l2[j] * (v[j] ** 2 - new**2) / 2)
    gain += (dot(residual, residual, n) - dot(trial, trial, n) - A.total * (level**2 - new_level**2)) / 2
    if not gain > 0:
        return level
    for i in range(n):
        residual[i] = trial[i]
    for j in range(len(v)):
        v[j] = aim[j]
    return new_level


@helper
def _arrange(A: _Columns, in_play: Mask, order: Indices) -> tuple[int, int, int]:
    """List the columns that are swept, long ones first. Returns both counts and the sweeps that balance their cost."""
    count, entries = ZERO, 0
    for j in range(len(in_play)):
        count += in_play[j]
        entries += in_play[j] * (A.starts[j + 1] - A.starts[j] + OVERHEAD)
    long, place, long_entries = ZERO, count, 0
    for j in range(len(in_play)):
        if in_play[j] and (A.starts[j + 1] - A.starts[j]) * count > LONG * entries:
            order[long] = j
            long, long_entries = long + 1, long_entries + A.starts[j + 1] - A.starts[j]
        elif in_play[j]:
            place -= 1
            order[place] = j
    return long, count, min(1 + long_entries // (entries - long_entries + 1), MOST_SWEEPS)


@kernel
def _descend(
    A: _Columns,
    terms: Terms,
    z: Floats,
    lams: Floats,
    v: Floats,
    limits: tuple[float, float],
    solutions: Floats,
    gaps: Floats,
    stop: Mask,
) -> None:
    d, n, (least_allowed, slack) = len(v), len(z), limits
    target_norm, level = np.sqrt(dot(z, z, n)), 0.0
    residual, trial, gradient, aim = z.copy(), np.empty(n), np.empty(d), np.empty(d)
    order, in_play = np.empty(d, np.intp), np.empty(d, np.bool_)
    history, system = np.empty((MEMORY + 1, d)), np.empty((MEMORY, MEMORY + 1))
    for j in range(d):
        level += _move(A, j, v[j], residual)
    for j in range(d):
        gradient[j] = _gradient(A, j, residual, level)

    gap_ratio, allowed = 1.0, least_allowed
    for index, lam in enumerate(lams):
        last = lams[index - 1] if index else lam
        for j in range(d):  # The sequential strong rule.
            in_play[j] = v[j] != 0 or abs(gradient[j]) >= (2 * lam - last) * terms.l1[j]
        long, count, sweeps = _arrange(A, in_play, order)
        if index > 1 and last != lams[index - 2]:
            for j in range(d):
                aim[j] = v[j] + (lam - last) / (last - lams[index - 2]) * (v[j] - solutions[index - 2, j])
            level = _try_extrapolation(A, terms, lam, aim, v, residual, level, trial)
        remembered, gap_ratio = 0, 2 * gap_ratio

        for round_ in range(MOST_ROUNDS):
            if stop[0]:
                return
            for _ in range(sweeps):
                level, worst_short = _sweep(A, terms, lam, order[long:count], v, residual, level, target_norm, YES)
            level, worst = _sweep(A, terms, lam, order[:long], v, residual, level, target_norm, NO)
            penalty, scale = 0.0, target_norm
            for j in range(d):
                history[remembered, j] = v[j] * A.norms[j]
                penalty += lam * terms.l1[j] * abs(v[j])
                scale += abs(v[j]) * A.norms[j]
            remembered += 1

            # The gap is some multiple of the worst violation times the penalty; `gap_ratio` learns the multiple.
            estimate = max(worst, worst_short) * penalty
            if estimate <= gap_ratio * allowed or round_ % 64 == 63 or round_ == MOST_ROUNDS - 1:
                joined = False
                for j in range(d):
                    gradient[j] = _gradient(A, j, residual, level)
                    if not in_play[j] and kkt_violation(
                        v[j], gradient[j], lam * terms.l1[j], terms.lower[j], terms.upper[j]
                    ):
                        in_play[j] = joined = True
                length = np.sqrt(max(dot(residual, residual, n) - A.total * level**2, 0.0))
                l1, l2, lower, upper = terms
                gaps[index] = gap_at(v, gradient, lam, l1, l2, lower, upper, A.norms, scale, length, 0.0)
                if not joined:
                    gap_ratio = min(0.4 * estimate / gaps[index], 100.0) if estimate else gap_ratio
                allowed = least_allowed + slack * (length**2 / 2 + penalty)
                gaps[index] = max(gaps[index] - (allowed - least_allowed), 0.0)
                if gaps[index] <= least_allowed:
                    break
                long, count, sweeps = _arrange(A, in_play, order)
            if remembered > MEMORY:
                if extrapolate(history, system, aim):
                    for j in range(d):
                        aim[j] /= A.norms[j]
                    level = _try_extrapolation(A, terms, lam, aim, v, residual, level, trial)
                remembered = 0
        for j in range(d):
            solutions[index, j] = v[j]
