"""From `TableModel`'s arguments to the part that each column plays: target, weights, keys or predictor."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from shrinkage import scalars
from shrinkage.tables import Encoding, encoding_from
from shrinkage.tables.encoding.learning import Survey
from shrinkage.tables.reading.clues import Expected
from shrinkage.tables.reading.frames import series_name
from shrinkage.tables.reading.spelling import Spelling
from shrinkage.tables.reading.table import Table
from shrinkage.tables.remote import RemoteRows
from shrinkage.tables.rows import Rows
from shrinkage.tables.survey import SpecialColumns
from shrinkage.tabular.targets import each_target


def rows_of(table: Table, given: Mapping[str, Any], roles: Any, log_target: Any) -> Rows:
    """`given` has y, sample_weight, groups, time and exposure, in that order: each a column's name, values or None."""
    names, copied = [], list[str]()
    first, *more = each_target(given["y"], table)
    for label, value in [first, *list(given.items())[1:], *more]:
        if value is not None and not isinstance(value, str | int):
            name, (table, value) = series_name(value), table.with_column(label, value)
            copied += [name] if name and name != value and _is_made_from(table, value, name) else []
        names.append(None if value is None else table.resolve(value))
    target, weights, groups, time, exposure, *others = cast(list[Any], names)
    for name in target, *others:
        if name in (weights, groups, time, exposure):
            raise ValueError(f"The target {name!r} cannot also give the weights, the groups, the time or the exposure.")
    if len({target, *others}) <= len(others):
        raise ValueError("A target is named twice; name each one once.")
    dates = [name for name, role in _texts_by_name("roles", roles).items() if role.strip().lower() == "date"]
    table = table.expecting(Expected(dict.fromkeys(dates, Spelling(digit_dates=True))))
    special = SpecialColumns(
        target, weights, groups, time, scalars.flag("log_target", log_target), tuple(copied), exposure
    )
    special = replace(special, other_targets=tuple(others))
    return (RemoteRows if table.remote else Rows)(table, special)


def split_roles(rows: Rows, given: Any) -> tuple[dict[str, str], str | None]:
    """The roles given for the predictors, and the target's."""
    roles = _texts_by_name("roles", given)
    own = [roles.pop(name) for name in list(roles) if rows.table.resolve(name) == rows.special.target]
    return roles, own[0].strip().lower() if own else None


def encoding_learner(
    rows: Rows, roles: Any, expand: Any, drop: Any, *, time_predicts: bool
) -> Callable[[Survey], Encoding]:
    """For the columns that are neither special nor dropped. A role or an expansion makes the time a predictor too."""
    table, special = rows.table, rows.special
    roles, expand = split_roles(rows, roles)[0], _texts_by_name("expand", expand)
    dropped = [drop] if isinstance(drop, str | int) else () if drop is None else drop
    left_out = {special.target, *special.other_targets, special.weights, special.groups, special.time, special.exposure}
    if time_predicts:
        left_out.discard(special.time)
    left_out.update(map(table.resolve, (*dropped, *special.copied)))
    for name in (*roles, *expand):
        if table.resolve(name) == special.time:
            left_out.discard(special.time)
        elif table.resolve(name) in left_out:
            raise ValueError(f"Column {name!r} is not a predictor, so it takes no role or expansion.")
    predictors = replace(table.header, names=tuple(name for name in table.columns if name not in left_out))
    return partial(encoding_from, predictors, roles=roles, expansions=expand, blanks=table.options.guesses_missing)


def _is_made_from(table: Table, series: str, column: str) -> bool:
    """A series keeps its name through `np.log(price)`, and also through `3 * age + noise`, which is no copy of it."""
    batch = next(iter(table), None)
    x, y = (np.empty(0),) * 2 if batch is None else (c.values for c in batch.cells([table.resolve(column), series]))
    both = np.isfinite(x) & np.isfinite(y)
    steps = np.diff(y[both][np.argsort(x[both])])
    return bool((steps >= 0).all() or (steps <= 0).all())


def _texts_by_name(option: str, given: Any) -> dict[str, str]:
    given = {} if given is None else given
    if not isinstance(given, Mapping) or not all(isinstance(text, str) for text in given.values()):
        raise ValueError(f"{option} must be a dictionary from column names to text, not {given!r}.")
    return {str(name): text for name, text in given.items()}
