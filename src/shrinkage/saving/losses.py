"""The structs of losses and of class labels."""

import datetime
import decimal
import re
from typing import Annotated, Any, Self, TypeAlias

import msgspec
import numpy as np
from msgspec import Meta

from shrinkage.losses.huber import Huber
from shrinkage.losses.logistic import Logistic
from shrinkage.losses.multinomial import Multinomial
from shrinkage.losses.squared import Squared
from shrinkage.losses.tweedie import Tweedie
from shrinkage.saving.schema import Part, Place, described

# A subclass comes before its base.
LABEL_TYPES: dict[str, Any] = {
    "boolean": bool,
    "integer": int,
    "number": float,
    "text": str,
    "bytes": bytes,
    "decimal": decimal.Decimal,
    "datetime": datetime.datetime,
    "date": datetime.date,
    "time": datetime.time,
    "duration": datetime.timedelta,
}
NUMPY_TIMES = r"(datetime|timedelta)64\[([YMWDhms]|[mun]s)\]"


class SavedSquared(Part, tag_field="kind", tag="squared"):
    holds = Squared


class SavedHuber(Part, tag_field="kind", tag="huber"):
    holds = Huber
    threshold: Annotated[float, Meta(gt=0)]


class SavedTweedie(Part, tag_field="kind", tag="tweedie"):
    holds = Tweedie
    power: Annotated[float, Meta(ge=1, le=2)]


class SavedLogistic(Part, tag_field="kind", tag="logistic"):
    holds = Logistic


class SavedMultinomial(Part, tag_field="kind", tag="multinomial"):
    holds = Multinomial
    classes: Annotated[int, Meta(ge=3)]


SavedRegressionLoss: TypeAlias = SavedSquared | SavedHuber | SavedTweedie
SavedClassLoss: TypeAlias = SavedLogistic | SavedMultinomial


class SavedClasses(Part):
    """Stands for a classifier's `classes_`."""

    type: str
    labels: Annotated[list[bool | int | float | str], Meta(min_length=2)]

    @classmethod
    def of(cls, classes: Any, place: Place, /, **given: Any) -> Self:
        if classes.dtype.kind in "Mm":
            return cls(type=classes.dtype.name, labels=classes.astype(np.int64).tolist())
        labels = [_plain(label) for label in classes.tolist()]
        names = [name for name, kind in LABEL_TYPES.items() if all(isinstance(label, kind) for label in labels)]
        place.require(names, f"holds {described(labels[0])}, which a model file cannot hold")
        return cls(type=names[0], labels=msgspec.to_builtins(labels))

    def restore(self, place: Place) -> Any:
        if re.fullmatch(NUMPY_TIMES, self.type):
            counts = place.at("labels").convert(self.labels, list[Annotated[int, Meta(gt=-(2**63), le=2**63 - 1)]])
            classes = np.array(counts).astype(self.type)
        else:
            place.at("type").require(self.type in LABEL_TYPES, f"is {self.type!r}, which is no type of label")
            kind: Any = LABEL_TYPES[self.type]
            classes = np.array(place.at("labels").convert(self.labels, list[kind]))
        place.at("labels").require(len(set(self.labels)) == len(self.labels), "must all differ")
        return classes


def _plain(label: Any) -> Any:
    """NumPy's and pandas' scalars as Python's own."""
    for method in "item", "to_pydatetime", "to_pytimedelta":
        if hasattr(label, method):
            return getattr(label, method)()
    return label
