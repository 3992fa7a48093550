"""The lock that serializes the commands that commit to a repository or move its checkout."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

lazy from filelock import FileLock, Timeout

# Set for git commands that run under the lock, so that a hook that calls Ballet does not deadlock.
HELD_LOCK_VARIABLE = "BALLET_HELD_LOCK"


@contextmanager
def hold_lock(path: Path, on_wait: Callable[[], None] | None = None) -> Iterator[None]:
    """Hold the reentrant lock at `path`. If another process holds it, call `on_wait` and wait indefinitely.

    The operating system releases the lock when its holder exits for any reason.
    """
    if os.environ.get(HELD_LOCK_VARIABLE) == str(path):
        yield
        return
    lock = FileLock(path, is_singleton=True)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if on_wait:
            on_wait()
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
