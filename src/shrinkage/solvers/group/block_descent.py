"""Block coordinate descent on a Gram matrix G, for targets that share it:

    min  Σₖ (vₖᵀG vₖ / 2 − xyₖ·vₖ)  +  lam · Σ_g (‖u_g‖ + ridge_g ‖u_g‖² / 2),      uₖⱼ = l1ⱼ vₖⱼ

In the eigenvectors of a group's own block of G, its exact update is one scalar equation in ‖u_g‖. Sweeps are
accelerated by Anderson extrapolation, and each strength starts on the parabola through the last three solutions.
A `state` is (2, targets, columns): v, and the loss's gradient negated.
"""

from typing import Any, TypeAlias

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.penalties.coordinates import fenchel_young_gap
from shrinkage.runtime.arithmetic import EPSILON
from shrinkage.runtime.compiler import helper, kernel, vectorized
from shrinkage.solvers.l1.anderson import MEMORY, extrapolate
from shrinkage.solvers.l1.certificate import ROUNDING_SLACK

# Columns group after group; where each group's begin, and end; each column's l1 and length; each group's ridge.
Layout: TypeAlias = tuple[Indices, Indices, Floats, Floats, Floats]
# Of each group's block, for u: eigenvalues in the order of the columns; eigenvectors as rows; where those begin.
Eigen: TypeAlias = tuple[Floats, Floats, Indices]

# The scalar equation is solved until a step is this share of the root. Convergence is quadratic.
ROOT_STEP, MOST_ROOT_STEPS = 1e-8, 50
# Where sweeps are cheap they go on to this KKT violation, however loose the tolerance.
POLISHED = 1e-12


@vectorized
def _subtract_rows(gram: Floats, rows: Indices, weights: Floats, gradient: Floats) -> None:
    """Four at a time, since storing the gradient costs as much as loading a row."""
    first = 0
    while first + 4 <= len(rows):
        a, b, c, d = gram[rows[first]], gram[rows[first + 1]], gram[rows[first + 2]], gram[rows[first + 3]]
        p, q, r, s = weights[first], weights[first + 1], weights[first + 2], weights[first + 3]
        for j in range(len(gradient)):
            gradient[j] -= p * a[j] + q * b[j] + r * c[j] + s * d[j]
        first += 4
    for i in range(first, len(rows)):
        a, p = gram[rows[i]], weights[i]
        for j in range(len(gradient)):
            gradient[j] -= p * a[j]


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
def _sweep(gram: Floats, layout: Layout, eigen: Eigen, lam: float, state: Floats, work: Floats) -> None:
    (members, starts, l1, _, ridges), (eigenvalues, eigenvectors, corners) = layout, eigen
    targets, squares, moves, scaled = state.shape[1], work[0, 0], work[1, 0], work[2, 0]
    for g in range(len(ridges)):
        own, curvatures = members[starts[g] : starts[g + 1]], eigenvalues[starts[g] : starts[g + 1]]
        size, ridge, old, entering = len(own), lam * ridges[g], 0.0, 0.0
        for k in range(targets):
            for j in own:
                old += (state[0, k, j] * l1[j]) ** 2
                entering += (state[1, k, j] / l1[j]) ** 2
        if old == 0 and entering <= lam * lam:
            continue
        vectors, total = eigenvectors[corners[g] :], 0.0
        for i in range(size):
            squares[i] = 0.0
        for k in range(targets):
            for i in range(size):
                moves[i], scaled[i] = state[0, k, own[i]] * l1[own[i]], state[1, k, own[i]] / l1[own[i]]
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
                moves[i] = moves[i] / l1[own[i]] if least > 0 else -state[0, k, own[i]]
                state[0, k, own[i]] += moves[i]
            _subtract_rows(gram, own, moves, state[1, k])


