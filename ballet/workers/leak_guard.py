"""Prevents a contribution from loading the target itself, as code pasted from a notebook does by accident.

Values computed that way depend on every row's target, which cross-fitting cannot undo. The sandbox also denies
these files; this guard explains the cause, and works without a sandbox.
"""

import os
import sys
from collections.abc import Collection

from ballet.feature import FeatureError
from ballet.workers.sandbox.policy import is_within


class TargetAccessError(FeatureError):
    """A contribution accessed `origin`, a file or a module that provides the target."""

    def __init__(self, origin: str) -> None:
        super().__init__(
            f"It loads the project's data itself, from {origin}. That data contains the target, which features "
            "cannot read.",
            "List the columns in `input`. To learn from the target, use TargetEncoder(), or the `y` argument "
            "of a step's `fit`.",
        )
        self.args = (origin,)


def install_leak_guard(package: str, data_paths: Collection[str]) -> None:
    """Raise `TargetAccessError` when this process opens one of `data_paths` or imports the loader of `package`."""
    loader_modules = (f"{package}.load_data", "ballet.client")

    def reject_data_access(event: str, arguments: tuple[object, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | bytes | os.PathLike):
            if is_within(path := os.path.realpath(os.fsdecode(arguments[0])), data_paths):
                raise TargetAccessError(path)
        elif event == "import" and str(arguments[0]).startswith(loader_modules):
            raise TargetAccessError(str(arguments[0]))

    sys.addaudithook(reject_data_access)
