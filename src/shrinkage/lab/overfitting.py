"""A little weight decay stops a polynomial from overfitting the noise, and too much underfits."""

import numpy as np
from sklearn.preprocessing import PolynomialFeatures

from shrinkage.arrays import Floats
from shrinkage.display.plots import plot_curve
from shrinkage.display.sheet import Sheet, number
from shrinkage.lab.drawing import GRID, LAMBDA_NOTE, Outcome, cells, draw_target, legend_below, panels, weight_decay

DECAYS = np.array([0, 1e-4, 1e-2, 1])
REPEATS = 500


def target(x: Floats) -> Floats:
    return np.asarray(np.sin(np.pi * x))


def run(*, samples: int, noise: float, order: int, strength: float, seed: int) -> Outcome:
    generator, decays = np.random.default_rng(seed), strength * DECAYS
    basis = PolynomialFeatures(order)
    test = basis.fit_transform(GRID[:, None])
    xs = generator.uniform(-1, 1, (REPEATS, samples))
    ys = target(xs) + noise * generator.standard_normal(xs.shape)
    coefs = np.array(  # data set × λ × column
        [
            weight_decay().path(basis.transform(x[:, None]), y, decays / samples).coefs
            for x, y in zip(xs, ys, strict=True)
        ]
    )
    curves = coefs @ test.T
    true = np.mean((curves - target(GRID)) ** 2, axis=2) + noise**2
    typical = np.median(true, axis=0)
    # The data set whose errors are nearest to the medians is drawn, so that the picture is typical.
    ranks = true.argsort(axis=0).argsort(axis=0)
    shown = np.abs(ranks - REPEATS / 2).max(axis=1).argmin()
    x, y = xs[shown], ys[shown]
    training = np.mean((coefs[shown] @ basis.transform(x[:, None]).T - y) ** 2, axis=1)

    title = f"A polynomial of order {order} on {samples} noisy points"
    figure, axes = panels(title, 1, len(decays), widen=0.75, sharey=True)
    for ax, decay, curve, error in zip(axes, decays, curves[shown], true[shown], strict=True):
        plot_curve(GRID, curve, points=(x, y), ax=ax).set_title(f"λ = {decay:g}\ntrue error {number(error, 3)}")
        draw_target(ax, GRID, target(GRID), room=1 + 2 * noise)
        ax.label_outer()
    legend_below(figure, axes[0])
    numbers = {"training error": training, "true error": true[shown], "median true error": typical}
    rows = [cells(f"{decay:g}", row) for decay, *row in zip(decays, *numbers.values(), strict=True)]
    notes = [f"The median is over {REPEATS} data sets, and the most typical one is drawn.", LAMBDA_NOTE]
    return Outcome(figure, Sheet(title, (), ["λ", *numbers], rows, notes), numbers)
