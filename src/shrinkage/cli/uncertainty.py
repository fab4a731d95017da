"""Standard errors and effects as `shrinkage fit --json` gives them."""

from collections.abc import Sequence
from typing import Any

from shrinkage.models.double_selection import Effect
from shrinkage.tabular.contrasts import LEVEL, CoefficientTable

OF_EFFECT = ("column", "estimate", "standard_error", "interval", "p_value", "level", "error_kind", "assumptions")


def as_json(table: CoefficientTable | None, effects: Sequence[Effect]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if table is not None:
        terms = zip(table.terms, table.intervals(), table.p_values(), strict=True)
        found["inference"] = {
            "error_kind": table.error_kind,
            "degrees_of_freedom": table.degrees_of_freedom,
            "level": LEVEL,
            "references": table.references,
            "terms": {
                t.name: {"estimate": t.estimate, "standard_error": t.standard_error, "interval": interval, "p_value": p}
                for t, interval, p in terms
            },
            "joint_tests": {
                test.column: {"statistic": test.statistic, "contrasts": test.contrasts, "p_value": test.p_value}
                for test in table.joint_tests
            },
        }
    if effects:
        found["effects"] = [{key: getattr(effect, key) for key in OF_EFFECT} for effect in effects]
    return found
