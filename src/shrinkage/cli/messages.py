"""Lines printed while a command works."""

import sys
from contextlib import suppress
from typing import TextIO

from shrinkage.display.sheet import printable


def tell(text: str) -> None:
    """One line on standard error. The work goes on if nobody reads it."""
    with suppress(BrokenPipeError):
        print(printable(text), file=sys.stderr, flush=True)


def say(text: str, stream: TextIO) -> None:
    """Print while bars may be drawn. They make way for standard error, so a shared terminal gets it there."""
    bars_drawn = hasattr(sys.stderr, "rich_proxied_file")
    with suppress(BrokenPipeError):  # A reader that has left, such as head, must not cost the files to be written.
        print(text, file=sys.stderr if bars_drawn and stream.isatty() else stream, flush=True)
