"""Tunes the C library's allocator for a process that runs the same step again and again."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, so each step on a CPU would fault its workspace in anew."""
    if platform.libc_ver()[0] == "glibc":
        for setting, value in ((_M_ARENA_MAX, 1), (_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, -1)):
            ctypes.CDLL(None).mallopt(setting, value)
