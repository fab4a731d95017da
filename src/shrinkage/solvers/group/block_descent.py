"""Block coordinate descent on a Gram matrix G, for targets that share it:

    min  Σₖ (vₖᵀG vₖ / 2 − xyₖ·vₖ)  +  lam · Σ_g (‖u_g‖ + ridge_g ‖u_g‖² / 2),      uₖⱼ = l1ⱼ vₖⱼ

In the eigenvectors of a group's own block of G, its exact update is one scalar equation in ‖u_g‖. Sweeps are
accelerated by Anderson extrapolation, and each strength starts on the parabola through the last three solutions.

A `state` has a row for each target: v, the loss's gradient negated, a residual, and from `end` on the multiplier φ of
`factors.py`. A move of vⱼ takes a multiple of the `matrix`'s row j from what is tracked. That is the gradient where the
matrix is G, and the residual is then empty. With more columns than rows it is cheaper to track the residual: the
matrix is Aᵀ, and gradients are found when needed.
"""

from typing import Any, TypeAlias

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.penalties.coordinates import fenchel_young_gap
from shrinkage.runtime.arithmetic import EPSILON
from shrinkage.runtime.compiler import NO, helper, kernel, vectorized
from shrinkage.solvers.l1.anderson import MEMORY, extrapolate
from shrinkage.solvers.l1.certificate import ROUNDING_SLACK

# Columns group after group; where each group's begin, and end; each column's l1 and length; each group's ridge.
Layout: TypeAlias = tuple[Indices, Indices, Floats, Floats, Floats]
# Of each group's block, for u: eigenvalues in the order of the columns; eigenvectors as rows; where those begin.
# Then the `Factors` that were taken out of the blocks.
Blocks: TypeAlias = tuple[Floats, Floats, Indices, Floats, Floats]
# Those of `Accuracy`, the most sweeps, and the sweeps that may go to polishing.
Limits: TypeAlias = tuple[float, float, float, float, float]

# The scalar equation is solved until a step is this share of the root. Convergence is quadratic.
ROOT_STEP, MOST_ROOT_STEPS = 1e-4, 50
# Where sweeps are cheap they go on to this KKT violation, however loose the tolerance.
POLISHED = 1e-12


@vectorized
def _subtract_rows(matrix: Floats, rows: Indices, weights: Floats, tracked: Floats) -> None:
    """Four at a time, since storing a sum costs as much as loading a row."""
    first = 0
    while first + 4 <= len(rows):
        a, b, c, d = matrix[rows[first]], matrix[rows[first + 1]], matrix[rows[first + 2]], matrix[rows[first + 3]]
        p, q, r, s = weights[first], weights[first + 1], weights[first + 2], weights[first + 3]
        for j in range(len(tracked)):
            tracked[j] -= p * a[j] + q * b[j] + r * c[j] + s * d[j]
        first += 4
    for i in range(first, len(rows)):
        a, p = matrix[rows[i]], weights[i]
        for j in range(len(tracked)):
            tracked[j] -= p * a[j]


@vectorized
def _correlate(matrix: Floats, rows: Indices, residual: Floats, gradient: Floats) -> None:
    for j in rows:
        total, row = 0.0, matrix[j]
        for i in range(len(residual)):
            total += row[i] * residual[i]
        gradient[j] = total


@vectorized
def _new_norm(squares: Floats, curvatures: Floats, ridge: float, lam: float, norm: float, least: float) -> float:
    """The t ≥ `least` with Σ squares / ((curvatures + ridge)·t + lam)² = 1, by Newton's method on the inverse root."""
    norm = max(norm, least)
    for _ in range(MOST_ROOT_STEPS):
        total, slope = 0.0, 0.0
        for i in range(len(curvatures)):
            inverse = 1 / ((curvatures[i] + ridge) * norm + lam)
            total += squares[i] * inverse * inverse
            slope += squares[i] * inverse * inverse * inverse * (curvatures[i] + ridge)
        step = total * (np.sqrt(total) - 1) / slope
        norm = max(norm + step, least)
        if not abs(step) > ROOT_STEP * norm:
            break
    return norm


