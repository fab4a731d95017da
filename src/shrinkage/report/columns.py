"""The table's own columns: which of them move the predictions, and what was done to each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.display.sheet import counted, within
from shrinkage.report.diagnostics import Diagnostics
from shrinkage.report.wording import Scale, amount, joined
from shrinkage.tables.encoding.columns import MEASURES, Category, Column, Numeric, Omitted
from shrinkage.tables.encoding.expansions import Bins, Legendre, Log, Trigonometric
from shrinkage.tables.reading.times import DAYS_PER_YEAR, HOURS_PER_DAY
from shrinkage.tabular.model import TableModel

MOST_INFLUENCES = 15
GROUP_COLUMNS = 250  # in one fold of the page: a few screens
OPEN_COLUMNS = 60  # Longer lists start folded.
_TITLES = {
    "special": "Target and fitting",
    "number": "Numbers",
    "category": "Categories",
    "boolean": "Yes or no",
    "date": "Dates",
    "time": "Times of day",
    "duration": "Durations",
    "omitted": "Left out",
}


@dataclass(frozen=True)
class Influence:
    name: str
    size: str
    share: float  # of the largest
    effect: str


@dataclass(frozen=True)
class Group:
    title: str
    rows: list[tuple[str, str]]  # a column and its treatment
    open: bool


def coefficients(model: TableModel) -> dict[str, Floats]:
    """Those of each used column, as (outputs, its encoded columns); none for a model that is not linear."""
    if (coef := getattr(model.model_, "coef_", None)) is None:
        return {}
    sizes = [len(list(run)) for _, run in groupby(model.encoding_.outputs.sources)]
    return dict(zip(model.columns_, np.split(np.atleast_2d(coef), np.cumsum(sizes)[:-1], axis=1), strict=True))


def in_use(model: TableModel) -> dict[str, bool]:
    """Whether each column moves the predictions; empty for a model that does not say."""
    if not model.encoding_.coded:
        return {name: bool(own.any()) for name, own in coefficients(model).items()}
    used = model.model_.terms_.used_columns
    return {name: k in used for k, name in enumerate(model.columns_)}


def influences(model: TableModel, held: Diagnostics | None, scale: Scale) -> list[Influence]:
    if held is None or held.influence is None:
        return []
    sizes, used, coefs = held.influence, model.encoding_.used, coefficients(model)
    return [
        Influence(
            used[j].name,
            scale.effect(sizes[j]).removeprefix("+"),
            sizes[j] / sizes.max(),
            _described(model, used[j], coefs[used[j].name], scale, _bulk(used[j], held)) if coefs else "",
        )
        for j in np.argsort(-sizes, kind="stable")[:MOST_INFLUENCES]
        if sizes[j] > 0
    ]


def _bulk(column: Numeric | Category, held: Diagnostics) -> Floats:
    """The ends of the middle 95% of a number's values, or of all of them if those are one value."""
    if isinstance(column, Category):
        return np.empty(0)
    x = np.concatenate([[], *(column.read(batch, next(batch.cells([column.name]))) for batch in held.sample)])
    x = x[~np.isnan(x)]
    ends = np.quantile(x, [0.025, 0.975], method="nearest") if len(x) else np.zeros(2)
    return ends if ends[0] < ends[1] else np.array([column.low, column.high])


def _described(model: TableModel, column: Numeric | Category, coefs: Floats, scale: Scale, bulk: Floats) -> str:
    """Of many classes, the two that the column tells apart most."""
    if model.target_classes_ is None or len(coefs) == 1:
        return _effect(column, coefs[0], scale, bulk)
    plain = isinstance(column, Numeric) and np.ptp(coefs[:, 0]) > 0
    widest, names = coefs[:, 0 if plain else np.ptp(coefs, axis=0).argmax()], model.target_classes_.names
    high, low = widest.argmax(), widest.argmin()
    return f"“{names[high]}” against “{names[low]}”: {_effect(column, coefs[high] - coefs[low], scale, bulk)}"


