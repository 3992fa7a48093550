"""Format 2 of a saved pipeline: a header line, then a ZIP archive. docs/saving.md specifies it."""

import copy
import hashlib
import io
import json
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self, SupportsIndex
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from sklearn.exceptions import InconsistentVersionWarning

from ballet.errors import BalletError
from ballet.runtime.filesystem import write_atomically
lazy from ballet.serialization.functions import PYTHON_VERSION
lazy from ballet.serialization.header import create_header, read_header, report_corruption
lazy from ballet.serialization.members import decode_member, encode_member
lazy from ballet.serialization.modules import StoredPackage
lazy from ballet.serialization.pickling import SourcePickler, SourceUnpickler
lazy from ballet.serialization.trees import SourceTree

# Named by import path, since a migration depends on the packages above this one.
LOADERS_OF_EARLIER_VERSIONS = {1: "ballet.migration.loading:load_version_1"}
_CORE_LIBRARIES = ("ballet", "numpy", "pandas", "pyarrow", "scipy", "sklearn")
_MANIFEST, _STATE = "manifest.json", "state.pickle"


@dataclass
class Contents:
    """What is stored for an object.

    Attributes
    ----------
    root : object
        The object to pickle.
    manifest : dict
        JSON entries that can be read without running any code.
    members : dict
        Data by file name. The pickle refers to these objects and does not contain them.
    parts : dict
        Objects that are pickled first, by the name to report if one cannot be saved or loaded.
    source_tree, module_names
        The project, and the modules whose source is stored even if the pickle does not refer to them.
    """

    root: Any
    manifest: dict[str, Any] = field(default_factory=dict)
    members: dict[str, Any] = field(default_factory=dict)
    parts: dict[str, Any] = field(default_factory=dict)
    source_tree: SourceTree | None = None
    module_names: Collection[str] = ()


class Portable:
    """Makes `pickle` and `joblib` store an object in format 2, with the source of its contributed code."""

    def _describe_contents(self) -> Contents:
        return Contents(self)

    def _verify_loaded(
        self, manifest: Mapping[str, Any], members: Mapping[str, Any], cause: str
    ) -> list[str]:
        """Raise `BalletError` if a part computes other values, and return the parts that cannot be checked.

        `cause` says why the values might differ. If it is empty, nothing needs to be checked.
        """
        return []

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return load_bytes, (dump_bytes(self),)

    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        return duplicate

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        duplicate = memo[id(self)] = object.__new__(type(self))
        vars(duplicate).update(copy.deepcopy(vars(self), memo))
        return duplicate


def save_file(value: Portable, path: Path) -> None:
    """Write `value` to `path` atomically, after checking that it loads back with equal values."""
    content = dump_bytes(value, record_commit=True)
    try:
        _load_archive(
            content,
            "The saved copy",
            "when it runs from the stored files. Restart Python if a module was edited after it was "
            "imported, and keep data files inside the package",
        )
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)
    except BalletError as error:
        raise BalletError(f"{path} was not written. {error}") from error
    except OSError as error:
        raise BalletError(f"Cannot write {path}: {error.strerror}.") from error


def load_file(path: Path) -> Any:
    """Load a saved pipeline of any format version."""
    try:
        with path.open("rb") as file:
            header = read_header(file, path)
            payload = file.read()
    except OSError as error:
        raise BalletError(f"Cannot read {path}: {error.strerror}.") from error
    if loader := LOADERS_OF_EARLIER_VERSIONS.get(header["version"]):
        return resolve_name(loader)(header, payload, path)
    return _load_archive(payload, path)


def load_bytes(content: bytes) -> Any:
    """Load the result of `dump_bytes`. Plain pickles name this function, so its import path is fixed."""
    read_header(io.BytesIO(content), "The pickle")
    return _load_archive(content, "The pickle")


