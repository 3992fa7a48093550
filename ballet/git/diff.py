"""The files of a commit, and the differences between two commits."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

REGULAR_FILE_MODE = "100644"
SYMLINK_MODE = "120000"


@dataclass(frozen=True)
class TreeEntry:
    """A file in a commit."""

    mode: str
    blob: str
    size: int


@dataclass(frozen=True)
class FileChange:
    """A changed path. A rename is represented as a deletion and an addition."""

    path: str
    status: Literal["added", "modified", "deleted"]
    mode: str = REGULAR_FILE_MODE
    size: int = 0


def diff_trees(before: Mapping[str, TreeEntry], after: Mapping[str, TreeEntry]) -> list[FileChange]:
    """Compare the entries `before` and `after`, keyed by path. Deletions are listed last."""
    written = [
        FileChange(path, "modified" if path in before else "added", entry.mode, entry.size)
        for path, entry in sorted(after.items())
        if before.get(path) != entry
    ]
    return written + [FileChange(path, "deleted") for path in sorted(before.keys() - after.keys())]
