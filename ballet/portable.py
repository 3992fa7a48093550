"""The entry point that plain pickles of format 1 name."""

from pkgutil import resolve_name
from typing import Any


def loads(python: str, payload: bytes) -> Any:
    """Load `payload`, a pickle that Ballet 0.1.0 wrote on the release `python`."""
    return resolve_name("ballet.migration.loading:load_version_1")({"python": python}, payload, None)
