"""Static analysis of the modules and data files that a project's modules depend on."""

import ast
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from importlib.util import resolve_name
from itertools import takewhile
from pathlib import PurePosixPath

# Functions whose first argument is the name of a module.
MODULE_NAME_FUNCTIONS = (
    *("__import__", "import_module", "get_data"),
    *("files", "path", "open_binary", "open_text", "read_binary", "read_text"),
)


def parse_source(source: str | bytes, filename: str = "<source>") -> ast.Module:
    """Parse `source` without repeating the SyntaxWarnings that importing it gave."""
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source, filename)


def find_module_path(module_name: str, paths: Collection[str]) -> str | None:
    """Return the element of `paths`, which are relative to the project root, that defines `module_name`."""
    stem = f"src/{module_name.replace('.', '/')}"
    return next((path for path in (f"{stem}/__init__.py", f"{stem}.py") if path in paths), None)


def get_module_name_arguments(node: ast.AST) -> list[ast.Constant]:
    """Return the literal module names of a call such as `files("a.b")` or `import_module(".b", "a")`."""
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if name in MODULE_NAME_FUNCTIONS:
            arguments = node.args[: 2 if name == "import_module" else 1] + [
                keyword.value for keyword in node.keywords
            ]
            return [
                argument
                for argument in arguments
                if isinstance(argument, ast.Constant) and isinstance(argument.value, str)
            ]
    return []


def iterate_imports(tree: ast.AST, parent_package: str) -> Iterator[str]:
    """Yield every dotted name that `tree` may import, inside functions too."""
    for node in ast.walk(tree):
        names: list[str] = []
        package = parent_package
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            prefix = "." * node.level + (f"{node.module}." if node.module else "")
            names = [prefix + alias.name for alias in node.names]
        elif arguments := get_module_name_arguments(node):
            names, package = [str(arguments[0].value)], str(arguments[1].value) if arguments[1:] else package
        for name in names:
            try:
                yield resolve_name(name, package)
            except ImportError:  # A relative import beyond the top-level package cannot succeed.
                continue


def find_used_statements(
    modules: Mapping[str, ast.Module], used_names: Collection[str] | None
) -> list[ast.stmt]:
    """Return the top-level statements of `modules`, by path, without the definitions that nothing mentions.

    `used_names` are mentioned from outside. If it is None, every definition counts as used.
    """
    used_statements: list[ast.stmt] = []
    unused: dict[str, list[ast.stmt]] = defaultdict(list)
    for path, module in modules.items():
        is_helper = used_names is not None and "/features/contrib/" not in path
        for statement in module.body:
            match statement:
                # A decorator or a base class may register the definition.
                case (
                    ast.FunctionDef(name=name, decorator_list=[])
                    | ast.ClassDef(name=name, decorator_list=[], bases=[], keywords=[])
                ) if is_helper and not name.startswith("__") and name not in (used_names or ()):
                    unused[name].append(statement)
                case _:
                    used_statements.append(statement)
    for statement in used_statements:  # The list grows during the loop.
        for _, value in (field for node in ast.walk(statement) for field in ast.iter_fields(node)):
            if isinstance(value, str):
                used_statements += unused.pop(value, ())
    return used_statements


def collect_files(
    package: str,
    module_names: Iterable[str],
    paths: Collection[str],
    read: Callable[[str], bytes],
    used_names: Collection[str] | None = None,
) -> dict[str, bytes]:
    """Return the files that importing and running `module_names` needs, by path.

    Parameters
    ----------
    package : str
        The project's top-level package.
    module_names : iterable of str
        Dotted names of modules in `package`.
    paths : collection of str
        Every file of the project, relative to its root.
    read : callable
        Returns the content of an element of `paths`.
    used_names : collection of str, optional
        As for `find_used_statements`.
    """
    files: dict[str, bytes] = {}
    modules: dict[str, ast.Module] = {}
    pending = list(module_names)
    while pending:
        module_name = pending.pop()
        if module_name.partition(".")[0] != package:
            continue
        pending.append(module_name.rpartition(".")[0])
        if (path := find_module_path(module_name, paths)) is None or path in files:
            continue
        files[path] = read(path)
        try:
            modules[path] = parse_source(files[path], path)
        except SyntaxError:  # Importing this module fails before it uses any other file.
            continue
        pending += iterate_imports(modules[path], ".".join(PurePosixPath(path).parent.parts[1:]))
        if path.endswith("/__init__.py"):  # A star import loads the submodules that `__all__` lists.
            pending += [f"{module_name}.{name}" for name in _collect_literals(modules[path].body)]
    selector = _DataFileSelector(package, _collect_literals(find_used_statements(modules, used_names)), files)
    if f"src/{package}/ballet.yml" in paths:  # An installed package contains the project's data directory.
        selector.private_directory = f"src/{package}/data/"
    data_paths = [path for path in paths if not path.endswith(".py") and selector.matches_path(path)]
    return dict(sorted((files | {path: read(path) for path in data_paths}).items()))


def _collect_literals(statements: Iterable[ast.stmt]) -> set[str]:
    nodes = (node for statement in statements for node in ast.walk(statement))
    return {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}


class _DataFileSelector:
    """Decides which data files the string `literals` of the modules at `module_paths` may refer to."""

    private_directory: str | None = None
    """A directory of the package that is treated as if it were outside."""

    def __init__(self, package: str, literals: set[str], module_paths: Iterable[str]) -> None:
        self.package = package
        paths = [PurePosixPath(text.replace("\\", "/")) for text in literals if "://" not in text]
        self.names = {path.name for path in paths}
        self.names |= {text.rpartition(".")[2] for text in literals if text.startswith(f"{package}.")}
        self.components = {part for path in paths for part in path.parts}
        self.components |= {
            part for text in literals if text.startswith(f"{package}.") for part in text.split(".")
        }
        # f"{name}.csv", "*.csv", "{}.csv" and "%s.csv" all stand for any CSV file.
        templates = (
            name for name in self.names if name.startswith(".") or any(mark in name for mark in "*{%")
        )
        self.extensions = {f".{name.rpartition('.')[2]}" for name in templates if "." in name}
        self.module_directories = {parent for path in module_paths for parent in PurePosixPath(path).parents}

    def matches_path(self, path: str) -> bool:
        """The literals must name each directory between the file and the modules."""
        file = PurePosixPath(path)
        directories = [parent.name for parent in file.parents[::-1] if parent not in self.module_directories]
        named_directories = list(takewhile(self.components.__contains__, directories))
        is_reachable = named_directories == directories
        is_private = self.private_directory is not None and path.startswith(self.private_directory)
        if is_private or file.parts[:2] != ("src", self.package):  # Tables and credentials may be here.
            return is_reachable and bool(file.suffix) and file.name in self.names
        is_named = file.name in self.names or file.suffix in self.extensions
        return (is_reachable and is_named) or not self.names.isdisjoint(named_directories)
