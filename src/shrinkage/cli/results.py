"""What `shrinkage fit` prints: the columns' roles before the fit, and its outcome as text or JSON."""

import shutil
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkage.cli import uncertainty
from shrinkage.cli.choices import SELECTING, name_of
from shrinkage.cli.terms import terms_json
from shrinkage.display.sheet import counted, number, printable
from shrinkage.ensembles.stability import Stability, stability_of_source
from shrinkage.features.wild import without_rows
from shrinkage.losses.measures import measure_of
from shrinkage.models.double_selection import Effect
from shrinkage.models.lasso import ElasticNet, Lasso
from shrinkage.tables import ROLES, Encoding, Table
from shrinkage.tables.rows import Rows
from shrinkage.tabular.candidates import candidates_sheet
from shrinkage.tabular.means import pooled
from shrinkage.tabular.metrics import Metrics
from shrinkage.tabular.model import TableModel

NAMES_SHOWN = 60  # for each role
PLURALS = {"category": "categories", "time": "times of day"}
# Fitted attributes that the JSON object holds where the model has them.
SETTINGS = ("l1_ratio", "budget", "df", "blend", "gap", "rank", "size", "noise_variance", "log_evidence")


def roles(rows: Rows, encoding: Encoding) -> str:
    dropped = f", after dropping {rows.dropped:,} with no value for it" * bool(rows.dropped)
    targets = ", ".join((rows.special.target, *rows.special.other_targets))
    lines = [printable(f"Predicting {targets} from {rows.count:,} rows{dropped}.")]
    if rows.special.classes is not None:
        lines.append(printable(f"  The target has {rows.special.classes.describe()}."))
    if rows.special.exposure is not None:
        lines.append(printable(f"  The target is taken as proportional to the exposure, {rows.special.exposure}."))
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
    scores: Metrics
    flagged: int
    median_rmse: float | None = None  # in the target's own units, where its log was fitted


def score(model: TableModel, table: Table) -> Score:
    count, flagged, sums = 0, 0, list[Metrics]()
    squares = 0.0
    for part in model.tested(table):
        squares += part.weights @ (np.exp(part.actual) - np.exp(part.predicted)) ** 2 if model.log_target else 0
        sums = [pooled([*sums, Metrics.of(model.loss_, part.actual, part.predicted, part.weights)])]
        count, flagged = count + len(part.rows), flagged + sum(map(bool, model.flags(part.rows)))
    return Score(count, sums[0], flagged, (squares / sums[0].weight) ** 0.5 if model.log_target else None)


def stability(model: TableModel, rows: Rows) -> Stability:
    """Of the fitted model, or of the compared lasso if the recommended model selects no columns."""
    selector, source = model.model_, without_rows(rows.source(model.encoding_.as_coded(False)), model.wild_rows_)
    if model.encoding_.coded:  # An additive default compared no lasso.
        selector = Lasso()
    elif model.comparison_ is not None and name_of(selector) not in SELECTING:
        selector = model.comparison_["lasso"].model
    if model.target_classes_ is not None:  # Half-samples share their summaries only under squared error.
        source = source.map(lambda block: block, replace(source.shape, classes=None))
    if model.target_classes_ is not None and not model.encoding_.coded:
        given = (model.model_ if model.comparison_ is None else model.comparison_["lasso"].model).get_params()
        selector = Lasso() if given["l1_ratio"] == 1 else ElasticNet(l1_ratio=given["l1_ratio"])
        shared = "fit_intercept", "standardize", "penalty_weights", "column_groups", "rule"
        selector.set_params(**{name: given[name] for name in shared})
    return stability_of_source(selector, source, random_state=model.random_state)


