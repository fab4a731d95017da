"""Additive models on a table: each column's role, and the names of its levels and its wild rows."""

from collections.abc import Mapping

from msgspec.structs import replace
from sklearn.base import clone

from shrinkage.designs.source import Shape, Source
from shrinkage.display.sheet import counted
from shrinkage.features.terms import Term
from shrinkage.models.additive import AdditiveModel
from shrinkage.tables.encoding.columns import Category, Numeric
from shrinkage.tables.encoding.encoding import Encoding
from shrinkage.tables.reading.text import quoted
from shrinkage.tables.rows import Rows
from shrinkage.tabular.fitting import Fitted
from shrinkage.tabular.means import FoldFit, fold_scores, pooled
from shrinkage.tuning.additive_folds import AdditiveRun
from shrinkage.tuning.additive_procedure import Specification
from shrinkage.tuning.folds import Folds


def table_specification(model: AdditiveModel, encoding: Encoding, shape: Shape, time: str | None) -> Specification:
    """The model's specification, with the table's roles. A number that orders the rows has a trend."""
    if expanded := [c.name for c in encoding.used if isinstance(c, Numeric) and c.expansion]:
        raise ValueError(f"An additive model makes its own curves, so {expanded[0]!r} takes no expansion.")
    roles: dict[str, str] = {c.name: c.role for c in encoding.used if c.role in ("category", "date", "time")}
    roles = {c.name: "trend" for c in encoding.used if c.name == time} | roles
    with_roles: AdditiveModel = clone(model).set_params(roles=roles | dict(model.roles or {}))
    return with_roles._specification(shape)


def fitted_from(model: AdditiveModel, run: AdditiveRun, encoding: Encoding, source: Source) -> Fitted:
    model = clone(model)
    model._refit(source.shape, lambda fresh: fresh._record_run(run), several=False)
    model.labels_ = tuple(
        column.labels if isinstance(column, Category) else ("no", "yes") * (column.role == "boolean")
        for column in encoding.used
    )
    model.terms_ = replace(model.terms_, terms=tuple(_dated(term, encoding) for term in model.terms_.terms))
    if not run.fold_fits:
        return Fitted(model, encoding, wild=run.procedure.wild)
    fits = [FoldFit(test, encoding, fit.unit_means) for test, fit in run.fold_fits]
    scores = pooled(fold_scores(run.measure, fits, source)) if source.shape.classes else None
    errors, method = (model.held_out_error_, model.baseline_error_), counted(len(fits), "fold")
    return Fitted(model, encoding, *errors, method, fits, scores=scores, wild=run.procedure.wild)


def _dated(term: Term, encoding: Encoding) -> Term:
    """A date that is held to a line is still shown as a date."""
    roles = (encoding.used[basis.column].role for basis in term.bases)
    kinds = (
        "date" if (kind, role) == ("linear", "date") else kind for kind, role in zip(term.kinds, roles, strict=True)
    )
    return replace(term, kinds=tuple(kinds))


def fit_additive_model(model: AdditiveModel, folds: Folds, encoding: Encoding, time: str | None) -> Fitted:
    source = folds.whole.source
    return fitted_from(
        model, AdditiveRun(table_specification(model, encoding, source.shape, time), folds), encoding, source
    )


def wild_notes(rows: Rows, encoding: Encoding, wild: Mapping[int, int]) -> tuple[str, ...]:
    names = [*(column.name for column in encoding.used), rows.special.target]
    wanted = {position: names[column] for position, column in sorted(wild.items())}
    return tuple(
        f"{origin}, row {row} is left out: its {quoted(name)} is {text}, far beyond the column's other values."
        for (origin, row, text), name in zip(rows.cells_at(wanted) if wanted else (), wanted.values(), strict=True)
    )
