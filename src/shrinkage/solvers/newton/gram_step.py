"""Newton's step on a Hessian that is kept for as long as it converges quickly.

Fits share Hessians as widely as they can. In each window, folds first borrow that of all rows. Where convergence is
too slow, a row set gets its own, and after that a single fit does. Each fit multiplies its Hessian by the ratio of the
curvature that its last step met to the curvature that was assumed (Barzilai and Borwein's rule).
"""

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.dense import MOVE
from shrinkage.runtime.threads import parallel_map, spans, thread_count
from shrinkage.solvers.newton.iteration import Iterates, Status
from shrinkage.solvers.newton.likelihood import LOSS_COST

# This share of its diagonal is added to a Hessian, so that dependent columns, and classes, have a definite step.
DAMPING = 1e-10
# A curvature that has all but vanished counts as this share of the null model's.
LEAST_CURVATURE = 1e-14
# The rounds that are left even with a fresh Hessian.
FRESH_ROUNDS = 2
# A Hessian of fewer coefficients costs only a round or two, so each fold has its own.
FEWEST_SHARED = 30
# Single fits' Hessians hold at most this many numbers in all.
MOST_NUMBERS = 8_000_000
# The most by which a fit scales a Hessian. Below this share of the null loss, a step's curvature is rounding.
WIDEST_FACTOR, LEAST_STEP = 4, 1e-22


