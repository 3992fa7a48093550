"""Imports a saved project under a private package name.

Several versions of one project, and the installed project itself, can thus be used in one process.
"""

import ast
import builtins
import hashlib
import sys
import uuid
from collections.abc import Collection, Mapping, Sequence
from importlib import import_module
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import PurePosixPath
from types import CodeType, ModuleType
from typing import Any

from ballet.runtime.filesystem import get_cache_directory, write_atomically
from ballet.serialization.dependencies import find_module_path, get_module_name_arguments, parse_source
from ballet.serialization.trees import SourceTree

# The functions whose first argument may be a path relative to the working directory.
PATH_FUNCTION_PREFIXES = ("Path", "join", "open", "read", "load")


class StoredPackage(SourceTree, MetaPathFinder):
    """A project's files in memory, importable for the rest of the process.

    Parameters
    ----------
    package : str
        The project's top-level package.
    files : mapping of str to bytes
        File contents by path, relative to the project root.
    key : str, optional
        Identifies the private package. By default it is unique.
    """

    def __init__(self, package: str, files: Mapping[str, bytes], key: str | None = None) -> None:
        self.package, self.files = package, dict(files)
        self.import_name = f"{package}__saved_{key or uuid.uuid4().hex[:16]}"
        self.root = (
            get_cache_directory("pipelines") / hashlib.sha256(repr(self.files).encode()).hexdigest()[:32]
        )
        self._builtins = vars(builtins) | {"__import__": self._redirect_import}
        self._extract_data_files()
        sys.meta_path.insert(0, self)

    @classmethod
    def get_or_create(cls, package: str, files: Mapping[str, bytes], key: str) -> StoredPackage:
        """Reuse the package with this `key`, so that loading one file repeatedly does not leak modules."""
        for finder in sys.meta_path:
            if isinstance(finder, cls) and finder.import_name == f"{package}__saved_{key}":
                finder._extract_data_files()
                return finder
        return cls(package, files, key)

    def import_module(self, source_name: str) -> ModuleType:
        """Import the module that the source code calls `source_name`."""
        return import_module(self.get_import_name(source_name))

    def read_file(self, path: str) -> bytes:
        return self.files[path]

    def collect_files(
        self, module_names: Collection[str], used_names: Collection[str] | None = None
    ) -> Mapping[str, bytes]:
        return self.files

    def parse_module(self, path: str) -> ast.Module:
        """Parse a module, and redirect `import_module("package.x")` and `open("data/x.csv")` to the copies."""
        tree = parse_source(self.files[path], str(self.root / path))
        for node in ast.walk(tree):
            for argument in get_module_name_arguments(node):
                argument.value = self.get_import_name(str(argument.value))
            match node:
                case ast.Constant(value=str(text)) if "/" in text:
                    node.value = self._resolve_path(text)
                case ast.Call(
                    func=ast.Name(id=name) | ast.Attribute(attr=name),
                    args=[ast.Constant(value=str(text)) as argument, *_],
                ) if name.startswith(PATH_FUNCTION_PREFIXES):
                    argument.value = self._resolve_path(text)
        return tree

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname.partition(".")[0] != self.import_name:
            return None
        source_name = self.get_source_name(fullname)
        directory = f"src/{source_name.replace('.', '/')}/"
        module_path = find_module_path(source_name, self.files)
        if module_path is None and not any(file.startswith(directory) for file in self.files):
            return None
        loader = _StoredLoader(fullname, self, module_path or f"{directory}__init__.py")
        spec = spec_from_file_location(fullname, loader.path, loader=loader)  # type: ignore[arg-type]
        if spec is not None:
            spec.loader_state = self
        return spec

    def _resolve_path(self, text: str) -> str:
        """Make `text` absolute if, from the project root, it names a stored data file or its directory."""
        prefix = f"{PurePosixPath(text)}/"
        offsets = {f"/{path}/".find(f"/{prefix}") for path in self.files if not path.endswith(".py")}
        # If it also matches from another directory, it may be relative to `__file__`.
        return f"{self.root}/{text}" if offsets - {-1} == {0} else text

    def _redirect_import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        absolute_name = name if level else self.get_import_name(name)
        return builtins.__import__(absolute_name, globals, locals, fromlist, level)

    def _extract_data_files(self) -> None:
        """Write the files that modules open relative to `__file__`. Modules alone need no disk."""
        if all(path.endswith(".py") for path in self.files):
            return
        self.root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path, content in self.files.items():
            file = self.root / path
            if not (file.is_file() and file.read_bytes() == content):
                with write_atomically(file) as temporary_path:
                    temporary_path.write_bytes(content)


class _StoredLoader(SourceFileLoader):
    def __init__(self, fullname: str, stored: StoredPackage, relative_path: str) -> None:
        super().__init__(fullname, str(stored.root / relative_path))
        self.stored, self.relative_path = stored, relative_path

    def get_data(self, path: str) -> bytes:
        return self.stored.files.get(self.relative_path, b"") if path == self.path else super().get_data(path)

    def get_code(self, fullname: str | None = None) -> CodeType:
        is_stored = self.relative_path in self.stored.files
        source = self.stored.parse_module(self.relative_path) if is_stored else ""
        return compile(source, self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self.stored._builtins
        super().exec_module(module)
