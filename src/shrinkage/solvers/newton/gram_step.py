"""Newton's step by the active-set method, on a Hessian that is kept for as long as it converges quickly."""

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.runtime.threads import parallel_map
from shrinkage.solvers.l1.exact import solve_each
from shrinkage.solvers.newton.iteration import Iterates
from shrinkage.solvers.newton.likelihood import LOSS_COST

# This share of its diagonal is added to a Hessian, so that dependent columns, and classes, have a definite step.
DAMPING = 1e-10
# A curvature that has all but vanished counts as this share of the null model's.
LEAST_CURVATURE = 1e-14
# The rounds that are left even with a fresh Hessian.
FRESH_ROUNDS = 2


class GramStep:
    """Each row set has one Hessian for all its strengths. If `shared`, folds first borrow that of all rows."""

    def __init__(self, weights: Floats, *, shared: bool) -> None:
        self._weights, self._shared = weights, shared
        self._hessians: dict[int, Floats] = {}
        self._keys: dict[int, bytes] = {}  # the coefficients that each is for
        self._borrowed: tuple[Iterates | None, set[int]] = None, set()

    def __call__(self, fits: Iterates, some: Indices, gradients: Floats, errors: Floats, rounds_left: Floats) -> Floats:
        owners = fits.owners[some]
        places = {owner: np.flatnonzero(owners == owner) for owner in np.unique(owners).tolist()}
        firsts = {owner: some[own[0]] for owner, own in places.items()}
        if self._shared:
            moving = dict.fromkeys(places, np.flatnonzero(fits.terms.movable.any(axis=0)))
        else:
            moving = {owner: np.flatnonzero(fits.terms.at(first).movable) for owner, first in firsts.items()}
        self._refresh(fits, some, places, moving, rounds_left)
        aims = fits.v[some]

        def solve(owner: int) -> None:
            own, flat, hessian, first = places[owner], moving[owner], self._hessians[owner], firsts[owner]
            terms, norm = fits.terms.at(first).at(flat), float(2 * fits.nulls[first]) ** 0.5
            for run in [own] if fits.quadratic is None else own[:, None]:
                gram = hessian if fits.quadratic is None else hessian + _penalty_hessian(fits, some[run[0]], flat)
                at, v = np.ix_(run, flat), aims[run].take(flat, axis=1)
                aims[at] = solve_each(gram, gradients[at] + v @ gram, norm, terms, fits.lams[some[run]], v[0])

        parallel_map(solve, list(places), sum(len(flat) ** 2 * (len(flat) + 500) for flat in moving.values()))
        return aims

    def _refresh(
        self, fits: Iterates, some: Indices, places: dict[int, Indices], moving: dict[int, Indices], rounds_left: Floats
    ) -> None:
        if self._borrowed[0] is not fits:
            self._borrowed = fits, set()
        stale, borrowed = {}, self._borrowed[1]
        for owner, own in places.items():
            outputs, columns = np.divmod(moving[owner], len(fits.rows.columns) + 1)
            key = outputs.tobytes() + np.append(fits.rows.columns, -1)[columns].tobytes()
            # A Hessian's multiply-adds, counted in rounds.
            cost = len(columns) ** 2 / (len(some if self._shared else own) * (4 * fits.v.shape[1] + LOSS_COST))
            if self._keys.get(owner) != key or rounds_left[own].max() > FRESH_ROUNDS + cost:
                stale[owner], self._keys[owner] = some[own[len(own) // 2]], key
        lent = [owner for owner in stale if self._shared and (owner == 0 or owner not in borrowed)]
        queries = {owner: point for owner, point in stale.items() if owner not in lent}
        queries |= {0: stale[lent[0]]} if lent else {}
        if not queries:
            return
        flats = [moving[lent[0] if lent and not owner else owner] for owner in queries]
        hessians = fits.rows.hessians(np.array([*queries]), fits.shaped(fits.v[[*queries.values()]]), flats)
        for owner, flat, hessian in zip(queries, flats, hessians, strict=True):
            diagonal = np.einsum("ii->i", hessian)
            diagonal += DAMPING * np.abs(diagonal) + LEAST_CURVATURE * fits.lengths[flat] ** 2
            self._hessians[owner] = hessian
        for owner in places if lent else ():
            if owner and owner not in queries and owner not in borrowed:
                self._hessians[owner] = self._hessians[0] * (self._weights[owner] / self._weights[0])
        borrowed.update(lent)


def _penalty_hessian(fits: Iterates, fit: int, flat: Indices) -> Floats:
    assert fits.quadratic is not None
    matrix, factors = fits.quadratic
    outputs, columns = np.divmod(flat, matrix.shape[1])
    part = matrix[:, columns] * (columns < matrix.shape[1] - 1)
    return np.asarray(factors[fit] * (part.T @ part) * (outputs == outputs[:, None]))
