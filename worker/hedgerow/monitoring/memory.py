"""How much memory a worker may use before the system ends it."""

import os
from contextlib import suppress
from pathlib import Path

_LIMIT_FILES = ("memory.max", "memory/memory.limit_in_bytes")  # Under versions 2 and 1 of control groups.


def memory_limit(control_group: Path = Path("/sys/fs/cgroup")) -> int:
    """The container's limit in bytes, or the machine's memory if that is less."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for name in _LIMIT_FILES:
        with suppress(OSError, ValueError):  # With no limit, the file says "max".
            limits.append(int((control_group / name).read_text()))
    return min(limits)
