"""The search for a strength: score a grid, extend it while the error could still fall, and apply the rule."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.solvers.base import PathSolver
from shrinkage.solvers.fits import Fits, PathFits, joined
from shrinkage.tuning.grids import Grid
from shrinkage.tuning.headroom import Headroom
from shrinkage.tuning.scorers import Scorer, Scores

# Errors this close are tied, and the simpler model wins: rounding, and so the number of threads, never decides.
TIED = 1e-9
# So are errors below this share of the simplest model's, which are rounding themselves.
PERFECT = 1e-24
# A second way to scale the columns must lower the error by this share to be taken.
CLEARLY = 0.002
# The shares of the lasso's own fit that the relaxed lasso blends with the unpenalized refit.
BLENDS = (1.0, 0.75, 0.5, 0.25, 0.0)


def choose(strengths: Floats, error: Floats, standard_error: Floats, rule: str) -> int:
    """The strongest entry whose error is the least (`"min"`), or within one standard error of it (`"1se"`)."""
    best = int(np.argmin(error))
    allowed = error[best] * (1 + TIED) + PERFECT * error[np.argmax(strengths)]
    allowed += standard_error[best] if rule == "1se" else 0
    return int(np.argmax(np.where(error <= allowed, strengths, -np.inf)))


@dataclass(frozen=True)
class Search:
    """A scored grid. `pieces` holds, for each stretch of it in order, every row set's fits."""

    lams: Floats
    pieces: list[Sequence[PathFits]]
    blend: float
    scores: Scores
    columns: slice  # those of the scores that decide: each target's own, or their mean

    def chosen(self, rule: str) -> Indices:
        """An index into `lams` for each target."""
        error, standard_error = (part[:, self.columns].T for part in self.scores)
        picks = np.array([choose(self.lams, *pair, rule) for pair in zip(error, standard_error, strict=True)])
        return np.resize(picks, self.scores.error.shape[1] - 1)

    def least_error(self) -> float:
        error = self.scores.error[:, self.columns]
        return float(np.maximum(error.min(axis=0), PERFECT * error[0]).sum())

    def clearly_beats(self, other: "Search") -> bool:
        return self.least_error() < (1 - CLEARLY) * other.least_error()

    def with_row_errors(self, scorer: Scorer) -> "Search":
        """With the standard errors that are reported, and that the one-standard-error rule uses."""
        stretches = [[fits.relaxed(self.blend) for fits in piece[1:]] for piece in self.pieces]
        return replace(self, scores=scorer.with_row_errors(self.scores, stretches))

    def fits(self, rowset: int, indices: Indices) -> Fits:
        """One row set's fit at one strength for each target."""
        if len(self.pieces) == 1:
            return self.pieces[0][rowset].relaxed(self.blend).pick(indices)
        start, parts, targets = 0, [], []
        for piece in self.pieces:
            local = indices - start
            start += (count := len(piece[rowset].gaps))
            if (inside := (local >= 0) & (local < count)).any():
                parts.append(piece[rowset].relaxed(self.blend).pick(np.where(inside, local, 0)))
                targets.append(inside)
        return joined(parts, axis=0).pick(np.argmax(targets, axis=0))


def search(solver: PathSolver, scorer: Scorer, grid: Grid, *, per_target: bool, relax: bool = False) -> Search:
    blends, columns = BLENDS if relax else BLENDS[:1], slice(-1) if per_target else slice(-1, None)
    stretches: list[tuple[Floats, Sequence[PathFits], list[Scores]]] = []
    more, upward = grid.lams, False
    while True:
        fits = solver.solve(more)
        scores = [scorer.scores(more, [each.relaxed(blend) for each in fits[1:]]) for blend in blends]
        stretches.insert(0 if upward else len(stretches), (more, fits, scores))
        lams, pieces = np.concatenate([s[0] for s in stretches]), [s[1] for s in stretches]
        searches = [
            Search(lams, pieces, blend, Scores(*np.concatenate([s[2][b] for s in stretches], axis=1)), columns)
            for b, blend in enumerate(blends)
        ]
        best = first_best(searches)
        picks, error = searches[best].chosen("min"), searches[best].scores.error[:, :-1]
        more, upward = grid.extension(lams[-1], upward=False), False
        level = len(more) and (error[-2] - error[-1] < grid.plateau * error[0]).all()
        if len(more) and (picks.max() < len(lams) - 1 or level):
            least = np.maximum(error.min(axis=0), PERFECT * error[0])
            level = error[-1] <= least + searches[best].scores.standard_error[-1, :-1]
            more = more if Headroom(solver).remains(lams[-1], pieces[-1][0], least, level) else more[:0]
        if not len(more) and picks.min() == 0:
            more, upward = grid.extension(lams[0], upward=True), True
        if not len(more):
            return searches[best]


def first_best(searches: Sequence[Search]) -> int:
    if len(searches) == 1:
        return 0
    errors = np.array([each.least_error() for each in searches])
    return int(np.argmax(errors <= errors.min() * (1 + TIED)))
