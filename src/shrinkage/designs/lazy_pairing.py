"""Dask frames and series as arrays whose rows stay paired, and in one order, from pass to pass.

Dask optimizes each selection from a frame apart, so X and y get different partitions and shuffles of their own. Here
they share one graph. A shuffle (`merge`, `set_index`, `sort_values`) gives its rows in the order in which they happen
to arrive, so it runs once and its result is kept: by the workers, or without a cluster in a temporary folder.
"""

import copy
import pickle
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shrinkage.designs.cluster import as_dask_array, is_dask
from shrinkage.designs.pairing import is_labelled

# How the keys of a frame's shuffles begin, once it has been made an array.
_SHUFFLE_KEYS = ("zpartd-", "shuffle-transfer-", "hash-join-transfer-")
_MODULUS = 2**64


class _Labels(NamedTuple):
    """A fingerprint of an index. Its hashes' sum ignores their order, and their sum weighted by position does not."""

    rows: int = 0
    total: int = 0
    moment: int = 0

    @classmethod
    def of(cls, rows: Any) -> "_Labels":
        if not is_labelled(rows):
            return cls(rows.shape[0])
        from pandas.util import hash_pandas_object

        hashes = hash_pandas_object(rows.index).to_numpy()
        return cls(len(hashes), int(hashes.sum()), int(hashes @ np.arange(len(hashes), dtype=np.uint64)))

    @classmethod
    def joined(cls, parts: Sequence["_Labels"]) -> "_Labels":
        rows = total = moment = 0
        for part in parts:
            rows, total, moment = rows + part.rows, total + part.total, moment + part.moment + rows * part.total
        return cls(rows, total % _MODULUS, moment % _MODULUS)


def paired_arrays(given: dict[str, Any]) -> dict[str, Any]:
    """The values by name, X first, with each Dask collection as an array of known length."""
    from dask.base import compute

    shuffled = _share_a_shuffle(given)
    pieces = {
        name: _partitions(value, shuffled=shuffled)
        for name, value in given.items()
        if _is_frame(value) or (shuffled and is_dask(value))
    }
    pieces, labels = _kept(pieces) if shuffled else (pieces, compute(_each(_Labels.of, pieces))[0])
    indexes = {
        name: _Labels.joined(labels[name]) if name in labels else _Labels.of(value)
        for name, value in given.items()
        if _is_frame(value) or is_labelled(value)
    }
    _require_same_order(indexes)
    arrays = {name: _array(name, given[name], pieces[name], labels[name]) for name in pieces}
    return given | arrays


def _is_frame(value: Any) -> bool:
    return is_dask(value) and hasattr(value, "to_dask_array")


def _has_rows(value: Any) -> bool:
    return value is not None and not np.isscalar(value)


def _shuffles(value: Any) -> set[Any]:
    """The steps behind a value that leave its rows in no fixed order."""
    if _is_frame(value):
        kinds = {step._name: type(step).__name__ for step in value.expr.lower_completely().walk()}
        return {name for name, kind in kinds.items() if "DiskShuffle" in kind or "P2P" in kind}
    layers = value.dask.layers.values() if is_dask(value) else ()
    names = (key[0] if isinstance(key, tuple) else key for layer in layers if layer.is_materialized() for key in layer)
    return {name for name in names if isinstance(name, str) and name.startswith(_SHUFFLE_KEYS)}


def _share_a_shuffle(given: dict[str, Any]) -> bool:
    (first, own), *others = ((name, _shuffles(value)) for name, value in given.items() if _has_rows(value))
    for name, shuffles in others:
        if shuffles != own:
            raise ValueError(
                f"{first if own else name} comes from a Dask shuffle, such as merge or set_index, which leaves its "
                f"rows in no fixed order to pair with those of {name if own else first}; give both as columns of one "
                "Dask frame, not converted to arrays."
            )
    return bool(own)


