"""Install the peers under build/peers, one environment for each file in pins/."""

import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
BUILD = PACKAGE.parent / "build"


def say(message):
    print(message, file=sys.stderr, flush=True)


IN_R = "r", "mgcv"


@cache
def interpreter(name):
    """The environment's Python or Rscript, installed if need be; None if it cannot be installed."""
    if name == "ours":
        return Path(sys.executable)
    pins, home = PACKAGE / "pins" / f"{name}.txt", BUILD / "peers" / name
    program = home / "bin" / ("Rscript" if name in IN_R else "python")
    installed = home / "pins.txt"
    if installed.exists() and installed.read_text() == pins.read_text():
        return program
    if name in IN_R and not shutil.which("micromamba"):
        say("Skipping the peers in R: R is installed with micromamba, which is not on the PATH.")
        return None
    say(f"Installing build/peers/{name}")
    shutil.rmtree(home, ignore_errors=True)
    if name in IN_R:
        channel = ["--override-channels", "--channel", "conda-forge"]
        steps = [["micromamba", "create", "--yes", "--prefix", home, *channel, "--file", pins]]
    else:
        steps = [[sys.executable, "-m", "venv", home], [program, "-m", "pip", "install", "-r", pins]]
    for step in steps:
        done = subprocess.run(step, capture_output=True, text=True)
        if done.returncode:
            say(f"Skipping the peers in pins/{name}.txt, whose installation failed:\n{done.stderr[-1000:]}")
            return None
    shutil.copy(pins, installed)
    return program
