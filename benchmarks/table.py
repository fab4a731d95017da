"""Records as a Markdown table."""

from benchmarks.scorer import ACCURATE

HEADINGS = (
    "row",
    "ours",
    "fastest accurate peer",
    "ratio",
    "target",
    "met",
    "our error",
    "peer at its defaults",
)
# Fits within 1e-6 of the optimum can differ in held-out error by about the square root of that.
CV_AGREEMENT = 1e-2
LEGEND = (
    "Times are in seconds. An error is the largest excess over the lowest objective that anyone reached, "
    "relative to the null objective. One in brackets compares training losses only, where libraries share "
    "no objective."
)


def markdown(results):
    """`results` pairs each case with its record."""
    rows = [HEADINGS, ["---"] * len(HEADINGS)]
    for case, record in results:
        cells = [case.name, *_cells(case, record)]
        rows.append(cells + [""] * (len(HEADINGS) - len(cells)))
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
    notes = [f"- {case.name}: {note}" for case, record in results for note in _notes(record)]
    return "\n".join([*lines, "", *notes]).rstrip()


def _cells(case, record):
    if "skipped" in record:
        return ["skipped"]
    if "failed" in record:
        return ["failed", "", "", "", _verdict(False)]
    if "shares" in record:
        task, share = max(record["shares"].items(), key=lambda item: item[1])
        return [f"{share:.2g} of X ({task})", "", "", f"≤ {case.target}", _verdict(share <= case.target)]
    if "extra_seconds" in record:
        extra, announced = record["extra_seconds"], record["announced"]
        ours = f"{extra:.1f} more, {'announced' if announced else 'unannounced'}"
        return [ours, "", "", f"≤ {case.target} more", _verdict(announced and extra <= case.target)]
    return _race_cells(case, record)


def _race_cells(case, record):
    ours, fastest = record["ours"], record.get("fastest")
    judged = record.get("judged", False)
    saved = " (saved)" if record.get("saved") else ""
    reference = record.get("yardstick") if case.yardstick else fastest
    peer = _run(fastest) + saved if fastest else "none" if "peers" in record else "not measured"
    target, ratio, met = f"{case.target:.3g}×", "", ""
    if reference:
        speedup = reference["seconds"] / ours["seconds"]
        ratio = f"{speedup:.2f}×"
        met = _verdict(speedup >= case.target and (not judged or ours["error"] <= ACCURATE))
    if case.yardstick:
        target += f" against {_run(reference, with_error=True) + saved if reference else case.yardstick}"
        if fastest:
            ratio += f" ({fastest['seconds'] / ours['seconds']:.2f}× the peer)"
    error = "" if ours.get("error") is None else ("{:.0e}" if judged else "({:.0e})").format(ours["error"])
    default = _run(record["default"], with_error=judged) if record.get("default") else ""
    return [f"{ours['seconds']:.3g}", peer, ratio, target, met, error, default]


def _run(run, with_error=False):
    error = f", off by {run['error']:.0e}" if with_error and run["error"] is not None else ""
    return f"{run['name']} {run['seconds']:.3g}{error.replace('off by inf', 'path cut short')}"


def _verdict(met):
    return "yes" if met else "**no**"


def _notes(record):
    yield from (record[key] for key in ("skipped", "failed") if key in record)
    for name, reason in record.get("out", {}).items():
        if reason.startswith(("failed", "not installed")):
            yield f"{name} {reason}"
    for peer in record.get("peers", []):
        if not peer["same_fits"]:
            yield f"{peer['name']} chose another model, so no objectives were compared with it"
        elif record["judged"] and peer["error"] > ACCURATE:
            yield f"{peer['name']} was off by {peer['error']:.0e}"
        if peer.get("cv_difference", 0) > CV_AGREEMENT:
            yield f"{peer['name']}'s held-out errors differ from ours by up to {peer['cv_difference']:.1%}"
