"""Stable names for the classes and functions of Ballet that a saved pipeline refers to.

A name is part of the file format and never changes. The import path that it maps to may.
"""

from pkgutil import resolve_name
from typing import Any

from ballet.serialization.registry import autoeda, core, eng, reclean

IMPORT_PATHS = core.IMPORT_PATHS | eng.IMPORT_PATHS | reclean.IMPORT_PATHS | autoeda.IMPORT_PATHS
_NAMES_BY_IMPORT_PATH = {import_path: name for name, import_path in IMPORT_PATHS.items()}


def get_registered_name(definition: Any) -> str | None:
    """Return the stable name of the class or function `definition`, or None if it has none."""
    return _NAMES_BY_IMPORT_PATH.get(f"{definition.__module__}:{definition.__qualname__}")


def import_registered(name: str) -> Any:
    """Import the class or function registered as `name`."""
    if name not in IMPORT_PATHS:
        raise ImportError(f"this version of Ballet has no class or function registered as {name!r}")
    return resolve_name(IMPORT_PATHS[name])