def _partitions(value: Any, *, shuffled: bool) -> list[Any]:
    """Simplifying reads only the columns in use. Unlike optimizing it fuses no partitions, but it splits a shuffle."""
    if not _is_frame(value):
        return list(as_dask_array(value, sized=False).to_delayed(optimize_graph=False).ravel())
    return list((value if shuffled else value.simplify()).to_delayed(optimize_graph=False))


def _each(function: Any, pieces: dict[str, list[Any]]) -> dict[str, list[Any]]:
    from dask.delayed import delayed

    return {name: [delayed(function)(piece) for piece in each] for name, each in pieces.items()}


def _kept(pieces: dict[str, list[Any]]) -> tuple[dict[str, list[Any]], dict[str, list[_Labels]]]:
    """Compute all pieces together, once. Returns pieces that read the result, and their labels."""
    from dask.base import compute, get_scheduler, persist
    from dask.delayed import delayed

    if hasattr(getattr(get_scheduler(), "__self__", None), "scheduler_info"):  # A distributed client's.
        # Under keys of their own: persisted partitions of one frame would share a layer, and all but one be dropped.
        pieces = persist(_each(copy.copy, pieces), optimize_graph=False)[0]
        return pieces, compute(_each(_Labels.of, pieces))[0]
    folder = _Folder()
    writes, reads = {}, {}
    for name, each in pieces.items():
        writes[name] = [delayed(partial(folder.write, f"{name}-{k}"))(piece) for k, piece in enumerate(each)]
        reads[name] = [delayed(partial(folder.read, f"{name}-{k}"))() for k in range(len(each))]
    return reads, compute(writes, optimize_graph=False)[0]


class _Folder:
    """Private, and removed when the last graph that reads it is gone."""

    def __init__(self) -> None:
        import dask

        self._path = Path(tempfile.mkdtemp(prefix="shrinkage-", dir=dask.config.get("temporary-directory", None)))
        weakref.finalize(self, shutil.rmtree, self._path, ignore_errors=True)

    def write(self, name: str, rows: Any) -> _Labels:
        with (self._path / name).open("wb") as file:
            pickle.dump(rows, file, pickle.HIGHEST_PROTOCOL)
        return _Labels.of(rows)

    def read(self, name: str) -> Any:
        with (self._path / name).open("rb") as file:
            return pickle.load(file)


def _require_same_order(indexes: dict[str, _Labels]) -> None:
    first = next(iter(indexes), "")
    for name, labels in indexes.items():
        if labels[:2] == indexes[first][:2] and labels != indexes[first]:
            raise ValueError(
                f"{first} and {name} have the same index labels in different orders, so their rows would be paired "
                "wrongly; give both as columns of one Dask frame."
            )


def _array(name: str, value: Any, pieces: list[Any], labels: list[_Labels]) -> Any:
    import dask.array as da
    from dask.delayed import delayed

    meta = value._meta
    if _is_frame(value):
        kinds = list(meta.dtypes) if meta.ndim == 2 else [meta.dtype]
        # Nullable numbers become floats, with NaN for the missing ones.
        numeric = name == "X" or (name != "groups" and all(kind.kind in "fiub" for kind in kinds))
        dtype = (np.float32 if all(kind == np.float32 for kind in kinds) else np.float64) if numeric else None
        convert = partial(_values, name, dtype)
        meta, pieces = convert(meta), [delayed(convert)(piece) for piece in pieces]
    trailing = meta.shape[1:] if _is_frame(value) else value.shape[1:]
    parts = zip(pieces, labels, strict=True)
    return da.concatenate([da.from_delayed(piece, (each.rows, *trailing), meta=meta) for piece, each in parts])


def _values(name: str, dtype: Any, rows: Any) -> Any:
    if name == "groups" and rows.isna().to_numpy().any():
        raise ValueError("groups must hold labels of one kind, with none missing.")
    return np.asarray(rows if dtype is None else rows.astype(dtype))
