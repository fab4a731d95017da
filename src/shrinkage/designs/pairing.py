"""Rows are paired by position. Where pandas' labels show that the positions disagree, the fit is refused."""

from typing import Any


def require_same_order(X: Any, **others: Any) -> None:
    """Refuse a series or frame whose index holds the labels of X's index in another order.

    Indexes with different labels say nothing about each other, as after `reset_index` on one side, so they pass.
    If X has no index, the others are compared with the first of them that has one.
    """
    indexes = [(name, value.index) for name, value in {"X": X, **others}.items() if is_labelled(value)]
    for name, index in indexes[1:]:
        first, labels = indexes[0]
        if len(index) != len(labels) or index.nlevels != labels.nlevels or index.equals(labels):
            continue
        if index.isin(labels).all() and labels.isin(index).all():
            raise ValueError(
                f"{first} and {name} have the same index labels in different orders, so their rows would be paired "
                f"wrongly; give {name}.loc[{first}.index] to pair them by label, or {name}.to_numpy() by position."
            )


def is_labelled(value: Any) -> bool:
    """Whether it has a pandas index. A list's `index` is a method, and Dask's is lazy."""
    return hasattr(getattr(value, "index", None), "get_indexer")
