"""Time shrinkage against its peers and print a Markdown table. Nothing else should run meanwhile.

The peers are installed under build/peers on first use. Each row is saved under build/benchmarks as it ends.
"""

import argparse
import json
import shutil
import tempfile
import time
from itertools import groupby
from pathlib import Path

from benchmarks.cases import GROUPS
from benchmarks.environments import BUILD, interpreter, say
from benchmarks.footprint import MEASURES
from benchmarks.race import Race
from benchmarks.table import LEGEND, markdown
from benchmarks.workers import SOLVERS, Worker, WorkerError

RESULTS = BUILD / "benchmarks"
HEADINGS = {
    "targets": "Targets",
    "losses": "Other losses",
    "grouped": "Groups and tasks",
    "beyond": "Beyond the targets",
}


def arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("patterns", nargs="*", metavar="PATTERN", help="run rows whose name contains any one")
    parser.add_argument("--group", choices=[*GROUPS, "all"], help="default: targets, or all with a pattern")
    parser.add_argument("--scale", type=float, default=1, help="multiply simulated rows and columns by this")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--ours", action="store_true", help="time only our side, beside the saved peer times")
    mode.add_argument("--saved", action="store_true", help="print the saved rows, and time nothing")
    mode.add_argument("--list", action="store_true", help="print the rows' names")
    options = parser.parse_args()
    if not options.scale > 0:
        parser.error("--scale must be positive")
    group = options.group or ("all" if options.patterns else "targets")
    patterns = [_plain(pattern) for pattern in options.patterns or [""]]
    cases = [case for name in GROUPS if group in (name, "all") for case in GROUPS[name]]
    cases = [case for case in cases if any(pattern in _plain(case.name) for pattern in patterns)]
    if not cases:
        parser.error("no row matches; `--list --group all` prints their names")
    return options, cases


def _plain(name):
    """So that 500x20000 finds "500 × 20,000"."""
    return name.lower().replace("×", "x").replace(",", "").replace(" ", "")


def measure(cases, scale, saved):
    """Yield each case with its record. Peers are timed unless there are `saved` records to stand in."""
    workers = {name: Worker(solver) for name, solver in SOLVERS.items()}
    if saved is None:
        for environment in sorted({SOLVERS[name].environment for case in cases for name in case.peers}):
            interpreter(environment)
    try:
        for data, sharing in groupby(cases, key=lambda case: case.data):
            try:
                problem = data.build(scale)
            except FileNotFoundError:
                yield from ((case, {"skipped": "../shared/data is absent"}) for case in sharing)
                continue
            folder = Path(tempfile.mkdtemp(prefix="problem-", dir=RESULTS))
            try:
                race = Race(problem, folder, workers)
                yield from ((case, _record(case, race, saved)) for case in sharing)
            finally:
                shutil.rmtree(folder)
    finally:
        for worker in workers.values():
            worker.stop()


def _record(case, race, saved):
    say(case.name)
    began = time.perf_counter()
    earlier = None if saved is None else saved.get(case.name, {})
    try:
        record = MEASURES[case.task](case, race) if case.task in MEASURES else race.time(case, earlier)
    except WorkerError as error:
        record = {"failed": str(error)}
    return record | {"date": time.strftime("%Y-%m-%d %H:%M"), "wall_seconds": time.perf_counter() - began}


def _file(kind, scale):
    return RESULTS / (f"{kind}.json" if scale == 1 else f"{kind}-scale-{scale:g}.json")


def _load(file):
    return json.loads(file.read_text()) if file.exists() else {}


def main():
    options, cases = arguments()
    if options.list:
        print(*(case.name for case in cases), sep="\n")
        return 0
    RESULTS.mkdir(parents=True, exist_ok=True)
    full = _load(_file("results", options.scale))
    if options.saved:
        records = full
    else:
        records, file = {}, _file("ours" if options.ours else "results", options.scale)
        for case, record in measure(cases, options.scale, full if options.ours else None):
            records[case.name] = record
            say("  " + markdown([(case, record)]).split("\n", 2)[2])
            if "failed" not in record:  # Peer times saved earlier are slow to get again.
                file.write_text(json.dumps(_load(file) | {case.name: record}))
    shown = [case for case in cases if case.name in records]
    for group, members in GROUPS.items():
        if results := [(case, records[case.name]) for case in members if case in shown]:
            print(f"## {HEADINGS[group]}\n\n{markdown(results)}\n")
    print(LEGEND)
    if options.ours:
        print("Only our side was timed. Peer figures marked (saved) come from an earlier run.")
    if options.scale != 1:
        print(f"Simulated rows and columns were multiplied by {options.scale:g}: the targets do not apply.")
    return int(any("failed" in records[case.name] for case in shown))


if __name__ == "__main__":
    raise SystemExit(main())
