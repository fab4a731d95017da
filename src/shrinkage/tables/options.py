"""What a user may state about a file when it does not speak for itself."""

import io
from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the command-line option of the same name. None leaves it to the file."""

    encoding: str = "utf-8"
    separator: str | None = None  # one character, or "tab"
    decimal: str | None = None  # "." or ","
    date_format: str | None = None  # as for `datetime.strptime`
    sheet: str | None = None
    header_row: int | None = None  # counted from 1

    def __post_init__(self) -> None:
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise ValueError(f"--encoding {self.encoding!r} is unknown; try utf-8 or cp1252.") from None
        if self.separator in ("tab", r"\t"):
            object.__setattr__(self, "separator", "\t")
        mark = self.separator
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n'):
            raise ValueError(f"--separator must be one character such as ';', or 'tab', not {mark!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.header_row is not None and self.header_row < 1:
            raise ValueError(f"--header-row counts from 1, so it cannot be {self.header_row}.")
        if self.date_format is not None and not _writes_dates(self.date_format):
            raise ValueError(f"--date-format must be a pattern such as %d/%m/%Y, not {self.date_format!r}.")


def _writes_dates(pattern: str) -> bool:
    day = datetime.fromisoformat("2001-02-03T00:00Z")
    try:
        return datetime.strptime(day.strftime(pattern), pattern).year == day.year
    except Exception:  # a repeated directive surfaces as an error of the `re` module
        return False
