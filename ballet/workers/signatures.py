"""Detects that a file has changed, without reading it."""

import os


def get_file_signature(path: str) -> str:
    """Return a string that changes when `path` is created, modified, replaced or deleted."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError, ValueError:
        return "missing"
    # Unlike the modification time, the change time cannot be preserved by a copy or an archive.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
