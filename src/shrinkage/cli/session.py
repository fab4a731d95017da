"""What surrounds long work in a terminal: progress bars, word of the first compilation, and the cluster."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TextIO

from numba.core import event

from shrinkage.cli import tell
from shrinkage.display.progress import shown_on_terminal

CONNECTING_SECONDS = 5  # Dask itself would wait for 30


class CompilingNotice(event.Listener):
    """Numba announces a compilation only when its disk cache has no copy."""

    told = False

    def on_start(self, _event: Any) -> None:
        if not self.told:
            self.told = True
            tell("Compiling for this machine, which takes some seconds; later runs reuse the result.")

    def on_end(self, _event: Any) -> None:
        pass


@contextmanager
def working(scheduler: str | None = None, *, bars: bool = True) -> Iterator[CompilingNotice]:
    with ExitStack() as stack:
        stack.enter_context(event.install_listener("numba:compile", notice := CompilingNotice()))
        if scheduler is not None:
            stack.enter_context(_client(scheduler))
        if bars:
            stack.enter_context(shown_on_terminal())
        yield notice


def compile_side_by_side() -> None:
    """The L1 solver takes as long to compile as all else that a fit needs, so another process does that meanwhile."""
    from shrinkage.models.ridge import Ridge
    from shrinkage.solvers.active_set import trace

    if trace.stats.cache_path is None:  # type: ignore[attr-defined]
        return
    code = "from shrinkage.solvers.exact import compile_kernels; compile_kernels()"
    with subprocess.Popen([sys.executable, "-P", "-c", code], stderr=subprocess.DEVNULL) as other:
        try:
            Ridge(lam=1, cv=2).fit([[0.0], [1.0], [3.0], [7.0]], [1.0, 2.0, 2.0, 5.0])
            other.wait()
        finally:
            other.kill()


def _client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask; install it with: pip install 'shrinkage[dask]'.") from None
    try:
        return Client(address, timeout=CONNECTING_SECONDS)
    except (OSError, ValueError, TypeError):
        raise ValueError(f"No Dask scheduler answers at {address!r}; give one such as tcp://host:8786.") from None


def say(text: str, stream: TextIO) -> None:
    """Print while bars may be drawn. They make way for standard error, so a shared terminal gets it there."""
    bars_drawn = hasattr(sys.stderr, "rich_proxied_file")
    print(text, file=sys.stderr if bars_drawn and stream.isatty() else stream, flush=True)
