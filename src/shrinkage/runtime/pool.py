"""Threads that wait a moment for more work, because a fit hands out many jobs that are shorter than a thread's start.

Unlike an executor's, they never hold up the interpreter's exit, and they soon leave nothing behind.
"""

import contextvars
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeAlias, TypeVar

_Inbox: TypeAlias = SimpleQueue[tuple[contextvars.Context, Callable[[], Any], Future[Any]]]
T = TypeVar("T")

IDLE_SECONDS = 0.5

_idle: list[_Inbox] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def start(job: Callable[[], T]) -> Future[T]:
    """Run a job on another thread, in a copy of this context."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), daemon=True).start()
    future: Future[T] = Future()
    inbox.put((contextvars.copy_context(), job, future))
    return future


def _serve(inbox: _Inbox) -> None:
    while True:
        try:
            context, job, future = inbox.get(timeout=IDLE_SECONDS)
        except Empty:
            with suppress(ValueError):  # It has just been chosen, and its job is on the way.
                _idle.remove(inbox)
                return
            continue
        try:
            report = partial(future.set_result, context.run(job))
        except BaseException as error:
            report = partial(future.set_exception, error)
        del context, job, future  # They hold the fit's data.
        _idle.append(inbox)
        report()
        del report
