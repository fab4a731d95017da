"""Writing a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO, TypeAlias

FilePath: TypeAlias = str | os.PathLike[str]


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


def write_atomically(path: FilePath, text: str) -> None:
    """Replace `path` by `text`. A failure leaves what was there before."""
    with replacing(path) as stream:
        stream.write(text)
