"""What surrounds long work in a terminal: progress bars, word of the first compilation, and the cluster."""

import asyncio
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TextIO

from numba.core import event

from shrinkage.cli import tell
from shrinkage.display.progress import shown_on_terminal

CONNECTING_SECONDS = 5  # Dask itself would wait for 30


class Compiling(event.Listener):
    """Numba announces a compilation only when its disk cache has no copy.

    The L1 solver takes as long to compile as all else that a fit needs. Where one is `expected`, another process
    starts on it at the first announcement.
    """

    def __init__(self, stack: ExitStack, *, expected: bool) -> None:
        self._stack, self._expected, self._told = stack, expected, False
        self._other: subprocess.Popen[bytes] | None = None

    def on_start(self, started: Any) -> None:
        if self._told:
            return
        self._told = True
        tell("Compiling for this machine, which takes some seconds; later runs reuse the result.")
        if self._expected and started.data["dispatcher"].stats.cache_path is not None:
            code = "from shrinkage.solvers.exact import compile_solver; compile_solver()"
            other = subprocess.Popen([sys.executable, "-P", "-c", code], stderr=subprocess.DEVNULL)
            self._other = self._stack.enter_context(other)
            self._stack.callback(other.kill)

    def finish(self) -> None:
        """Compile the rest, and wait for the other process."""
        from shrinkage.models.ridge import Ridge
        from shrinkage.solvers.exact import compile_certificate

        self._expected = False
        if self._other is not None:
            compile_certificate()
            Ridge(lam=1, cv=2).fit([[0.0], [1.0], [3.0], [7.0]], [1.0, 2.0, 2.0, 5.0])
            self._other.wait()

    def on_end(self, _event: Any) -> None:
        pass


@contextmanager
def working(scheduler: str | None = None, *, bars: bool = True, l1: bool = False) -> Iterator[Compiling]:
    with ExitStack() as stack:
        stack.enter_context(event.install_listener("numba:compile", compiling := Compiling(stack, expected=l1)))
        if scheduler is not None:
            stack.enter_context(_client(scheduler))
        if bars:
            stack.enter_context(shown_on_terminal())
        yield compiling


def _client(address: str) -> Any:
    try:
        from distributed import Client, rpc
    except ImportError:
        raise ValueError("--scheduler needs Dask; install it with: pip install 'shrinkage[dask]'.") from None

    async def greet() -> None:
        async with rpc(address) as scheduler:
            await scheduler.identity()

    try:
        # Dask's own timeout ends once a connection is accepted, even if nothing is ever sent over it.
        asyncio.run(asyncio.wait_for(greet(), CONNECTING_SECONDS))
        return Client(address, timeout=CONNECTING_SECONDS)
    except (OSError, ValueError, TypeError):
        raise ValueError(f"No Dask scheduler answers at {address!r}; give one such as tcp://host:8786.") from None


def say(text: str, stream: TextIO) -> None:
    """Print while bars may be drawn. They make way for standard error, so a shared terminal gets it there."""
    bars_drawn = hasattr(sys.stderr, "rich_proxied_file")
    with suppress(BrokenPipeError):  # A reader that has left, such as head, must not cost the files to be written.
        print(text, file=sys.stderr if bars_drawn and stream.isatty() else stream, flush=True)
