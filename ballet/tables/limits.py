"""Limits on the size of a table. Each is checked before the memory is allocated."""

import sys
from contextlib import suppress
from pathlib import Path
lazy import resource

lazy import psutil

from ballet.errors import BalletError

# Documented limits (docs/data.md).
MAX_COLUMNS = 100_000
MAX_ROW_CHARACTERS = 32 << 20
# Reading an entire table holds up to three copies of it in memory.
MAX_MEMORY_FRACTION = 0.25
# Smaller tables skip the check, and so the import of psutil.
MIN_CHECKED_BYTES = 8 << 20
CGROUP_MEMORY_LIMIT_PATH = Path("/sys/fs/cgroup/memory.max")


class TableTooLargeError(BalletError):
    """The entire table does not fit in memory."""


def get_memory_limit() -> int:
    """Return the smallest of the physical memory, the cgroup limit and the process limits, in bytes."""
    limits = [psutil.virtual_memory().total]
    with suppress(OSError, ValueError):
        limits.append(int(CGROUP_MEMORY_LIMIT_PATH.read_text()))
    if sys.platform != "win32":
        limits += [resource.getrlimit(name)[0] for name in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min(limit for limit in limits if limit > 0)


def format_size(byte_count: float) -> str:
    return f"{byte_count / 1e9:.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:.0f} MB"


def require_memory(byte_count: int, subject: str = "it") -> None:
    """Raise `TableTooLargeError` if `byte_count` exceeds the limit. `subject` names the table in the message."""
    if byte_count > MIN_CHECKED_BYTES and byte_count > (limit := get_memory_limit() * MAX_MEMORY_FRACTION):
        raise TableTooLargeError(
            f"{subject} holds more than {format_size(limit)}, the limit for a table that is not streamed (a quarter "
            "of the memory available). Use a sample of its rows, or a machine with more memory."
        )


def require_column_limit(column_count: int) -> None:
    if column_count > MAX_COLUMNS:
        raise BalletError(
            f"it has {column_count:,} columns; the limit is {MAX_COLUMNS:,}. A table needs one row per example."
        )
