"""Encoding and validation of the target and of the sample weights."""

import numpy as np
lazy import pandas as pd  # Feature selection validates arrays, and does not need pandas.

from ballet.errors import BalletError
lazy from ballet.config import Problem
lazy from ballet.config.selection import Loss

# Limits stated in docs/configuration.md.
MIN_ROW_COUNT = 30
MAX_CLASS_COUNT = 200


def validate_target(values: np.ndarray, problem: Problem, label: str = "The target") -> None:
    """Raise `BalletError` if no model can be fitted to `values`, which are numbers or class codes.

    The error message starts with `label`.
    """
    if len(values) < MIN_ROW_COUNT:
        raise BalletError(
            f"{label} is non-null in only {len(values)} rows; expected at least {MIN_ROW_COUNT}. "
            "Reliable feature selection needs a few hundred."
        )
    if (is_invalid := ~np.isfinite(values)).any():
        raise BalletError(
            f"{label} is infinite or not a number in {is_invalid.sum():,} rows (first in labeled row "
            f"{is_invalid.argmax() + 1}); expected finite numbers. Fix those rows, or use classification."
        )
    if values.min() == values.max():
        raise BalletError(f"{label} is the same in every row; expected at least two distinct values.")
    if problem == "classification":
        class_sizes = np.bincount(values.astype(np.intp, copy=False))
        if np.count_nonzero(class_sizes > 1) < 2:
            raise BalletError(
                f"{label} has {np.count_nonzero(class_sizes)} classes, but fewer than two have more than one "
                "row. Add rows, merge classes, or use regression."
            )


def encode_target(target: pd.Series, problem: Problem) -> tuple[np.ndarray, list[object]]:
    """Return the non-null `target` as validated numbers or class codes, and its classes (none for regression)."""
    label = f"The target {target.name!r}"
    classes: list[object] = []
    if problem == "classification":
        values, unique_values = pd.factorize(target, sort=target.dtype != object)
        if len(unique_values) > MAX_CLASS_COUNT:
            raise BalletError(
                f"{label} has {len(unique_values):,} classes; expected at most {MAX_CLASS_COUNT}. "
                "Use regression if it is a quantity; otherwise, merge the rare classes."
            )
        classes = list(unique_values)
    else:
        values = pd.to_numeric(target, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    validate_target(values, problem, label)
    return values, classes


def validate_loss_domain(values: np.ndarray, loss: Loss | None, label: str = "The target") -> None:
    """Raise `BalletError`, with a message that starts with `label`, if `loss` is undefined for any of `values`."""
    if loss not in ("poisson", "gamma", "tweedie"):
        return
    is_invalid = values <= 0 if loss == "gamma" else values < 0
    if is_invalid.any():
        problem, expected = (
            ("zero or negative", "positive") if loss == "gamma" else ("negative", "non-negative")
        )
        alternative = "tweedie" if values.min() == 0 else "squared_error"
        raise BalletError(
            f"{label} is {problem} {_describe_rows(is_invalid)}; the {loss} loss requires {expected} values. "
            f"Fix those rows, or use the {alternative} loss."
        )


def encode_weights(column: pd.Series) -> np.ndarray:
    """Return `column` as finite, non-negative sample weights, or raise `BalletError`."""
    label = f"The weight column {column.name!r}"
    if column.dtype.kind in "mM":
        raise BalletError(f"{label} has dates or durations; expected numbers.")
    weights = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    for problem, is_invalid in (
        ("missing", column.isna().to_numpy()),
        ("infinite or not a number", ~np.isfinite(weights)),
        ("negative", weights < 0),
    ):
        if is_invalid.any():
            raise BalletError(
                f"{label} is {problem} {_describe_rows(is_invalid)}; expected a finite number of at least 0 in "
                "every row that has a target."
            )
    if (positive_count := np.count_nonzero(weights)) < MIN_ROW_COUNT:
        raise BalletError(
            f"{label} is positive in only {positive_count} rows; expected at least {MIN_ROW_COUNT}."
        )
    return weights


def compute_rates(totals: np.ndarray, exposures: np.ndarray, label: str = "The exposure") -> np.ndarray:
    """Divide `totals` by `exposures`. A row without exposure has weight 0, and gets the overall rate."""
    if (is_invalid := (exposures == 0) & (totals != 0)).any():
        raise BalletError(
            f"{label} is 0 although the target is not, {_describe_rows(is_invalid)}. "
            "Fix those rows, or set `exposure: false` if the target is already a rate."
        )
    rates = np.full(len(totals), totals.sum() / exposures.sum())
    return np.divide(totals, exposures, out=rates, where=exposures > 0)


def is_total_over_exposure(target: np.ndarray, weights: np.ndarray) -> bool:
    """Return whether the non-negative `target` is better predicted in proportion to `weights` than by a constant.

    The criterion is the Poisson likelihood. A rate, or a target with sample weights, does not grow with them.
    """
    if target[weights == 0].any():
        return False
    return bool(target[weights > 0] @ np.log(weights[weights > 0] / weights.mean()) > 0)


def _describe_rows(is_selected: np.ndarray) -> str:
    count = np.count_nonzero(is_selected)
    return f"in {count:,} {'row' if count == 1 else 'rows'} (first in labeled row {is_selected.argmax() + 1})"
