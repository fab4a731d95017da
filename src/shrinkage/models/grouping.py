"""`column_groups` and `multi_task`: what they make of a model's penalties, and what they cannot be combined with."""

from dataclasses import replace
from typing import Any

import numpy as np

from shrinkage import scalars
from shrinkage.arrays import Floats
from shrinkage.designs.source import Shape
from shrinkage.models import options
from shrinkage.penalties.elastic_net import Penalty

# Groups that a summary names.
LISTED_GROUPS = 8


def grouped(model: Any, shape: Shape, penalties: list[Penalty]) -> list[Penalty]:
    """The model's penalties, with its groups. One target, or two classes, is one task."""
    groups, joint = options.column_groups(model.column_groups, shape), scalars.flag("multi_task", model.multi_task)
    if groups is None and not joint:
        return penalties
    name = "multi_task=True" if groups is None else "column_groups"
    if not any(penalty.l1_ratio for penalty in penalties):
        raise ValueError(f"{name} changes the L1 term, which l1_ratio=0 leaves out; give l1_ratio=1 too.")
    if penalties[0].bounds is not None:
        raise ValueError(f"{name} moves coefficients together, so it cannot hold each within bounds; give only one.")
    if joint and scalars.flag("per_target", model.per_target):
        raise ValueError("multi_task=True gives all targets one penalty, so per_target cannot tune each its own.")
    if joint and shape.targets > 1 and getattr(model, "budget", None) is not None:
        raise ValueError("A budget is for each target, but multi_task=True gives them one penalty; give lam instead.")
    if groups is not None and penalties[0].weights is not None:
        _require_one_weight(groups, penalties[0].weights)
    numbers, labels = groups or (None, None)
    joint &= shape.targets * model._loss(shape).outputs > 1
    return [replace(penalty, groups=numbers, labels=labels, multi_task=joint) for penalty in penalties]


def _require_one_weight(groups: options.ColumnGroups, weights: Floats) -> None:
    """An infinite weight may still fix some of a group's columns."""
    least = np.full(len(groups.labels), np.inf)
    np.minimum.at(least, groups.numbers, weights)
    for column in np.flatnonzero((weights > least[groups.numbers]) & (weights < np.inf))[:1]:
        group = groups.numbers[column]
        raise ValueError(
            f"A group has one penalty weight, but penalty_weights gives the columns of {groups.labels[group]!r} both "
            f"{least[group]:g} and {weights[column]:g}."
        )


def group_name(label: str | int) -> str:
    return label if isinstance(label, str) else f"group {label}"


def group_facts(model: Any, target: int) -> list[tuple[str, str]]:
    """For a fitted model's summary: the groups that it uses, the most influential first."""
    effects, names = np.atleast_2d(model.coef_)[target] * model.x_std_, getattr(model, "feature_names_in_", None)
    shape = Shape(model.n_rows_, len(effects), names=None if names is None else tuple(names))
    if (groups := options.column_groups(getattr(model, "column_groups", None), shape)) is None:
        return []
    squares = np.bincount(groups.numbers, effects**2)
    used = [group_name(groups.labels[k]) for k in np.argsort(-squares, kind="stable") if squares[k]]
    listed = ", ".join(used[:LISTED_GROUPS]) + f" and {len(used) - LISTED_GROUPS:,} more" * (len(used) > LISTED_GROUPS)
    return [("groups", f"{len(used):,} of {len(squares):,} used" + f": {listed}" * bool(used))]
