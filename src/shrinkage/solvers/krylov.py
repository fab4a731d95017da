"""Ridge and least squares where AᵀA and AAᵀ are too costly to factor: sparse or out-of-memory wide data.

Once the columns are scaled so that the penalty is the identity, every strength shifts the same matrix, so one
Lanczos recurrence drives conjugate gradients for all of them. Each step is one pass over the data. Started from zero,
the iterates stay in the row space, which makes lam = 0 the solution of least norm.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.linalg import norm

from shrinkage.arrays import Floats, Mask
from shrinkage.designs.block import Block
from shrinkage.designs.dense import MOVE
from shrinkage.designs.sample import TAME_OFFSET, Sample, Selection, prepare
from shrinkage.designs.source import Source, add
from shrinkage.display.progress import task
from shrinkage.native import dot, kernel
from shrinkage.solvers.fits import Fits, joined
from shrinkage.solvers.penalty import Penalty
from shrinkage.threads import checkpoint, parallel_map

# The residual of the normal equations, relative to their right side, at which a strength is done.
CONVERGED = 1e-10
MOST_STEPS = 20_000
# A single strength allows scaling to a unit diagonal. On wide data that leaves the row space, and pays only where the
# penalty has this share of a typical column's curvature.
FIRM = 0.01
# Iteration is tried in place of a factor that takes as long as this many steps, if the penalty has this share of
# every column's curvature. A step's fixed cost is that of moving so many numbers.
FEW_STEPS, LEAST_SHARE, STEP_OVERHEAD = 80, 1e-6, 100_000
# A spectrum, which serves all strengths, takes as long as this many Cholesky factors.
SPECTRUM = 6
# The largest dense factorization worth making of sparse or out-of-memory data, for each use.
LARGEST_FOR_LEAVE_ONE_OUT = 5000
LARGEST_SPARSE = 2000
LARGEST_OUT_OF_MEMORY = 8000


def needs_iteration(source: Source, *, leave_one_out: bool) -> bool:
    shape = source.shape
    if source.block is None:
        return shape.columns > LARGEST_OUT_OF_MEMORY
    largest = LARGEST_FOR_LEAVE_ONE_OUT if leave_one_out else LARGEST_SPARSE
    return shape.sparse and min(shape.rows, shape.columns) > largest


def steps_worth_trying(source: Source, strengths: int = 1) -> int:
    """The steps that take as long as factoring sparse data, or 0 if so few would seldom do."""
    if not source.shape.sparse or source.block is None:
        return 0
    shape, entries = source.shape, source.block.X.nnz
    short, long = sorted((shape.rows, shape.columns))
    factoring = (short**3 / 3 + 30 * MOVE * short**2) * (SPECTRUM if strengths > 1 else 1) + MOVE * entries**2 / long
    factoring += (shape.rows == short) * 60 * MOVE * short**2  # Products of rows take more passes to centre.
    step = MOVE * (STEP_OVERHEAD + 2 * entries + 8 * (short + long) + strengths * shape.columns / 2) * shape.targets
    return min(int(factoring / step), MOST_STEPS) if factoring >= FEW_STEPS * step else 0


def iterate_briefly(samples: Sequence[Sample], penalty: Penalty, lams: Floats) -> list[Fits] | None:
    """Fits that are as accurate as a factor's, if they take less time.

    The error is at most the residual over the penalty's least share of a column's curvature.
    """
    if not samples or penalty.matrix is not None or not (steps := steps_worth_trying(samples[0].source, len(lams))):
        return None
    prepare(samples, cross=False)
    share = 1.0
    for sample in samples:
        terms = penalty.terms(sample)
        pressure, squares = lams[-1] * terms.l2[terms.movable], sample.norms[terms.movable] ** 2
        share = (pressure / (pressure + squares)).min(initial=share)
    if not share >= LEAST_SHARE or any(sample.largest_offset > TAME_OFFSET for sample in samples):
        return None
    fits: list[Fits] = []
    for some in samples[:2], samples[2:]:  # The first few show whether the others are worth a try.
        solver = KrylovSolver(some, penalty, CONVERGED * share, steps)
        fits += solver.solve(lams) if some else []
        if not solver.converged:
            return None
    return fits


class KrylovSolver:
    def __init__(
        self, samples: Sequence[Sample], penalty: Penalty, residual: float = CONVERGED, steps: int = MOST_STEPS
    ) -> None:
        self.samples, self.penalty, self._residual, self._steps = samples, penalty, residual, steps
        self.converged = True
        prepare(samples, cross=False)

    def solve(self, lams: Floats) -> list[Fits]:
        targets = range(self.samples[0].source.shape.targets)
        with task("Fitting the folds", len(self.samples)) as advance:

            def of_sample(sample: Sample) -> Fits:
                fits = joined([self._solve(sample, target, lams) for target in targets], axis=1)
                advance(1)
                return fits

            return parallel_map(of_sample, self.samples, np.inf)

    def _solve(self, sample: Sample, target: int, lams: Floats) -> Fits:
        terms, d = self.penalty.terms(sample), len(sample.norms)
        held = terms.movable & (terms.l2 > 0)
        free, scales = np.flatnonzero(terms.movable & ~held), np.zeros(d)
        # In units of the largest variance or the least strength, so that no square leaves the range of numbers.
        unit = (sample.norms[held] ** 2 / terms.l2[held]).max(initial=lams[-1]) or 1.0
        scales[held], shifts, ridge = (unit * terms.l2[held]) ** -0.5, lams / unit, np.zeros(d)
        if len(lams) == 1 and lams[0] > 0 and held.any():
            curvatures = sample.norms[held] ** 2 + lams[0] * terms.l2[held]
            shares = lams[0] * terms.l2[held] / curvatures
            if np.median(shares) > FIRM or sample.moments.rows > 2 * d:
                scales[held], shifts, ridge[held] = curvatures**-0.5, np.zeros(1), shares

        def correlate(coefs: Floats | None) -> Floats:
            """AᵀA·coefs for each row of `coefs`, or Aᵀz."""
            fixed = sample.selection, sample.moments.centre, sample.centre_for_products, target
            return sample.source.reduce(partial(_normal_product, *fixed, coefs), add)

        # Free columns are eliminated: regression on them is `inverse @ their products`.
        units = np.zeros((len(free), d))
        units[np.arange(len(free)), free] = 1 / sample.norms[free]
        overlap = correlate(units) if len(free) else units
        inverse = np.linalg.pinv(overlap @ units.T, hermitian=True, rtol=1e-13)

        def reduced(products: Floats) -> Floats:
            return (products - (inverse @ (units @ products)) @ overlap if len(free) else products) * scales

        xy = correlate(None)[0]
        basis = reduced(xy)
        first = float(norm(basis, check_finite=False))
        solutions, directions = np.zeros((len(lams), d)), np.tile(basis, (len(lams), 1))
        state = np.outer([first, 1, 0], np.ones(len(lams)))
        residuals = state[0]
        basis, earlier, coupling = basis / (first or 1), np.zeros(d), 0.0
        for _ in range(self._steps):
            going = np.abs(residuals) > self._residual * first
            if not going.any():
                break
            checkpoint()
            image = reduced(correlate((basis * scales)[None])[0])
            coupling = _step(image, ridge, coupling, earlier, basis, shifts, going, state, solutions, directions)
            earlier, basis = basis, image
        else:
            self.converged = False

        solutions *= scales
        solutions += (units @ xy - solutions @ overlap.T) @ inverse @ units
        # A residual e bounds the gap by ‖e‖²/2 over the least penalty. With none there is no bound: e is reported.
        least = ridge[held].min(keepdims=True) if ridge.any() else shifts
        gaps = np.where(least > 0, residuals**2 / np.where(least > 0, least, 1) / sample.null_squares[target], np.inf)
        gaps = np.minimum(gaps, np.abs(residuals) / (first or 1))
        return Fits(np.arange(d), solutions[:, None], gaps[:, None])


def _normal_product(
    rows: Selection,
    centre: Floats,
    product_centre: Floats | None,
    target: int,
    coefs: Floats | None,
    block: Block,
) -> Floats:
    weights = rows.weights(block)
    if coefs is None:
        return block.correlate(block.targets(slice(None), centre)[None, :, target] * weights, product_centre)
    return block.normal_product(weights, centre, product_centre, coefs)


@kernel
def _step(
    image: Floats,
    ridge: Floats,
    coupling: float,
    earlier: Floats,
    basis: Floats,
    shifts: Floats,
    going: Mask,
    state: Floats,
    solutions: Floats,
    directions: Floats,
) -> float:
    """Turn the `image` of `basis` into the next basis vector, advance the strengths, and return the new coupling."""
    d, residuals, pivots, carried = len(basis), state[0], state[1], state[2]
    for j in range(d):
        image[j] += ridge[j] * basis[j]
    diagonal = dot(image, basis, d)
    for j in range(d):
        image[j] -= diagonal * basis[j] + coupling * earlier[j]
    coupling = np.sqrt(dot(image, image, d))
    inverse = 1 / coupling if coupling else 0.0
    for j in range(d):
        image[j] *= inverse
    for k in range(len(going)):
        if going[k]:
            pivots[k] = step = 1 / (diagonal + shifts[k] - carried[k] / pivots[k])
            residuals[k] = residual = -residuals[k] * coupling * step
            carried[k] = kept = (coupling * step) ** 2
            solution, direction = solutions[k], directions[k]
            for j in range(d):
                solution[j] += step * direction[j]
                direction[j] = residual * image[j] + kept * direction[j]
    return float(coupling)
