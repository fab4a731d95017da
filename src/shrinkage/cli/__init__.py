"""Arguments in, text and exit codes out. The commands import NumPy and the rest only once they run."""

import gc
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

from shrinkage.cli.messages import tell

BAD_INPUT, INTERRUPTED, PIPE_CLOSED = 1, 130, 141
# New objects between garbage collections. Imports make a great many that all live on; Python's default is 700.
COLLECTED_AFTER = 1_000_000


def main() -> None:
    gc.set_threshold(COLLECTED_AFTER)
    sys.unraisablehook = _stop_if_interrupted
    for stream in sys.stdout, sys.stderr:
        encoding = None if stream.isatty() else "utf-8"  # as for every file that is written
        stream.reconfigure(encoding=encoding, errors="backslashreplace")  # type: ignore[union-attr]
    code = run(sys.argv[1:])
    if code in (INTERRUPTED, PIPE_CLOSED):
        _leave(code)
    gc.freeze()  # spares the exit a last walk over every imported object
    sys.exit(code)


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit code."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")
            code = _commands()(list(arguments) or ["--help"], prog_name="shrinkage", standalone_mode=False)
        sys.stdout.flush()
        return int(code or 0)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        return PIPE_CLOSED
    except (ValueError, MemoryError, OSError) as error:
        tell(f"Error: {str(error) or 'There is not enough memory.'}")
        return BAD_INPUT
    except Exception as error:
        if not hasattr(error, "format_message"):  # Typer exports no base class for its usage errors.
            raise
        tell(f"Error: {error.format_message()}")
        return int(getattr(error, "exit_code", BAD_INPUT))


def _commands() -> Any:
    import typer

    from shrinkage.cli.compile import compile_kernels
    from shrinkage.cli.fit import fit
    from shrinkage.cli.lab import lab
    from shrinkage.cli.predict import predict

    def version(asked: bool) -> None:
        if asked:
            from importlib import metadata

            print("shrinkage", metadata.version("shrinkage"))
            raise typer.Exit

    app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})

    @app.callback()
    def shrinkage(_: bool = typer.Option(False, "--version", callback=version, help="Show the version.")) -> None:
        """Regularized linear regression that is exact, tunes itself and is fast."""

    for command in fit, predict, lab:
        app.command()(command)
    app.command("compile")(compile_kernels)
    return typer.main.get_command(app)


def _stop_if_interrupted(lost: Any) -> None:
    """Ctrl-C inside one of the compiler's callbacks cannot be raised, and would otherwise be ignored."""
    if not isinstance(lost.exc_value, KeyboardInterrupt):
        sys.__unraisablehook__(lost)
        return
    if sys.stderr.isatty():
        print("\x1b[?25h", file=sys.stderr)  # the cursor, which progress bars hide
    _leave(INTERRUPTED)


def _leave(code: int) -> NoReturn:
    """Exit without waiting for threads that are still inside compiled code."""
    with suppress(OSError):
        sys.stderr.flush()
    os._exit(code)
