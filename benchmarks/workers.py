"""Long-lived processes that run the solvers, so that imports and compilation are paid once."""

import contextlib
import os
import select
import signal
import subprocess
import time
from dataclasses import dataclass

from benchmarks.environments import BUILD, PACKAGE, interpreter
from benchmarks.exchange import read_answer

# Imports, compilation, and reading or writing arrays: none of it is timed.
SETUP_LIMIT = 300
# BLAS threads spin for a tenth of a second after their last job, and would take a core.
SETTLE = 0.12

GAP_TOLERANCES = tuple(10.0**-digits for digits in range(1, 13))
STEP_TOLERANCES = tuple(10.0**-digits for digits in range(5, 19))


@dataclass(frozen=True)
class Solver:
    """Where a solver lives, its tolerances from loose to tight, and the seconds it gets to stop by itself."""

    environment: str
    adapter: str
    tolerances: tuple[float, ...] = ()
    grace: float = 0.5


SOLVERS = {
    "shrinkage": Solver("ours", "ours"),
    "XᵀX": Solver("ours", "gram"),
    "glmnet": Solver("r", "peers.R", STEP_TOLERANCES, grace=0.1),
    "leaps": Solver("r", "peers.R", grace=0.1),
    "adelie": Solver("adelie", "adelie", STEP_TOLERANCES),
    "adelie, handed XᵀX": Solver("adelie", "adelie_gram", STEP_TOLERANCES),
    "scikit-learn": Solver("python", "scikit_learn", GAP_TOLERANCES),
    "scikit-learn, newton-cholesky": Solver("python", "scikit_learn:newton-cholesky", GAP_TOLERANCES),
    "scikit-learn, newton-cg": Solver("python", "scikit_learn:newton-cg", GAP_TOLERANCES),
    "glum": Solver("glum", "glum", GAP_TOLERANCES),
    "celer": Solver("python", "celer", GAP_TOLERANCES),
    "skglm": Solver("python", "skglm", GAP_TOLERANCES, grace=5),  # A restart compiles everything again.
    "himalaya": Solver("python", "himalaya"),
}


class WorkerError(Exception):
    """A solver raised an error or crashed."""


def clean_environment():
    """Leave BLAS to detect the processor itself, and let our source have bytecode as installed packages do."""
    unset = "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE"
    return {name: value for name, value in os.environ.items() if name not in unset}


class Worker:
    """One solver's process, started on demand and again after it has had to be stopped."""

    def __init__(self, solver):
        self.solver = solver
        self.log = BUILD / "benchmarks" / f"{solver.adapter}.log"
        self.process = self.loaded = None

    def time(self, folder, task, tolerance, limit, repeats=1):
        """The best time of `repeats` runs, or None if together they pass `limit` seconds."""
        if self.process is None:
            self._start()
        if self.loaded != (folder, task):
            self._untimed("load", folder, task)
            self.loaded = folder, task
        time.sleep(SETTLE)
        reply = self._ask(limit + self.solver.grace, "run", tolerance or "default", repeats, limit)
        if reply in (None, "stuck"):
            self.stop()
        return None if reply in (None, "stuck", "slow") else float(reply)

    def answer(self):
        folder = self.loaded[0] / "answer"
        self._untimed("save", folder)
        return read_answer(folder)

    def peak_bytes(self):
        return int(self._untimed("trace"))

    def stop(self):
        if self.process is not None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)  # Its own group, with the folds that it forked.
            self.process.communicate()
        self.process = self.loaded = None

    def _start(self):
        adapter = self.solver.adapter
        in_r = self.solver.environment == "r"
        arguments = [PACKAGE / "adapters" / adapter] if in_r else ["-m", "benchmarks.serve", adapter]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [interpreter(self.solver.environment), *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                cwd=PACKAGE.parent,
                env=clean_environment(),
                start_new_session=True,
            )

    def _untimed(self, *request):
        reply = self._ask(SETUP_LIMIT, *request)
        if reply is None:
            self.stop()
            raise WorkerError(f"no reply to '{request[0]}' in {SETUP_LIMIT} s")
        return reply

    def _ask(self, limit, *request):
        with contextlib.suppress(BrokenPipeError):  # A dead worker is reported below, with its log.
            os.write(self.process.stdin.fileno(), ("\t".join(map(str, request)) + "\n").encode())
        if not select.select([self.process.stdout], [], [], limit)[0]:
            return None
        reply = self.process.stdout.readline().strip()
        if not reply:
            self.stop()
            raise WorkerError(["crashed", *self.log.read_text().strip().splitlines()][-1])
        return reply
