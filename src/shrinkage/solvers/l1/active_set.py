"""The lasso, the elastic net and bounds by a primal active-set method, warm-started down a path of strengths.

The penalty is quadratic between its breakpoints (lower, 0, upper). Active columns lie between two breakpoints, and
the others are held at one. Each round checks the KKT conditions (`_find_violators`), adds the worst violators, and
takes the Newton step on the active columns, dropping any that reaches a breakpoint. A violator that depends on the
active columns is swapped in along the null direction. The objective falls at every step, and correlation does not
slow the method.

A quadratic term changes the Cholesky factor at every strength. The factor of an earlier, greater strength is reused:
its step is a proximal-point step, and a few of those leave no proximal term beyond rounding.

It runs on the Gram matrix or, given `columns`, on a QR factorization that does not square the condition number.
"""

from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.penalties.coordinates import breakpoint_ahead, kkt_violation, soft_threshold
from shrinkage.penalties.terms import NEGLIGIBLE
from shrinkage.runtime.arithmetic import EPSILON, dot
from shrinkage.runtime.compiler import ZERO, compact, helper, small
from shrinkage.solvers.l1.active_factor import (
    BATCH,
    Factor,
    append,
    project_out,
    remove,
    solve,
    solve_transposed,
    subtract_rows,
)
from shrinkage.solvers.l1.certificate import ROUNDING_SLACK

# A gradient must beat its penalty by this share of it, and by this many roundings, or ties would cycle.
TIE = 1e-12
ROUNDINGS = 4.0
# Each time a column is the worst violator again at the same strength, it must beat that margin by this much more.
MARGIN_GROWTH = 4.0
# A coordinate sweep costs about as much as so many columns' entering or leaving the factor.
WORTH_A_SWEEP, MOST_SWEEPS = 5, 100
# Gradients below this share of ‖xⱼ‖‖y‖ are rounding noise, so they do not predict which columns enter. At the end of
# a path every column has one, and to let them all move would lose the sparsest of the exact fits.
NOISE_GRADIENT = 1e-8
# An old factor is kept while it needs fewer steps than one for so many columns: half the cost of a new factor.
COLUMNS_FOR_A_STEP = 40
# Where both terms of an elastic net are negligible, they no longer choose among equally good fits. The factor then
# holds a proximal term of this size, which keeps the choice that the path has made.
LEAST_RIDGE = NEGLIGIBLE / 10


class _Data(NamedTuple):
    """Either `gram` and `xy`, or `columns` (one a row) and `z`; the other pair is empty."""

    gram: Floats
    xy: Floats
    columns: Floats
    z: Floats
    norms: Floats
    target_norm: float


class _Point(NamedTuple):
    """One entry for each column, with the penalty at the current strength."""

    v: Floats
    side: Floats  # ±1 for an active column, and 0 for one held at a breakpoint
    gradient: Floats  # of the loss, negated
    margins: Floats
    l1: Floats
    l2: Floats
    ridge: Floats  # the l2 that the factor holds
    lower: Floats
    upper: Floats


class _Scratch(NamedTuple):
    step: Floats
    carried: Floats  # R times the Newton step
    standing: Floats
    origin: Floats
    residual: Floats
    violations: Floats
    violators: Indices
    used: Indices


@compact
def active_set_path(
    data: tuple[Floats, Floats, Floats, Floats, Floats, float],
    terms: tuple[Floats, Floats, Floats, Floats],
    lams: Floats,
    xys: Floats,
    v: Floats,
    solutions: Floats,
    refits: Floats,
    duals: Floats,
    stop: Mask,
) -> None:
    """Solve at each of `lams`, starting from `v`. `data` and `terms` hold the fields of `_Data` and `Terms`.

    By QR there is no quadratic term, and `duals` receives each dual point. `refits`, if it has rows, receives the
    unpenalized fit on each active set. `xys`, if it has rows, gives each strength its own `xy`, which is overwritten.
    """
    D, (unit_l1, unit_l2, lower, upper) = _Data(*data), terms
    d, m, by_qr = len(v), len(D.z), len(D.columns) > 0
    room = 1 + (min(d, m) if by_qr else d)
    lists = np.empty((4, max(d + 1, BATCH)), np.intp)
    panel = np.empty((room + BATCH) * BATCH)
    F = Factor(np.empty((room, room | 1)), np.empty((room, m)), lists[0], np.empty(room), panel, lists[1])
    own, more = np.zeros((10, d)), np.empty((2, room))
    P = _Point(v, own[0], own[1], own[2], own[3], own[4], own[5], lower, upper)
    S = _Scratch(more[0], more[1], own[6], own[7], np.empty(m), np.empty(BATCH), lists[2], lists[3])
    _follow(D, F, P, S, unit_l1, unit_l2, lams, xys, own[8], own[9], solutions, refits, duals, stop)


