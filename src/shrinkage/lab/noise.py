"""Noise, and the part of a target that the model cannot express, both raise the best λ.

Targets are random sums of Legendre polynomials with mean square 1. Those are orthogonal, so the true error of
weights w for a target a is Σ (w_q − a_q)² / (2q + 1), with no test rows.
"""

import numpy as np

import shrinkage as sh
from shrinkage.arrays import Floats
from shrinkage.display.sheet import Sheet
from shrinkage.lab.drawing import LAMBDA_NOTE, Outcome, cells, panels, weight_decay

REPEATS = 2000
TARGETS = 4  # of each kind, on every draw of x: they share its factorization
ROUGHEST = 100
STEPS = 40
LISTED = np.array([2, 5, 10, 20, 40]) - 1  # the steps at λ = 0.1, 0.25, 0.5, 1 and 2


def expected_errors(
    kinds: list[tuple[int, float]], decays: Floats, samples: int, order: int, seed: int
) -> tuple[Floats, Floats]:
    """Means and standard errors, (kinds, decays), for targets of each (order, noise variance)."""
    generator, orders = np.random.default_rng(seed), np.arange(ROUGHEST + 1)
    squares = 1 / (2 * orders + 1)
    target_orders, variances = np.repeat(kinds, TARGETS, axis=0).T
    present = orders <= target_orders[:, None]
    scales = present / np.sqrt(present @ squares)[:, None]
    basis, model = sh.Legendre(ROUGHEST, constant=True, domain=(-1, 1)).fit([[0]]), weight_decay()
    errors = []
    for xs in np.array_split(generator.uniform(-1, 1, (REPEATS, samples)), 40):
        for X in basis.transform(xs.reshape(-1, 1)).reshape(len(xs), samples, -1):
            truth = scales * generator.standard_normal(scales.shape)
            Y = X @ truth.T + np.sqrt(variances) * generator.standard_normal((samples, len(truth)))
            coefs = model.path(X[:, : order + 1], Y, decays / samples).coefs  # decay × target × column
            beyond = truth[:, order + 1 :] ** 2 @ squares[order + 1 :]
            error = (coefs - truth[:, : order + 1]) ** 2 @ squares[: order + 1] + beyond + variances
            errors.append(error.T.reshape(len(kinds), TARGETS, -1).mean(axis=1))
    return np.mean(errors, axis=0), np.std(errors, axis=0, ddof=1) / REPEATS**0.5


def run(*, samples: int, noise: float, order: int, strength: float, seed: int) -> Outcome:
    kinds = [(order, noise**2), (order, noise**2 / 2), (order, 0.0), (2 * order, 0.0), (ROUGHEST, 0.0)]
    decays = strength * np.arange(1, STEPS + 1) / STEPS
    error, standard_error = expected_errors(kinds, decays, samples, order, seed)

    title = f"Noise calls for regularization: order {order} on {samples} points"
    figure, (left, right) = panels(title, 1, 2, widen=1.2, sharey=True)
    left.set(title=f"stochastic noise (target order {order})", ylabel="expected true error")
    right.set(title="deterministic noise (σ² = 0)")
    for ax, members in (left, (0, 1, 2)), (right, (4, 3, 2)):
        for colour, k in zip(("C3", "C1", "C0"), members, strict=True):
            label = f"σ² = {kinds[k][1]:.3g}" if ax is left else f"target order {kinds[k][0]}"
            ax.plot(decays, error[k], color=colour, linewidth=2)
            ax.plot(decays[error[k].argmin()], error[k].min(), "o", color=colour)
            ax.annotate(label, (decays[-1], error[k, -1]), (0, 7), textcoords="offset points", ha="right", color=colour)
        ax.set(xlabel="λ (a dot marks the best)", xlim=(0, 1.02 * strength), ylim=(0, None))

    header = ["target order, σ²", *(f"λ = {decay:g}" for decay in decays[LISTED]), "best λ", "± at most"]
    rows = [
        cells(f"{q}, {variance:.3g}", [*curve[LISTED], decays[curve.argmin()], spread[LISTED].max()])
        for (q, variance), curve, spread in zip(kinds, error, standard_error, strict=True)
    ]
    notes = [f"Expected error, σ² included, over {REPEATS:,} data sets; ± is one standard error.", LAMBDA_NOTE]
    numbers = {"error": error[:, LISTED], "standard error": standard_error[:, LISTED]}
    return Outcome(figure, Sheet(title, (), header, rows, notes), numbers)
