"""What surrounds long work in a terminal: progress bars, word of the first compilation, and the cluster."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TextIO

from numba.core import event

from shrinkage.cli import tell
from shrinkage.display.progress import shown_on_terminal


class _CompilingNotice(event.Listener):
    """Numba announces a compilation only when its disk cache has no copy."""

    told = False

    def on_start(self, _event: Any) -> None:
        if not self.told:
            self.told = True
            tell("Compiling for this machine, which takes some seconds; later runs reuse the result.")

    def on_end(self, _event: Any) -> None:
        pass


@contextmanager
def working(scheduler: str | None = None, *, bars: bool = True) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(event.install_listener("numba:compile", _CompilingNotice()))
        if bars:
            stack.enter_context(shown_on_terminal())
        yield


def say(text: str, stream: TextIO) -> None:
    """Print while bars may be drawn. They make way for standard error, so a shared terminal gets it there."""
    bars_drawn = hasattr(sys.stderr, "rich_proxied_file")
    print(text, file=sys.stderr if bars_drawn and stream.isatty() else stream, flush=True)
