"""Determines which files a project's contributions may access."""

import filecmp
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ballet.config import CONFIG_FILE, Config, parse_config
from ballet.config.sandbox import SandboxConfig
from ballet.contribution import Contribution
from ballet.errors import BalletError
from ballet.project import Project
from ballet.runtime.filesystem import get_cache_directory
from ballet.workers.sandbox.policy import Mechanism, SandboxPolicy, is_within, resolve_paths
from ballet.workers.signatures import get_file_signature
lazy from ballet.tables.sources import get_data_paths

# Code and documents, which no native library reads as data. Users save them often, so they invalidate only the
# results of contributions that opened them.
_DOCUMENT_SUFFIXES = (".py", ".ipynb", ".md", CONFIG_FILE)


class ProjectAccess:
    """The files that contributions of `project` may access. `temporary_path` contains every worker's directory."""

    def __init__(self, project: Project, temporary_path: Path) -> None:
        self._project = project
        self._temporary_path = temporary_path
        self._index_signature: str | None = None
        self._project_files: tuple[str, ...] = ()

    @cached_property
    def default_tip(self) -> str | None:
        """The default branch's commit. None without git, and in a CI checkout of a single commit."""
        with suppress(BalletError):
            return self._project.repository.get_tip()
        return None

    @cached_property
    def target_paths(self) -> tuple[str, ...]:
        """The real paths of the training and holdout tables. Side tables do not contain the target."""
        return resolve_paths(
            path
            for config in (self._project.config, self._default_config)
            for root in self._roots
            for path in get_data_paths(Path(root), config.data.model_copy(update={"tables": {}}))
        )

    @cached_property
    def side_table_names(self) -> dict[str, str]:
        """The name of each side table that is a file in the project, by its real path."""
        sources = self._project.config.data.tables
        return {
            os.path.realpath(Path(root, source.path)): name
            for root in self._roots
            for name, source in sources.items()
            if source.path
        }

    def create_policy(self, mechanism: Mechanism) -> SandboxPolicy:
        settings = self._default_config.sandbox
        readable_paths, writable_paths = (
            self._resolve_settings(settings.read),
            self._resolve_settings(settings.write),
        )
        # The project is denied explicitly, because it may be inside the Python environment or a system directory.
        denied_roots = tuple(
            root for root in self._roots if not is_within(root, readable_paths + writable_paths)
        )
        return SandboxPolicy(
            mechanism,
            readable_paths=self._list_project_files() + readable_paths,
            writable_paths=writable_paths,
            listable_paths=(str(self._project.root),),
            denied_paths=self._protected_paths + denied_roots,
        )

    def list_input_signatures(self) -> list[str]:
        """Describe the `sandbox` settings and the readable data files, for a cache key.

        Native code and child processes can read these files without `AccessMonitor` observing it.
        """
        settings, contrib_prefix = self._default_config.sandbox, f"{self._project.contrib_dir}{os.sep}"
        paths = [
            path
            for path in self._list_project_files()
            if not (
                path.startswith(contrib_prefix) and _is_contribution_code(path.removeprefix(contrib_prefix))
            )
        ]
        for allowed_path in self._resolve_settings(settings.read):
            paths += self._iterate_files(allowed_path) if Path(allowed_path).is_dir() else [allowed_path]
        return [
            settings.model_dump_json(),
            *(
                path if path.endswith(_DOCUMENT_SUFFIXES) else f"{path} {get_file_signature(path)}"
                for path in paths
            ),
        ]

    @cached_property
    def _default_config(self) -> Config:
        """The default branch's settings, so that a checked-out proposal cannot widen its own sandbox."""
        if self.default_tip is None:
            return self._project.config
        try:
            content = self._project.repository.read_file(self.default_tip, CONFIG_FILE)
            is_checked_out = content == (self._project.root / CONFIG_FILE).read_bytes()
            return self._project.config if is_checked_out else parse_config(content)
        except BalletError:  # The file is missing or invalid there, so it allows nothing.
            return self._project.config.model_copy(update={"sandbox": SandboxConfig()})

    @cached_property
    def _roots(self) -> tuple[str, ...]:
        """The project's root and, if that is an export from `Project.open_at_commit`, the checkout's root."""
        with suppress(BalletError):
            return resolve_paths([self._project.root, self._project.repository.root])
        return (str(self._project.root),)

    @cached_property
    def _git_paths(self) -> list[str]:
        """The index file and the directory of the object database; empty without git."""
        if not self._project.has_git:
            return []
        arguments = ("rev-parse", "--path-format=absolute", "--git-path", "index", "--git-common-dir")
        return os.fsdecode(self._project.repository.run_bytes(*arguments)).splitlines()

    @cached_property
    def _protected_paths(self) -> tuple[str, ...]:
        """The paths that contain the target or other features' values. No setting allows them."""
        cache_paths = [get_cache_directory(name) for name in ("data", "partial", "pipelines", "values")]
        return self.target_paths + resolve_paths(
            [
                *(Path(root, ".git") for root in self._roots),
                *self._git_paths,
                *cache_paths,
                self._temporary_path,
            ]
        )

    def _resolve_settings(self, entries: list[str]) -> tuple[str, ...]:
        # Path.expanduser would raise for an unknown user name.
        expanded_entries = [os.path.expanduser(entry) for entry in entries]  # noqa: PTH111
        *export_roots, checkout_root = self._roots
        # Outside an export is the system's temporary directory, so only the checkout resolves such an entry.
        exported_paths = resolve_paths(
            Path(root, entry) for root in export_roots for entry in expanded_entries
        )
        paths = resolve_paths(Path(checkout_root, entry) for entry in expanded_entries)
        paths += tuple(path for path in exported_paths if is_within(path, export_roots))
        return tuple(path for path in paths if not is_within(path, self._protected_paths))

    def _list_project_files(self) -> tuple[str, ...]:
        """Return the tracked files that do not contain the target. Without git, hidden files count as untracked."""
        root = self._project.root
        if not self._git_paths:
            return self._filter_files(list(self._iterate_files(str(root), skip_untracked=True)))
        if (index_signature := get_file_signature(self._git_paths[0])) != self._index_signature:
            output = self._project.repository.run_bytes("ls-files", "-z", "--recurse-submodules")
            paths = [str(root / name) for name in os.fsdecode(output).split("\0") if name]
            self._project_files, self._index_signature = self._filter_files(paths), index_signature
        return self._project_files

    def _filter_files(self, paths: list[str]) -> tuple[str, ...]:
        """Return `paths` without directories, symbolic links, protected paths and copies of a target's table."""
        tables = [path for path in self.target_paths if Path(path).is_file()]
        real_directories = {
            directory
            for directory in {Path(path).parent for path in paths}
            if directory == directory.resolve() and not is_within(str(directory), self._protected_paths)
        }
        return tuple(
            str(path)
            for path in map(Path, paths)
            if path.parent in real_directories
            and path.is_file(follow_symlinks=False)
            and not any(filecmp.cmp(path, table) for table in tables)
        )

    def _iterate_files(self, root: str, skip_untracked: bool = False) -> Iterator[str]:
        """Yield the unprotected files under `root`; with `skip_untracked`, no hidden file, cache or environment."""
        for directory, directory_names, filenames in os.walk(root):
            is_environment = skip_untracked and directory != root and "pyvenv.cfg" in filenames
            if is_environment or is_within(directory, self._protected_paths):
                directory_names.clear()
                continue
            for names in (directory_names, filenames):
                names[:] = sorted(
                    name for name in names if not (skip_untracked and name.startswith((".", "__pycache__")))
                )
            yield from (str(Path(directory, name)) for name in filenames)


def _is_contribution_code(relative_path: str) -> bool:
    """Whether a merge adds `relative_path` to the contrib directory. Merges must not invalidate the cache."""
    path = Path(relative_path)
    return path.name == "__init__.py" or Contribution.parse(path.as_posix()) is not None
