"""What proximal Newton asks of a loss ℓ(y, η).

Linear predictors η have the shape (..., outputs, rows), and y has one entry for each row. There is one output, or one
for each class.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, Self

import numpy as np

from shrinkage.arrays import Floats, Indices

# Exponents are held below this, so that even the squares of their powers are finite.
LARGEST_EXPONENT = 300.0


class Evaluation(NamedTuple):
    value: Floats  # (..., rows)
    gradient: Floats  # (..., outputs, rows), negated: the residual r
    # (..., rows): c, which bounds the conjugate near the residual. For 0 ≤ s ≤ 1, ℓ(η) + ℓ*(−s·r) + s·r·η ≤ (1 − s)²·c.
    conjugate: Floats | None


class Curvature(NamedTuple):
    """Each row's Hessian in η: diag(diagonal) − coupling·couplingᵀ."""

    diagonal: Floats
    coupling: Floats | None = None

    def times(self, moves: Floats) -> Floats:
        if self.coupling is None:
            return self.diagonal * moves
        return np.asarray(self.diagonal * moves - self.coupling * (self.coupling * moves).sum(axis=-2, keepdims=True))

    def own(self) -> Floats:
        """Each output's own second derivative."""
        return self.diagonal if self.coupling is None else np.maximum(self.diagonal - self.coupling**2, 0)


class Loss(ABC):
    link: ClassVar[str]  # "identity", "log" or "logit"

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    def outputs(self) -> int:
        return 1

    @property
    def unit(self) -> float:
        """A typical change in η."""
        return 1.0

    @property
    def largest_gradient(self) -> float:
        """Where η has the target's units: the bound on a row's gradient."""
        return np.inf

    @abstractmethod
    def evaluate(self, y: Floats, eta: Floats) -> Evaluation: ...

    @abstractmethod
    def curvature(self, y: Floats, eta: Floats) -> Curvature: ...

    @abstractmethod
    def mean(self, eta: Floats) -> Floats:
        """The prediction: the inverse of the link."""

    @abstractmethod
    def predictor(self, mean: Floats) -> Floats:
        """The link. It is not finite where no η gives that mean."""

    def sharpened(self) -> Self:
        """The same loss, with less of any curvature that it lacks and `curvature` adds to keep steps short."""
        return self

    def observed(self, y: Floats) -> Floats:
        """What `mean` predicts: (outputs, rows)."""
        return y[None]

    def require_valid(self, y: Floats, positions: Indices) -> None:  # noqa: B027  (most losses take any number)
        """Refuse targets outside the loss's range."""

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        return 2 * self.evaluate(y, eta).value
