"""Progress of long work. Solvers report it always; it is drawn only inside `shown_on_terminal`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_bars: ContextVar["Progress | None"] = ContextVar("bars", default=None)


@contextmanager
def task(description: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """One bar, for as long as the block runs. Yields the function that advances it."""
    bars = _bars.get()
    if bars is None:
        yield lambda _amount: None
        return
    identifier = bars.add_task(description, total=total)
    try:
        yield lambda amount: bars.advance(identifier, amount)
    finally:
        bars.remove_task(identifier)


@contextmanager
def shown_on_terminal() -> Iterator[None]:
    """Draw the block's tasks on standard error, if that is a terminal, and erase them afterwards."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    with Progress(*columns, TimeElapsedColumn(), console=console, transient=True, redirect_stdout=False) as bars:
        token = _bars.set(bars)
        try:
            yield
        finally:
            _bars.reset(token)
