"""Per-column options in which a table's column stands for all the columns that it is encoded as."""

from collections.abc import Mapping
from typing import Any

from sklearn.base import clone

from shrinkage.models.base import Model
from shrinkage.tables import Encoding, Header

PER_COLUMN = ("penalty_weights", "shrink_toward", "prior_mean", "prior_variance")


def by_encoded_names(model: Any, encoding: Encoding) -> Any:
    """A copy of the model whose options name encoded columns."""
    if isinstance(model, tuple):  # an ensemble's (name, member)
        return model[0], by_encoded_names(model[1], encoding)
    fresh = clone(model)
    return (
        fresh.set_params(**encoded_options(fresh.get_params(deep=False), encoding))
        if isinstance(fresh, Model)
        else fresh
    )


def encoded_options(given: Mapping[str, Any], encoding: Encoding) -> dict[str, Any]:
    def encoded(option: str, value: Any) -> Any:
        value = [value] if option == "forced" and isinstance(value, str) else value
        if option == "column_groups":
            return _groups(value, encoding)
        if option in PER_COLUMN:
            return _spread(option, value, encoding)
        if not isinstance(value, list | tuple):
            return value
        if option == "bounds":
            return tuple(_spread(option, side, encoding) for side in value)
        if option == "forced":
            return [c for v in value for c in (_meant("forced", v, encoding) if isinstance(v, str) else [v])]
        return [by_encoded_names(member, encoding) for member in value] if option == "models" else value

    return {option: encoded(option, value) for option, value in given.items()}


def _groups(value: Any, encoding: Encoding) -> Any:
    """Each of the table's columns is a group, unless a mapping puts it in another."""
    named = {} if isinstance(value, str) and value == "table" else _spread("column_groups", value, encoding)
    if not isinstance(named, Mapping):
        return value
    return dict(zip(encoding.outputs.names, encoding.outputs.sources, strict=True)) | dict(named)


def _spread(option: str, value: Any, encoding: Encoding) -> Any:
    if hasattr(value, "to_dict") and all(isinstance(key, str) for key in value.to_dict()):
        value = value.to_dict()
    if not isinstance(value, Mapping):
        return value
    groups = [(_meant(option, str(key), encoding), entry) for key, entry in value.items()]
    # One level's own entry overrides its column's.
    return {name: entry for names, entry in sorted(groups, key=lambda group: -len(group[0])) for name in names}


def _meant(option: str, name: str, encoding: Encoding) -> list[str]:
    """The encoded columns that a user means by a column of the table, or by one encoded column."""
    if name not in encoding.made_from:
        known = Header(tuple(encoding.made_from), f"For {option}, the table of predictors")
        name = known.names[known.locate([name])[0]]
    if not encoding.made_from[name]:
        column = next(column for column in encoding.columns if column.name == name)
        raise ValueError(f"{option} names {name!r}, which is left out of the fit ({column.role}: {column.reason}).")
    return encoding.made_from[name]
