"""Temporary directories that a later process removes if their owner is killed.

The owner holds an operating system lock on a file in the directory. Unlike a process ID, the lock is never
reused, and it is valid across containers and hosts. `fcntl` is called directly because every command creates
such a directory, and importing filelock takes 50 ms.
"""

import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

if sys.platform != "win32":
    import fcntl

_SYSTEM_PREFIX = "ballet-tmp-"
_PARTIAL_PREFIX = ".ballet-partial-"
_LOCK_FILE = ".ballet-owner"


@contextmanager
def create_temporary_directory(parent: Path | None = None) -> Iterator[Path]:
    """Yield a new directory in `parent` (default: the system's), after removing the abandoned ones there.

    The directory initially contains only its hidden lock file.
    """
    remove_abandoned_directories(parent)
    prefix = f"{_PARTIAL_PREFIX if parent else _SYSTEM_PREFIX}{os.getpid()}-"
    lock_file = None
    while lock_file is None:
        directory = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
        lock_file = _create_lock_file(directory)
    try:
        yield directory
    finally:
        with lock_file:
            _remove_contents(directory)
        _remove_if_empty(directory)


def remove_abandoned_directories(parent: Path | None = None) -> None:
    """Remove the temporary directories in `parent` (default: the system's) whose owner no longer runs."""
    pattern = f"{_PARTIAL_PREFIX if parent else _SYSTEM_PREFIX}[0-9]*-*"
    for directory in list((parent or Path(tempfile.gettempdir())).glob(pattern)):
        with suppress(OSError):  # The owner holds the lock, or another process removed the directory.
            status = directory.lstat()
            if stat.S_ISDIR(status.st_mode) and (sys.platform == "win32" or status.st_uid == os.getuid()):
                _remove_if_unlocked(directory)


def remove_partial_directories(parent: Path, pid: int) -> None:
    """Remove the temporary directories in `parent` of the killed process `pid`, even if it has not exited yet."""
    for directory in parent.glob(f"{_PARTIAL_PREFIX}{pid}-*"):
        shutil.rmtree(directory, ignore_errors=True)


def _create_lock_file(directory: Path) -> BinaryIO | None:
    """Lock the new `directory`. Return None if another process removed it as abandoned before it was locked."""
    lock_path = directory / _LOCK_FILE
    try:
        lock_file = lock_path.open("xb")
    except FileNotFoundError:
        return None
    if sys.platform != "win32":
        with suppress(OSError):  # On a file system without locks, no process can lock it for removal either.
            fcntl.flock(lock_file, fcntl.LOCK_EX)
    if lock_path.exists():
        return lock_file
    lock_file.close()
    return None


def _remove_if_unlocked(directory: Path) -> None:
    """Remove `directory`, or raise `OSError` if its owner holds the lock."""
    lock_path = directory / _LOCK_FILE
    if not lock_path.exists():
        directory.rmdir()  # Without a lock file, the owner is unknown, so only an empty directory is removed.
    elif sys.platform == "win32":
        lock_path.unlink()  # Windows does not delete an open file.
        _remove_contents(directory)
        _remove_if_empty(directory)
    else:
        with lock_path.open("rb+") as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _remove_contents(directory)
            _remove_if_empty(directory)


def _remove_contents(directory: Path) -> None:
    """Remove everything in `directory`, including read-only subdirectories, except the lock file."""
    for parent, subdirectory_names, file_names in directory.walk():
        # Windows does not delete a read-only file. Elsewhere, a file may be a hard link into the cache.
        for name in subdirectory_names + (file_names if sys.platform == "win32" else []):
            with suppress(OSError):
                (parent / name).chmod(stat.S_IRWXU)
    for path in list(directory.glob("*")):
        if path.is_dir(follow_symlinks=False):
            shutil.rmtree(path, ignore_errors=True)
        elif path.name != _LOCK_FILE:
            with suppress(OSError):
                path.unlink()


def _remove_if_empty(directory: Path) -> None:
    """Remove `directory` if it has only the lock file, which otherwise marks it for a later removal."""
    with suppress(OSError):
        if all(path.name == _LOCK_FILE for path in directory.iterdir()):
            (directory / _LOCK_FILE).unlink(missing_ok=True)
            directory.rmdir()
