"""A table of coefficients in words and figures, for the summary and the report."""

from dataclasses import replace

import numpy as np

from shrinkage.display.sheet import Sheet, number
from shrinkage.display.sheet import ratio as factor
from shrinkage.losses.base import LARGEST_EXPONENT
from shrinkage.tabular.contrasts import LEVEL, CoefficientTable


def with_coefficients(sheet: Sheet, table: CoefficientTable, ratio: str | None, most: int | None) -> Sheet:
    """The sheet with the intercept and the `most` influential terms. `ratio` names a coefficient's exponential."""
    sizes = np.array([np.inf if term.column is None else abs(term.estimate) * term.deviation for term in table.terms])
    shown = np.sort(np.argsort(-sizes, kind="stable")[: None if most is None else most + 1])
    intervals, p_values, rows = table.intervals(), table.p_values(), []
    for k in shown:
        term, known = table.terms[k], table.terms[k].standard_error is not None
        plain = term.column is not None and term.against is None
        cells = [term.name, number(term.estimate), number(term.estimate * term.deviation) * plain]
        cells += [factor(np.exp(min(term.estimate, LARGEST_EXPONENT))) * (term.column is not None)] * bool(ratio)
        error, interval = number(term.standard_error or 0) * known, " to ".join(map(number, intervals[k])) * known
        rows.append([*cells, error, interval, number(p_values[k])])
    header = ["column", "coefficient", "per std. dev.", *filter(None, [ratio])]
    header += ["std. error", f"{LEVEL:.0%} interval", "p-value"]
    notes = [f"{len(sizes) - len(shown):,} smaller effects are not listed."] * (len(shown) < len(sizes))
    notes += [f"Errors and intervals are the coefficient's, which is the log of the {ratio}."] * bool(ratio)
    return replace(sheet, header=header, rows=rows, notes=notes + table.notes())
