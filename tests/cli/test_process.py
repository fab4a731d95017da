"""The commands among other programs: a silent server, a signal, and a reader that leaves."""

import os
import signal
import socket
import subprocess
import sys
import time

import pytest

import shrinkage as sh
from shrinkage.cli import working

posix = pytest.mark.skipif(os.name != "posix", reason="signals and broken pipes are POSIX's")


def test_a_scheduler_that_stays_silent_is_refused(shell, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(working, "CONNECTING_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as server:
        start = time.monotonic()
        done = shell(f"fit numbers.csv --target y --scheduler tcp://127.0.0.1:{server.getsockname()[1]}")
    assert time.monotonic() - start < 5
    assert done.code == 1
    assert "No Dask scheduler answers" in done.err


@posix
def test_termination_leaves_no_draft(tmp_path):
    script = (  # Python would miss a signal that came just before one long blocking call.
        "import time\nfrom shrinkage.files import replacing\n"
        "with replacing('out.csv'):\n    print(flush=True)\n    for _ in range(1200): time.sleep(0.05)"
    )
    (tmp_path / "out.csv").write_text("old")
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert len(list(tmp_path.glob(".*.tmp"))) == 1
        process.terminate()
        assert process.wait(30) == -signal.SIGTERM
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@posix
def test_a_reader_that_leaves_costs_no_model(shell):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "shrinkage", "fit", "numbers.csv", "--target=y", "--model=ols", "--out=m.json"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert "Traceback" not in done.stderr
    assert sh.load("m.json").n_rows_ == 120
