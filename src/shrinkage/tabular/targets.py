"""The kind of a table's target, as the model, the loss, the roles and the cells decide it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from sklearn.utils import get_tags

from shrinkage import scalars
from shrinkage.designs.source import Shape
from shrinkage.ensembles.members import classifies
from shrinkage.ensembles.targets import CLASS_LOSSES
from shrinkage.losses.base import Loss
from shrinkage.losses.names import NAMES, named_loss
from shrinkage.losses.squared import SQUARED
from shrinkage.losses.tweedie import Tweedie
from shrinkage.models.base import Model
from shrinkage.models.labels import MOST_CLASSES
from shrinkage.tables.reading.table import Table
from shrinkage.tables.rows import Rows
from shrinkage.tables.survey import SpecialColumns


def each_target(y: Any, table: Table) -> list[tuple[str, Any]]:
    """A label for each target, with its column's name or its values."""
    if len(getattr(y, "columns", ())) > 1 and hasattr(y[y.columns[0]], "name"):
        return [(str(name), y[name]) for name in y.columns]
    if isinstance(y, np.ndarray) and y.ndim == 2 and y.shape[1] > 1:
        return [(f"y{k}", column) for k, column in enumerate(y.T)]
    texts = isinstance(y, list | tuple) and len(y) < len(table.columns) and all(isinstance(each, str) for each in y)
    # A list of texts may also be the rows' labels, which repeat.
    named = texts and len(set(y)) == len(y) and any(table.header.find(name) is not None for name in y)
    return [("y", name) for name in y] if named else [("y", y)]


def loss_options(loss: str | None, power: float, special: SpecialColumns) -> dict[str, Any]:
    """`loss` and `power` for the default fit's models. Classes and squared error need neither."""
    loss = "poisson" if loss is None and special.exposure is not None else loss
    if loss is None or loss == "squared" or loss in CLASS_LOSSES:
        return {}
    return {"loss": loss} | ({"power": power} if loss == "tweedie" else {})


def with_kind(rows: Rows, model: Any, loss: Any, power: Any, role: str | None) -> SpecialColumns:
    """The rows' special columns, with the target's classes or the range that its loss allows."""
    special = rows.special
    if loss is not None:
        scalars.one_of("loss", loss, (*NAMES, *CLASS_LOSSES))
        if model is not None:
            raise ValueError("loss is for model=None; give it to the model itself, or use LogisticRegression.")
    if role not in (None, "number", "category", "boolean"):
        raise ValueError(f"The target {special.target!r} can take the role number, category or boolean, not {role}.")
    if special.other_targets:
        _require_several(model, special)
    named = classifies(model)
    asked = named or loss in CLASS_LOSSES or role in ("category", "boolean")
    reasons = {
        f"{type(model).__name__} fits numbers": model is not None and not named,
        f"the {loss} loss fits numbers": loss in NAMES,
        "an exposure goes with counts or amounts": special.exposure is not None,
        "--log-target takes the log of numbers": special.log_target,
        "it has the role number": role == "number",
    }
    if reason := next((text for text, holds in reasons.items() if holds), None):
        if asked:
            raise ValueError(f"The target {special.target!r} cannot be fitted as classes, because {reason}.")
        if model is None:
            return _for_numbers(special, default_loss(loss_options(loss, power, special)))
        return _for_numbers(special, model._loss(Shape(1, 1)) if isinstance(model, Model) else SQUARED)
    if (classes := rows.classes(asked=asked, exact=role == "category")) is None:
        return special
    if (count := len(classes.labels)) > MOST_CLASSES:
        raise ValueError(f"{special.target!r} has {count:,} classes, and at most {MOST_CLASSES:,} can be fitted.")
    if role == "boolean" and classes.values != (0, 1):
        raise ValueError(f"The target {special.target!r} is not a boolean: it holds more than yes and no, or 1 and 0.")
    return replace(special, classes=msgspec.structs.replace(classes, averaged=classes.averaged and not named))


def _require_several(model: Any, special: SpecialColumns) -> None:
    own = isinstance(model, Model) and get_tags(model).target_tags.multi_output and hasattr(model, "penalty_weights")
    if not own or model._loss(Shape(1, 1)) != SQUARED:
        fitter = "The default fit" if model is None else type(model).__name__
        fitter = f"The {model.loss} loss" if getattr(model, "loss", "squared") not in ("squared", "auto") else fitter
        raise ValueError(
            f"{fitter} fits one target. Several can share the work only under squared error, in ridge, the lasso, "
            "the elastic net or least squares; choose one of those, or fit each target apart."
        )
    if special.log_target:
        raise ValueError("--log-target takes one target; fit each target apart.")


def default_loss(options: Mapping[str, Any]) -> Loss:
    """Of the default fit to numbers, from its `loss_options`."""
    return named_loss(options.get("loss", "squared"), options.get("power", 1.5))


def _for_numbers(special: SpecialColumns, loss: Loss) -> SpecialColumns:
    if special.exposure is not None and loss.link != "log":
        raise ValueError(
            f"An exposure multiplies the mean, so it needs the loss poisson, tweedie or gamma, not {loss.name}."
        )
    if special.log_target and loss.link == "log":
        raise ValueError(f"The {loss.name} loss already fits the log of the mean; leave out --log-target.")
    return replace(special, power=loss.power if isinstance(loss, Tweedie) else 0)
