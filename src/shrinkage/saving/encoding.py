"""Checks of a table's encoding, whose structs are those of `tables/encoding/`."""

from typing import Any

from shrinkage.saving.schema import Place
from shrinkage.tables import Encoding
from shrinkage.tables.encoding.classes import Classes
from shrinkage.tables.encoding.columns import Numeric
from shrinkage.tables.encoding.expansions import Bins, Legendre, Log, Trigonometric
from shrinkage.tables.limits import MAX_EXPANSION, MAX_OUTPUTS


def check_encoding(encoding: Encoding, model: Any, place: Place) -> None:
    place.require(len({column.name for column in encoding.columns}) == len(encoding.columns), "names a column twice")
    width = 0
    for column in encoding.used:
        if isinstance(column, Numeric):
            sound = column.low <= column.high and _is_sound(column.expansion) and _is_sound(column.suggested_log)
            place.require(sound, f"has an impossible range or expansion for {column.name!r}")
        own = 1 if encoding.coded else sum(len(group.names) for group in column.output_groups())
        place.require(own, f"gives {column.name!r} no encoded column")
        place.require((width := width + own) <= MAX_OUTPUTS, f"gives more than {MAX_OUTPUTS:,} columns")
    place.require(width == model.n_features_in_, f"gives {width} columns, but the model has {model.n_features_in_}")
    names = getattr(model, "feature_names_in_", encoding.outputs.names)
    place.require(tuple(names) == encoding.outputs.names, "gives other columns than the model has")


def check_classes(classes: Classes | None, model: Any, place: Place) -> None:
    if classes is None:
        named = getattr(model, "target_shape_", None) == () or hasattr(model, "target_names_")
        place.at("fitted").require(named, "must be a model of one target, or name its targets")
        return
    labels, values, place = classes.labels, classes.values, place.at("classes")
    place.require(len(set(labels)) == len(labels) == len(getattr(model, "classes_", ())) > 1, "must be the model's")
    if classes.levels is None:
        place.require(len(values) == len(labels) and list(values) == sorted(set(values)), "must have rising values")
    else:
        place.require(classes.levels.levels == labels and classes.levels.has_missing, "must have its labels as levels")
    place.require(not classes.averaged or len(values) == 2, "can be averaged only with two values")


def _is_sound(expansion: Any) -> bool:
    match expansion:
        case Log(floor=floor):
            return floor > 0
        case Legendre(degree=degree, low=low, high=high):
            return 1 <= degree <= MAX_EXPANSION and low <= high
        case Trigonometric(degree=degree, period=period):
            return 1 <= degree <= MAX_EXPANSION and period > 0
        case Bins(edges=edges):
            return len(edges) > 1 and sorted(edges) == list(edges)
    return True