class GramStep:
    """Folds may borrow a Hessian of up to `shared_up_to` coefficients."""

    def __init__(self, shared_up_to: float = 0) -> None:
        self._shared_up_to = shared_up_to
        self._hessians: dict[int, Floats] = {}  # of each row set
        self._keys: dict[int, bytes] = {}  # the coefficients that each is for
        self._fits: Iterates | None = None
        self._rounds = 0.0  # that the fits have taken, on average

    def _begin(self, fits: Iterates) -> None:
        self._fits, self._single, self._rounds = fits, dict[int, Floats](), 0.0
        self._borrowed, self._renewed = set[int](), set[int]()
        self._last = np.stack([fits.v, fits.v])  # each fit's coefficients and gradient at its last step
        outputs = fits.rows.likelihood.loss.outputs  # Coefficients get numbers that last from window to window.
        self._coefficients = (np.append(fits.rows.columns, -1) * outputs + np.arange(outputs)[:, None]).ravel()
        union = np.flatnonzero((movable := fits.terms.movable).any(axis=0))
        self._shared = FEWEST_SHARED <= len(union) <= self._shared_up_to
        firsts = list(zip(*np.unique(fits.owners, return_index=True), strict=True))
        self._moving = {int(owner): union if self._shared else np.flatnonzero(movable[k]) for owner, k in firsts}
        self._lengths = {int(owner): fits.lengths[k, self._moving[owner]] for owner, k in firsts}
        self._shares = {int(owner): (fits.lengths[k, -1] / fits.lengths[0, -1]) ** 2 for owner, k in firsts}

    def __call__(self, fits: Iterates, some: Indices, gradients: Floats, status: Status) -> Floats:
        points, rounds_left = fits.v, status.rounds_left
        if self._fits is not fits:  # A window is taken to need as many rounds as the last.
            points, rounds_left = fits.predicted, rounds_left + self._rounds
            self._begin(fits)
        self._rounds += len(some) / len(fits.v)
        self._single = {fit: self._single[fit] for fit in some.tolist() if fit in self._single}
        exact = self._refresh(fits, some, rounds_left, points)
        aims, owners, alone = fits.v[some], fits.owners[some], np.isin(some, [*self._single])
        alone |= fits.quadratic is not None
        runs = [np.flatnonzero((owners == owner) & ~alone) for owner in np.unique(owners[~alone])]
        runs += list(np.flatnonzero(alone)[:, None])
        size = len(self._moving[int(owners[0])])
        work = size**2 * (size + 500)  # of a run
        if len(runs) == 1:
            runs = [runs[0][span] for span in spans(len(runs[0]), thread_count(work))]

        def solve(run: Indices) -> None:
            first, owner = int(some[run[0]]), int(owners[run[0]])
            flat, gram = self._moving[owner], self._single.get(first, self._hessians[owner])
            gram = gram if fits.quadratic is None else gram + _penalty_hessian(fits, first, flat)
            terms, norm = fits.terms.at(first).at(flat), float(2 * fits.scales[first]) ** 0.5
            v, gradient = aims[run].take(flat, axis=1), gradients[run].take(flat, axis=1)
            places = some[run, None], flat
            move, change = v - self._last[0][places], self._last[1][places] - gradient
            self._last[0][places], self._last[1][places] = v, gradient
            images = np.concatenate([v, move]) @ gram
            assumed, met = np.vecdot(move, images[len(run) :]), np.vecdot(move, change)
            known = (assumed > LEAST_STEP * norm**2) & (first not in exact)
            factors = np.divide(met, assumed, out=np.ones(len(run)), where=known).clip(1 / WIDEST_FACTOR, WIDEST_FACTOR)
            xys, lams = gradient / factors[:, None] + images[: len(run)], fits.lams[some[run]] / factors
            aims[run[:, None], flat] = fits.norm.at(flat).solve(gram, xys, norm, terms, lams, v, status.violations[run])

        parallel_map(solve, runs, len(runs) * work)
        return aims

    def _refresh(self, fits: Iterates, some: Indices, rounds_left: Floats, points: Floats) -> list[int]:
        """Replace each Hessian that would cost less than the rounds that it saves, and return the fits that got one."""
        owners, stale, single = fits.owners[some], dict[int, int](), list[int]()
        known = np.isin(some, [*self._single])
        for owner in np.unique(owners).tolist():
            flat, own = self._moving[owner], owners == owner
            key = self._coefficients[flat].tobytes()
            cost = (len(flat) * (len(flat) / 2 + 2 * MOVE) + LOSS_COST) / (4 * fits.v.shape[1] + LOSS_COST)  # in rounds
            slow = own & (rounds_left > FRESH_ROUNDS + cost) & (owner in self._renewed)
            single += some[slow & known].tolist()
            if (len(self._single) + len(single) + np.count_nonzero(slow & ~known)) * len(flat) ** 2 <= MOST_NUMBERS:
                single += some[slow & ~known].tolist()
                own &= ~slow
            if not len(rest := np.flatnonzero(own & ~known)):
                continue
            served = len(some) if self._shared and owner not in self._borrowed else len(rest)
            if self._keys.get(owner) != key or rounds_left[rest].max() > FRESH_ROUNDS + cost / served:
                stale[owner], self._keys[owner] = some[rest[len(rest) // 2]], key
        lent = [owner for owner in stale if self._shared and (owner == 0 or owner not in self._borrowed)]
        renewed = {owner: fit for owner, fit in stale.items() if owner not in lent}
        renewed |= {0: stale[lent[0]]} if lent else {}
        if not renewed and not single:
            return single
        hessians = self._formed(fits, [*renewed, *fits.owners[single]], points[[*renewed.values(), *single]])
        self._hessians.update(zip(renewed, hessians, strict=False))
        self._single.update(zip(single, hessians[len(renewed) :], strict=True))
        self._renewed.update(renewed)
        for owner in self._moving.keys() - self._renewed - self._borrowed if lent else ():
            self._hessians[owner] = self._hessians[0] * self._shares[owner]
        self._borrowed.update(lent)
        return single

    def _formed(self, fits: Iterates, owners: list[int], points: Floats) -> list[Floats]:
        flats = [self._moving[owner] for owner in owners]
        hessians = fits.rows.hessians(np.array(owners), fits.shaped(points), flats)
        for owner, hessian in zip(owners, hessians, strict=True):
            diagonal = np.einsum("ii->i", hessian)
            diagonal += DAMPING * np.abs(diagonal) + LEAST_CURVATURE * self._lengths[owner] ** 2
        return hessians


def _penalty_hessian(fits: Iterates, fit: int, flat: Indices) -> Floats:
    assert fits.quadratic is not None
    matrix, factors = fits.quadratic
    outputs, columns = np.divmod(flat, matrix.shape[1])
    part = matrix[:, columns] * (columns < matrix.shape[1] - 1)
    return np.asarray(factors[fit] * (part.T @ part) * (outputs == outputs[:, None]))
