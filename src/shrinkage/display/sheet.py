"""A titled list of facts and a table, as plain text for terminals and as HTML for notebooks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape


def number(value: float, digits: int = 4) -> str:
    """A short form with about `digits` significant digits; blank for NaN."""
    if value != value:
        return ""
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e12 else f"{value + 0.0:.{digits}g}"


def ratio(value: float, digits: int = 4) -> str:
    """As `number`, but with the digits that it takes to differ from 1."""
    near = 0 < abs(value - 1) < 1
    return number(
        value, min(max(digits, 1 + (value > 1) - math.floor(math.log10(abs(value - 1)))), 16) if near else digits
    )


def within(value: float, span: float) -> str:
    """To about a hundredth of its column's span. Four digits have no comma, since they may be a year."""
    value = round(value, max(0, 2 - math.floor(math.log10(span or 1) + 0.5))) + 0.0
    return f"{value:,.12g}" if abs(value) >= 1e4 else f"{value:.12g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


@dataclass(frozen=True, repr=False)
class Sheet:
    title: str
    facts: Sequence[tuple[str, str]] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()  # the first cell is a name, and the others are numbers
    notes: Sequence[str] = ()

    def __repr__(self) -> str:
        facts = _aligned(self.facts, "<")
        table = _aligned([self.header, *self.rows] if self.rows else [], ">")
        parts = [printable(self.title)], facts, table, [printable(note) for note in self.notes]
        return "\n\n".join("\n".join(lines) for lines in parts if any(lines))

    def __contains__(self, text: str) -> bool:
        return text in repr(self)

    def _repr_html_(self) -> str:
        def row(cells: Sequence[str], tag: str, side: str) -> str:
            sides = ["left", *[side] * (len(cells) - 1)]
            inner = (f'<{tag} style="text-align:{s}">{escape(c)}</{tag}>' for c, s in zip(cells, sides, strict=True))
            return f"<tr>{''.join(inner)}</tr>"

        facts = "".join(row(fact, "td", "left") for fact in self.facts)
        table = row(self.header, "th", "right") + "".join(row(cells, "td", "right") for cells in self.rows)
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        tables = f"<table>{facts}</table>" + f"<table>{table}</table>" * bool(self.rows)
        return f"<div><strong>{escape(self.title)}</strong>{tables}{notes}</div>"


class PrintsAsSheet:
    """A result that shows its `sheet` in a terminal and in a notebook."""

    def sheet(self) -> Sheet:
        raise NotImplementedError

    def __repr__(self) -> str:
        return repr(self.sheet())

    def _repr_html_(self) -> str:
        return self.sheet()._repr_html_()


def _aligned(rows: Sequence[Sequence[str]], side: str) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(f"{c:{side if i else '<'}{widths[i]}}" for i, c in enumerate(row)).rstrip() for row in cells]
