"""One row set under the group penalty, for one target or for all together, with its warm start."""

from dataclasses import replace

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.rowset import RowSet
from shrinkage.penalties.elastic_net import Penalty
from shrinkage.penalties.groups import Groups
from shrinkage.solvers.fits import Fits
from shrinkage.solvers.group.quadratic import Accuracy, GroupQuadratic, inverse_root
from shrinkage.solvers.plan import FOLD_SLACK

# The latest solutions that predict the next.
REMEMBERED = 3
# Descent aims at this share of `tol`, which leaves room for what rounding could hide.
MARGIN = 0.9
# With fewer numbers in a wide working set, `FOLD_SLACK` would save too little time to matter.
WORTH_SLACK = 100_000


class GroupProblem:
    def __init__(
        self,
        rowset: RowSet,
        targets: slice,
        penalty: Penalty,
        groups: Groups,
        tol: float,
        *,
        refit: bool = False,
        fold: bool = False,
    ) -> None:
        self.rowset, self.targets, self.groups, self.refit = rowset, targets, groups, refit
        self.terms, d = penalty.terms(rowset, targets.start), len(rowset.norms)
        self.yy = float(rowset.moments.squares[d:][targets].sum())
        self._null = float(rowset.null_squares[targets].sum())
        self.accuracy = Accuracy(MARGIN * tol * self._null / 2, (tol * self._null) ** 0.5)
        self._share = FOLD_SLACK * tol * fold
        self.lams, self.recent = np.full(1, np.inf), np.zeros((1, targets.stop - targets.start, d))
        self.xy = self.gradient = np.empty(0)  # (targets, d), where working sets need them: at zero, and of the latest

    def solve(
        self, matrix: Floats, zs: Floats, columns: Indices, lams: Floats, *, by_rows: bool = False
    ) -> tuple[Floats, Floats]:
        """Solutions and their relative gaps on some whole groups, from their Gram matrix or else from Aᵀ."""
        noise = self.rowset.noise[columns] if by_rows else None
        quadratic = GroupQuadratic(matrix, self.terms.at(columns), self.groups.at(columns), noise)
        if quadratic.trusted:
            known, wide = self.recent[..., columns], by_rows and len(matrix) > matrix.shape[1]
            accuracy = self.accuracy._replace(share=self._share * (wide and matrix.size > WORTH_SLACK))
            values, gaps = quadratic.solve(zs, self.yy, np.concatenate([self.lams, lams]), known, accuracy)
            if by_rows or gaps.max() <= self.accuracy.gap / MARGIN:
                return values, gaps * (2 / self._null)
        # Cross-products have lost digits, which a factor of the rows keeps.
        everything = np.array_equal(columns, np.arange(len(self.terms.l1)))
        factor = np.ascontiguousarray(self.rowset.factor(None if everything else columns).T)
        return self.solve(factor[: len(columns)], factor[len(columns) :][self.targets], columns, lams, by_rows=True)

    def accept(self, gram: Floats, xy: Floats, columns: Indices, lams: Floats, values: Floats, gaps: Floats) -> Fits:
        """Record solutions as final. Only refits read the cross-products."""
        latest = np.zeros((min(len(lams), REMEMBERED), *self.recent.shape[1:]))
        latest[..., columns] = values[-REMEMBERED:]
        kept = slice(-REMEMBERED if self.lams[0] < np.inf else -len(latest), None)
        self.lams, self.recent = np.concatenate([self.lams, lams])[kept], np.concatenate([self.recent, latest])[kept]
        gaps = np.repeat(gaps[:, None], len(xy), axis=1)
        fits = Fits.through_means(self.rowset, columns, values, gaps, self.targets)
        refits = replace(fits, values=self._refits(gram, xy, columns, values)) if self.refit else None
        return replace(fits, refits=refits).compact()

    def _refits(self, gram: Floats, xy: Floats, columns: Indices, values: Floats) -> Floats:
        """For the relaxed lasso: least squares on the groups that each solution uses."""
        terms, refits = self.terms.at(columns), np.zeros(values.shape)
        used = (self.groups.at(columns).whole(values != 0)[:, 0] | terms.free) & terms.movable
        for k, some in enumerate(used):
            if k and (some == used[k - 1]).all():
                refits[k] = refits[k - 1]
                continue
            active = np.flatnonzero(some)
            root = inverse_root(gram[np.ix_(active, active)])
            refits[k][:, active] = xy[:, active] @ root.T @ root
        return refits