@helper
def _sweep(matrix: Floats, layout: Layout, blocks: Blocks, lam: float, state: Floats, work: Floats) -> None:
    (members, starts, l1, _, ridges), (eigenvalues, eigenvectors, corners, loadings, decays) = layout, blocks
    d, end = len(l1), state.shape[1] - len(decays)
    by_rows = end > 2 * d
    targets, squares, moves, scaled = len(state), work[0, 0], work[1, 0], work[2, 0]
    for g in range(len(ridges)):
        own, curvatures = members[starts[g] : starts[g + 1]], eigenvalues[starts[g] : starts[g + 1]]
        size, ridge, old, entering = len(own), lam * ridges[g], 0.0, 0.0
        for k in range(targets):
            for j in own:
                old += (state[k, j] * l1[j]) ** 2
                entering += (state[k, d + j] / l1[j]) ** 2
        if old == 0 and entering <= lam * lam:
            continue
        vectors, total = eigenvectors[corners[g] :], 0.0
        for i in range(size):
            squares[i] = 0.0
        for k in range(targets):
            if by_rows:
                _correlate(matrix, own, state[k, 2 * d : end], state[k, d:])
            for i, j in enumerate(own):
                gradient = state[k, d + j]
                for f in range(len(decays)):
                    gradient += loadings[j, f] * state[k, end + f]
                moves[i], scaled[i] = state[k, j] * l1[j], gradient / l1[j]
            for e in range(size):
                u, gradient = 0.0, 0.0
                for i in range(size):
                    u += vectors[e * size + i] * moves[i]
                    gradient += vectors[e * size + i] * scaled[i]
                work[3, k, e], work[4, k, e] = u, gradient
                squares[e] += (gradient + curvatures[e] * u) ** 2
                total += (gradient + curvatures[e] * u) ** 2
        least = (np.sqrt(total) - lam) / (curvatures[size - 1] + ridge)
        shrinkage = ridge + lam / _new_norm(squares, curvatures, ridge, lam, np.sqrt(old), least) if least > 0 else 0.0
        for k in range(targets):
            for i in range(size):
                moves[i] = 0.0
            for e in range(size):
                move = (work[4, k, e] - shrinkage * work[3, k, e]) / (curvatures[e] + shrinkage)
                for i in range(size):
                    moves[i] += move * vectors[e * size + i]
            for i in range(size):
                moves[i] = moves[i] / l1[own[i]] if least > 0 else -state[k, own[i]]
                state[k, own[i]] += moves[i]
                for f in range(len(decays)):
                    state[k, end + f] += loadings[own[i], f] * moves[i]
            _subtract_rows(matrix, own, moves, state[k, (1 + by_rows) * d : end])
    for k in range(targets):
        for f in range(len(decays)):
            state[k, end + f] *= decays[f]


@helper
def _assess(
    zs: Floats, yy: float, layout: Layout, lam: float, state: Floats, end: int, work: Floats
) -> tuple[float, ...]:
    """The objective less yy / 2, the duality gap, and the largest KKT violation for a column of unit length.

    As in `l1/certificate.py`, the gradient is first moved toward optimality by what rounding could have added.
    """
    members, starts, l1, norms, ridges = layout
    targets, d, explained, scale = len(zs), len(l1), 0.0, np.sqrt(yy)
    for k in range(targets):
        residual = state[k, 2 * d : end]
        for i in range(len(residual)):
            explained += (zs[k, i] - residual[i]) * (zs[k, i] + residual[i])
        for j in members:
            explained += 0.0 if len(residual) else state[k, j] * (zs[k, j] + state[k, d + j])
            scale += abs(state[k, j]) * norms[j]
    sizes, duals, inners, shrink, worst = work[0, 0], work[1, 0], work[2, 0], 1.0, 0.0
    for g in range(len(ridges)):
        own, size, dual, inner = members[starts[g] : starts[g + 1]], 0.0, 0.0, 0.0
        for k in range(targets):
            for j in own:
                size += (state[k, j] * l1[j]) ** 2
                dual += (state[k, d + j] / l1[j]) ** 2
        size = np.sqrt(size)
        if size > 0 or dual > lam * lam:
            along_v, along_gradient = (lam / size + lam * ridges[g], 0.0) if size > 0 else (0.0, lam / np.sqrt(dual))
            dual = 0.0
            for k in range(targets):
                for j in own:
                    v, gradient = state[k, j], state[k, d + j]
                    excess = gradient * (1 - along_gradient) - along_v * v * l1[j] * l1[j]
                    slack = ROUNDING_SLACK * EPSILON * scale * norms[j]
                    gradient -= min(max(excess, -slack), slack)
                    worst = max(worst, (abs(excess) - slack) / norms[j])
                    dual += (gradient / l1[j]) ** 2
                    inner += v * gradient
        sizes[g], duals[g], inners[g] = size, np.sqrt(dual), inner
        if ridges[g] == 0 and duals[g] > lam:
            shrink = min(shrink, lam / duals[g])
    objective, gap = -explained / 2, (1 - shrink) ** 2 * max(yy - explained, 0.0) / 2
    for g in range(len(ridges)):
        objective += lam * sizes[g] * (1 + ridges[g] * sizes[g] / 2)
        gap += fenchel_young_gap(sizes[g], shrink * duals[g], lam, lam * ridges[g], -np.inf, np.inf)
        gap += shrink * max(sizes[g] * duals[g] - inners[g], 0.0)  # for the angle between the two
    return objective, gap, worst


