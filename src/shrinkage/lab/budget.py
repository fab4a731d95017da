"""The soft order constraint Σ w² ≤ C, beside the hard one that sets high orders to zero."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle

import shrinkage as sh
from shrinkage.arrays import Floats
from shrinkage.display.sheet import Sheet, number
from shrinkage.lab.drawing import GRID, Outcome, cells, draw_target, panels, weight_decay

HARD_ORDER = 2
LAMS = np.geomspace(10, 1e-5, 120)


def target(x: Floats) -> Floats:
    return np.asarray(np.sin(3 * x) + x**2)


def run(*, samples: int, noise: float, order: int, strength: float | None, seed: int) -> Outcome:
    generator = np.random.default_rng(seed)
    x = generator.uniform(-1, 1, samples)
    y = target(x) + noise * generator.standard_normal(samples)
    basis = sh.Legendre(order, constant=True, domain=(-1, 1))
    X, test = basis.fit_transform(x[:, None]), basis.transform(GRID[:, None])

    def errors(coefs: Floats) -> tuple[Floats, Floats]:
        true = np.mean((coefs @ test.T - target(GRID)) ** 2, axis=-1) + noise**2
        return np.mean((coefs @ X.T - y) ** 2, axis=-1), true

    path = weight_decay().path(X, y, LAMS)
    training, true = errors(path.coefs)
    soft = (weight_decay(budget=path.budgets[true.argmin()]) if strength is None else weight_decay(lam=strength)).fit(
        X, y
    )
    hard = weight_decay(lam=0, penalty_weights=np.where(basis.orders_ > HARD_ORDER, np.inf, 1)).fit(X, y)
    fits = {
        f"order {order}, no constraint": weight_decay(lam=0).fit(X, y),
        f"hard: order {HARD_ORDER}": hard,
        f"soft: C = {number(soft.budget_, 3)}": soft,
    }

    title = "The soft order constraint: Σ w² ≤ C"
    figure, (geometry, multiplier, curves, picture) = panels(title, 2, 2, widen=1.2)
    cosine = _draw_geometry(geometry, np.column_stack([x + 0.5, x**2]), y)
    multiplier.loglog(LAMS, path.budgets, linewidth=2)
    multiplier.plot(soft.lam_, soft.budget_, "o", color="C2")
    multiplier.set(title="each budget has its lam", xlabel="lam", ylabel="budget C")
    curves.loglog(path.budgets, training, linewidth=2, label="training error")
    curves.loglog(path.budgets, true, linewidth=2, color="C3", label="true error")
    curves.axvline(soft.budget_, color="C2", linestyle=":", label="the soft fit's budget")
    curves.set(title=f"errors at order {order}", xlabel="budget C", ylabel="mean squared error")
    curves.legend(fontsize="small")
    for (name, model), colour in zip(fits.items(), ("0.7", "C1", "C2"), strict=True):
        picture.plot(GRID, model.predict(test), color=colour, linewidth=2, label=name)
    picture.scatter(x, y, s=20, color="0.2", zorder=3)
    draw_target(picture, GRID, target(GRID), room=1.2 + noise)
    picture.set_title(f"hard and soft constraints inside order {order}")
    picture.legend(fontsize="small", loc="lower right")

    numbers = {name: (m.coef_ @ m.coef_, m.lam_, *errors(m.coef_)) for name, m in fits.items()}
    facts = [("cosine between the gradient and w, on the ball", number(cosine, 6))]
    header = ["fit", "Σ w²", "lam", "training error", "true error"]
    notes = ["The soft fit has the budget of least true error; --strength sets its lam instead."] * (strength is None)
    sheet = Sheet(title, facts, header, [cells(*row) for row in numbers.items()], notes)
    return Outcome(figure, sheet, numbers | {"cosine": cosine})


def _draw_geometry(ax: Axes, X: Floats, y: Floats) -> float:
    """A problem with two weights. Returns the cosine between the error's gradient and the solution."""
    free = weight_decay(lam=0).fit(X, y).coef_
    radius = 0.5 * float(np.linalg.norm(free))
    w = weight_decay(budget=radius**2).fit(X, y).coef_
    gram = X.T @ X / len(y)
    gradient = gram @ w - X.T @ y / len(y)

    first, second = np.meshgrid(*(np.linspace(-2.2, 2.2, 200) * radius + centre / 2 for centre in free))
    apart = np.stack([first, second], axis=-1) - free
    touching = (w - free) @ gram @ (w - free)
    excess = np.einsum("abi,ij,abj->ab", apart, gram, apart)
    levels = touching * np.array([0.1, 0.4, 1, 2, 3.5])
    ax.contour(first, second, excess, levels, colors="C0", linewidths=[0.6, 0.6, 1.8, 0.6, 0.6])
    ax.add_patch(Circle((0, 0), radius, facecolor="C2", edgecolor="C2", alpha=0.25, label="Σ w² ≤ C"))
    for direction, colour, label in (w, "C2", "normal, along w"), (gradient, "C3", "error's gradient"):
        step = 0.7 * radius * direction / np.linalg.norm(direction)
        ax.annotate(
            "", tuple(w + step), tuple(w), arrowprops={"arrowstyle": "-|>", "color": colour, "lw": 2, "shrinkA": 0}
        )
        ax.plot([], [], color=colour, linewidth=2, label=label)
    ax.plot(*free, "x", color="C0", label="least squares")
    ax.plot(*w, "o", color="black", label="solution", zorder=4)
    ax.set(title="error contours for two weights", xlabel="w₁", ylabel="w₂")
    ax.set_aspect("equal", anchor="W")
    ax.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, handlelength=1)
    return float(gradient @ w / np.linalg.norm(gradient) / np.linalg.norm(w))
