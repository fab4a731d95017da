"""The exact solver for L1 penalties and bounds: a primal active-set method, warm-started down a path.

The penalty is quadratic between its breakpoints (lower, 0, upper). Active columns move between two breakpoints
and the others stand still. Each round takes the Newton step on the active columns, stopping to drop any that
reaches a breakpoint, and then admits the columns whose gradient most exceeds their penalty. An entrant that depends
on the active columns is swapped in along the null direction. The objective falls at every step, and correlation
does not slow the method.

It runs on the Gram matrix or, given `columns`, on a QR factorization that does not square the condition number.
"""

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.native import EPSILON, ZERO, dot, helper, kernel
from shrinkage.solvers.active_factor import (
    append,
    project_out,
    remove,
    solve,
    solve_transposed,
    subtract_rows,
)

# The most columns admitted at once: enough for BLAS-3, few enough that most of them stay.
BATCH = 64
# A gradient must beat its penalty by this share of it, and by this many roundings, or ties would cycle.
TIE = 1e-12
ROUNDINGS = 4.0
# Each time a column enters again at the same strength it must beat that margin by this much more.
WARINESS = 4.0
# Coordinate sweeps that look for the support when it is far from known.
SWEEPS = 8


@helper
def minimizer(pull: float, l1: float, curvature: float, lower: float, upper: float) -> float:
    """The v in [lower, upper] that minimizes curvature·v²/2 − pull·v + l1·|v|."""
    return min(max((max(pull - l1, 0.0) + min(pull + l1, 0.0)) / curvature, lower), upper)


@helper
def descent(v: float, pull: float, l1: float, lower: float, upper: float) -> float:
    """How fast the objective falls as v rises (positive) or sinks (negative); zero where v is optimal."""
    up = pull - (l1 if v >= 0 else -l1)
    down = pull - (l1 if v > 0 else -l1)
    if up > 0 and v < upper:
        return up
    return down if down < 0 and v > lower else 0.0


@helper
def _end(side: float, step: float, l1: float, lower: float, upper: float) -> float:
    """The breakpoint met by a column on this side of zero that moves with the sign of `step`."""
    if l1 > 0 and side * step < 0:
        return 0.0
    return upper if step > 0 else lower


@helper
def _advance(
    v: Floats,
    step: Floats,
    moving: Indices,
    limit: float,
    side: Floats,
    l1: Floats,
    lower: Floats,
    upper: Floats,
) -> float:
    """Move along `step` up to `limit` or the first breakpoint. Columns that reach one get side 0."""
    length = limit
    for i, j in enumerate(moving):
        if step[i] != 0:
            length = min(length, max((_end(side[j], step[i], l1[j], lower[j], upper[j]) - v[j]) / step[i], 0.0))
    if length < np.inf:
        for i, j in enumerate(moving):
            end = _end(side[j], step[i], l1[j], lower[j], upper[j])
            if step[i] != 0 and (end - v[j]) / step[i] <= length * (1 + 4 * EPSILON):
                v[j], side[j] = end, 0.0
            else:
                v[j] += length * step[i]
    return length


@helper
def _drop_stopped(R: Floats, Q: Floats, active: Indices, size: int, side: Floats, carried: Floats) -> int:
    for place in range(size - 1, -1, -1):
        if side[active[place]] == 0:
            remove(R, Q, active, size, place, carried)
            size -= 1
    return size


@helper
def _sweep(gram: Floats, v: Floats, gradient: Floats, l1: Floats, l2: Floats, lower: Floats, upper: Floats) -> None:
    for j in range(len(v)):
        row = gram[j]
        if lower[j] < upper[j] and row[j] + l2[j] > 0:
            new = minimizer(gradient[j] + row[j] * v[j], l1[j], row[j] + l2[j], lower[j], upper[j])
            change, v[j] = new - v[j], new
            if change != 0:
                for k in range(len(v)):
                    gradient[k] -= change * row[k]


