"""Distinguishes library code, which a generated module imports, from user code, which it copies."""

import site
import sys
import sysconfig
from collections.abc import Collection
from functools import reduce
from typing import Any

from ballet.project.imports import FRAMEWORK_MODULES

CONVENTIONAL_ALIASES = {"numpy": "np", "pandas": "pd"}

_LIBRARY_DIRECTORIES = (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))


def is_user_module(module_name: str | None, allowed_imports: Collection[str]) -> bool:
    """Return whether `module_name` is a notebook, a script, a local helper module or another contribution."""
    module_name = module_name or "__main__"
    package = module_name.partition(".")[0]
    if module_name == "__main__" or ".features.contrib." in module_name:
        return True
    if package in FRAMEWORK_MODULES or package in sys.stdlib_module_names or package in allowed_imports:
        return False
    return not (getattr(sys.modules.get(package), "__file__", None) or "").startswith(_LIBRARY_DIRECTORIES)


def find_public_import(value: Any) -> tuple[str, str] | None:
    """Return the shortest module name that exports `value` and its qualified name there, or None."""
    qualified_name = getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
    if not isinstance(qualified_name, str):
        return None
    # Only SciPy's ufuncs have no __module__.
    defining_module = getattr(getattr(value, "__objclass__", value), "__module__", None) or "scipy.special"
    parts = defining_module.removeprefix("_").split(".")
    for module_name in (*(".".join(parts[:length]) for length in range(1, len(parts) + 1)), defining_module):
        if (
            module_name != "__main__"
            and _get_nested_attribute(sys.modules.get(module_name), qualified_name) is value
        ):
            return module_name, qualified_name
    return None


def _get_nested_attribute(root: object, qualified_name: str) -> object:
    return reduce(lambda parent, name: getattr(parent, name, None), qualified_name.split("."), root)
