"""An unpenalized fit's coefficients as `lm` reports them: each level against a reference, and joint tests.

A category has an indicator for every level, so no level's own coefficient is identifiable. Differences are.
"""

import re
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from sklearn.base import is_classifier

from shrinkage.arrays import Floats
from shrinkage.display.sheet import number
from shrinkage.inference.covariance import Covariance, ErrorKind, p_values, wald_intervals
from shrinkage.tables import Encoding, Header
from shrinkage.tables.encoding.columns import Category, Numeric
from shrinkage.tables.encoding.expansions import Bins
from shrinkage.tables.reading.text import caseless, listed, tidy

LEVEL = 0.95
INTERCEPT = "(intercept)"


class Level(NamedTuple):
    name: str  # as its indicator is called
    label: str
    output: int | None  # its indicator's position; None for a baseline, which has none


class Coefficient(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    column: str | None  # of the table; None for the intercept
    against: str | None  # the reference level, if this is a contrast
    estimate: float
    deviation: float  # the standard deviation of its encoded column
    standard_error: float | None  # None where the data does not determine it


class ColumnTest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """That a column's terms are all zero."""

    column: str
    statistic: float
    contrasts: int
    p_value: float


class CoefficientTable(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    error_kind: ErrorKind
    degrees_of_freedom: Annotated[float, msgspec.Meta(gt=0)] | None  # None for the normal
    terms: tuple[Coefficient, ...]
    joint_tests: tuple[ColumnTest, ...]

    def __getitem__(self, name: str) -> Coefficient:
        return {term.name: term for term in self.terms}[name]

    @property
    def degrees(self) -> float:
        return self.degrees_of_freedom or np.inf

    @property
    def references(self) -> dict[str, str]:
        return {term.column: term.against for term in self.terms if term.column and term.against is not None}

    def _estimates(self) -> tuple[Floats, Floats]:
        estimates, errors = np.array([(t.estimate, t.standard_error) for t in self.terms], float).reshape(-1, 2).T
        return estimates, errors

    def p_values(self) -> Floats:
        """One for each term."""
        return p_values(*self._estimates(), self.degrees)

    def intervals(self, level: float = LEVEL) -> Floats:
        """(terms, 2)."""
        return wald_intervals(*self._estimates(), self.degrees, level)

    def notes(self) -> list[str]:
        """For each category its reference level, and for each column of several terms their joint test."""
        parts = {column: [f"levels are compared with {level}"] for column, level in self.references.items()}
        for test in self.joint_tests:
            statistic = f"F({test.contrasts}, {number(self.degrees)}) = {number(test.statistic)}"
            if self.degrees_of_freedom is None:
                statistic = f"chi-squared({test.contrasts}) = {number(test.statistic * test.contrasts)}"
            parts.setdefault(test.column, []).append(f"joint test {statistic}, p = {number(test.p_value)}")
        return [f"{column}: {'; '.join(texts)}." for column, texts in parts.items()]


def outputs_of(encoding: Encoding) -> dict[str, list[int]]:
    """The positions in the matrix of each used column of the table."""
    places: dict[str, list[int]] = {column.name: [] for column in encoding.used}
    for place, source in enumerate(encoding.outputs.sources):
        places[source].append(place)
    return places


def used_column(option: str, name: Any, encoding: Encoding) -> Numeric | Category:
    known = Header(tuple(column.name for column in encoding.used), f"For {option}, the table of used predictors")
    return encoding.used[known.locate([str(name)])[0]]


def levels_of(encoding: Encoding, reference: Any) -> dict[str, list[Level]]:
    """Those of each category or binned column, with the reference first."""
    if not isinstance(reference, Mapping | None):
        raise ValueError(f"reference must be a dictionary from column names to levels, not {reference!r}.")
    found, names, places = {}, encoding.outputs.names, outputs_of(encoding)
    for column in encoding.used:
        if isinstance(column, Category) or isinstance(column.expansion, Bins):
            baseline = [Level(f"{column.name}={each}", each, None) for each in getattr(column, "baseline", ())]
            own = [
                Level(names[j], re.sub("^(=| is | in )", "", names[j][len(column.name) :]), j)
                for j in places[column.name]
            ]
            found[column.name] = baseline + own
    for given, label in (reference or {}).items():
        name, label = used_column("reference", given, encoding).name, tidy(str(label))
        if name not in found:
            raise ValueError(f"reference names {name!r}, which is not a category; give it that role first.")
        levels = found[name]
        matches = [e for e in levels if e.label == label] or [e for e in levels if caseless(e.label) == caseless(label)]
        if not matches:
            raise ValueError(f"Column {name!r} has no level {label!r}; it has {listed([e.label for e in levels])}.")
        found[name] = [matches[0], *(level for level in levels if level is not matches[0])]
    return found


def coefficient_table(model: Any, encoding: Encoding, reference: Any) -> CoefficientTable | None:
    """None without standard errors or for several targets. The intercept is the prediction at the reference levels."""
    covariance = getattr(model, "covariance_", None)
    if not isinstance(covariance, Covariance) or np.ndim(model.coef_) > 1 + is_classifier(model):
        return None
    beta, levels = np.append(model.coef_, model.intercept_), levels_of(encoding, reference)

    def axis(output: int | None) -> Floats:
        return np.asarray(np.arange(len(beta)) == output, np.float64)

    def terms_of(named: list[Level], column: str | None, against: str | None, contrasts: Floats) -> list[Coefficient]:
        errors = [None if np.isnan(error) else error for error in covariance.standard_errors(contrasts).tolist()]
        deviations = [0.0 if level.output is None else float(model.x_std_[level.output]) for level in named]
        each = zip(named, (contrasts @ beta).tolist(), deviations, errors, strict=True)
        return [Coefficient(level.name, column, against, *values) for level, *values in each]  # type: ignore[arg-type]

    at_references = sum((axis(each[0].output) for each in levels.values()), axis(len(beta) - 1) * model.fit_intercept)
    terms, tests = terms_of([Level(INTERCEPT, "", None)], None, None, at_references[None]), []
    for column, outputs in outputs_of(encoding).items():
        first = levels[column][0] if column in levels else None
        named = levels[column][1:] if first else [Level(encoding.outputs.names[j], "", j) for j in outputs]
        contrasts = np.array([axis(level.output) - axis(first.output if first else None) for level in named])
        if named:
            terms += terms_of(named, column, first.label if first else None, contrasts)
        test = covariance.joint_test(contrasts, contrasts @ beta) if len(named) > 1 else None
        tests += [] if test is None else [ColumnTest(column, test.statistic, test.contrasts, test.p_value)]
    degrees = None if covariance.degrees == np.inf else covariance.degrees
    return CoefficientTable(covariance.kind, degrees, tuple(terms), tuple(tests))
