"""The page's plots, as SVG images that carry their own data."""

import base64
import io
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage.display.effect_plots import round_values
from shrinkage.display.plots import plot_path
from shrinkage.ensembles.base import Ensemble
from shrinkage.models.results import CrossValidation
from shrinkage.report.diagnostics import Diagnostics
from shrinkage.report.wording import Scale

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INCHES = 4.8, 3.5  # Two fit side by side on a desktop, and one stays legible on a phone.
DOTS_PER_INCH = 200  # of clouds of points and lines, which are drawn as pixels to keep the page small
MOST_PATH_COLUMNS = 100_000  # The path is spread out in memory to be drawn.
INK, ACCENT = "#39424e", "#1f6fb2"
_KNOBS = {"lam": "penalty (lam)", "size": "number of terms"}
_STYLE = {
    "svg.fonttype": "none",  # The browser draws the text, in any script.
    "svg.hashsalt": "shrinkage",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa3ad",
    "legend.framealpha": 0.85,
    "legend.edgecolor": "white",
    "legend.fontsize": 9,
    **dict.fromkeys(("axes.labelcolor", "xtick.color", "ytick.color"), INK),
}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    address: str


def tuning(model: Any) -> list[Picture]:
    """The path and the curve of held-out error, for a model that has them or for an ensemble's heaviest such member."""
    if isinstance(model, Ensemble):
        each = (tuning(model.models_[k]) for k in np.argsort(-model.weights_, kind="stable") if model.weights_[k])
        return next(filter(None, each), [])
    curve = getattr(model, "cv_", None)
    if curve is None or len(curve.candidates) < 2:
        return []
    knob = "the penalty weakens" if curve.parameter == "lam" else "columns are added"
    pictures = []
    if hasattr(model, "path_") and model.n_features_in_ <= MOST_PATH_COLUMNS:
        caption = f"Each line is one coefficient, as {knob} from left to right. The dashed line is the model chosen."
        caption += " Each column is drawn for the class that it moves most." * (len(getattr(model, "classes_", ())) > 2)
        pictures.append(picture("Coefficient path", caption, partial(_path, model)))
    caption = f"The error on held-out rows as {knob}. Too simple a model misses the pattern; too free a one fits noise."
    return [*pictures, picture("Tuning curve", caption, partial(_curve, curve))]


def _path(model: Any, ax: "Axes") -> None:
    """On each column's own spread, so that a rare level's large coefficient does not crowd out what matters."""
    curve, coefs = model.cv_, model.path_.coefs * model.x_std_
    if coefs.ndim == 3:  # Of classes, each column is drawn for the one in which it ends largest.
        coefs = coefs[:, np.abs(coefs[curve.chosen]).argmax(axis=0), np.arange(coefs.shape[2])]
    chosen, log = curve.candidates[curve.chosen], curve.parameter == "lam"
    plot_path(curve.candidates, coefs, model.feature_names_in_, xlabel="", log=log, chosen=chosen, ax=ax)
    ax.set(xlabel=_KNOBS[curve.parameter], ylabel="coefficient × standard deviation")


def _curve(curve: CrossValidation, ax: "Axes") -> None:
    curve.plot(ax).set_xlabel(_KNOBS[curve.parameter])


def errors(held: Diagnostics | None, scale: Scale) -> list[Picture]:
    if held is None:
        return []
    return [
        picture(
            "Actual against predicted",
            "Each point is a row. A perfect prediction lies on the line.",
            partial(_against_predictions, held, scale, False),
        ),
        picture(
            "Residuals",
            "Actual less predicted. A bend shows a missed pattern"
            + (
                ", and a fan shows errors that grow." if scale.ratio is None else "; under this loss a fan is expected."
            ),
            partial(_against_predictions, held, scale, True),
        ),
    ]


def _against_predictions(held: Diagnostics, scale: Scale, residuals: bool, ax: "Axes") -> None:
    from matplotlib.ticker import FuncFormatter, MaxNLocator

    x, y = held.predicted, held.actual - held.predicted * residuals
    strength = float(np.clip(12 / np.sqrt(len(x)), 0.12, 0.8))
    ax.scatter(x, y, s=5 + 22 * strength, color=ACCENT, alpha=strength + 0.1, linewidths=0)
    centre = float(np.median(x))
    ax.axline((centre, 0 if residuals else centre), slope=0 if residuals else 1, color=INK, linewidth=0.9)
    ax.set_xlabel("predicted")
    ax.set_ylabel(("residual" + " of the log" * scale.log) if residuals else "actual")
    for axis in (ax.xaxis,) if residuals and scale.log else (ax.xaxis, ax.yaxis):
        if scale.log:
            low, high = axis.get_view_interval()
            ticks = round_values(low, high)
            axis.set_ticks(np.log(ticks), [_tick(tick) for tick in ticks])
        else:
            axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
            axis.set_major_formatter(FuncFormatter(lambda value, _: _tick(value)))


def _tick(value: float) -> str:
    """Short, so that neighbours do not touch."""
    unit, suffix = next(((u, s) for u, s in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if abs(value) >= u), (1, ""))
    short, full = f"{value / unit:.10g}{suffix}", f"{value + 0.0:,.10g}"
    return (short if len(short.lstrip("-")) <= 5 else full).replace("-", "−")


def picture(
    title: str, caption: str, draw: Callable[["Axes"], object], inches: tuple[float, float] = INCHES
) -> Picture:
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # The font only measures the text.
        figure = Figure(inches, layout="constrained")
        draw(ax := figure.subplots())
        for cloud in ax.collections:
            cloud.set_rasterized(True)
        figure.savefig(svg := io.StringIO(), format="svg", dpi=DOTS_PER_INCH, metadata={"Date": None})
    content = _NOT_XML.sub("\ufffd", svg.getvalue()).encode()
    return Picture(title, caption, "data:image/svg+xml;base64," + base64.b64encode(content).decode())
