"""The task that computes a contribution's in-sample values from its source, without the API checks."""

import warnings
from pathlib import Path
from typing import Any

from sklearn.base import clone

from ballet.feature import Feature
from ballet.project.loading import load_contributions
from ballet.stage import Stage


def compute_values(contribution: Feature | Stage, table: Any, target: Any, context: Any) -> Any:
    """Fit a clone of `contribution` on `table` and `target`, and return its in-sample values."""
    with warnings.catch_warnings(action="ignore"):
        return clone(contribution).fit_transform_compact(table, target, context=context)


def compute_values_from_source(
    package: str, package_dir: Path, name: str, source: str, fit_arguments: tuple[Any, Any, Any]
) -> Any:
    """Import `source` as the contribution `name`, and return its values, or the error message as a string."""
    try:
        contribution = load_contributions(package, {name: source}, [name], package_dir)[name]
        return compute_values(contribution, *fit_arguments)
    except (Exception, SystemExit) as error:
        return f"{type(error).__name__}: {' '.join(str(error).split())}"
