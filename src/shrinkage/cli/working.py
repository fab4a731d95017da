"""What surrounds long work in a terminal: progress bars, word of the first compilation, and the cluster."""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from shrinkage.cli.messages import tell
from shrinkage.display.progress import shown_on_terminal
from shrinkage.runtime.compiler import on_first_compilation

COMPILING = "Compiling for this machine, which takes some seconds; later runs reuse the result."
CONNECTING_SECONDS = 5  # Dask itself would wait for 30


@contextmanager
def working(scheduler: str | None = None, *, bars: bool = True) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(on_first_compilation(partial(tell, COMPILING)))
        if scheduler is not None:
            stack.enter_context(_client(scheduler))
        if bars:
            stack.enter_context(shown_on_terminal())
        yield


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
