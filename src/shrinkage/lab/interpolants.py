"""With more basis functions than points, many curves pass through the data, and the penalty picks one."""

from functools import partial

import numpy as np

import shrinkage as sh
from shrinkage.arrays import Floats
from shrinkage.display.plots import plot_curve
from shrinkage.display.sheet import Sheet
from shrinkage.lab.drawing import Outcome, cells, draw_target, legend_below, panels, weight_decay


def target(x: Floats) -> Floats:
    return np.asarray(np.sin(x) + 0.5 * np.cos(2 * x))


def run(*, samples: int, noise: float, order: int, strength: float, seed: int) -> Outcome:
    if samples > 2 * order:
        raise ValueError(f"Passing through {samples} points needs an --order of at least {(samples + 1) // 2}.")
    generator = np.random.default_rng(seed)
    x = 2 * np.pi * (np.arange(samples) + generator.uniform(0.2, 0.8, samples)) / samples
    y, grid = target(x) + noise * generator.standard_normal(samples), np.linspace(0, 2 * np.pi, 1000)
    basis = sh.Trigonometric(order)
    X, test = basis.fit_transform(x[:, None]), basis.transform(grid[:, None])

    growing = 2.0**basis.orders_
    anywhere = generator.standard_normal(2 * order) / order**0.5
    least = partial(sh.LeastSquares, fit_intercept=False, standardize=False)
    models = {
        "an arbitrary interpolant": least(shrink_toward=anywhere),
        "least norm, Σ w²": least(),
        "least weighted norm, Σ 2ʲw²": least(penalty_weights=growing),
    }
    ridges = [
        (f"penalty Σ 2ʲw², lam = {lam:g}", weight_decay(lam=lam, penalty_weights=growing))
        for lam in (0, strength / 10, strength)
    ]

    title = f"{samples} points, {2 * order} trigonometric features"
    figure, axes = panels(title, 2, 3, sharex=True, sharey=True)
    numbers = {}
    for ax, (name, model) in zip(axes, [*models.items(), *ridges], strict=True):
        curve, squares = model.fit(X, y).predict(test), model.coef_**2
        errors = np.mean((model.predict(X) - y) ** 2), np.mean((curve - target(grid)) ** 2) + noise**2
        numbers[name] = (*errors, squares.sum(), growing @ squares)
        plot_curve(grid, curve, points=(x, y), ax=ax).set_title(name)
        draw_target(ax, grid, target(grid), room=1.2 + 2 * noise)
        ax.label_outer()
    legend_below(figure, axes[0])
    header = ["fit", "training error", "true error", "Σ w²", "Σ 2ʲw²"]
    return Outcome(figure, Sheet(title, (), header, [cells(*row) for row in numbers.items()]), numbers)
