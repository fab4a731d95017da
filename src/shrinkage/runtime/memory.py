"""Refusing at once a job that cannot fit in memory."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

# Smaller requests are not worth the system calls.
ALWAYS_FITS = 64e6

MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller, in versions 2 and 1: the files of the limit and the usage, and the prefix of the statistics.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def available_memory() -> float:
    """Bytes that this process may still take: the least that the machine, its cgroups and `ulimit -v` allow."""
    process = psutil.Process()
    room = [psutil.virtual_memory().available, *_cgroup_room()]
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        room.append(cap - process.memory_info().vms)
    return float(max(0, min(room)))


def _cgroup_room() -> Iterator[int]:
    """In the process's cgroup and each one above it. Pages of files, mapped ones too, are given up on demand."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.is_file() else ():
        _, controller, name = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        (limit, usage, prefix), own = _CGROUP_FILES[controller], Path(name.lstrip("/"))
        for folder in (CGROUPS / controller / each for each in (own, *own.parents)):
            with suppress(OSError, ValueError):  # A container hides the folders above it, and "max" is no limit.
                statistics = dict(entry.split() for entry in (folder / "memory.stat").read_text().splitlines())
                cached = sum(int(statistics.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
                yield int((folder / limit).read_text()) - int((folder / usage).read_text()) + cached


def fits_in_memory(numbers: float) -> bool:
    return 8 * numbers < ALWAYS_FITS or 8 * numbers < available_memory()


def require_memory(numbers: float, job: str) -> None:
    """Refuse `job` unless there is room for so many float64 values."""
    if not fits_in_memory(numbers):
        raise MemoryError(
            f"{job} needs about {8 * numbers / 1e9:,.1f} GB of memory, "
            f"but only {available_memory() / 1e9:,.1f} GB is free."
        )
