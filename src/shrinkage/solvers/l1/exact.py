"""The active-set method with a duality-gap check: from the Gram matrix first, and by QR where that gap is too large.

An exact answer needs the active columns' Gram matrix and its factor. At one strength with hundreds of uncorrelated
active columns, coordinate descent to a loose tolerance needs neither, and is faster.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.penalties.terms import Terms
from shrinkage.runtime.threads import checkpoint, stop_flag
from shrinkage.solvers.l1.active_set import active_set_path
from shrinkage.solvers.l1.certificate import gaps_from_duals, gaps_from_gram

# The Gram route is normally far below this gap, so a larger one means that its coefficients have lost digits.
TRUSTED_GAP = 1e-10

_NO_VECTOR, _NO_MATRIX = np.empty(0), np.empty((0, 0))


class Solutions(NamedTuple):
    values: Floats  # (strengths, columns)
    gaps: Floats  # relative to the null loss
    refits: Floats | None = None

    def part(self, some: slice) -> "Solutions":
        return Solutions(self.values[some], self.gaps[some], None if self.refits is None else self.refits[some])


class Goal(NamedTuple):
    null_squares: float
    tol: float
    refit: bool = False
    slack: float = 0.0  # coordinate descent leaves this share of the objective out of its gap


def solve_exactly(
    gram: Floats,
    xy: Floats,
    yy: float,
    factor: Callable[[], Floats],
    terms: Terms,
    lams: Floats,
    start: Floats,
    goal: Goal,
) -> Solutions:
    """`gram` may have columns past its square. `factor()` gives [A z], and is called only where it is needed."""
    d = len(xy)
    norms = np.sqrt(gram.diagonal())
    values = np.empty((len(lams), d))
    refits = np.empty((len(lams) * goal.refit, d))
    problem = gram, xy, _NO_MATRIX, _NO_VECTOR, norms, yy**0.5
    active_set_path(problem, (*terms,), lams, _NO_MATRIX, start.copy(), values, refits, _NO_MATRIX, stop_flag())
    checkpoint()
    gaps, unit = np.empty(len(lams)), 2 / goal.null_squares
    if not gaps_from_gram(values, gram, xy, yy, lams, *terms, norms, unit, gaps) <= min(goal.tol, TRUSTED_GAP):
        weak = np.flatnonzero(~(gaps <= min(goal.tol, TRUSTED_GAP)))
        by_svd = solve_by_qr(factor(), terms, lams[weak], values[weak[0] - 1] if weak[0] else start, goal)
        better = (by_svd.gaps <= goal.tol) | (by_svd.gaps < np.nan_to_num(gaps[weak], nan=np.inf))
        values[weak[better]], gaps[weak[better]] = by_svd.values[better], by_svd.gaps[better]
        if by_svd.refits is not None:
            refits[weak[better]] = by_svd.refits[better]
    if not goal.refit:
        return Solutions(values, gaps)
    # The quick refit moves only the active columns and ignores bounds.
    at_bound = ((values != 0) & ((values == terms.lower) | (values == terms.upper))).any(axis=1)
    for k in np.flatnonzero(at_bound | ((refits < terms.lower) | (refits > terms.upper)).any(axis=1)):
        kept = terms.only((values[k] != 0) | (terms.l1 == 0))
        plain = Goal(goal.null_squares, goal.tol)
        refits[k] = solve_exactly(gram, xy, yy, factor, kept, np.zeros(1), values[k], plain).values[0]
    return Solutions(values, gaps, refits)


def solve_each(gram: Floats, xys: Floats, target_norm: float, terms: Terms, lams: Floats, start: Floats) -> Floats:
    """Uncertified solutions of problems that share a Gram matrix but not a target, as Newton's steps do."""
    values = np.empty(xys.shape)
    problem = gram, xys[0].copy(), _NO_MATRIX, _NO_VECTOR, np.sqrt(gram.diagonal()), target_norm
    active_set_path(problem, (*terms,), lams, xys, start.copy(), values, _NO_MATRIX, _NO_MATRIX, stop_flag())
    checkpoint()
    return values


def solve_by_qr(factor: Floats, terms: Terms, lams: Floats, start: Floats, goal: Goal) -> Solutions:
    """Solve on the rows of factor = [A z]. A quadratic term becomes more rows, which differ at each strength."""
    d = len(start)
    if terms.l2.any():
        parts = []
        rows = np.hstack([np.diag(np.sqrt(terms.l2)), np.zeros((d, 1))])[terms.l2 > 0]
        for lam in lams:
            longer = np.vstack([factor, np.sqrt(lam) * rows])
            parts.append(solve_by_qr(longer, terms._replace(l2=np.zeros(d)), np.array([lam]), start, goal))
            start = parts[-1].values[0]
        return Solutions(np.vstack([p.values for p in parts]), np.concatenate([p.gaps for p in parts]))

    columns, z = np.ascontiguousarray(factor[:, :d].T), factor[:, d].copy()
    norms, target_norm = np.linalg.norm(columns, axis=1), float(np.linalg.norm(z))
    values, duals = np.empty((len(lams), d)), np.empty((len(lams), len(z)))
    refits = np.empty((len(lams) * goal.refit, d))
    problem = _NO_MATRIX, _NO_VECTOR, columns, z, norms, target_norm
    active_set_path(problem, (*terms,), lams, _NO_MATRIX, start.copy(), values, refits, duals, stop_flag())
    checkpoint()
    lengths = np.linalg.norm(duals, axis=1), np.linalg.norm(z - values @ columns - duals, axis=1)
    gaps = gaps_from_duals(values, duals @ columns.T, *lengths, target_norm, lams, *terms, norms)
    return Solutions(values, gaps * (2 / goal.null_squares), refits if goal.refit else None)
