"""Memory: refusing at once a job that cannot fit, and keeping what small jobs use again and again."""

from pathlib import Path

import numpy as np
import psutil

# Smaller requests are not worth the system calls.
ALWAYS_FITS = 64e6
_CGROUP_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))

# glibc hands freed memory back to the system, to be faulted in again page by page, until it has once freed a larger
# block. That doubles the time of fits on a few hundred columns. This block is never touched, so it costs nothing.
np.empty(16 << 20, np.uint8)


def available_memory() -> float:
    """Bytes that this process may still take: the least that the machine, its container and `ulimit -v` allow."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    limits = (path.read_text().strip() for path in _CGROUP_LIMITS if path.is_file())
    room += [int(limit) - used.rss for limit in limits if limit.isdigit()]
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        room.append(cap - used.vms)
    return float(max(0, min(room)))


def fits_in_memory(numbers: float) -> bool:
    return 8 * numbers < ALWAYS_FITS or 8 * numbers < available_memory()


def require_memory(numbers: float, job: str) -> None:
    """Refuse `job` unless there is room for so many float64 values."""
    if not fits_in_memory(numbers):
        raise MemoryError(
            f"{job} needs about {8 * numbers / 1e9:,.1f} GB of memory, "
            f"but only {available_memory() / 1e9:,.1f} GB is free."
        )
