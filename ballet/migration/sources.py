"""Finds the versions of a project's files that define the stored functions, in the checkout or in git."""

import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from ballet.errors import BalletError
from ballet.migration.bytecode import iterate_code
from ballet.migration.inventory import Inventory, StoredFunction
from ballet.migration.matching import matches_definition
from ballet.project import Project
from ballet.serialization.dependencies import collect_files, find_module_path, parse_source
from ballet.serialization.functions import Definition, iterate_definitions
from ballet.serialization.trees import DirectoryTree

# Python 3.12 removed these scopes from qualified names.
_COMPREHENSION_SCOPE = re.compile(r"<(list|set|dict)comp>\.")
_REGULAR_FILE_MODES = ("100644", "100755")


class SourceMismatchError(BalletError):
    """A version of the module `module_name` does not define what the pickle stores."""

    def __init__(self, module_name: str, message: str) -> None:
        super().__init__(message)
        self.module_name = module_name


@dataclass(frozen=True)
class Version:
    """A file's content, and the last commit that has it. `commit` is None, and `age` 0, for the checkout."""

    path: str
    content: bytes
    commit: str | None = None
    age: int = 0


def find_definitions(
    functions: Sequence[StoredFunction], python: str, source: str | bytes
) -> dict[StoredFunction, Definition]:
    """Match the stored functions of one module with its source.

    Parameters
    ----------
    functions : sequence of StoredFunction
    python : str
        The release that compiled them.
    source : str or bytes
        The candidate version of the module.

    Returns
    -------
    dict
        The definition of each function that has one.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = parse_source(source)
            scopes = list(iterate_code(compile(tree, "<source>", "exec", dont_inherit=True)))
    except SyntaxError:
        return {}
    definitions, matched_definitions = list(iterate_definitions(tree)), {}
    for function in functions:
        name = _COMPREHENSION_SCOPE.sub("", function.code.co_qualname)
        lines = {scope.co_firstlineno for scope in scopes if scope.co_qualname == name}
        candidates = [definition for definition in definitions if definition.first_line in lines]
        candidates.sort(key=lambda definition: abs(definition.first_line - function.code.co_firstlineno))
        matches = (
            candidate for candidate in candidates if matches_definition(function.code, python, candidate)
        )
        if definition := next(matches, None):
            matched_definitions[function] = definition
    return matched_definitions


class SourceSearch:
    """Selects, for each module with stored code, the newest version whose functions match.

    Parameters
    ----------
    project : Project
    inventory : Inventory
        The stored code.
    python : str
        The release that compiled it.

    Attributes
    ----------
    versions : dict of str to Version
        The selected version of each module.
    definitions : dict of StoredFunction to Definition
        The functions' definitions in those versions.
    """

    def __init__(self, project: Project, inventory: Inventory, python: str) -> None:
        self.project, self.python, self.package = project, python, project.config.package
        self.versions: dict[str, Version] = {}
        self.definitions: dict[StoredFunction, Definition] = {}
        self._checkout = DirectoryTree(self.package, project.package_dir, None)
        names = sorted({name for name in inventory.iterate_module_names() if self.is_in_project(name)})
        self._functions: dict[str, list[StoredFunction]] = {name: [] for name in names}
        for function in inventory.functions:
            if function.module_name in self._functions and not function.is_generated:
                self._functions[function.module_name].append(function)
        self._candidates = {name: self._iterate_versions(name) for name in names}
        self._first_errors: dict[str, str] = {}
        self._get_changes = cache(self._read_changes)
        for name in names:
            self._select_next_version(name)

    def is_in_project(self, module_name: str) -> bool:
        """Return whether `module_name` is in the project's package."""
        return module_name.partition(".")[0] == self.package

    def reject_version(self, error: SourceMismatchError) -> None:
        """Select an older version of the module that `error` names. Raise `BalletError` if there is none."""
        self._first_errors.setdefault(error.module_name, str(error))
        self._select_next_version(error.module_name)

    def collect_files(self) -> dict[str, bytes]:
        """Return the selected versions, with their dependencies as of the oldest of those versions."""
        # Each file's content, or its blob ID until it is needed.
        files: dict[str, bytes | str] = dict(self._checkout.collect_files(self._functions))
        versions = sorted(self.versions.values(), key=lambda version: version.age)
        for commit in dict.fromkeys(version.commit for version in versions if version.commit):
            for path, entry in self.project.repository.list_entries(commit).items():
                if entry.mode in _REGULAR_FILE_MODES and not self._is_training_table(path):
                    files[path] = entry.blob
        files |= {version.path: version.content for version in versions}
        return collect_files(self.package, self._functions, files, lambda path: self._read_blob(files[path]))

    def _read_blob(self, blob: bytes | str) -> bytes:
        return blob if isinstance(blob, bytes) else self.project.repository.read_blobs([blob])[0]

    def _is_training_table(self, path: str) -> bool:
        data = self.project.config.data
        return any(source and source.path == path for source in (data, data.holdout))

    def _select_next_version(self, module_name: str) -> None:
        functions = self._functions[module_name]
        min_unmatched = functions
        for version in self._candidates[module_name]:
            matched_definitions = find_definitions(functions, self.python, version.content)
            unmatched = [function for function in functions if function not in matched_definitions]
            if not unmatched:
                self.versions[module_name] = version
                self.definitions |= matched_definitions
                return
            min_unmatched = min(min_unmatched, unmatched, key=len)
        cause = self._first_errors.get(module_name)
        if cause is None and not functions:
            return  # A package without `__init__.py`, or classes without methods, which need no source.
        search_scope = "the checkout or its git history" if self.project.has_git else "the checkout"
        raise BalletError(
            f"{cause or f'No source matches {min_unmatched[0]}.'} No version of {module_name} in {search_scope} "
            "defines it as it was saved. Fetch the history or restore the file that was fitted, or fit again."
        )

    def _iterate_versions(self, module_name: str) -> Iterator[Version]:
        """Yield the module's distinct contents, newest first."""
        stem = f"src/{module_name.replace('.', '/')}"
        paths = (f"{stem}/__init__.py", f"{stem}.py")
        contents = set()
        if path := find_module_path(
            module_name, [path for path in paths if (self.project.root / path).is_file()]
        ):
            contents.add(content := self._checkout.read_file(path))
            yield Version(path, content)
        if not self.project.has_git:
            return
        changes: dict[str, tuple[str, str, int]] = {}
        for age, (path, blob, commit) in enumerate(self._get_changes(), 1):
            if path in paths:
                changes.setdefault(blob, (path, commit, age))
        for (path, commit, age), content in zip(
            changes.values(), self.project.repository.read_blobs(list(changes)), strict=True
        ):
            if content not in contents:
                yield Version(path, content, commit, age)

    def _read_changes(self) -> list[tuple[str, str, str]]:
        """Return the path, blob and commit after and before each change to the package, in one git call."""
        log = self.project.repository.run(
            *(
                "log",
                "--all",
                "--full-history",
                "--date-order",
                "--diff-merges=first-parent",
                "--root",
                "--raw",
            ),
            *("--no-abbrev", "--no-renames", "--no-show-signature", "-z", "--format=%H %P"),
            *("--", f"src/{self.package}"),
        )
        changes, commits = [], []
        records = iter(log.split("\0"))
        for record in records:
            if not record.lstrip().startswith(":"):
                commits = record.split()
                continue
            path, (_, _, old_blob, new_blob, _) = next(records), record.split()
            pairs = zip((new_blob, old_blob), commits, strict=False)
            changes += [(path, blob, commit) for blob, commit in pairs if blob.strip("0")]
        return changes