@helper
def _assess(xy: Floats, yy: float, layout: Layout, lam: float, state: Floats, work: Floats) -> tuple[float, ...]:
    """The objective less yy / 2, the duality gap, and the largest KKT violation for a column of unit length.

    As in `l1/certificate.py`, the gradient is first moved toward optimality by what rounding could have added.
    """
    members, starts, l1, norms, ridges = layout
    targets, explained, scale = len(xy), 0.0, np.sqrt(yy)
    for k in range(targets):
        for j in members:
            explained += state[0, k, j] * (xy[k, j] + state[1, k, j])
            scale += abs(state[0, k, j]) * norms[j]
    sizes, duals, inners, shrink, worst = work[0, 0], work[1, 0], work[2, 0], 1.0, 0.0
    for g in range(len(ridges)):
        own, size, dual, inner = members[starts[g] : starts[g + 1]], 0.0, 0.0, 0.0
        for k in range(targets):
            for j in own:
                size += (state[0, k, j] * l1[j]) ** 2
                dual += (state[1, k, j] / l1[j]) ** 2
        size = np.sqrt(size)
        if size > 0 or dual > lam * lam:
            along_v, along_gradient = (lam / size + lam * ridges[g], 0.0) if size > 0 else (0.0, lam / np.sqrt(dual))
            dual = 0.0
            for k in range(targets):
                for j in own:
                    v, gradient = state[0, k, j], state[1, k, j]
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
def _refresh(gram: Floats, xy: Floats, state: Floats, rows: Indices, weights: Floats) -> None:
    """The gradient from v."""
    for k in range(len(xy)):
        used = 0
        for j in range(xy.shape[1]):
            state[1, k, j], rows[used], weights[used] = xy[k, j], j, state[0, k, j]
            used += state[0, k, j] != 0
        _subtract_rows(gram, rows[:used], weights, state[1, k])


@helper
def _convert(source: Floats, factors: Floats, into: Floats) -> None:
    for i in range(len(into)):
        into[i] = source[i] * factors[i]


@kernel
def descend(
    gram: Floats,
    xy: Floats,
    yy: float,
    layout: Layout,
    eigen: Eigen,
    lams: Floats,
    values: Floats,
    first: int,
    limits: tuple[float, float, float, float],
    units: Floats,
    errors: Floats,
    stop: Any,
) -> int:
    """Solve lams[first:], each from the `values` before it, and return the first that ran out of sweeps.

    `limits` are the gap and the violation to reach, the most sweeps, and the sweeps that may go to polishing.
    `units` are the factors that free a state of the columns' units, and their inverses. `errors` takes each strength's
    gap and violation.
    """
    gap_limit, violation_limit, most_sweeps, polishing = limits
    targets, d = xy.shape
    width, rows = 2 * xy.size, np.empty(d, np.intp)
    states, work = np.empty((2, 2, targets, d)), np.empty((5, targets, d))
    history, system = np.empty((MEMORY + 1, width)), np.empty((MEMORY, MEMORY + 1))
    state, trial, (flat, flat_trial) = states[0], states[1], (states[0].reshape(width), states[1].reshape(width))
    points = values.reshape(len(values), xy.size)
    for at in range(first, len(lams)):
        lam, a, b, c = lams[at], lams[at - 1], lams[max(at - 2, 0)], lams[max(at - 3, 0)]
        curved = at >= 3 and c > b > a > lam and a - lam < 2 * (b - a)
        second = (lam - a) * (lam - c) / ((b - a) * (b - c)) if curved else 0.0
        third = (lam - a) * (lam - b) / ((c - a) * (c - b)) if curved else 0.0
        last, earlier, earliest = points[at - 1], points[max(at - 2, 0)], points[max(at - 3, 0)]
        for i in range(xy.size):
            bend = second * (earlier[i] - last[i]) + third * (earliest[i] - last[i])
            flat[i] = last[i] + bend if last[i] * earlier[i] != 0 else last[i]
        _refresh(gram, xy, state, rows, work[0, 0])
        sweeps, stored = 0, 0
        while True:
            objective, gap, violation = _assess(xy, yy, layout, lam, state, work)
            done = gap <= gap_limit and violation <= violation_limit
            polished = sweeps >= polishing or violation <= POLISHED * np.sqrt(yy)
            if (done and polished) or sweeps >= most_sweeps or stop[0]:
                break
            _convert(flat, units[0], history[stored])
            stored += 1
            if stored > MEMORY:
                if extrapolate(history, system, flat_trial):
                    _convert(flat_trial, units[1], flat_trial)
                    if _assess(xy, yy, layout, lam, trial, work)[0] <= objective + 8 * EPSILON * abs(objective):
                        for i in range(width):
                            flat[i] = flat_trial[i]
                _convert(flat, units[0], history[0])
                stored = 1
            _sweep(gram, layout, eigen, lam, state, work)
            sweeps += 1
        for i in range(xy.size):
            points[at, i] = flat[i]
        errors[at, 0], errors[at, 1], errors[at, 2] = gap, violation, sweeps
        if not done:
            return at
    return len(lams)
