"""Collaborative feature engineering on git and GitHub."""

from importlib import import_module
from types import ModuleType

from ballet.runtime.version import __version__ as __version__

# The command line and the webhook server start without importing NumPy.
lazy from ballet.client import b
lazy from ballet.feature import Feature
lazy from ballet.project import Project
lazy from ballet.stage import Stage

__all__ = ["Feature", "Project", "Stage", "b"]

_SUBPACKAGES = ("autoeda", "eng", "information", "reclean")


def __getattr__(name: str) -> ModuleType:
    """Make `ballet.eng` and the other documented subpackages available after `import ballet`."""
    if name in _SUBPACKAGES:
        return import_module(f"ballet.{name}")
    raise AttributeError(f"module 'ballet' has no attribute {name!r}")
