"""Time shrinkage and its peers on one problem, each peer at its loosest accurate tolerance."""

from dataclasses import dataclass, replace

import numpy as np

from benchmarks.environments import interpreter, say
from benchmarks.exchange import write_problem
from benchmarks.scorer import ACCURATE, UNJUDGED, Scorer
from benchmarks.workers import SETUP_LIMIT, WorkerError

OURS = "shrinkage"
# A peer that takes this many times as long as the fastest so far is stopped.
CLEARLY_SLOWER = 1.5
# Added to that limit, so that one hiccup does not put out a quick peer.
HICCUP = 0.1
# Ten folds and a final fit, on two cores, cost more than this many paths.
PATHS_IN_TUNING = 4
# A run is repeated as often as fits in this many seconds, up to a count.
REPEAT_SECONDS, MOST_REPEATS = 1.0, 30
# The tasks with a tolerance to choose, and the task on which it is found.
CALIBRATED_ON = {"path": "path", "fixed": "fixed", "tune": "path", "relax": "path"}


@dataclass(frozen=True)
class Run:
    seconds: float
    tolerance: float | None
    scores: dict
    cv_error: np.ndarray | None


class Race:
    """Cases that share a problem share one race, and so its lowest objectives and the tolerances found."""

    def __init__(self, problem, folder, workers):
        self.problem, self.folder, self.workers = problem, folder, workers
        self.scorer = Scorer(problem)
        self.finished, self.stopped_at = {}, {}
        write_problem(folder, problem)

    def time(self, case, earlier=None):
        """A record of the case. Given an earlier record, even an empty one, only our side is timed."""
        self.workers[OURS].time(self.folder, case.task, None, SETUP_LIMIT)  # Compiles.
        ours = self._run(OURS, case.task, None, case.limit + 60)
        if ours is None:
            raise WorkerError(f"over {case.limit + 60} s")
        ours = self._repeated(OURS, case.task, ours)
        if earlier is None:
            record = self._peers(case, ours) | {"lowest": list(self.scorer.lowest.items())}
        else:
            record = earlier | {"saved": True}
            self.scorer.remember(earlier.get("lowest", []))
        # Our error comes last, when every peer has had its chance to find a lower objective.
        described = self._describe(OURS, ours) | ({} if "lowest" in record else {"error": None})
        return record | {"ours": described, "judged": case.task not in UNJUDGED}

    def _peers(self, case, ours):
        runs, notes = {}, {}
        for name in case.peers:
            if interpreter(self.workers[name].solver.environment) is None:
                notes[name] = "not installed"
                continue
            limit = min([case.limit, *(CLEARLY_SLOWER * run.seconds + HICCUP for run in runs.values())])
            try:
                run = self._accurate_run(name, case.task, limit)
            except WorkerError as error:
                notes[name] = f"failed: {error}"
            else:
                if run is None:
                    notes[name] = f"no accurate run within {limit:.2g} s"
                else:
                    runs[name] = run
            say(f"  {name}: {notes.get(name) or f'{run.seconds:.3g} s'}")
        record = {"out": notes, "peers": [self._describe(name, run, ours) for name, run in runs.items()]}
        if runs:
            name = min(runs, key=lambda name: runs[name].seconds)
            record["fastest"] = record["default"] = self._describe(name, runs[name], ours)
            if runs[name].tolerance is not None:
                record["default"] = self._at_defaults(name, case)
        if case.yardstick and notes.get(case.yardstick) != "not installed":
            record["yardstick"] = self._at_defaults(case.yardstick, case)
        return record

    def _at_defaults(self, name, case):
        run = self._run(name, case.task, None, case.limit)
        return run and self._describe(name, self._repeated(name, case.task, run))

    def _accurate_run(self, name, task, limit):
        tolerance = None
        if task in CALIBRATED_ON:
            calibration = CALIBRATED_ON[task]
            allowed = limit if calibration == task else max(limit / PATHS_IN_TUNING, HICCUP)
            tolerance = self._loosest_tolerance(name, calibration, allowed)
            if tolerance is None:
                return None
        run = self._run(name, task, tolerance, limit)
        return run and self._repeated(name, task, run)

    def _loosest_tolerance(self, name, task, limit):
        if task != "fixed":  # Make sure that there is a low objective to compare with at every lam.
            self._run(OURS, task, None, SETUP_LIMIT)
        for tolerance in self.workers[name].solver.tolerances:
            run = self._run(name, task, tolerance, limit)
            if run is None or run.seconds > limit:
                break
            if self.scorer.error(run.scores) <= ACCURATE:
                return tolerance
        return None

    def _run(self, name, task, tolerance, limit):
        """One judged run, or None if it is too slow. Nothing already known is run again."""
        key, worker = (name, task, tolerance), self.workers[name]
        if key not in self.finished and limit > self.stopped_at.get(key, 0):
            seconds = worker.time(self.folder, task, tolerance, limit)
            if seconds is None:
                self.stopped_at[key] = limit
            else:
                answer = worker.answer()
                self.finished[key] = Run(seconds, tolerance, self.scorer.score(task, answer), answer.cv_error)
        return self.finished.get(key)

    def _repeated(self, name, task, run):
        repeats = min(int(REPEAT_SECONDS / run.seconds), MOST_REPEATS)
        if repeats == 0:
            return run
        best = self.workers[name].time(self.folder, task, run.tolerance, 10 * REPEAT_SECONDS, repeats)
        return replace(run, seconds=min(run.seconds, best or np.inf))

    def _describe(self, name, run, ours=None):
        error = self.scorer.error(run.scores) if run.scores else None
        described = {"name": name, "seconds": run.seconds, "tolerance": run.tolerance, "error": error}
        if ours is not None:
            described["same_fits"] = bool(run.scores.keys() & ours.scores.keys())
            if run.cv_error is not None and np.shape(run.cv_error) == np.shape(ours.cv_error):
                described["cv_difference"] = float(np.abs(run.cv_error / ours.cv_error - 1).max())
        return described
