"""Rewrites a version 1 pipeline in format 2, without a refit."""

import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import joblib

from ballet.errors import BalletError
from ballet.migration.inventory import Inventory
from ballet.migration.loading import bytecode_loader
from ballet.migration.opcodes import PYTHON_VERSIONS
from ballet.migration.rebinding import RebindingUnpickler
from ballet.migration.samples import synthesize_rows
from ballet.migration.sources import SourceMismatchError, SourceSearch
from ballet.pipeline import FeaturePipeline
from ballet.project import Project
from ballet.runtime.filesystem import require_distinct, write_atomically
from ballet.serialization.dependencies import collect_files, find_module_path, iterate_imports
from ballet.serialization.header import require_replaceable


@dataclass
class MigrationReport:
    """The outcome of `migrate_pipeline`.

    Attributes
    ----------
    loader : str
        The function that loads the new file.
    sources : dict of str to str or None
        The commit that each matched file was taken from, or None for the checkout.
    unverified_files : list of str
        Modules that a function imports in its body, and data files. Format 1 did not store them, so they
        are included without a comparison.
    """

    loader: str = "FeaturePipeline.load"
    sources: dict[str, str | None] = field(default_factory=dict)
    unverified_files: list[str] = field(default_factory=list)


def migrate_pipeline(old_path: Path, new_path: Path, directory: Path | None = None) -> MigrationReport:
    """Write the pipeline in `old_path` to `new_path`, with source code in place of its bytecode.

    Parameters
    ----------
    old_path : Path
        A saved pipeline, or a pickle or joblib dump that contains one. It is never changed.
    new_path : Path
        The file to write. It is a plain pickle if `old_path` holds anything but a bare pipeline.
    directory : Path, optional
        A directory in the project. The default is the working directory.

    Returns
    -------
    MigrationReport

    Raises
    ------
    BalletError
        If a function's source cannot be matched, or `new_path` must not be replaced.
    """
    require_distinct(new_path, [old_path])
    require_replaceable(new_path)
    report = MigrationReport()
    with bytecode_loader.set(lambda python, payload: _load_with_sources(python, payload, directory, report)):
        value = _load_file(old_path)
    if isinstance(value, FeaturePipeline):
        if not value.__sklearn_is_fitted__():
            raise BalletError(f"{old_path} holds a pipeline that is not fitted, so there is nothing to keep.")
        if value.sample_rows_ is None:
            value.sample_rows_ = synthesize_rows(value)
        value.save(new_path)
    else:
        report.loader = "pickle.load"
        pickle.loads(content := pickle.dumps(value))
        with write_atomically(new_path) as temporary_path:
            temporary_path.write_bytes(content)
    return report


def _load_file(path: Path) -> Any:
    with path.open("rb") as file:
        if file.read(1) == b"{":
            return FeaturePipeline.load(path)
    try:
        return joblib.load(path)
    except BalletError:
        raise
    except Exception as error:
        raise BalletError(
            f"{path} is not a saved pipeline, or a pickle that can be loaded: {error!r}."
        ) from error


def _load_with_sources(python: str, payload: bytes, directory: Path | None, report: MigrationReport) -> Any:
    if python not in PYTHON_VERSIONS:
        raise BalletError(
            f"The bytecode is from Python {python}; expected one of {', '.join(PYTHON_VERSIONS)}."
        )
    inventory = Inventory(payload)
    search = SourceSearch(Project.find(directory), inventory, python)
    while True:
        unpickler = RebindingUnpickler(payload, inventory, search)
        try:
            value = unpickler.load()
            break
        except SourceMismatchError as error:
            search.reject_version(error)
    report.sources |= {version.path: version.commit for version in search.versions.values()}
    files = unpickler.package.files
    imported_names = [
        name
        for function, definition in search.definitions.items()
        for name in iterate_imports(definition.node, function.module_name.rpartition(".")[0])
    ]
    # A package counts only if something is imported from it directly.
    parent_names = [name.rpartition(".")[0] for name in imported_names]
    directly_imported_paths = {find_module_path(name, files) for name in imported_names + parent_names}
    imported_files = collect_files(search.package, imported_names, files, files.__getitem__)
    paths = {*imported_files, *(path for path in files if not path.endswith(".py")), *report.unverified_files}
    report.unverified_files = sorted(
        path for path in paths if not path.endswith("/__init__.py") or path in directly_imported_paths
    )
    return value
