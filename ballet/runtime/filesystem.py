"""Atomic writes, protection of input files, and the user's cache directory."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
lazy import ctypes

lazy from platformdirs import user_cache_path

from ballet.errors import BalletError
from ballet.runtime.temporary import create_temporary_directory, remove_partial_directories

# From <fcntl.h> on Linux.
_AT_FDCWD = -100
# RENAME_EXCHANGE in <linux/fs.h>, and RENAME_SWAP in macOS's <sys/stdio.h>.
_RENAME_EXCHANGE = 2


def get_cache_directory(name: str) -> Path:
    return Path(os.environ.get("BALLET_CACHE_DIR") or user_cache_path("ballet")) / name


def get_cache_staging_directory() -> Path:
    """Create and return the parent of the temporary directories in which cache entries are written."""
    directory = get_cache_directory("partial")
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def require_distinct(output_path: Path, protected_paths: Iterable[Path]) -> None:
    """Raise if `output_path` is, links to, contains or is inside one of `protected_paths`."""
    resolved_output = output_path.resolve()
    for path in protected_paths:
        is_same_file = output_path.exists() and path.exists() and output_path.samefile(path)
        if (
            is_same_file
            or resolved_output.is_relative_to(path.resolve())
            or path.resolve().is_relative_to(resolved_output)
        ):
            raise BalletError(
                f"Writing {output_path} would change {path}, which is an input. Choose another name."
            )


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same name; its file or directory replaces `path` unless the block raises."""
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise BalletError(f"{path} is not a regular file, so it cannot be replaced atomically.")
    name, path = path.name, path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with create_temporary_directory(path.parent) as directory:
        temporary_path = Path(directory, name)
        yield temporary_path
        if path.is_dir() and temporary_path.is_dir():
            _replace_directory(temporary_path, path)
            return
        if path.is_file():
            shutil.copymode(path, temporary_path)
        if temporary_path.is_file():
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
        temporary_path.replace(path)


def _replace_directory(source: Path, destination: Path) -> None:
    """Move the directory `source` to `destination`. The previous one is left in the parent of `source`."""
    if _exchange_paths(source, destination):
        return
    # The backup is outside the temporary directory, which a later run would delete after a kill.
    backup = destination.rename(destination.with_name(f"{destination.name}.previous-{os.getpid()}"))
    try:
        source.rename(destination)
    finally:
        backup.rename(source if destination.exists() else destination)


def _exchange_paths(first: Path, second: Path) -> bool:
    """Swap `first` and `second` atomically. Return False if the system or the file system cannot."""
    libc = None if sys.platform == "win32" else ctypes.CDLL(None)
    if renameat2 := getattr(libc, "renameat2", None):
        return not renameat2(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE)
    renamex_np = getattr(libc, "renamex_np", None)
    return bool(renamex_np and not renamex_np(bytes(first), bytes(second), _RENAME_EXCHANGE))


def remove_partial_output(path: Path, pid: int) -> None:
    """Remove the temporary files of the process `pid`, which was killed inside `write_atomically(path)`."""
    remove_partial_directories(path.resolve().parent, pid)
