"""What a user may state about a file when it does not speak for itself."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from shrinkage.tables.reading.times import example_date

SPACES = "space"  # as a separator: any run of spaces and tabs
NO_GUESSES = "none"  # among the codes for a missing cell: only those stated count


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the command-line option of the same name. None leaves it to the file."""

    encoding: str = "utf-8"
    separator: str | None = None  # one character, "tab" or "space"
    decimal: str | None = None  # "." or ","
    date_format: str | None = None  # as for `datetime.strptime`
    sheet: str | None = None
    header_row: int | None = None  # counted from 1; 0 if the columns have no names
    missing: str | float | Sequence[str | float] = ()  # codes for a missing cell, or "none"

    def __post_init__(self) -> None:
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise ValueError(f"--encoding {self.encoding!r} is unknown; try utf-8 or cp1252.") from None
        if self.separator in ("tab", r"\t"):
            object.__setattr__(self, "separator", "\t")
        mark = self.separator
        if mark not in (None, SPACES) and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n'):
            raise ValueError(f"--separator must be one character such as ';', 'tab' or 'space', not {mark!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.header_row is not None and self.header_row < 0:
            raise ValueError(f"--header-row counts from 1, or is 0 for no names, so it cannot be {self.header_row}.")
        if self.date_format is not None and example_date(self.date_format) is None:
            raise ValueError(f"--date-format must be a pattern such as %d/%m/%Y, not {self.date_format!r}.")
        object.__setattr__(self, "missing", self._codes)

    @property
    def missing_codes(self) -> tuple[str, ...]:
        return tuple(code for code in self._codes if code != NO_GUESSES)

    @property
    def guesses_missing(self) -> bool:
        """Whether a value such as −999, or NA among words, may be taken for a missing cell."""
        return NO_GUESSES not in self._codes

    @property
    def _codes(self) -> tuple[str, ...]:
        given = () if self.missing is None else self.missing
        return tuple(map(str, given if isinstance(given, Iterable) and not isinstance(given, str) else [given]))
