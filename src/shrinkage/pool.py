"""Threads that wait a moment for more work, because a fit hands out many jobs that are shorter than a thread's start.

Unlike an executor's, they never hold up the interpreter's exit, and they soon leave nothing behind.
"""

import contextvars
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeAlias

_Inbox: TypeAlias = SimpleQueue[tuple[contextvars.Context, Callable[[], None], threading.Event]]

IDLE_SECONDS = 0.5

_idle: list[_Inbox] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def start(job: Callable[[], None]) -> threading.Event:
    """Run a job, which must catch its own errors, in a copy of this context. The event is set when it is done."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), daemon=True).start()
    inbox.put((contextvars.copy_context(), job, done := threading.Event()))
    return done


def _serve(inbox: _Inbox) -> None:
    while True:
        try:
            context, job, done = inbox.get(timeout=IDLE_SECONDS)
        except Empty:
            with suppress(ValueError):  # It has just been chosen, and its job is on the way.
                _idle.remove(inbox)
                return
            continue
        context.run(job)
        del context, job  # They hold the fit's data.
        _idle.append(inbox)
        done.set()