def dump_bytes(value: Portable, record_commit: bool = False) -> bytes:
    """Serialize `value`. With `record_commit`, ask git for the commit of its project."""
    contents = value._describe_contents()
    encoded = {name: encode_member(name, member) for name, member in contents.members.items()}
    files = {f"data/{name}": content for name, content in encoded.items() if content is not None}
    member_names = {id(contents.members[name]): name for name in encoded if encoded[name] is not None}
    pickler = SourcePickler(state := io.BytesIO(), member_names, Portable)
    if contents.source_tree:
        pickler.references.add_tree(contents.source_tree).module_names.update(contents.module_names)
    for name, part in contents.parts.items():
        try:
            pickler.dump(part)
        except Exception as error:
            raise BalletError(f"{name} cannot be saved. {type(error).__name__}: {error}") from error
    pickler.dump(contents.root)
    variable_count = pickler.dump_variables()
    packages = pickler.references.packages
    for package in packages:
        files |= {f"source/{package.index}/{path}": content for path, content in package.files.items()}
    imported_names = pickler.module_names.union(*(package.imported_names for package in packages))
    project_names = {
        name for package in packages for name in (package.tree.package, package.tree.import_name)
    }
    libraries = {name.partition(".")[0] for name in imported_names} & sys.modules.keys()
    manifest: dict[str, Any] = contents.manifest | {
        "libraries": _get_library_versions({*_CORE_LIBRARIES, *libraries - project_names - {"__main__"}}),
        "packages": [package.tree.package for package in packages],
        "parts": list(contents.parts),
        "variable_count": variable_count,
    }
    if record_commit and packages and (revision := packages[0].tree.find_revision(packages[0].files)):
        manifest["commit"], manifest["uncommitted_files"] = revision
    files = {_MANIFEST: json.dumps(manifest, indent=1).encode(), _STATE: state.getvalue(), **files}
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            # Arrow files are already compressed, and the state is mostly incompressible floats.
            compression = ZIP_STORED if name.endswith((".arrow", _STATE)) else ZIP_DEFLATED
            archive.writestr(ZipInfo(name), content, compression, compresslevel=1)
    return create_header(manifest["libraries"]) + buffer.getvalue()


def _get_library_versions(module_names: Iterable[str]) -> dict[str, str]:
    versions = {"python": PYTHON_VERSION}
    for name in sorted(set(module_names) - sys.stdlib_module_names - {"python"}):
        try:
            version = getattr(import_module(name), "__version__", None)
        except ImportError:
            version = "not installed"
        if isinstance(version, str):
            versions[name] = version
    return versions


def _load_archive(content: bytes, name: object, cause: str | None = None) -> Any:
    """Load an archive. Run its self-check if a library version differs, or if `cause` is given."""
    with report_corruption(name):
        with ZipFile(io.BytesIO(content)) as archive:
            files = {path: archive.read(path) for path in archive.namelist()}
        manifest, state = json.loads(files[_MANIFEST]), files[_STATE]
    installed = _get_library_versions(manifest["libraries"])
    differences = [
        f"{library} {installed.get(library)} (saved with {version})"
        for library, version in manifest["libraries"].items()
        if installed.get(library) != version
    ]
    if differences:
        cause = f"with {', '.join(differences)}. Install the saved versions, or fit and save it again"
    key = hashlib.sha256(content).hexdigest()[:16]
    packages = [
        StoredPackage.get_or_create(package, _select_directory(files, f"source/{index}/"), f"{key}_{index}")
        for index, package in enumerate(manifest["packages"])
    ]
    members = {path: decode_member(path, data) for path, data in _select_directory(files, "data/").items()}
    unpickler = SourceUnpickler(io.BytesIO(state), members, packages)
    with warnings.catch_warnings():
        if "self_check" in manifest:
            warnings.simplefilter("ignore", InconsistentVersionWarning)
        for part_name in manifest["parts"]:
            with _translate_load_errors(f"{name}: {part_name}", cause):
                unpickler.load()
        with _translate_load_errors(name, cause):
            value = unpickler.load()
            unpickler.load_variables(manifest["variable_count"])
    try:
        unverified = value._verify_loaded(manifest, members, cause or "")
    except BalletError as error:
        raise BalletError(f"{name}: {error}") from error
    if differences and unverified:
        warnings.warn(
            f"{name} has no self-check for {', '.join(unverified)}, and runs {cause}.", stacklevel=4
        )
    return value


def _select_directory(files: Mapping[str, bytes], prefix: str) -> dict[str, bytes]:
    return {path.removeprefix(prefix): content for path, content in files.items() if path.startswith(prefix)}


@contextmanager
def _translate_load_errors(name: object, cause: str | None) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause_suffix = f" {cause}" if cause else ""
        raise BalletError(
            f"{name} cannot be loaded{cause_suffix}. {type(error).__name__}: {error}"
        ) from error
