"""What proximal Newton asks of a penalty: its value, its dual norms, its share of the gap, and a step on a Hessian.

`Terms` holds the weights. A norm says how they combine: one coefficient at a time, or in groups.
"""

from typing import TypeAlias

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.penalties.groups import Groups, in_units
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.l1.exact import solve_each
from shrinkage.solvers.newton.certificate import certify

Triple: TypeAlias = tuple[Floats, Floats, Floats]

# A step's own gap and KKT violation are this share of the fit's violation, which is taken to be within these limits.
INNER_SHARE, LEAST_VIOLATION, GREATEST_VIOLATION = 0.1, 1e-14, 0.01


class L1Norm:
    """The elastic net. Coefficients are (outputs, d + 1), or one row for each fit once they are `flat`."""

    def flat(self, places: Indices, outputs: int) -> "L1Norm":
        return self

    def at(self, places: Indices) -> "L1Norm":
        return self

    def whole(self, some: Mask) -> Mask:
        """These coefficients, and those that enter with them."""
        return some

    def for_screening(self, terms: Terms, gradients: Floats) -> Floats:
        """Gradients whose `Terms.dual_norms` are this norm's."""
        return gradients

    def value(self, terms: Terms, v: Floats) -> Floats:
        return terms.value(v)

    def certify(self, v: Floats, sums: Triple, lams: Floats, terms: Terms, units: Triple) -> tuple[Floats, Floats]:
        """Gaps and KKT violations. `units` are the lengths, null losses and scales that `certificate.py` takes."""
        return certify(v, sums, lams, (*terms,), *units)

    def solve(
        self, gram: Floats, xys: Floats, norm: float, terms: Terms, lams: Floats, starts: Floats, violations: Floats
    ) -> Floats:
        """The minimizers of quadratic models that share a Hessian, for fits with these KKT violations."""
        return solve_each(gram, xys, norm, terms, lams, starts[0])


class GroupNorm(L1Norm):
    def __init__(self, groups: Groups) -> None:
        self._groups = groups

    def flat(self, places: Indices, outputs: int) -> "GroupNorm":
        return GroupNorm(self._groups.at(places).flattened(outputs))

    def at(self, places: Indices) -> "GroupNorm":
        return GroupNorm(self._groups.at(places))

    def whole(self, some: Mask) -> Mask:
        return self._groups.whole(some)

    def for_screening(self, terms: Terms, gradients: Floats) -> Floats:
        return np.broadcast_to(self._groups.dual_norms(terms, gradients), gradients.shape)

    def value(self, terms: Terms, v: Floats) -> Floats:
        return self._groups.value(terms, v)

    def certify(self, v: Floats, sums: Triple, lams: Floats, terms: Terms, units: Triple) -> tuple[Floats, Floats]:
        """A tangent lies below the penalty, so its dual value bounds this objective too. The best is along the
        gradient. The KKT conditions are those of the tangent along v."""
        groups, gradients = self._groups, in_units(terms, sums[1])
        below = groups.tangent(terms, gradients)
        gaps = super().certify(v, sums, lams, below, units)[0]
        gaps += lams * np.maximum(self.value(terms, v) - below.value(v), 0) / units[1]
        touching = groups.tangent(terms, np.where(groups.whole(v != 0), terms.l1 * v, gradients))
        return gaps, super().certify(v, sums, lams, touching, units)[1]

    def solve(
        self, gram: Floats, xys: Floats, norm: float, terms: Terms, lams: Floats, starts: Floats, violations: Floats
    ) -> Floats:
        from shrinkage.solvers.group.quadratic import Accuracy, GroupQuadratic  # Plain fits never need it.

        aims, shares = np.empty(xys.shape), INNER_SHARE * violations.clip(LEAST_VIOLATION, GREATEST_VIOLATION)
        kinds = {
            positive: GroupQuadratic(gram, terms if positive else terms.unpenalized(), self._groups)
            for positive in set((lams > 0).tolist())
        }
        for k, (lam, share) in enumerate(zip(lams.tolist(), shares.tolist(), strict=True)):
            together = k > 0 and np.array_equal(starts[k], starts[k - 1])  # as in a window's first round
            accuracy, start = Accuracy(share * norm**2 / 2, share * norm), aims[k - 1] if together else starts[k]
            squares = norm**2 + max(float(starts[k] @ (2 * xys[k] - gram @ starts[k])), 0.0)
            aims[k] = kinds[lam > 0].solve(xys[k, None], squares, np.full(2, lam), start[None, None], accuracy)[0][0, 0]
        return aims


def norm_of(groups: Groups | None) -> L1Norm:
    """For the columns' groups, and an intercept after them."""
    if groups is None:
        return L1Norm()
    return GroupNorm(Groups(np.append(groups.numbers, len(groups.sizes)), across=groups.across))
