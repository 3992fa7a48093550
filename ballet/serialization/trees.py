"""The files that a project's modules were imported from."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from functools import cached_property
from io import BytesIO
from pathlib import Path
from tokenize import detect_encoding
from types import ModuleType
from typing import Any, Self

from ballet.contribution import Sources, get_contrib_path
from ballet.serialization.dependencies import collect_files
lazy from ballet.config import CONFIG_FILE, parse_config
lazy from ballet.git.repository import Repository
lazy from ballet.tables.sources import get_data_paths


class SourceTree(ABC):
    """One version of a project's files. Paths are relative to the project root.

    Attributes
    ----------
    package : str
        The name of the top-level package in the source code.
    import_name : str
        The name of that package in `sys.modules`.
    """

    package: str
    import_name: str

    @abstractmethod
    def read_file(self, path: str) -> bytes: ...

    @abstractmethod
    def collect_files(
        self, module_names: Collection[str], used_names: Collection[str] | None = None
    ) -> Mapping[str, bytes]:
        """Return the files that `module_names` depend on. See `dependencies.collect_files`."""

    def find_revision(self, files: Mapping[str, bytes]) -> tuple[str, list[str]] | None:
        """Return the checked-out commit and the paths in `files` that differ from it, if there is one."""
        return None

    def get_source_name(self, import_name: str) -> str:
        """Translate a module's name in `sys.modules` to its name in the source code."""
        return self.package + import_name.removeprefix(self.import_name)

    def get_import_name(self, source_name: str) -> str:
        """Translate a module's name in the source code to its name in `sys.modules`."""
        is_internal = source_name.partition(".")[0] == self.package
        return self.import_name + source_name.removeprefix(self.package) if is_internal else source_name

    def find_imported_module(self, source_name: str) -> ModuleType | None:
        """Return the module if it has been imported from this tree."""
        module = sys.modules.get(self.get_import_name(source_name))
        return module if module and get_loader_tree(vars(module)) in (None, self) else None

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


class DirectoryTree(SourceTree):
    """A checkout or an installed package. `contributions`, if given, replace the contrib directory."""

    def __init__(self, package: str, package_directory: Path | None, contributions: Sources | None) -> None:
        self.package = self.import_name = package
        self.package_directory = package_directory
        self.contributions = contributions

    def read_file(self, path: str) -> bytes:
        name = path.removeprefix(f"{get_contrib_path(self.package)}/")
        if self.contributions is not None and name in self.contributions:
            return _encode_source(self.contributions[name])
        if self.package_directory and path.startswith(prefix := f"src/{self.package}/"):
            return (self.package_directory / path.removeprefix(prefix)).read_bytes()
        if self._root is None:
            raise FileNotFoundError(path)
        return (self._root / path).read_bytes()

    def collect_files(
        self, module_names: Collection[str], used_names: Collection[str] | None = None
    ) -> Mapping[str, bytes]:
        return collect_files(self.package, module_names, self._list_paths(), self.read_file, used_names)

    def find_revision(self, files: Mapping[str, bytes]) -> tuple[str, list[str]] | None:
        if self._root is None or not (self._root / ".git").exists():
            return None
        repository = Repository(self._root)
        if (commit := repository.find_commit("HEAD")) is None:
            return None
        entries = repository.list_entries(commit)
        tracked = [path for path in files if path in entries]
        contents = dict(
            zip(tracked, repository.read_blobs([entries[path].blob for path in tracked]), strict=True)
        )
        return commit, [
            path
            for path, content in files.items()
            if path not in contents or contents[path].splitlines() != content.splitlines()
        ]

    @cached_property
    def _root(self) -> Path | None:
        """The directory that contains ballet.yml. In an installed project it is the package directory."""
        directory = self.package_directory
        candidates = [directory, directory.parent.parent] if directory else []
        return next((candidate for candidate in candidates if (candidate / CONFIG_FILE).is_file()), None)

    def _list_paths(self) -> set[str]:
        contrib = get_contrib_path(self.package)
        paths = {f"{contrib}/{name}" for name in self.contributions or ()}
        if self.package_directory is None:
            return paths
        target_files = self._get_target_files()
        for directory, subdirectories, filenames in (self._root or self.package_directory).walk():
            subdirectories[:] = [name for name in subdirectories if _is_searched(directory / name)]
            if directory.is_relative_to(self.package_directory):
                prefix = "src" / Path(self.package) / directory.relative_to(self.package_directory)
            else:
                prefix = directory.relative_to(self._root or directory)
            real_directory = directory.resolve()
            for name in filenames:
                file, path = directory / name, (prefix / name).as_posix()
                is_replaced = (
                    self.contributions is not None and path.startswith(contrib) and name[-3:] == ".py"
                )
                real_file = file.resolve() if file.is_symlink() else real_directory / name
                is_hidden = name.startswith(".")
                if not (is_hidden or is_replaced or any(map(real_file.is_relative_to, target_files))):
                    paths.add(path)
        return paths

    def _get_target_files(self) -> list[Path]:
        """The training and holdout tables contain the target, so they are never stored."""
        if self._root is None:
            return []
        data = parse_config((self._root / CONFIG_FILE).read_bytes()).data
        return [path.resolve() for path in get_data_paths(self._root, data.model_copy(update={"tables": {}}))]


def _is_searched(directory: Path) -> bool:
    return not (directory.name.startswith((".", "__pycache__")) or (directory / "pyvenv.cfg").exists())


def _encode_source(source: str) -> bytes:
    """Encode `source` as its own coding declaration says, by default as UTF-8."""
    return source.encode(detect_encoding(BytesIO(source.encode()).readline)[0])


def get_loader_tree(namespace: Mapping[str, Any]) -> SourceTree | None:
    """Return the tree that one of Ballet's loaders recorded in the module whose globals are `namespace`."""
    state = getattr(namespace.get("__spec__"), "loader_state", None)
    return state if isinstance(state, SourceTree) else None


def find_project_tree(package: str) -> SourceTree | None:
    """Return the tree of the imported top-level `package`, or None if it is not a Ballet project."""
    contrib, top_level = sys.modules.get(f"{package}.features.contrib"), sys.modules.get(package)
    if contrib is None or top_level is None:
        return None
    directory = next(map(Path, getattr(top_level, "__path__", ())), None)
    return get_loader_tree(vars(contrib)) or DirectoryTree(package, directory, None)
