"""What `shrinkage fit` prints: the columns' roles before the fit, and its outcome as text or JSON."""

import shutil
import textwrap
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from shrinkage.cli.choices import SELECTING, name_of
from shrinkage.display.sheet import counted, number, printable
from shrinkage.ensembles.stability import Stability, stability_of_source
from shrinkage.tables import ROLES, Encoding, Table
from shrinkage.tables.rows import Rows
from shrinkage.tabular.model import TableModel

NAMES_SHOWN = 60  # for each role
PLURALS = {"category": "categories", "time": "times of day"}
# Fitted attributes that the JSON object holds where the model has them.
SETTINGS = ("l1_ratio", "budget", "df", "blend", "gap", "rank", "size", "noise_variance", "log_evidence")


def roles(rows: Rows, encoding: Encoding) -> str:
    dropped = f", after dropping {rows.dropped:,} with no value for it" * bool(rows.dropped)
    lines = [printable(f"Predicting {rows.special.target} from {rows.count:,} rows{dropped}.")]
    width = min(shutil.get_terminal_size().columns, 120)
    for role in ROLES:
        if names := [printable(column.name) for column in encoding.columns if column.role == role]:
            label = f"{len(names):,} {role if len(names) == 1 else PLURALS.get(role, role + 's')}"
            label += ", left out" * (role in ("identifier", "constant"))
            shown = names if len(names) <= NAMES_SHOWN else [*names[:5], "...", names[-1]]
            whole = ", ".join(name.replace(" ", "\0") for name in shown)  # so that lines break between names only
            wrapped = textwrap.wrap(f"{label}: {whole}", width, initial_indent="  ", subsequent_indent="    ")
            lines += [line.replace("\0", " ") for line in wrapped]
    if gaps := sum(column.has_missing for column in encoding.used):
        lines.append(f"  Missing cells in {counted(gaps, 'column')} are filled and flagged.")
    return "\n".join(lines)


@dataclass(frozen=True)
class Score:
    """On a test table, on the scale that was fitted."""

    rows: int
    rmse: float
    flagged: int


def score(model: TableModel, table: Table) -> Score:
    count, flagged, squares, weight = 0, 0, 0.0, 0.0
    for part in model.tested(table):
        squares += float(part.weights @ (part.actual - part.predicted) ** 2)
        count, weight = count + len(part.rows), weight + float(part.weights.sum())
        flagged += sum(map(bool, model.flags(part.rows)))
    return Score(count, (squares / weight) ** 0.5, flagged)


def stability(model: TableModel, rows: Rows) -> Stability:
    """Of the fitted model, or of the compared lasso if the recommended model selects no columns."""
    selector = model.model_
    if model.comparison_ is not None and name_of(selector) not in SELECTING:
        selector = model.comparison_["lasso"].model
    return stability_of_source(selector, rows.source(model.encoding_), random_state=model.random_state)


@dataclass(frozen=True)
class Outcome:
    model: TableModel
    test: Score | None = None
    stability: Stability | None = None

    def as_text(self) -> str:
        sheet = self.model.summary()
        if self.test is not None:
            flagged = f", {self.test.flagged:,} of them outside what the model saw" * bool(self.test.flagged)
            fact = "test RMSE", f"{number(self.test.rmse)} on {self.test.rows:,} rows{flagged}"
            sheet = replace(sheet, facts=[*sheet.facts, fact])
        return "\n\n".join(repr(each) for each in (self.model.comparison_, sheet, self.stability) if each is not None)

    def as_json(self) -> dict[str, Any]:
        model, inner = self.model, self.model.model_
        found = {
            "model": name_of(inner),
            "lam": getattr(inner, "lam_", None),
            **{name: getattr(inner, name + "_") for name in SETTINGS if hasattr(inner, name + "_")},
            "target": model.target_,
            "log_target": model.log_target,
            "rows": model.n_rows_,
            "dropped_rows": model.n_dropped_,
            "cv_rmse": model.cv_rmse_,
            "cv_method": model.cv_method_,
            "baseline_rmse": model.baseline_rmse_,
            "training_rmse": inner.training_error_**0.5,
            **({} if self.test is None else {f"test_{key}": value for key, value in asdict(self.test).items()}),
            "intercept": inner.intercept_,
            "coefficients": dict(zip(model.encoding_.outputs.names, inner.coef_, strict=True)),
            "roles": {column.name: column.role for column in model.encoding_.columns},
            "logged": model.logged_,
            "notes": model.notes_,
            "cautions": model.cautions_,
        }
        if model.comparison_ is not None:
            found["comparison"] = [
                {"model": row.name, "cv_rmse": row.error**0.5, "skill": row.skill, "size": row.size}
                for row in model.comparison_
            ]
        if (measured := self.stability) is not None:
            names = model.encoding_.outputs.names
            found["stability"] = {
                "stable": [names[j] for j in measured.stable],
                "false_selection_bound": measured.false_selection_bound,
                "frequencies": {names[j]: measured.frequencies[j] for j in measured.stand_ins},
                "stand_ins": {names[j]: {names[k]: r for k, r in near} for j, near in measured.stand_ins.items()},
            }
        return {key: _plain(value) for key, value in found.items()}


def _plain(value: Any) -> Any:
    """The value in JSON's own types, which have no infinity."""
    if isinstance(value, dict):
        return {key: _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(entry) for entry in value]
    value = value.item() if isinstance(value, np.generic) else value
    return value if not isinstance(value, float) else value + 0.0 if np.isfinite(value) else None
