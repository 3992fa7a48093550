"""The result of one of `ballet doctor`'s checks."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "skipped", "warning", "error"]
    """An error prevents verdicts or merges, or exposes data. A warning limits the project."""
    message: str
    fix: str | None = None
