"""Tunes the C library's allocator while a process runs the same step again and again."""

import contextlib
import ctypes
import platform
from collections.abc import Iterator

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


@contextlib.contextmanager
def keeping_freed_memory(in_threads: bool = False) -> Iterator[None]:
    """glibc hands large blocks back to the kernel, so each step on a CPU would fault its workspace in anew.

    Only the main thread's heap can keep blocks over 64 MB. `in_threads` makes all threads share it, for good. That does
    not suit training, whose long compilation fragments the heap until steps take half as long again.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)
    if in_threads:
        libc.mallopt(_M_ARENA_MAX, 1)
    try:
        yield
    finally:  # Back to glibc's own ceilings.
        libc.mallopt(_M_MMAP_MAX, 65536)
        libc.mallopt(_M_TRIM_THRESHOLD, 64 << 20)
        libc.malloc_trim(0)
