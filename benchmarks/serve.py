"""A worker: serve one adapter's timings, one tab-separated request a line. adapters/peers.R does the same.

load FOLDER TASK            read a problem and do the task's untimed preparation
run TOLERANCE REPEATS LIMIT reply with the best time in seconds, or "slow" after LIMIT seconds
save FOLDER                 write the last answer
trace                       reply with the peak bytes that one run allocates
"""

import importlib
import os
import signal
import sys
import threading
import time
import tracemalloc
from pathlib import Path

from benchmarks.exchange import read_problem, write_answer


class OutOfTime(BaseException):
    """Stops a run without ending the process, whose imports and compiled code are worth keeping."""


def interrupt(*_):
    raise OutOfTime


class Server:
    def __init__(self, adapter):
        adapter, _, solver = adapter.partition(":")
        self.options = {"solver": solver} if solver else {}
        self.adapter = importlib.import_module(f"benchmarks.adapters.{adapter}")

    def load(self, folder, task):
        self.problem, self.task = read_problem(Path(folder)), getattr(self.adapter, task)
        if hasattr(self.adapter, "prepare"):
            self.adapter.prepare(task, self.problem)

    def run(self, tolerance, repeats, limit):
        options = self.options | ({} if tolerance == "default" else {"tol": float(tolerance)})
        times = []
        try:
            signal.setitimer(signal.ITIMER_REAL, float(limit))
            for _ in range(int(repeats)):
                start = time.perf_counter()
                answer = self.task(self.problem, **options)
                times.append(time.perf_counter() - start)
                self.answer = answer
            signal.setitimer(signal.ITIMER_REAL, 0)
        except OutOfTime:
            # Threads left at work would slow whatever is timed next.
            return "slow" if threading.active_count() == 1 else "stuck"
        return min(times)

    def save(self, folder):
        write_answer(Path(folder), self.answer)

    def trace(self):
        tracemalloc.start()
        self.task(self.problem)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak


def main():
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What libraries print goes to the log.
    signal.signal(signal.SIGALRM, interrupt)
    server = Server(sys.argv[1])
    for line in sys.stdin:
        request, *arguments = line.rstrip("\n").split("\t")
        print(getattr(server, request)(*arguments), file=replies, flush=True)


if __name__ == "__main__":
    main()
