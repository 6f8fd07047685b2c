"""Sets the interpreter and the allocator up for a worker's load."""

import ctypes
import gc
import os
import platform
import sys

GIL_SWITCH_S = 0.001
"""A commit takes the GIL a few dozen times, and waits this long for it each time."""
COLLECT_AFTER_ALLOCATIONS = 200_000

M_MXFAST, M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = 1, -1, -3, -8
MALLOC_OPTIONS = {
    # Each commit runs on a new thread. With an arena each, every one would keep a commit's worth of memory.
    M_ARENA_MAX: 2,
    # A batch's buffers are reused, and not handed to the kernel and faulted in again.
    M_MMAP_THRESHOLD: 16 * 2**20,
    M_TRIM_THRESHOLD: 64 * 2**20,
    # Freed blocks merge at once, so the next batch gets adjacent ones.
    M_MXFAST: 0,
}


def tune_process() -> None:
    """Call it before any thread starts."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, value)
    # Arrow's own allocator would keep a second set of buffers.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    sys.setswitchinterval(GIL_SWITCH_S)
    # Folded state has no cycles, so collections would walk it for nothing.
    gc.set_threshold(COLLECT_AFTER_ALLOCATIONS, 50, 100)