@small
def _follow(
    D: _Data,
    F: Factor,
    P: _Point,
    S: _Scratch,
    unit_l1: Floats,
    unit_l2: Floats,
    lams: Floats,
    xys: Floats,
    earlier: Floats,
    guess: Floats,
    solutions: Floats,
    refits: Floats,
    duals: Floats,
    stop: Mask,
) -> None:
    """The path itself. As a helper it counts no references, which would take long to compile."""
    v, d, by_qr = P.v, len(P.v), len(D.columns) > 0
    size, scale, quadratic = ZERO, 0.0, False
    for j in range(d):
        quadratic |= unit_l2[j] > 0
        size += v[j] != 0
    if not by_qr:
        subtract_rows(D.gram, v, D.xy, P.gradient, S.used)

    last_lam = earlier_lam = np.nan
    for index, lam in enumerate(lams):
        # The gradient is linear in lam while the active set stays the same, which predicts most violators.
        swept = by_qr
        for j in range(d if len(xys) else 0):
            P.gradient[j] += xys[index, j] - D.xy[j]
            D.xy[j] = xys[index, j]
        reach = min((lam - last_lam) / (last_lam - earlier_lam), 2.0) if abs(last_lam - earlier_lam) > 0 else 0.0
        for j in range(d):
            P.l1[j], P.l2[j], P.margins[j] = lam * unit_l1[j], lam * unit_l2[j], 1.0
        for j in range(d):
            guess[j] = P.gradient[j] + reach * (P.gradient[j] - earlier[j])
            earlier[j] = P.gradient[j]
        afresh = index == 0 or (quadratic and size < 3 * COLUMNS_FOR_A_STEP)

        for round_ in range(100 + 20 * d):
            if stop[0]:
                return
            known, count, n_violators = P.gradient if round_ else guess, ZERO, 0
            for j in range(0 if round_ and (swept or size < BATCH) else d):
                n_violators += (P.side[j] == 0) & (
                    abs(_kkt_violation(P, known, j)) > NOISE_GRADIENT * D.norms[j] * D.target_norm
                )
            if not swept and n_violators > 2 * BATCH + size // 4 and size >= BATCH:
                _coordinate_descent(D.gram, P)
                afresh, swept, n_violators = True, True, 0
            if afresh:
                size = _factor_afresh(D, F, P, S, unit_l1, unit_l2)
            if (round_ and not afresh) or (index and n_violators):
                count = _find_violators(P, S, known, D.norms, scale, min(BATCH, 2 + size // 2))
            if round_ and not count and not afresh:
                break
            before, size = size, _admit(D, F, P, S, size, count, known)
            if round_ and count and size == before:
                size = _swap(D, F, P, S, size)
            size, afresh = _minimize_active(D, F, P, S, size, afresh)
            scale = _gradient_by_qr(D, F, P, S, size, duals[index]) if by_qr else _gradient_by_gram(D, P, S, size)

        _record(D, P.l2, unit_l1, v, solutions[index])
        last_lam, earlier_lam = lam, last_lam
        if len(refits):
            _refit(F, P, S, size, guess)
            _record(D, P.l2, unit_l1, guess, refits[index])


@helper
def _margin(l1: float, norm: float, scale: float) -> float:
    return TIE * l1 + ROUNDINGS * EPSILON * norm * scale


@small
def _record(D: _Data, l2: Floats, unit_l1: Floats, v: Floats, out: Floats) -> None:
    """A coefficient that moves its gradient by less than the certificate's slack is zero but for rounding."""
    for j in range(len(v)):
        negligible = abs(v[j]) * (D.norms[j] ** 2 + l2[j]) < ROUNDING_SLACK * EPSILON * D.norms[j] * D.target_norm
        out[j] = 0.0 if negligible & (unit_l1[j] > 0) else v[j]


@helper
def _kkt_violation(P: _Point, gradient: Floats, j: int) -> float:
    return kkt_violation(P.v[j], gradient[j] - P.l2[j] * P.v[j], P.l1[j], P.lower[j], P.upper[j])


@helper
def _coordinate_descent(gram: Floats, P: _Point) -> None:
    """Coordinate descent, for as long as its sweeps change many signs."""
    changes = 4.0 * WORTH_A_SWEEP
    for _ in range(MOST_SWEEPS):
        for j in range(len(P.v)):
            row = gram[j]
            if P.lower[j] < P.upper[j] and row[j] + P.l2[j] > 0:
                new = soft_threshold(P.gradient[j] + row[j] * P.v[j], P.l1[j], row[j] + P.l2[j], P.lower[j], P.upper[j])
                changes += np.sign(new) != np.sign(P.v[j])
                change, P.v[j] = new - P.v[j], new
                for k in range(len(P.v) if change else 0):
                    P.gradient[k] -= change * row[k]
        changes /= 2  # a running mean
        if changes < WORTH_A_SWEEP:
            break


@small
def _factor_afresh(D: _Data, F: Factor, P: _Point, S: _Scratch, unit_l1: Floats, unit_l2: Floats) -> int:
    """Make active the columns that lie between breakpoints. Like the other helpers, it returns how many are."""
    size, count = ZERO, 0
    for j in range(len(P.v)):
        negligible = unit_l1[j] * unit_l2[j] > 0 and P.l1[j] < LEAST_RIDGE * D.norms[j] * D.target_norm
        P.side[j], P.ridge[j] = 0.0, max(P.l2[j], negligible * LEAST_RIDGE * D.norms[j] ** 2)
    for j in range(len(P.v)):
        if P.v[j] != 0 and P.lower[j] < P.v[j] < P.upper[j]:
            # Free columns go first, so none is rejected as dependent on penalized ones. Small coefficients go last,
            # where they cost least to drop.
            place, S.standing[j] = count, abs(P.v[j]) * D.norms[j] if P.l1[j] > 0 else np.inf
            while place and S.standing[S.used[place - 1]] < S.standing[j]:
                S.used[place] = S.used[place - 1]
                place -= 1
            S.used[place], count = j, count + 1
    for first in range(0, count, BATCH):
        size = append(F, size, S.used[first : min(first + BATCH, count)], D.gram, P.ridge, D.columns)
    for j in F.active[:size]:
        P.side[j] = np.sign(P.v[j])
    return size


@small
def _find_violators(P: _Point, S: _Scratch, gradient: Floats, norms: Floats, scale: float, most: int) -> int:
    """The KKT check: list the `most` worst violators, worst first, and return their number."""
    count, excesses = ZERO, S.standing
    for j in range(len(P.v)):  # Free of branches, so that it vectorizes.
        excess = abs(_kkt_violation(P, gradient, j))
        margin = P.margins[j] * _margin(P.l1[j], norms[j], scale)
        excesses[j] = excess if (P.side[j] == 0) & (excess > margin) else 0.0
    for j in range(len(P.v)):
        if not excesses[j]:
            continue
        place, excess = count, excesses[j] / norms[j]
        while place and S.violations[place - 1] < excess:
            if place < most:
                S.violations[place], S.violators[place] = S.violations[place - 1], S.violators[place - 1]
            place -= 1
        if place < most:
            S.violations[place], S.violators[place] = excess, j
        count = min(count + 1, most)
    return count


@small
def _admit(D: _Data, F: Factor, P: _Point, S: _Scratch, size: int, count: int, gradient: Floats) -> int:
    grown = append(F, size, S.violators[:count], D.gram, P.ridge, D.columns)
    for j in F.active[size:grown]:
        P.side[j] = np.sign(P.v[j] if P.v[j] else _kkt_violation(P, gradient, j))
    if grown > size:
        P.margins[F.active[size]] *= MARGIN_GROWTH
    return grown


@small
def _swap(D: _Data, F: Factor, P: _Point, S: _Scratch, size: int) -> int:
    """Move the first violator, which depends on the active columns, so that the fit stays and the penalty falls."""
    j = F.active[size] = S.violators[0]
    heading = S.step[size] = np.sign(_kkt_violation(P, P.gradient, j))
    P.side[j] = np.sign(P.v[j]) if P.v[j] else heading
    for i in range(size):
        S.step[i] = -heading * F.leader[i]
    solve(F.R, size, S.step)
    blocked = _advance(P, S.step, F.active[: size + 1], np.inf) < np.inf
    P.margins[j] *= MARGIN_GROWTH if blocked else np.inf
    side, P.side[j] = P.side[j], 0.0
    size = _drop_stopped(F, P, S, size)
    grown = append(F, size, S.violators[: int(blocked and side != 0)], D.gram, P.ridge, D.columns)
    P.side[j] = side if grown > size else 0.0
    return grown


@small
def _minimize_active(D: _Data, F: Factor, P: _Point, S: _Scratch, size: int, new: bool) -> tuple[int, bool]:
    """Descend until no proximal term is left, or say that the factor is too old. Active gradients stay exact."""
    last, rate = np.inf, 0.5 if new else EPSILON ** (COLUMNS_FOR_A_STEP / (size + 1))
    while True:
        for j in F.active[:size]:
            S.origin[j] = P.v[j]
        size, worst = _newton_step(D, F, P, S, size), 0.0
        for j in F.active[:size]:
            proximal = (P.ridge[j] - P.l2[j]) * (P.v[j] - S.origin[j])
            P.gradient[j] = P.l1[j] * P.side[j] + P.l2[j] * P.v[j] + proximal
            worst = max(worst, abs(proximal) / D.norms[j]) if proximal else worst
        if not worst > EPSILON * D.target_norm:
            return size, False
        if not worst < last * rate:
            return size, not new
        last = worst


@small
def _newton_step(D: _Data, F: Factor, P: _Point, S: _Scratch, size: int) -> int:
    """Go to the minimum over the active columns, dropping each that meets a breakpoint on the way."""
    by_qr = len(D.columns) > 0
    for i, j in enumerate(F.active[:size]):
        slope = P.l1[j] * P.side[j] + P.l2[j] * P.v[j]
        S.carried[i] = -slope if by_qr else P.gradient[j] - slope
    solve_transposed(F.R, size, S.carried)
    if by_qr:
        subtract_rows(D.columns, P.v, D.z, S.residual, S.used)
        for i in range(size):
            S.carried[i] += dot(F.Q[i], S.residual, len(D.z))
    length = 0.0
    while length < 1:
        for i in range(size):
            S.step[i] = S.carried[i]
        solve(F.R, size, S.step)
        length = _advance(P, S.step, F.active[:size], 1.0)
        for i in range(size):
            S.carried[i] *= 1 - length
        size = _drop_stopped(F, P, S, size)
    return size


@small
def _advance(P: _Point, step: Floats, moving: Indices, limit: float) -> float:
    """Move along `step` up to `limit` or the first breakpoint. Columns that reach one get side 0."""
    length = limit
    for i, j in enumerate(moving):
        if step[i] != 0:
            end = breakpoint_ahead(P.side[j], step[i], P.l1[j], P.lower[j], P.upper[j])
            length = min(length, max((end - P.v[j]) / step[i], 0.0))
    if length < np.inf:
        for i, j in enumerate(moving):
            end = breakpoint_ahead(P.side[j], step[i], P.l1[j], P.lower[j], P.upper[j])
            if step[i] != 0 and (end - P.v[j]) / step[i] <= length * (1 + 4 * EPSILON):
                P.v[j], P.side[j] = end, 0.0
            else:
                P.v[j] += length * step[i]
    return length


@small
def _drop_stopped(F: Factor, P: _Point, S: _Scratch, size: int) -> int:
    for place in range(size - 1, -1, -1):
        if P.side[F.active[place]] == 0:
            remove(F, size, place, S.carried)
            size -= 1
    return size


@small
def _gradient_by_gram(D: _Data, P: _Point, S: _Scratch, size: int) -> float:
    """Update the gradient of the inactive columns, and return the scale of its rounding."""
    d, scale = len(P.v), D.target_norm
    if 2 * size < d:  # Read the active rows or the others, whichever are fewer.
        subtract_rows(D.gram, P.v, D.xy, S.standing, S.used)
        for j in range(d):
            P.gradient[j] = P.gradient[j] if P.side[j] else S.standing[j]
    for j in range(d):
        scale += abs(P.v[j]) * D.norms[j]
        if 2 * size >= d and not P.side[j]:
            P.gradient[j] = D.xy[j] - dot(D.gram[j], P.v, d)
    return scale


@helper
def _gradient_by_qr(D: _Data, F: Factor, P: _Point, S: _Scratch, size: int, dual: Floats) -> float:
    """The same from the dual point: the exact solution's residual, in which large coefficients do not cancel."""
    for j in range(len(P.v)):
        S.standing[j] = 0.0 if P.side[j] else P.v[j]
    subtract_rows(D.columns, S.standing, D.z, dual, S.used)
    project_out(F.Q, size, dual, S.step)
    _penalty_slopes(F, P, S, size)
    for i in range(size):
        for k in range(len(dual)):
            dual[k] += S.step[i] * F.Q[i, k]
    for j in range(len(P.v)):
        P.gradient[j] = P.l1[j] * P.side[j] if P.side[j] else dot(D.columns[j], dual, len(dual))
    return float(4 * np.sqrt(dot(dual, dual, len(dual))) + 16 * EPSILON * D.target_norm)


@helper
def _penalty_slopes(F: Factor, P: _Point, S: _Scratch, size: int) -> None:
    """step ← R⁻ᵀ times the L1 penalty's slopes."""
    for i, j in enumerate(F.active[:size]):
        S.step[i] = P.l1[j] * P.side[j]
    solve_transposed(F.R, size, S.step)


@helper
def _refit(F: Factor, P: _Point, S: _Scratch, size: int, out: Floats) -> None:
    _penalty_slopes(F, P, S, size)
    solve(F.R, size, S.step)
    for j in range(len(out)):
        out[j] = P.v[j]
    for i, j in enumerate(F.active[:size]):
        out[j] += S.step[i]