@helper
def _start(lams: Floats, values: Floats, at: int, state: Floats) -> None:
    """The last solution, moved along the parabola where the path is smooth and the strengths are evenly spaced."""
    lam, a, b, c = lams[at], lams[at - 1], lams[max(at - 2, 0)], lams[max(at - 3, 0)]
    curved = np.inf > c > b > a > lam and a - lam < 2 * (b - a)
    second = (lam - a) * (lam - c) / ((b - a) * (b - c)) if curved else 0.0
    third = (lam - a) * (lam - b) / ((c - a) * (c - b)) if curved else 0.0
    for k in range(len(state)):
        last, earlier, earliest = values[at - 1, k], values[max(at - 2, 0), k], values[max(at - 3, 0), k]
        for j in range(len(last)):
            bend = second * (earlier[j] - last[j]) + third * (earliest[j] - last[j])
            state[k, j] = last[j] + bend if last[j] * earlier[j] != 0 else last[j]


@helper
def _track(matrix: Floats, zs: Floats, state: Floats, end: int, rows: Indices, weights: Floats) -> None:
    """What is tracked, anew from v."""
    for k in range(len(zs)):
        used, tracked = 0, state[k, end - zs.shape[1] : end]
        for j in range(len(rows)):
            rows[used], weights[used] = j, state[k, j]
            used += state[k, j] != 0
        for i in range(len(tracked)):
            tracked[i] = zs[k, i]
        _subtract_rows(matrix, rows[:used], weights, tracked)


@helper
def _remember(state: Floats, units: Floats, row: Floats) -> None:
    for k in range(len(state)):
        for i in range(len(units)):
            row[k * len(units) + i] = state[k, i] * units[i]


@kernel
def descend(
    matrix: Floats,
    zs: Floats,
    yy: float,
    layout: Layout,
    blocks: Blocks,
    units: Floats,
    lams: Floats,
    values: Floats,
    first: int,
    limits: Limits,
    gaps: Floats,
    stop: Any,
) -> int:
    """Solve lams[first:], each from the `values` before it, and return the first that ran out of sweeps.

    `zs` is what is tracked at v = 0, and `units` are the factors that free a state's row of the columns' units.
    """
    gap_limit, violation_limit, share, most_sweeps, polishing = limits
    (_, targets, d), width = values.shape, len(units)
    state, trial, work = np.empty((targets, width)), np.empty((targets, width)), np.empty((5, targets, d))
    history, system = np.empty((MEMORY + 2, targets * width)), np.empty((MEMORY, MEMORY + 1))
    rows, extrapolated, end = np.empty(d, np.intp), history[MEMORY + 1], width - len(blocks[4])
    by_rows = end > 2 * d
    for at in range(first, len(lams)):
        for k in range(targets):
            for i in range(width):
                state[k, i] = 0.0
        _start(lams, values, at, state)
        _track(matrix, zs, state, end, rows, work[0, 0])
        lam, sweeps, done, objective, highest = lams[at], 0, NO, 0.0, 0.0
        while True:
            exact_zeros = True  # Extrapolation revives groups that have just left, until the next sweep.
            if sweeps and not sweeps % MEMORY:
                _remember(state, units, history[MEMORY])
                if extrapolate(history, system, extrapolated):
                    for k in range(targets):
                        for i in range(width):
                            trial[k, i] = extrapolated[k * width + i] / units[i]
                    objective = _assess(zs, yy, layout, lam, state, end, work)[0]
                    if _assess(zs, yy, layout, lam, trial, end, work)[0] <= objective + 8 * EPSILON * abs(objective):
                        revived = 0
                        for j in range(d):
                            revived += (state[0, j] == 0) & (trial[0, j] != 0)
                        state, trial, exact_zeros = trial, state, not revived
            if not (by_rows and sweeps % MEMORY) or sweeps >= most_sweeps:
                for k in range(targets * by_rows):
                    _correlate(matrix, layout[0], state[k, 2 * d : end], state[k, d:])
                objective, gap, violation = _assess(zs, yy, layout, lam, state, end, work)
                gaps[at] = max(gap - share * (objective + yy / 2), 0.0)
                # A multiplier can lead uphill for a while, and Newton's line search needs a gain.
                highest = highest if sweeps else objective + 8 * EPSILON * max(abs(objective), yy)
                done = gaps[at] <= gap_limit and violation <= violation_limit and objective <= highest
                polished = sweeps >= polishing or violation <= POLISHED * np.sqrt(yy)
                if (done and polished and exact_zeros) or sweeps >= most_sweeps or stop[0]:
                    break
            _remember(state, units, history[sweeps % MEMORY])
            _sweep(matrix, layout, blocks, lam, state, work)
            sweeps += 1
        if objective > highest and len(blocks[4]):
            _start(lams, values, at, state)
        for k in range(targets):
            for j in range(d):
                values[at, k, j] = state[k, j]
        if not done:
            return at
    return len(lams)
