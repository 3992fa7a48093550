"""Imports contributions from their source text, under their real dotted names, with or without a checkout."""

import linecache
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from ballet.contribution import RAW_COLUMNS, Sources, get_contrib_path, get_module_name, is_stage
from ballet.serialization.trees import DirectoryTree
lazy from ballet.feature import Feature, FeatureError
lazy from ballet.project.baseline import create_baseline_feature
lazy from ballet.stage import Stage


class SourceImporter(MetaPathFinder, Loader):
    """Imports the contributions of `package` from `sources`, and its other modules from `package_dir`."""

    def __init__(self, package: str, package_dir: Path | None) -> None:
        self.package = package
        self.package_dir = package_dir
        self.contrib_package = f"{package}.features.contrib"
        self.sources: dict[str, str] = {}
        self.tree = DirectoryTree(package, package_dir, {})
        self.names_by_module: dict[str, str] = {}
        self.creators: dict[int, str] = {}
        """The contribution that created each module-level object, by the object's id."""

    def set_sources(self, sources: Sources) -> None:
        """Make `sources` the importable contributions. If they changed, unload all imported contributions."""
        if sources != self.sources:
            _unload_package(self.contrib_package)
            self.sources, self.creators = dict(sources), {}
            self.tree = DirectoryTree(self.package, self.package_dir, self.sources)
            self.names_by_module = {get_module_name(self.package, name): name for name in sources}

    def list_imported_contributions(self) -> list[str]:
        return sorted(name for module, name in self.names_by_module.items() if module in sys.modules)

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname in self.names_by_module:
            return ModuleSpec(fullname, self, loader_state=self.tree)
        if fullname == self.contrib_package or any(
            module.startswith(f"{fullname}.") for module in self.names_by_module
        ):
            return self._create_package_spec(fullname)
        return (
            self._create_package_spec(fullname) if self.contrib_package.startswith(f"{fullname}.") else None
        )

    def _create_package_spec(self, fullname: str) -> ModuleSpec | None:
        # Within the contrib package, only `sources` is importable; files on disk are ignored.
        if self.package_dir is not None and not fullname.startswith(self.contrib_package):
            init_path = self.package_dir.joinpath(*fullname.split(".")[1:], "__init__.py")
            if init_path.is_file():
                return spec_from_file_location(fullname, init_path)
        tree = self.tree if fullname.startswith(self.contrib_package) else None
        return ModuleSpec(fullname, self, loader_state=tree, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        if (name := self.names_by_module.get(module.__name__)) is None:
            return
        filename = f"{get_contrib_path(self.package)}/{name}"
        source = self.sources[name]
        linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
        module.__file__ = str(self.package_dir / "features/contrib" / name) if self.package_dir else filename
        exec(compile(source, filename, "exec", dont_inherit=True), vars(module))
        for value in vars(module).values():
            self.creators.setdefault(id(value), name)


def _unload_package(package: str) -> None:
    for module in [module for module in sys.modules if f"{module}.".startswith(f"{package}.")]:
        del sys.modules[module]


def install_importer(package: str, package_dir: Path | None = None) -> SourceImporter:
    """Make `package` importable. The importer stays installed, because a step may import a module at run time."""
    for finder in list(sys.meta_path):
        if isinstance(finder, SourceImporter) and finder.package == package:
            if package_dir in (None, finder.package_dir):
                return finder
            sys.meta_path.remove(finder)
    if package_dir and list(getattr(sys.modules.get(package), "__path__", ())) != [str(package_dir)]:
        _unload_package(package)
    importer = SourceImporter(package, package_dir)
    _unload_package(importer.contrib_package)
    sys.meta_path.insert(0, importer)
    return importer


def load_contributions(
    package: str, sources: Sources, names: Iterable[str] | None = None, package_dir: Path | None = None
) -> dict[str, Feature | Stage]:
    """Import the contributions `names` (by default, all) from `sources`, as modules of `package`."""
    importer = install_importer(package, package_dir)
    importer.set_sources(sources)
    contributions: dict[str, Feature | Stage] = {}
    for name in sources if names is None else names:
        if name == RAW_COLUMNS:
            contributions[name] = create_baseline_feature()
            continue
        try:
            contributions[name] = _find_contribution(
                import_module(get_module_name(package, name)), name, importer
            )
        except Exception as error:
            error.add_note(f"While importing {name}.")
            raise
    return contributions


def _find_contribution(module: ModuleType, name: str, importer: SourceImporter) -> Feature | Stage:
    """Return the one Feature or Stage that `module` defines, ignoring imported and nested ones."""
    expected_class, other_class = (Stage, Feature) if is_stage(name) else (Feature, Stage)
    instances: dict[int, tuple[str, Any]] = {
        id(value): (variable, value)
        for variable, value in vars(module).items()
        if isinstance(value, expected_class)
    }
    nested_ids = {id(step) for _, value in instances.values() for step in _iterate_steps(value.transformer)}
    definitions = [
        (variable, value)
        for object_id, (variable, value) in instances.items()
        if object_id not in nested_ids and importer.creators.get(object_id, name) == name
    ]
    class_name = expected_class.__name__
    if len(definitions) > 1:
        raise FeatureError(
            f"The file defines {len(definitions)} {class_name}s: {', '.join(variable for variable, _ in definitions)}.",
            f"Keep one {class_name} in each file, and propose the others separately.",
        )
    if not definitions:
        is_misnamed = any(isinstance(value, other_class) for value in vars(module).values())
        raise FeatureError(
            f"The file defines no {class_name}.",
            f"A {other_class.__name__} belongs in a file named {other_class.__name__.lower()}_<name>.py."
            if is_misnamed
            else f"End the file with `{class_name.lower()} = {class_name}(...)`.",
        )
    contribution = definitions[0][1]
    contribution.source = module.__name__
    return contribution


def _iterate_steps(transformer: object) -> Iterator[object]:
    """Yield `transformer` and every step nested in it."""
    yield transformer
    if isinstance(transformer, list | tuple):
        for step in transformer:
            yield from _iterate_steps(step)
    elif hasattr(transformer, "transformer"):
        yield from _iterate_steps(transformer.transformer)