def _effect(column: Numeric | Category, coefs: Floats, scale: Scale, bulk: Floats) -> str:
    if isinstance(column, Category):
        labels = [*map("“{}”".format, column.levels), *["rare levels"] * bool(column.rare)]
        labels += [*["missing"] * column.has_missing, *map("“{}”".format, column.baseline)]
        values = np.append(coefs, np.zeros(len(column.baseline)))
        high, low = values.argmax(), values.argmin()
        return (
            f"{scale.effect(values[high] - values[low])} for {labels[high]} over {labels[low]}" if high != low else ""
        )
    if not coefs[: len(coefs) - column.has_missing].any():
        return f"{scale.effect(coefs[-1])} where it is missing"
    span = bulk[1] - bulk[0]
    start, end = (within(each, span).replace("-", "−") for each in bulk.tolist())
    if isinstance(column.expansion, Log):
        whole = f"{scale.effect(coefs[0] * np.ptp(column.expansion.apply(bulk)))} from {start} to {end}"
        return f"{scale.effect(coefs[0] * np.log(1.1))} for 10% more, or {whole}" if bulk[0] > 0 else whole
    if column.expansion is not None:
        return "a curve"
    if column.role == "boolean":
        return f"{scale.effect(coefs[0])} for yes"
    if column.role == "date":
        unit, days = ("year", DAYS_PER_YEAR) if span > DAYS_PER_YEAR else ("day", 1)
        return f"{scale.effect(coefs[0] * days)} for a {unit} later"
    if column.role == "time":
        return f"{scale.effect(coefs[0])} for an hour later"
    if column.role == "duration":
        unit, days = ("a day", 1) if span > 1 else ("an hour", 1 / HOURS_PER_DAY)
        return f"{scale.effect(coefs[0] * days)} for {unit} longer"
    # A round step that fits 3 to 30 times into the range of most rows, but a whole one for small counts.
    step = 10.0 ** np.floor(np.log10(span / 3 or 1))
    step = max(step, 1) if span >= 1 and not (np.append(bulk, [column.low, column.high]) % 1).any() else step
    whole = f"{scale.effect(coefs[0] * span)} from {start} to {end}"
    return whole if step == span else f"{scale.effect(coefs[0] * step)} for {amount(step, 1)} more, or {whole}"


def treatments(model: TableModel, names: Sequence[str]) -> list[Group]:
    """Every column of the table, by role."""
    dropped = f" {counted(model.n_dropped_, 'row')} without it left out." * bool(model.n_dropped_)
    kind = ", fitted as its log" * model.log_target
    kind += "" if model.target_classes_ is None else f", with {model.target_classes_.describe()}"
    special = {
        model.target_: f"The target{kind}.{dropped}",
        model.exposure_: "The exposure: the expected target is proportional to it.",
        model.weights_: "Gives each row's weight.",
        model.groups_: "Rows of one group are held out together.",
        model.time_: "Orders the folds: each period is predicted from earlier ones.",
    }
    rows: dict[str, list[tuple[str, str]]] = {role: [] for role in _TITLES}
    rows["special"] = [(name, text) for name, text in special.items() if name is not None]
    idle = {name for name, used in in_use(model).items() if not used}
    for column in model.encoding_.columns:
        unused = " The model gives it no weight." * (column.name in idle)
        text = _treatment(column, column.name in model.logged_, model.encoding_.coded) + unused
        rows["omitted" if isinstance(column, Omitted) else column.role].append((column.name, text))
    known = {name for each in rows.values() for name, _ in each}
    rows["omitted"] += [(name, "Dropped, as asked.") for name in names if name not in known]
    return [group for role, each in rows.items() for group in _groups(_TITLES[role], each)]


def _groups(title: str, rows: list[tuple[str, str]]) -> list[Group]:
    short = len(rows) <= OPEN_COLUMNS
    parts = [rows[start : start + GROUP_COLUMNS] for start in range(0, len(rows), GROUP_COLUMNS)]
    return [Group(title + f", {part[0][0]} to {part[-1][0]}" * (len(parts) > 1), part, short) for part in parts]


def _treatment(column: Column, logged: bool, additive: bool) -> str:
    if isinstance(column, Omitted):
        return f"{column.role.capitalize()}: {column.reason}."
    if isinstance(column, Category):
        levels = [*column.baseline, *column.levels]
        text = f"{counted(len(levels), 'level')}: {joined(levels)}." if levels else ""
        text += f" {counted(len(column.rare), 'rare level')} pooled." * bool(column.rare)
        return text + " Missing is a level of its own." * column.has_missing
    write = (
        partial(_within, column.high - column.low)
        if column.role in ("number", "boolean")
        else MEASURES[column.role].write
    )
    text = "Taken as 1 and 0." if column.role == "boolean" else f"From {write(column.low)} to {write(column.high)}."
    match column.expansion:
        case Log():
            text += " Skewed, and its log lowered the held-out error." if logged else " Its log is used."
        case Legendre(degree=degree):
            text += f" Expanded into polynomials up to degree {degree}."
        case Trigonometric(degree=degree, period=period):
            text += f" Expanded into {counted(degree, 'harmonic')} of period {period:.6g}."
        case Bins(edges=edges):
            text += f" Cut into {counted(len(edges) - 1, 'bin')}."
    if additive:
        return text + " Missing cells have a term of their own." * column.has_missing
    filler = write(round(column.mean) if column.role == "date" else column.mean)
    return text + f" Missing cells filled with the mean, {filler}, and flagged." * column.has_missing


def _within(span: float, value: float) -> str:
    """To a thousandth of the column's range or finer. There are no commas, since it may be a year."""
    return f"{round(value, max(0, 3 - int(np.floor(np.log10(span or 1))))) + 0.0:.12g}".replace("-", "−")