@dataclass(frozen=True)
class Outcome:
    name: str  # as --model gave it
    model: TableModel
    table: Table
    test: Score | None = None
    stability: Stability | None = None
    effects: Sequence[Effect] = ()

    def as_text(self) -> str:
        sheet = self.model.summary()
        if self.test is not None:
            flagged = f", {self.test.flagged:,} of them outside what the model saw" * bool(self.test.flagged)
            measure, scores = measure_of(self.model.loss_), self.test.scores
            text = f"{number(measure.of(scores.error))} on {self.test.rows:,} rows{flagged}"
            facts = [(f"test {measure.name}", text)]
            if self.test.median_rmse is not None:
                facts.append((f"test RMSE in {self.model.target_}", f"{number(self.test.median_rmse)} for the median"))
            facts += [] if scores.auc is None else [("test AUC", f"{scores.auc:.3f}")]
            facts += [] if scores.accuracy is None else [("test accuracy", f"{scores.accuracy:.1%}")]
            sheet = replace(sheet, facts=[*sheet.facts, *facts])
        compared = self.model.comparison_ and candidates_sheet(self.model.comparison_, self.model.cv_method_)
        parts = [repr(each) for each in (compared, sheet, self.stability) if each is not None]
        if self.stability is not None and self.model.encoding_.coded:
            parts.append("The half-samples were fitted by a lasso, so they show the columns that help as lines.")
        if self.stability is not None and self.model.target_classes_ is not None:
            parts.append("The half-samples were fitted by squared error, with the classes as 0 and 1.")
        sheets = [effect.summary() for effect in self.effects]  # They share their assumptions.
        parts += [repr(each if each is sheets[-1] else replace(each, notes=())) for each in sheets]
        return "\n\n".join(parts)

    def as_json(self) -> dict[str, Any]:
        model, inner, classes = self.model, self.model.model_, self.model.target_classes_
        rows = np.atleast_2d(inner.coef_) if hasattr(inner, "coef_") else ()
        coefs = [dict(zip(model.encoding_.outputs.names, row, strict=True)) for row in rows]
        terms = (
            [terms_json(inner.effects(target=k)) for k in range(inner.loss_.outputs)] if model.encoding_.coded else []
        )
        null = model.comparison_ is not None and model.comparison_.recommended == model.comparison_.rows[0].name

        def per_class(values: Any) -> Any:
            return dict(zip(classes.names, values, strict=True)) if classes and len(values) > 1 else values[0]

        found = {
            "model": "mean" if null else self.name if self.name == "logistic" else name_of(inner),
            "loss": model.loss_.name,
            "link": getattr(inner, "loss_", model.loss_).link,
            "lam": None if null else getattr(inner, "lam_", None),
            **{name: getattr(inner, name + "_") for name in SETTINGS if hasattr(inner, name + "_")},
            "target": model.target_,
            "log_target": model.log_target,
            "rows": model.n_rows_,
            "dropped_rows": model.n_dropped_,
            "exposure": model.exposure_,
            "classes": classes and classes.labels,
            "positive_class": classes.labels[1] if classes and len(classes.labels) == 2 else None,
            "cv_method": model.cv_method_,
            **self._errors(),
            "intercept": per_class(np.atleast_1d(getattr(inner, "intercept_", np.nan))),
            **({"terms": per_class(terms)} if terms else {"coefficients": per_class(coefs) if coefs else None}),
            **uncertainty.as_json(model.coef_table_, self.effects),
            "roles": {column.name: column.role for column in model.encoding_.columns},
            "logged": model.logged_,
            "notes": model.notes_,
            "cautions": model.cautions_,
        }
        if model.comparison_ is not None:
            found["comparison"] = [
                {
                    "model": row.name,
                    "cv_rmse": None,
                    **self._named("cv", row.error),
                    "skill": row.skill,
                    "size": row.size,
                }
                for row in model.comparison_
            ]
        if (measured := self.stability) is not None:
            names = model.encoding_.as_coded(False).outputs.names
            found["stability"] = {
                "stable": [names[j] for j in measured.stable],
                "false_selection_bound": measured.false_selection_bound,
                "frequencies": {names[j]: measured.frequencies[j] for j in measured.stand_ins},
                "stand_ins": {names[j]: {names[k]: r for k, r in near} for j, near in measured.stand_ins.items()},
            }
        return {key: plain(value) for key, value in found.items()}

    def _named(self, rows: str, error: float | None) -> dict[str, float | None]:
        """A mean deviance, and the same under the name of the loss's own measure."""
        measure = measure_of(self.model.loss_)
        key = f"{rows}_{measure.name.lower().replace(' ', '_')}"
        return {f"{rows}_error": error, key: None if error is None else measure.of(error)}

    def _errors(self) -> dict[str, Any]:
        model, classes = self.model, self.model.target_classes_
        found: dict[str, Any] = {
            "cv_rmse": model.cv_rmse_,
            "baseline_rmse": model.baseline_rmse_,
            "training_rmse": None,
        }
        found |= self._named("cv", model.cv_error_) | self._named("baseline", model.baseline_error_)
        found |= self._named("training", getattr(model.model_, "training_error_", None))
        if model.log_target:
            found |= {name: getattr(model, name + "_") for name in ("smearing", "median_rmse", "mean_rmse")}
            found |= {} if self.test is None else {"test_median_rmse": self.test.median_rmse}
        if classes is not None:
            found |= {"cv_auc": model.cv_auc_, "cv_accuracy": model.cv_accuracy_}
            found["baseline_accuracy"] = model.baseline_accuracy_
        gap = classes.gap if classes is not None and len(classes.labels) == 2 else None
        if gap and not self.table.remote:
            found["training_rmse"] = gap * score(model, self.table).scores.rmse
        if self.test is not None:
            scores = self.test.scores
            found |= {"test_rows": self.test.rows, "test_flagged": self.test.flagged}
            found |= {"test_rmse": gap and gap * scores.rmse} | self._named("test", scores.error)
            found |= {} if classes is None else {"test_auc": scores.auc, "test_accuracy": scores.accuracy}
        return found


def plain(value: Any) -> Any:
    """The value in JSON's own types, which have no infinity."""
    if isinstance(value, dict):
        return {key: plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(entry) for entry in value]
    value = value.item() if isinstance(value, np.generic) else value
    return value if not isinstance(value, float) else value + 0.0 if np.isfinite(value) else None
