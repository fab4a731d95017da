"""The model file: versioned JSON that holds numbers and names, never code. docs/model-file.md gives its schema.

The schema is msgspec structs, one for each model in `kinds`. Each version so far only adds optional keys, so the same
structs read them all.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

import msgspec
from sklearn.utils.validation import check_is_fitted

from shrinkage.files import FilePath, write_atomically
from shrinkage.saving.kinds import AnyModel
from shrinkage.saving.schema import PARTS, Mismatch, Place, described, store

FORMAT, VERSION = "shrinkage model", 2


class _Header(msgspec.Struct):
    """What every version begins with."""

    format: str
    version: int


class _Document(_Header, forbid_unknown_fields=True):
    model: Any
    checksum: str | None = None


def save(model: Any, path: FilePath) -> None:
    """Write a fitted model. If some part cannot be saved, a ValueError names it and nothing is written."""
    place = Place("model")
    try:
        place.require(type(model) in PARTS, f"is {described(model)}, not one of shrinkage's models")
        check_is_fitted(model)
        parts = msgspec.json.decode(msgspec.json.encode(store(model, place), enc_hook=lambda array: array.tolist()))
        _restore(parts)  # Never write what cannot be read.
    except Mismatch as problem:
        raise ValueError(f"This {type(model).__name__} cannot be saved: {problem}.") from None
    content = msgspec.json.encode(_Document(FORMAT, VERSION, parts, _checksum(parts)))
    write_atomically(path, msgspec.json.format(content, indent=1).decode() + "\n")


def load(path: FilePath) -> Any:
    """The model in a file that `save` wrote. A damaged, foreign or newer file raises a ValueError."""
    name, content = repr(str(path)), Path(path).read_bytes()
    try:
        text = content.decode("utf-8-sig")
        header = msgspec.json.decode(text, type=_Header)
    except (ValueError, RecursionError) as problem:
        raise ValueError(f"{name} is not a model file, or is damaged: {problem}.") from None
    if header.format != FORMAT or header.version < 1:
        raise ValueError(f"{name} is not a model file: its format is {header.format!r}, version {header.version}.")
    if header.version > VERSION:
        raise ValueError(
            f"{name} has format version {header.version}, newer than the {VERSION} that this release reads; "
            "upgrade shrinkage."
        )
    try:
        document = msgspec.json.decode(text, type=_Document)
        model = _restore(document.model)
        if document.checksum not in (None, _checksum(document.model)):
            raise Mismatch("its checksum shows that it has changed since it was saved")
    except (Mismatch, msgspec.DecodeError, RecursionError) as problem:
        raise ValueError(f"The model file {name} is damaged: {problem}.") from None
    return model


def _restore(parts: Any) -> Any:
    place = Place("model")
    return place.convert(parts, AnyModel).restore(place)


def _checksum(parts: Any) -> str:
    """Of the content alone, so that indentation, line ends and the order of keys may change."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
