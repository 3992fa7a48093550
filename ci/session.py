"""A validator whose workers, data and selector are reused until the project's files change."""

import os
import sys
import weakref
from contextlib import ExitStack
from pathlib import Path

from ballet.ci.validation import Validator
from ballet.config import CONFIG_FILE
from ballet.project import Project
from ballet.tables.sources import get_data_paths

# Contributions are cached by their source, so a change under contrib/ does not invalidate a session.
_IGNORED_DIRECTORIES = {"contrib", "__pycache__", ".ipynb_checkpoints"}


class ValidationSession:
    """An open validator for `project`. Its workers stop on `close()`, on garbage collection, or at exit."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._file_signatures = _get_file_signatures(project)
        sys.modules.pop(f"{project.config.package}.load_data", None)  # The data loader may have been edited.
        exit_stack = ExitStack()
        self.validator = exit_stack.enter_context(Validator(project))
        self.close = weakref.finalize(self, exit_stack.close)

    def is_valid_for(self, project: Project) -> bool:
        """Return whether this session is open, was opened on `project`, and none of its input files has changed."""
        return (
            self.close.alive
            and project.root == self.project.root
            and _get_file_signatures(project) == self._file_signatures
        )


def _get_file_signatures(project: Project) -> list[tuple[Path, int, int]]:
    """Return the path, size and modification time of each configuration, data and code file of `project`."""
    root = project.root
    paths = [
        root / CONFIG_FILE,
        root / "data",
        project.package_dir,
        *get_data_paths(root, project.config.data),
    ]
    file_paths = [path for path in paths if path.is_file()]
    for path in paths:
        for directory, subdirectory_names, file_names in os.walk(path):
            subdirectory_names[:] = sorted(set(subdirectory_names) - _IGNORED_DIRECTORIES)
            file_paths += [Path(directory, name) for name in sorted(file_names)]
    return [(path, (stat := path.stat()).st_size, stat.st_mtime_ns) for path in file_paths if path.exists()]
