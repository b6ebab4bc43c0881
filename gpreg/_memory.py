"""Refuse arrays that cannot fit, since the system may grant them and then end the process."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from gpreg.errors import DataError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
COPIES = 4  # of an array that are alive at once while it is being computed


@cache
def machine_bytes() -> float:
    """Infinite on Windows, which refuses an allocation that it cannot honour."""
    limits = [float("inf")]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text(encoding="ascii")))
    return min(limits)


def require_memory(numbers: float, what: str, advice: str) -> None:
    """For computing an array of so many numbers."""
    if (needed := 8 * COPIES * numbers) > machine_bytes():
        raise DataError(
            f"{what} would take about {needed / 1e9:,.1f} GB of memory, and this machine has "
            f"{machine_bytes() / 1e9:,.1f} GB. {advice}"
        )


def require_room_for_draws(size: int, rows: int) -> None:
    advice = "Ask for fewer draws, or for fewer rows at a time."
    require_memory(float(size) * rows, f"{size:,} draws at {rows:,} rows", advice)


def require_room_for_covariance(rows: int) -> None:
    what = f"Joint draws of a process at {rows:,} distinct inputs"
    require_memory(float(rows) ** 2, what, "Ask for fewer rows at a time.")
