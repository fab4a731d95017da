"""The default fit's comparison as it is shown: models that tie with the one kept share its line."""

from dataclasses import replace

from shrinkage.display.sheet import Sheet
from shrinkage.ensembles.comparison import Comparison

# Errors within this share of a standard error differ by nothing that matters, even if pairing can tell them apart.
ALIKE = 0.25


def tied(comparison: Comparison) -> list[str]:
    """The linear models whose errors cannot be told from that of the one kept. The mean always has its own line."""
    kept, best = comparison[comparison.recommended], comparison[comparison.best]
    return [
        row.name
        for row in comparison.rows[1:]
        if kept.name not in (row.name, "additive")
        and (
            row.error <= best.error + row.paired_standard_error
            or abs(row.error - kept.error) <= ALIKE * kept.standard_error
        )
    ]


def candidates_sheet(comparison: Comparison, method: str) -> Sheet:
    """`method` is the table model's `cv_method_`."""
    others, kept, whole = tied(comparison), comparison.recommended, comparison.sheet()
    rows = [
        [name + f" and {len(others)} tied" * (row.name == kept and bool(others)), *figures]
        for row, (name, *figures, _) in zip(comparison, whole.rows, strict=True)
        if row.name not in others
    ]
    note = f"* Recommended: {kept}, the best."
    if kept == "additive":
        note = "* Recommended: additive, in which each column has a curve and some pairs may interact."
    elif others:
        note = f"* Recommended: {kept}. About as good: {', '.join(others)}."
    title = f"Held-out error on {method.replace(', nested', '')}, with all tuning done inside each"
    return replace(whole, title=title, header=whole.header[:-1], rows=rows, notes=[note, *whole.notes[1:]])
