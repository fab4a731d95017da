"""sin(πx) from two points: a line has less bias than a constant but loses on variance, until its weights decay."""

import numpy as np
from sklearn.pipeline import make_pipeline

import shrinkage as sh
from shrinkage.display.sheet import Sheet
from shrinkage.lab.bias_variance import bias_variance
from shrinkage.lab.drawing import LAMBDA_NOTE, Outcome, cells, legend_below, panels, weight_decay

# Data sets. Larger ones are slower to fit and vary less, so fewer are drawn.
MOST_REPEATS, FEWEST_REPEATS = 10_000, 1000


def run(*, samples: int, noise: float, strength: float, seed: int) -> Outcome:
    choices = {"constant": (0, 0.0), "line": (1, 0.0), f"line with weight decay, λ = {strength:g}": (1, strength)}
    title = f"Learning sin(πx) from {samples} points"
    figure, axes = panels(title, 2, 3, sharex=True, sharey=True)
    results, repeats = {}, max(FEWEST_REPEATS, 2 * MOST_REPEATS // samples)
    for above, below, (name, (order, decay)) in zip(axes[:3], axes[3:], choices.items(), strict=True):
        model = make_pipeline(sh.Legendre(order, constant=True, domain=(-1, 1)), weight_decay(lam=decay / samples))
        results[name] = result = bias_variance(
            model, lambda x: np.sin(np.pi * x), samples=samples, noise=noise, repeats=repeats, random_state=seed
        )
        above.plot(result.X, result.fits.T, color="C0", alpha=0.35, linewidth=0.8)
        above.plot(result.X, result.truth, color="black", linestyle="--", linewidth=1.2)
        above.set(title=f"{name}: {len(result.fits)} fits", ylabel="y")
        result.plot(below, legend=False)
    for ax in axes:
        ax.set_xticks(np.linspace(-1, 1, 5))
        ax.label_outer()
    legend_below(figure, axes[-1])

    header = ["model", "bias", "±", "variance", "±", "expected error", "±", "deterministic noise"]
    rows = [
        cells(name, [r.bias, r.bias_se, r.variance, r.variance_se, r.error, r.error_se, r.deterministic_noise])
        for name, r in results.items()
    ]
    notes = [f"{repeats:,} data sets; ± is one standard error. {LAMBDA_NOTE}"]
    return Outcome(figure, Sheet(title, (), header, rows, notes), results)
