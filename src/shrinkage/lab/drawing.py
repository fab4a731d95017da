"""What the experiments share: their result, their usual model, and the look of their figures."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shrinkage.arrays import Floats
from shrinkage.display.sheet import Sheet, number
from shrinkage.models.ridge import Ridge

PANEL = (4.2, 3.5)  # inches: at this size Matplotlib's default type is legible on a slide
DOTS_PER_INCH = 150
GRID = np.linspace(-1, 1, 801)
LAMBDA_NOTE = "λ is lam times the number of points, and the constant is penalized too."


@dataclass(frozen=True)
class Outcome:
    figure: Figure
    sheet: Sheet
    numbers: dict[str, Any]  # what the sheet shows, unrounded

    def save(self, path: Path) -> None:
        self.figure.savefig(path, dpi=DOTS_PER_INCH)


def weight_decay(**strength: Any) -> Ridge:
    """Ridge as the textbooks have it: every weight is penalized, the constant's too, and nothing is standardized."""
    return Ridge(fit_intercept=False, standardize=False, **strength)


def panels(title: str, rows: int, columns: int, *, widen: float = 1, **sharing: Any) -> tuple[Figure, list[Axes]]:
    """A titled figure that pyplot does not hold on to, and its axes row by row."""
    figure = Figure(figsize=(PANEL[0] * widen * columns, PANEL[1] * rows + 0.4), layout="constrained")
    figure.suptitle(title, fontsize=13, fontweight="bold", parse_math=False)
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def draw_target(ax: Axes, grid: Floats, truth: Floats, *, room: float) -> None:
    """The target, with `room` above and below it: extreme fits leave the frame and do not flatten the picture."""
    ax.plot(grid, truth, color="black", linestyle="--", linewidth=1.2, label="target")
    ax.set(xlabel="x", ylabel="y", xlim=(grid[0], grid[-1]), ylim=(truth.min() - room, truth.max() + room))


def legend_below(figure: Figure, ax: Axes) -> None:
    """One legend for panels that are drawn alike."""
    handles, labels = ax.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)


def cells(name: str, values: Iterable[Any], digits: int = 3) -> list[str]:
    """A row of a sheet."""
    return [name, *(number(value, digits) for value in values)]
