"""The default fit: lines, curves or pairs, on the plain scale or a log link.

Where there are rows enough, an additive model is fitted. If lines are as good, the linear models are compared instead,
as they are on wide data. Every other choice is repeated without each fold. The last one, between curves and lines or
among the linear models, looks at the folds whose error is reported.
"""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkage.designs.source import Source, joined_blocks
from shrinkage.display.sheet import counted
from shrinkage.ensembles.comparison import Comparison, Entry
from shrinkage.features.wild import without_rows
from shrinkage.models.additive import AdditiveClassifier, AdditiveModel, AdditiveRegression
from shrinkage.models.labels import labels_of
from shrinkage.tables.encoding.columns import Numeric
from shrinkage.tables.encoding.encoding import Encoding
from shrinkage.tables.rows import Rows
from shrinkage.tabular.additive import fitted_from, table_specification
from shrinkage.tabular.choosing import choose
from shrinkage.tabular.fitting import Fitted
from shrinkage.tuning.additive_folds import AdditiveRun
from shrinkage.tuning.additive_procedure import ROWS_FOR_PAIRS, wild_positions
from shrinkage.tuning.folds import Folds

# Curves are tried on up to this many columns, given this many rows in all and for each column.
MOST_COLUMNS, FEWEST_ROWS, ROWS_PER_COLUMN = 250, 40, 4
# Each class has its own Gram matrix, so many classes leave room for few columns.
MOST_CLASS_COLUMNS = 700
# With more indicators than this, lines keep a strength for each category rather than one for all columns.
MANY_INDICATORS = 250
# Lines also stay additive where comparing linear models under another loss would take long: past so many multinomial
# coefficients, or so many coefficients times rows.
MANY_CLASS_COEFFICIENTS, LONG_COMPARISON = 250, 2_000_000
# Past this many rows the procedure is repeated on five folds, and only on as many as hold out so many rows.
FEW_ROWS, ENOUGH_HELD_OUT = 1500, 3000
# Curves must beat lines on the folds by this many standard errors, where there are so many folds to give one.
LINES_MARGIN, FOLDS_FOR_MARGIN = 0.5, 5
# They must also gain the error of this many rows, which a chance pattern in the whole table seldom does.
CHANCE_ROWS = 8
# Between classes, a gain below this share of the base rate's deviance only sharpens a fit that separates them already.
SEPARATED = 0.005


