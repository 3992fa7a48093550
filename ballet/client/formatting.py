"""Formats a captured module with Ruff."""

import subprocess

lazy from ruff.__main__ import find_ruff_bin

from ballet.runtime.extras import require_extra

_RUFF_OPTIONS = (
    "--isolated",
    "--no-cache",
    "--quiet",
    "--stdin-filename=feature.py",
    "--config=line-length=100",
)
_RUFF_COMMANDS = (
    ("check", "--select=I", "--fix-only", "--config=lint.isort.known-first-party=['ballet']"),
    ("format",),
)


def format_source(source: str) -> str:
    """Return `source` with its imports sorted and its code formatted."""
    require_extra("notebook")
    for command in _RUFF_COMMANDS:
        source = subprocess.run(
            [find_ruff_bin(), *command, *_RUFF_OPTIONS, "-"],
            input=source,
            capture_output=True,
            encoding="utf-8",
            check=True,
        ).stdout
    return source
