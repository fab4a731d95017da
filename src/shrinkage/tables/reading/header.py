"""The names of a table's columns."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

from shrinkage.tables.limits import check_width
from shrinkage.tables.reading.text import caseless, listed, normalized, quoted, tidy

# What pandas and Dask call an index that has no name, when they store it as a column.
UNNAMED_INDEX = ("__index_level_", "__null_dask_index__")


@dataclass(frozen=True)
class Header:
    """Column names, found exactly or else without regard to letter case and spaces."""

    names: tuple[str, ...]
    origin: str  # how messages name the file or frame
    categories: frozenset[str] = frozenset()  # columns that a frame stores as categorical
    repeats: tuple[tuple[str, str], ...] = ()  # a name that came again, and what that column is called instead
    row: int | None = None  # where the names stand in a text file or sheet, from 1; 0 if it has none
    semicolons: bool = False  # whether those separate the file's cells

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.names)}

    @cached_property
    def _loose_positions(self) -> dict[str, list[int]]:
        loose: dict[str, list[int]] = {}
        for j, name in enumerate(self.names):
            loose.setdefault(caseless(normalized(name)), []).append(j)
        return loose

    def find(self, name: str) -> int | None:
        if name in self._positions:
            return self._positions[name]
        matches = self._loose_positions.get(caseless(normalized(name)), [])
        return self._positions.get(tidy(name), matches[0] if len(matches) == 1 else None)

    def locate(self, names: Sequence[str]) -> list[int]:
        """The position of each name. No column may answer to two of them."""
        exact = self._positions
        if all(map(exact.__contains__, names)):
            return [exact[name] for name in names]
        found = {name: j for name in names if (j := self.find(name)) is not None}
        owner = {j: name for name, j in found.items() if self.names[j] == name}
        absent = [n for n in names if n not in found or owner.setdefault(found[n], n) != n]
        if absent:
            spare = [name for j, name in enumerate(self.names) if j not in owner]
            near = get_close_matches(absent[0], spare, n=1)
            hint = f"; did you mean {quoted(near[0])}?" if near else f"; it has {listed(self.names)}."
            raise ValueError(f"{self.origin} has no column {listed(absent)}{hint}")
        return [found[name] for name in names]


def make_header(cells: Iterable[object], origin: str) -> Header:
    """Tidy names. An empty one becomes "(column 3)", and a second "price" becomes "price (2)"."""
    typed = [tidy(str(cell)) for cell in cells]
    check_width(len(typed), origin)
    taken, repeats, names = set(typed), Counter[str](), []
    pairs: list[tuple[str, str]] = []
    for j, name in enumerate(typed):
        unique = name or f"(column {j + 1})"
        repeats[name] += 1
        if name and repeats[name] > 1:
            while (unique := f"{name} ({repeats[name]})") in taken:
                repeats[name] += 1
            pairs.append((name, unique))
        names.append(unique)
    return Header(tuple(names), origin, repeats=tuple(pairs))