@kernel
def trace(
    gram: Floats,
    xy: Floats,
    columns: Floats,
    z: Floats,
    norms: Floats,
    target_norm: float,
    unit_l1: Floats,
    unit_l2: Floats,
    lower: Floats,
    upper: Floats,
    lams: Floats,
    v: Floats,
    solutions: Floats,
    refits: Floats,
    duals: Floats,
    stop: Mask,
) -> None:
    """Solve at each of `lams`, starting from `v`.

    Either `gram` and `xy` are given, or `columns` (one a row) and `z`; then there is no quadratic term, and `duals`
    receives each dual point. `refits`, if it has rows, receives the unpenalized fit on each active set.
    """
    d, by_qr = len(v), len(columns) > 0
    room = min(d, len(z)) + 1 if by_qr else d + 1
    R, Q, panel = np.empty((room, room | 1)), np.empty((room, len(z))), np.empty((BATCH, room | 1))
    active, used, entrants = np.empty(room, np.intp), np.empty(d, np.intp), np.empty(BATCH, np.intp)
    l1, l2, side, wariness = np.empty(d), np.empty(d), np.zeros(d), np.empty(d)
    gradient, earlier, guess, urgency = np.zeros(d), np.empty(d), np.empty(d), np.empty(BATCH)
    carried, step, standing = np.empty(room), np.empty(room), np.empty(d)
    residual, entered = np.empty(len(z)), np.empty(BATCH, np.intp)
    size, scale, quadratic = ZERO, 0.0, False
    for j in range(d):
        quadratic |= unit_l2[j] > 0

    for index, lam in enumerate(lams):
        # The gradient is linear in lam while the active set stays the same, which foretells most entrants.
        reach = 0.0
        if index > 1 and lams[index - 1] != lams[index - 2]:
            reach = min((lam - lams[index - 1]) / (lams[index - 1] - lams[index - 2]), 2.0)
        if index == 0 and not by_qr:
            subtract_rows(gram, v, xy, gradient, used)
        foretold = 0
        for j in range(d):
            l1[j], l2[j], wariness[j] = lam * unit_l1[j], lam * unit_l2[j], 1.0
            guess[j] = gradient[j] + reach * (gradient[j] - earlier[j]) if reach else gradient[j]
            earlier[j] = gradient[j]
            foretold += side[j] == 0 and descent(v[j], guess[j] - l2[j] * v[j], l1[j], lower[j], upper[j]) != 0
        swept = not by_qr and foretold > 2 * BATCH + size // 4
        if swept:
            for _ in range(SWEEPS):
                _sweep(gram, v, gradient, l1, l2, lower, upper)
        if index == 0 or swept or quadratic:  # Factor afresh the columns that stand between breakpoints.
            size, count = ZERO, 0
            for j in range(d):
                side[j] = 0.0
                if v[j] != 0 and lower[j] < v[j] < upper[j]:
                    used[count] = j
                    count += 1
            for first in range(0, count, BATCH):
                size = append(
                    R, Q, active, size, used[first : min(first + BATCH, count)], gram, l2, columns, panel, entered
                )
            for i in range(size):
                side[active[i]] = np.sign(v[active[i]])

        for round_ in range(100 + 20 * d):
            if stop[0]:
                return
            # Admit the worst violators, largest first. The first round goes by the foretold gradient.
            count, most = 0, min(BATCH, 2 + size // 2)
            known = gradient if round_ else guess
            for j in range(d if round_ or (index and not swept) else 0):
                if side[j] != 0:
                    continue
                excess = abs(descent(v[j], known[j] - l2[j] * v[j], l1[j], lower[j], upper[j]))
                if not excess > wariness[j] * (TIE * l1[j] + ROUNDINGS * EPSILON * norms[j] * scale):
                    continue
                place, excess = count, excess / norms[j]
                while place and urgency[place - 1] < excess:
                    if place < most:
                        urgency[place], entrants[place] = urgency[place - 1], entrants[place - 1]
                    place -= 1
                if place < most:
                    urgency[place], entrants[place] = excess, j
                count = min(count + 1, most)
            if round_ and not count:
                break
            before = size
            size = append(R, Q, active, size, entrants[:count], gram, l2, columns, panel, entered)
            swap = round_ > 0 and size == before
            if swap:
                active[size] = entrants[0]
            for i in range(before, size + swap):
                j = active[i]
                heading = np.sign(descent(v[j], known[j] - l2[j] * v[j], l1[j], lower[j], upper[j]))
                side[j] = np.sign(v[j]) if v[j] != 0 else heading
                wariness[j] *= WARINESS if i == before else 1.0
                step[i] = heading
            if swap:  # Along this direction the fit stays the same and the penalty falls.
                j = active[size]
                for i in range(size):
                    step[i] = -step[size] * panel[0, i]
                solve(R, size, step)
                if _advance(v, step, active[: size + 1], np.inf, side, l1, lower, upper) == np.inf:
                    wariness[j] = np.inf
                heading, side[j] = side[j], 0.0
                before = size = _drop_stopped(R, Q, active, size, side, carried)
                again = entrants[: int(wariness[j] < np.inf and heading != 0)]
                size = append(R, Q, active, size, again, gram, l2, columns, panel, entered)
                side[j] = heading if size > before else 0.0

            # The Newton step is R⁻¹·carried.
            for i in range(size):
                j = active[i]
                slope = l1[j] * side[j] + l2[j] * v[j]
                carried[i] = -slope if by_qr else gradient[j] - slope
            solve_transposed(R, size, carried)
            if by_qr:
                subtract_rows(columns, v, z, residual, used)
                for i in range(size):
                    carried[i] += dot(Q[i], residual, len(z))
            length = 0.0
            while length < 1:
                for i in range(size):
                    step[i] = carried[i]
                solve(R, size, step)
                length = _advance(v, step, active[:size], 1.0, side, l1, lower, upper)
                for i in range(size):
                    carried[i] *= 1 - length
                size = _drop_stopped(R, Q, active, size, side, carried)

            if by_qr:  # The dual point is the residual of the exact minimizer, which suffers no cancellation.
                for j in range(d):
                    standing[j] = v[j] if side[j] == 0 else 0.0
                dual = duals[index]
                subtract_rows(columns, standing, z, dual, used)
                project_out(Q, size, dual, step)
                for i in range(size):
                    step[i] = l1[active[i]] * side[active[i]]
                solve_transposed(R, size, step)
                for i in range(size):
                    for k in range(len(z)):
                        dual[k] += step[i] * Q[i, k]
                scale = 4 * np.sqrt(dot(dual, dual, len(z))) + 16 * EPSILON * target_norm
            else:
                scale = target_norm
                for j in range(d):
                    scale += abs(v[j]) * norms[j]
                if 2 * size < d:
                    subtract_rows(gram, v, xy, gradient, used)
            for j in range(d):
                if side[j] != 0:
                    gradient[j] = l1[j] * side[j] + l2[j] * v[j]
                elif by_qr:
                    gradient[j] = dot(columns[j], duals[index], len(z))
                elif 2 * size >= d:
                    gradient[j] = xy[j] - dot(gram[j], v, d)

        for j in range(d):
            solutions[index, j] = v[j]
        if len(refits):
            for i in range(size):
                step[i] = l1[active[i]] * side[active[i]]
            solve_transposed(R, size, step)
            solve(R, size, step)
            for j in range(d):
                refits[index, j] = v[j]
            for i in range(size):
                refits[index, active[i]] += step[i]
