"""What `shrinkage fit` prints for several targets, which share their columns and their folds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.cli.choices import name_of
from shrinkage.cli.results import plain
from shrinkage.display.sheet import number
from shrinkage.tables import Table
from shrinkage.tabular.model import TableModel


def refuse_flags(given: Mapping[str, Any]) -> None:
    for flag in "report", "stability", "effect", "reference":
        if given[flag]:
            raise ValueError(f"--{flag} is about one target; fit each target apart to have it.")


@dataclass(frozen=True)
class Outcome:
    model: TableModel
    test: Table | None

    def as_text(self) -> str:
        model, test = self.model, self.test
        sheet = model.summary()
        if test is not None:
            errors = zip(model.targets_, _test_rmse(model, test), strict=True)
            sheet = replace(sheet, facts=[*sheet.facts, *((f"test RMSE of {name}", number(e)) for name, e in errors)])
        return repr(sheet)

    def as_json(self) -> dict[str, Any]:
        model, test = self.model, self.test
        inner, names = model.model_, model.encoding_.outputs.names

        def each(values: Any) -> dict[str, Any]:
            return dict(zip(model.targets_, values, strict=True))

        found = {
            "model": name_of(inner),
            "loss": model.loss_.name,
            "lam": each(np.broadcast_to(inner.lam_, len(model.targets_))),
            "targets": model.targets_,
            "rows": model.n_rows_,
            "dropped_rows": model.n_dropped_,
            "cv_method": model.cv_method_,
            "cv_rmse": each(inner.held_out_error_**0.5) if hasattr(inner, "held_out_error_") else None,
            "training_rmse": each(inner.training_error_**0.5),
            **({} if test is None else {"test_rmse": each(_test_rmse(model, test))}),
            "intercept": each(inner.intercept_),
            "coefficients": each(dict(zip(names, row, strict=True)) for row in inner.coef_),
            "roles": {column.name: column.role for column in model.encoding_.columns},
            "notes": model.notes_,
            "cautions": model.cautions_,
        }
        return {key: plain(value) for key, value in found.items()}


def _test_rmse(model: TableModel, test: Table) -> Floats:
    sums = [(part.weights @ (part.actual - part.predicted) ** 2, part.weights.sum()) for part in model.tested(test)]
    squares, weight = (sum(each) for each in zip(*sums, strict=True))
    return np.asarray(np.sqrt(squares / weight))
