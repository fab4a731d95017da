"""The fields of a `TableModel`. The encoding is stored as `tables/` defines it."""

from typing import Any

import numpy as np

from shrinkage.ensembles.comparison import Comparison, Entry
from shrinkage.saving.codecs import Each, Field, OrNone, Place, Plain, Record
from shrinkage.saving.model import MODEL
from shrinkage.saving.numbers import Count, Numbers, sizes
from shrinkage.saving.parameters import LeftOut
from shrinkage.tables import Encoding, ReadOptions
from shrinkage.tables.encoding.columns import Numeric
from shrinkage.tables.encoding.expansions import Bins, Legendre, Log, Trigonometric
from shrinkage.tables.limits import MAX_EXPANSION, MAX_OUTPUTS

_ENTRY = Record(
    dict,
    (
        Field("name", "name", Plain(str)),
        Field("error", "error", sizes()),
        Field("standard_error", "standard_error", sizes()),
        Field("paired_standard_error", "paired_standard_error", sizes()),
        Field("skill", "skill", Numbers(finite=False)),
        Field("size", "size", Plain(Count)),
        Field("seconds", "seconds", sizes()),
        Field("fold_errors", "fold_errors", sizes("folds")),
    ),
)
_COMPARISON = Record(
    dict,
    (
        Field("rows", "rows", Each(_ENTRY)),
        Field("best", "best", Plain(str)),
        Field("recommended", "recommended", Plain(str)),
        Field("left_out", "left_out", Plain(dict[str, str])),
    ),
)
TABLE = (
    Field("target", "target_", Plain(str)),
    Field("weights", "weights_", Plain(str | None)),
    Field("groups", "groups_", Plain(str | None)),
    Field("time", "time_", Plain(str | None)),
    Field("rows", "n_rows_", Plain(Count)),
    Field("dropped_rows", "n_dropped_", Plain(Count)),
    Field("logged", "logged_", Plain(tuple[str, ...])),
    Field("cv_rmse", "cv_rmse_", OrNone(sizes())),
    Field("baseline_rmse", "baseline_rmse_", OrNone(sizes())),
    Field("cv_method", "cv_method_", Plain(str)),
    Field("notes", "notes_", Plain(tuple[str, ...]), optional=True),
    Field("cautions", "cautions_", Plain(tuple[str, ...]), optional=True),
    Field("encoding", "encoding_", Plain(Encoding)),
    Field("fitted", "model_", MODEL),
    Field("comparison", "comparison_", OrNone(_COMPARISON)),
)


def finish_table(model: Any, place: Place) -> None:
    inner = model.model_
    place.at("parameters").at("log_target").typed(model.log_target, bool)
    reads = model.read_options is None or type(model.read_options) is ReadOptions
    place.at("parameters").at("read_options").require(reads, "must be a ReadOptions")
    place.at("fitted").require(getattr(inner, "target_shape_", None) == (), "must be a model of one target")
    _check_encoding(model.encoding_, inner, place.at("encoding"))
    if model.comparison_ is not None:
        model.comparison_ = _comparison(model.comparison_, inner, place.at("comparison"))


def _check_encoding(encoding: Encoding, model: Any, place: Place) -> None:
    place.require(len({column.name for column in encoding.columns}) == len(encoding.columns), "names a column twice")
    width = 0
    for column in encoding.used:
        if isinstance(column, Numeric):
            sound = column.low <= column.high and _is_sound(column.expansion) and _is_sound(column.suggested_log)
            place.require(sound, f"has an impossible range or expansion for {column.name!r}")
        own = sum(len(group.names) for group in column.output_groups())
        place.require(own, f"gives {column.name!r} no encoded column")
        place.require((width := width + own) <= MAX_OUTPUTS, f"gives more than {MAX_OUTPUTS:,} columns")
    place.require(width == model.n_features_in_, f"gives {width} columns, but the model has {model.n_features_in_}")
    names = getattr(model, "feature_names_in_", encoding.outputs.names)
    place.require(tuple(names) == encoding.outputs.names, "gives other columns than the model has")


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


def _comparison(parts: dict[str, Any], kept: Any, place: Place) -> Comparison:
    """The table of errors. Of its models only the kept one is saved: the others would multiply the file's size."""
    names, nothing = {row["name"] for row in parts["rows"]}, np.empty(0)
    place.require({parts["best"], parts["recommended"]} <= names, "names a model that it has no row for")
    models: dict[str, Any] = dict.fromkeys(names, LeftOut("a model that was not kept")) | {parts["recommended"]: kept}
    rows = (
        Entry(**row, model=models[row["name"]], fold_coefs=nothing, fold_intercepts=nothing) for row in parts["rows"]
    )
    return Comparison(tuple(rows), parts["best"], parts["recommended"], parts["left_out"])
