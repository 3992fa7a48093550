"""Distinguishes a failure of the machine, which is never a verdict, from a failure of a contribution."""

import ctypes
import errno
import mmap
import sys
from typing import Any

# The exit status of a worker that the machine failed: EX_TEMPFAIL in <sysexits.h>. It needs no disk space.
MACHINE_FAILURE_EXIT_CODE = 75

_RESOURCE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.ENFILE)
# The dynamic loader and the threading module report exhausted memory only in their messages.
_RESOURCE_MESSAGES = ("failed to map segment", "cannot allocate memory", "can't start new thread")


def is_machine_failure(error: BaseException, contribution_memory_bytes: int | None = None) -> bool:
    """Whether the machine caused `error`.

    `contribution_memory_bytes` is the memory limit of the contribution that raised it; None if Ballet's own code
    did. A contribution is responsible for a failed allocation only if it requested more than its limit.
    """
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        if contribution_memory_bytes is None:
            return True
        if (requested_bytes := getattr(error, "_total_size", None)) is not None:  # NumPy's MemoryError.
            return requested_bytes <= contribution_memory_bytes
        return not can_allocate(contribution_memory_bytes)
    if isinstance(error, OSError):
        return error.errno in _RESOURCE_ERRNOS
    return type(error) in (ImportError, RuntimeError) and any(
        message in str(error).lower() for message in _RESOURCE_MESSAGES
    )


def can_allocate(byte_count: int) -> bool:
    """Whether the system's limits let this process map `byte_count` more bytes. No page is touched."""
    options: dict[str, Any] = (
        {"flags": mmap.MAP_PRIVATE | mmap.MAP_NORESERVE} if hasattr(mmap, "MAP_NORESERVE") else {}
    )
    try:
        mmap.mmap(-1, byte_count, **options).close()
    except OSError, MemoryError:
        return False
    return True


def override_exit_status(status: int) -> None:
    """On Linux, make exit(3) end this process with `status`, whatever its argument. The latest call applies.

    OpenBLAS calls exit(1) when an allocation fails, which a script would interpret as a rejection.
    """
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        libc["__cxa_atexit"](libc["_exit"], ctypes.c_void_p(status), None)
