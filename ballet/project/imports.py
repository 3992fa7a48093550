"""Checks a contribution's imports by static analysis. This module does not import NumPy.

Contributors cannot edit the project's dependencies, so an undeclared package that is installed only on their
machine would break the pipeline for other users. This check is not a sandbox.
"""

import ast
import sys
import warnings
from collections.abc import Iterator
from operator import itemgetter

from ballet.config import CONFIG_FILE, Config
from ballet.verdict import Check

FRAMEWORK_MODULES = ("ballet", "dask", "joblib", "numpy", "pandas", "pyarrow", "scipy", "sklearn", "torch")
_IMPORT_FUNCTIONS = ("__import__", "import_module")


def check_imports(source: str, config: Config) -> Check:
    """Fail at the first import in `source` that `config` does not allow. The caller sets `Check.place`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source.removeprefix("\ufeff"))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = f"It is not valid Python: {getattr(error, 'msg', None) or error}."
        return _create_failed_check(
            cause, getattr(error, "lineno", None), "Correct the syntax and validate it again."
        )
    listed_modules = sorted({*FRAMEWORK_MODULES, *config.allowed_imports})
    allowed_modules = {*sys.stdlib_module_names, *listed_modules, config.package}
    for line, module in sorted(_iterate_imports(tree), key=itemgetter(0)):
        if module is None:
            return _create_failed_check(
                "It imports a module whose name is computed, which cannot be checked.",
                line,
                "Use a plain `import` statement.",
            )
        if module and not any(module == name or module.startswith(f"{name}.") for name in allowed_modules):
            top_level_module = module.partition(".")[0]
            return _create_failed_check(
                f"It imports {top_level_module}, which this project does not allow.",
                line,
                f"Use the standard library or {', '.join(listed_modules)}. Or ask the maintainer "
                f"to add {top_level_module} to "
                f"`allowed_imports` in {CONFIG_FILE} and its package to the dependencies in pyproject.toml.",
            )
    return Check(group="api", name="allowed imports", passed=True)


def _iterate_imports(tree: ast.AST) -> Iterator[tuple[int, str | None]]:
    """Yield the line and module of each import in `tree`: "" for a relative import, None for a computed name."""
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                yield from ((node.lineno, alias.name) for alias in node.names)
            case ast.ImportFrom():
                yield node.lineno, "" if node.level else node.module
            case ast.Call(func=ast.Name(id=function_name) | ast.Attribute(attr=function_name)) if (
                function_name in _IMPORT_FUNCTIONS
            ):
                match node.args:
                    case [ast.Constant(value=str(module)), *_]:
                        yield node.lineno, "" if module.startswith(".") else module
                    case _:
                        yield node.lineno, None


def _create_failed_check(cause: str, line: int | None, advice: str) -> Check:
    return Check(group="api", name="allowed imports", passed=False, cause=cause, line=line, advice=advice)
