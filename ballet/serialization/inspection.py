"""Reads the facts of a format 2 pipeline from its manifest and its source text. It unpickles nothing."""

import ast
import hashlib
import io
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any
from zipfile import BadZipFile, ZipFile

from ballet.errors import BalletError
from ballet.serialization.header import report_corruption


@dataclass
class PipelineFacts:
    """What a saved pipeline states about itself. None means that its format does not record the fact."""

    format: int
    versions: dict[str, str]
    inputs: dict[str, str]
    """The dtype of each input column."""
    columns: dict[str, str]
    """The contribution of each output column."""
    aspects: dict[str, dict[str, Any]]
    """By contribution, what determines its values. Each is opaque, and only compared for equality."""
    commit: str | None = None
    uncommitted_files: list[str] = field(default_factory=list)
    data_digest: str | None = None
    unnamed_column_counts: dict[str, int] = field(default_factory=dict)
    """In format 1, the width of each feature whose column names only its steps could compute."""


def read_facts(header: Mapping[str, Any], payload: bytes, name: object) -> PipelineFacts:
    """Read the archive `payload`, which follows `header`. Error messages call the file `name`."""
    with report_corruption(name):
        with ZipFile(io.BytesIO(payload)) as archive:
            if member_name := archive.testzip():
                raise BadZipFile(member_name)
            manifest = json.loads(archive.read("manifest.json"))
            checksums = {member.filename: member.CRC for member in archive.infolist()}
            files = {path: archive.read(path) for path in checksums if path.startswith("source/")}
        if "columns" not in manifest:
            raise BalletError(f"{name} does not hold a fitted pipeline.")
        aspects = {
            contribution: {
                "code": _compute_code_digest(entry["module"], files) or entry["definition"],
                "inputs": entry["inputs"],
                "fit": entry["state"],
                "side tables": [checksums.get(f"data/{member}") for member in entry["tables"]],
            }
            for contribution, entry in manifest["contributions"].items()
        }
        for contribution, entry in manifest["contributions"].items():
            aspects[contribution]["stages"] = [dict(aspects[stage]) for stage in entry["stages"]]
        libraries = {
            key.replace("sklearn", "scikit-learn"): value for key, value in manifest["libraries"].items()
        }
        return PipelineFacts(
            header["version"],
            {"ballet": header["ballet"]} | libraries,
            dict(manifest["inputs"]),
            dict(manifest["columns"]),
            aspects,
            manifest["commit"],
            list(manifest["uncommitted_files"]),
            manifest["data_digest"],
        )


def _compute_code_digest(module_name: str | None, files: Mapping[str, bytes]) -> str | None:
    """Digest the module, the stored modules that it imports and the data files that they name.

    Comments and formatting do not count. Return None if the module is not stored.
    """
    pending, contents = list(_find_module_paths(module_name or "", files)), {}
    while pending:
        if (path := pending.pop()) in contents:
            continue
        tree = ast.parse(files[path])
        contents[path] = text = ast.dump(tree)
        for data_path in files:
            if not data_path.endswith(".py") and PurePosixPath(data_path).name in text:
                contents[data_path] = hashlib.sha256(files[data_path]).hexdigest()
        pending += (
            imported for name in _iterate_imports(tree, path) for imported in _find_module_paths(name, files)
        )
    return hashlib.sha256(repr(sorted(contents.values())).encode()).hexdigest() if contents else None


def _find_module_paths(module_name: str, files: Mapping[str, bytes]) -> Iterator[str]:
    stem = "/" + module_name.replace(".", "/")
    return (path for path in files if f"/{path}".endswith((f"{stem}.py", f"{stem}/__init__.py")))


def _iterate_imports(tree: ast.AST, path: str) -> Iterator[str]:
    """Yield the dotted names that may be modules. A relative import is resolved against the archive `path`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = path.split("/")[: -node.level] if node.level else []
            base = ".".join([*package, *filter(None, [node.module])])
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def compare_facts(old: PipelineFacts, new: PipelineFacts) -> dict[str, Any]:
    """Return the columns `added`, `removed` and `changed`, and in `changes` the aspects that differ for each.

    The features in `not_compared` are in both files, and lack column names in one.
    """
    unnamed = old.unnamed_column_counts.keys() | new.unnamed_column_counts.keys()
    skipped = unnamed & old.aspects.keys() & new.aspects.keys()
    old_columns, new_columns = (
        {column: owner for column, owner in facts.columns.items() if owner not in skipped}
        | {
            f"{owner} ({count} columns)": owner
            for owner, count in facts.unnamed_column_counts.items()
            if owner not in skipped
        }
        for facts in (old, new)
    )
    changes = {}
    for column in filter(old_columns.__contains__, new_columns):
        before, after = old.aspects[old_columns[column]], new.aspects[new_columns[column]]
        reasons = ["contribution"] if old_columns[column] != new_columns[column] else []
        if reasons := reasons + [key for key in after if key in before and before[key] != after[key]]:
            changes[column] = reasons
    return {
        "added": [column for column in new_columns if column not in old_columns],
        "removed": [column for column in old_columns if column not in new_columns],
        "changed": list(changes),
        "changes": changes,
        "not_compared": sorted(skipped),
    }
