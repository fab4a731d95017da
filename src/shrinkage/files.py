"""Writing a file whole or not at all."""

import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO, TypeAlias

FilePath: TypeAlias = str | os.PathLike[str]

_TERMINATING = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


@contextmanager
def replacing(path: FilePath) -> Iterator[TextIO]:
    """A UTF-8 stream, with line ends as written, that becomes `path` only if the block ends without an error."""
    if Path(path).exists() and not Path(path).is_file():  # A pipe or a device is written to, never replaced.
        with Path(path).open("w", encoding="utf-8", newline="") as stream:
            yield stream
        return
    target = Path(path).resolve()  # A link keeps pointing at the new file.
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with _deleted_if_terminated(draft):
            with draft.open("x", encoding="utf-8", newline="") as stream:
                if target.exists():
                    shutil.copymode(target, draft)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(target)
    except OSError as error:
        if error.filename == str(draft):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        if draft.exists():
            draft.unlink()


@contextmanager
def _deleted_if_terminated(draft: Path) -> Iterator[None]:
    """These signals end a process without running its `finally` blocks. A handler of the caller's own is left alone."""

    def terminate(number: int, _frame: object) -> None:
        draft.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    may_handle = threading.current_thread() is threading.main_thread()
    fatal = [number for number in _TERMINATING if may_handle and signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, terminate)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


def write_atomically(path: FilePath, text: str) -> None:
    """Replace `path` by `text`. A failure leaves what was there before."""
    with replacing(path) as stream:
        stream.write(text)