@dataclass(frozen=True)
class DefaultFit:
    rows: Rows
    folds_of: Callable[[Source, int | None], Folds]  # with the number of folds to take unless the user gave some
    shared: Mapping[str, Any]  # options for the compared models
    pairs: Any
    linear: Any
    folds_given: bool
    squared: bool  # whether the user asked for squared error, and so for the plain scale
    floor: float | None  # the least prediction

    def run(self, encoding: Encoding) -> Fitted:
        start, wild = time.perf_counter(), {}
        if self._tries_curves(encoding):
            source = self.rows.source(coded := encoding.as_coded())
            model, many = self._model(), self._keeps_lines_additive(encoding)
            spec = table_specification(model, coded, source.shape, self.rows.special.time)
            asked = spec.pairs not in (None, 0)
            spec = replace(spec, prefers_lines=not asked, needs_lines=many, floored=self.floor is not None)
            run = AdditiveRun(spec, self._few_folds(source))
            if many or not (run.whole.chosen.straight or _lines_hold_out_as_well(run)):
                fitted = fitted_from(model, run, coded, source)
                comparison = _comparison(run, fitted, time.perf_counter() - start) if run.fold_fits else None
                return replace(fitted, comparison=comparison, method=self._method(len(run.fold_fits), source))
            encoding, wild = encoding.without_logs(), run.procedure.wild
        elif self.rows.count <= ROWS_FOR_PAIRS:
            wild = self._wild(encoding)

        def folds_of(each: Encoding) -> Folds:
            return self.folds_of(without_rows(self.rows.source(each), wild), None)

        return replace(choose(folds_of, encoding, self.shared, self.floor), wild=wild)

    def _keeps_lines_additive(self, encoding: Encoding) -> bool:
        columns, classes = len(encoding.outputs.names), self.rows.special.classes
        multinomial = columns * len(classes.labels) if classes and len(classes.labels) > 2 else 0
        by_newton = classes is not None or self.shared.get("loss", "squared") != "squared"
        long = by_newton and max(columns, multinomial) * self.rows.count > LONG_COMPARISON
        return long or columns - len(encoding.used) > MANY_INDICATORS or multinomial > MANY_CLASS_COEFFICIENTS

    def _wild(self, encoding: Encoding) -> dict[int, int]:
        """Among very many columns some cell would always look wild, so there only the target is looked at."""
        few = len(encoding.used) <= MOST_COLUMNS
        columns = Encoding(encoding.used if few else (), encoding.spellings, coded=True)
        roles = [column.role for column in columns.used]
        block = joined_blocks([block for _, block in self.rows.special.encoded(self.rows.table, columns)])
        found = wild_positions(block, roles, self.rows.special.classes is None)
        return {position: column if few else len(encoding.used) for position, column in found.items()}

    def _tries_curves(self, encoding: Encoding) -> bool:
        """Not where the user has shaped the columns, or said what only linear coefficients can honour."""
        shaped = any(isinstance(column, Numeric) and column.expansion for column in encoding.used)
        shaped |= bool(self.shared.keys() - {"loss", "power", "random_state", "rule", "tol"}) or self.linear is True
        if shaped and (self.pairs not in ("auto", 0, None) or self.linear not in (None, True)):
            raise ValueError(
                "pairs and linear are for the additive fit, which takes no expansion or linear model's option."
            )
        d, n, classes = len(encoding.used), self.rows.count, self.rows.special.classes
        few = d <= MOST_COLUMNS and d * len(classes.labels if classes else ()) <= MOST_CLASS_COLUMNS
        return not shaped and (
            (few and n >= max(FEWEST_ROWS, ROWS_PER_COLUMN * d)) or self.pairs not in ("auto", 0, None)
        )

    def _model(self) -> AdditiveModel:
        special, options = self.rows.special, {"pairs": self.pairs, "linear": self.linear}
        if special.classes is not None:
            return AdditiveClassifier(**options)
        loss = self.shared.get("loss", "squared" if special.log_target or self.squared else "auto")
        return AdditiveRegression(loss, power=self.shared.get("power", 1.5), **options)

    def _few_folds(self, source: Source) -> Folds:
        n = source.shape.rows
        folds = self.folds_of(source, self._fold_count(source))
        if self.folds_given:
            return folds
        wanted = -(-ENOUGH_HELD_OUT * len(folds.tests) // n)
        wanted = max(wanted, 3) if source.shape.keyed or source.shape.timed else wanted  # Such folds differ more.
        return folds.only(range(len(folds.tests))[-wanted:])

    def _fold_count(self, source: Source) -> int | None:
        many = FEW_ROWS < source.shape.rows < 10 * ENOUGH_HELD_OUT and not (source.shape.keyed or source.shape.timed)
        return 5 if many else None

    def _method(self, used: int, source: Source) -> str:
        made = len(self.folds_of(source, self._fold_count(source)).tests)
        return f"{used} of " * (used < made) + f"{counted(made, 'fold')}, nested"


def _lines_hold_out_as_well(run: AdditiveRun) -> bool:
    """Leave-one-out chose curves over lines, but it flatters pairs that were picked from many, and rows at an edge."""
    if run.whole.lines is None or not run.fold_fits:
        return False
    gains = run.fold_errors[:, 1] - run.fold_errors[:, 2]
    margin = LINES_MARGIN * gains.std(ddof=1) / len(gains) ** 0.5 if len(gains) >= FOLDS_FOR_MARGIN else 0
    baseline, lines, curves = run.errors.error
    margin = max(margin, CHANCE_ROWS * lines / run.procedure.rows)
    return bool(lines - curves <= max(margin, SEPARATED * baseline * (run.measure.link == "logit")))


def _comparison(run: AdditiveRun, fitted: Fitted, seconds: float) -> Comparison:
    """The mean, lines and the whole procedure, on the same held-out rows."""
    (errors, spreads), rows, model = run.errors, [], fitted.model
    named = [("mean", run.whole.null), ("lines", run.whole.lines), ("additive", run.whole.chosen)]
    for k, (name, fit) in enumerate(named):
        if fit is None or (name == "lines" and run.whole.chosen.straight):
            continue
        own = model if name == "additive" else model._with_terms(fit)
        size = len(fit.terms.used_columns)
        apart = run.fold_errors[:, k] - run.fold_errors[:, -1]
        paired = apart.std(ddof=1) / len(apart) ** 0.5 if len(apart) > 1 else spreads[k] * (name != "additive")
        error, skill = float(errors[k]), float(1 - errors[k] / errors[0]) if errors[0] else 0.0
        spent, nothing = seconds * (name == "additive"), np.empty(0)
        figures = error, float(spreads[k]), float(paired), skill, size, spent
        rows.append(Entry(name, *figures, own, run.fold_errors[:, k], fold_coefs=nothing, fold_intercepts=nothing))
    classes, numbers = getattr(model, "classes_", None), tuple(range(len(run.fold_errors)))
    return Comparison(
        tuple(rows), "additive", "additive", {}, run.measure, None if classes is None else labels_of(classes), numbers
    )
