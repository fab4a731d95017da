"""What every kind of model has in the file: its name, its parameters and its fields."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from shrinkage.features.images import Noise, Rotate, Shift
from shrinkage.saving.codecs import Field, OneOf, Place, read_fields, write_fields
from shrinkage.saving.parameters import SPLITTERS, Parameters
from shrinkage.tables import ReadOptions

# Models nest, so these two are made first and filled by `register`.
KINDS: dict[str, "Kind"] = {}
_CLASSES: dict[str, type] = {**SPLITTERS, "Noise": Noise, "Rotate": Rotate, "Shift": Shift, "ReadOptions": ReadOptions}
MODEL = OneOf(KINDS, "one of shrinkage's models")
PARAMETERS = Parameters(_CLASSES)


@dataclass(frozen=True)
class Kind:
    build: type
    fields: tuple[Field, ...]
    finish: Callable[[Any, Place], None]  # checks what types and shapes do not settle, and restores what follows
    omitted: tuple[str, ...] = ()  # attributes that are left out on purpose

    def write(self, model: Any, place: Place) -> Any:
        parameters = PARAMETERS.write(model, place.at("parameters"))
        return {"parameters": parameters, **write_fields(self.fields, model, place)}

    def read(self, data: dict[str, Any], place: Place) -> Any:
        place = Place(place.path, {"2": 2, "kind": self.build, "within": place.known.get("kind")})
        place.at("parameters").require("parameters" in data, "is missing")
        model = PARAMETERS.build(self.build, data.pop("parameters"), place.at("parameters"))
        vars(model).update(read_fields(self.fields, data, place))
        self.finish(model, place)
        return model


def register(**kinds: Kind) -> None:
    """Give each kind its name in the file."""
    KINDS.update(kinds)
    _CLASSES.update({name: kind.build for name, kind in kinds.items()})
