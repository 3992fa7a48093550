"""Summarizes the training rows by counts of events, with which `ballet drift` compares new rows.

An event is a yes-or-no property of a row: a value above a threshold, a category, a missing value. Profiles
are plain JSON data. docs/drift.md says what they disclose.
"""

from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict

import numpy as np
import pandas as pd

from ballet.data.arrays import Matrix
from ballet.feature import Feature
from ballet.steps.encoders import EncoderStep, LabelStep
from ballet.steps.values import convert_time_column, to_dense

# These limits bound the cost of a profile, and were chosen by judgment.
MAX_PROFILED_ROWS = 10_000
MAX_PROFILED_COLUMNS = 128
MAX_COUNTED_CATEGORIES = 50
MAX_STORED_CATEGORIES = 10_000
MAX_WIDTH_FOR_ALL_QUANTILES = 16
QUANTILE_LEVELS = np.array([0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99])
# A threshold or a counted category describes at least this many rows: the usual minimum cell size.
MIN_CELL_COUNT = 5
# A column is an identifier or free text if more than this fraction of its rows have a unique value.
MAX_SINGLETON_FRACTION = 0.5
# Thresholds lie this far from a training value, relatively, so that a rounding error cannot cross one.
THRESHOLD_MARGIN = 1e-7


class Variable(TypedDict):
    """The events of one input or output column, and their `counts` in the training sample."""

    thresholds: list[float]
    categories: list[int]
    """Digests. Their events follow those of the thresholds."""
    counts: list[int]
    test_count: int
    """The number of events from which these were selected."""


class InputProfile(Variable):
    missing_count: int
    known_categories: NotRequired[list[int]]
    """The digests of the categories of all training rows."""
    singleton_count: NotRequired[int]


def is_encoded(feature: Feature) -> bool:
    """Return whether the fitted `feature` treats its inputs as categories, even if they are numbers."""
    return any(isinstance(step, EncoderStep | LabelStep) for step in feature.chain_.steps[:1])


def profile_outputs(matrix: Matrix) -> dict[str, Variable]:
    """Profile the columns of `matrix`, by index. Of a wide one, those with the most nonzero values."""
    width = matrix.shape[1]
    nonzero_counts = np.ravel((matrix != 0).sum(axis=0))
    indices = np.sort(np.argsort(-nonzero_counts, kind="stable")[:MAX_PROFILED_COLUMNS])
    levels = QUANTILE_LEVELS if width <= MAX_WIDTH_FOR_ALL_QUANTILES else QUANTILE_LEVELS[1::3]
    variables = {}
    for index, values in zip(indices, to_dense(matrix[:, indices]).T, strict=True):
        variable = variables[str(index)] = _profile_numbers(values, levels)
        variable["test_count"] = -(-variable["test_count"] * width // len(indices))
    return variables


def profile_input(
    column: pd.Series, sample: pd.Series, column_type: str | None, is_code: bool
) -> InputProfile:
    """Profile the training `column` from its `sample`. With `is_code`, numbers are also categories."""
    is_ordered = column_type == "date" or sample.dtype.kind in "biufmM"
    numbers = _convert_to_numbers(sample) if is_ordered else np.empty(0)
    profile = InputProfile(
        **_profile_numbers(numbers, QUANTILE_LEVELS), missing_count=int(sample.isna().sum())
    )
    if is_ordered and not is_code:
        return profile
    digests, counts = _count_categories(sample)
    frequent = np.argsort(-counts, kind="stable")[:MAX_COUNTED_CATEGORIES]
    frequent = frequent[counts[frequent] >= MIN_CELL_COUNT]
    profile["categories"] = digests[frequent].tolist()
    profile["counts"] += counts[frequent].tolist()
    profile["test_count"] += len(digests) if len(frequent) else 0
    if (counts == 1).sum() <= MAX_SINGLETON_FRACTION * len(sample):
        digests, counts = (digests, counts) if len(sample) == len(column) else _count_categories(column)
        if len(digests) <= MAX_STORED_CATEGORIES:
            profile["known_categories"], profile["singleton_count"] = (
                digests.tolist(),
                int((counts == 1).sum()),
            )
    return profile


def find_input_events(profile: InputProfile, column: pd.Series) -> np.ndarray:
    """Return the events of `profile` for each row of `column`."""
    numbers = _convert_to_numbers(column) if profile["thresholds"] else np.empty(len(column))
    digests = hash_categories(column) if profile["categories"] else np.empty(len(column))
    categories = np.array(profile["categories"], np.uint64)
    return np.hstack([numbers[:, None] > np.array(profile["thresholds"]), digests[:, None] == categories])


def find_output_events(variables: Mapping[str, Variable], matrix: Matrix) -> dict[str, np.ndarray]:
    """Return the events of each of `variables` for each row of `matrix`."""
    columns = to_dense(matrix[:, list(map(int, variables))]).T if variables else ()
    return {
        index: values[:, None] > np.array(variable["thresholds"])
        for (index, variable), values in zip(variables.items(), columns, strict=True)
    }


def hash_categories(column: pd.Series) -> np.ndarray:
    """Return a 48-bit digest of each value of `column`, or 0 if it is missing. 7 and 7.0 have the same."""
    if column.dtype == object or (isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind == "O"):
        column = column.astype(object).astype("str")  # A cell may be a list, which cannot be hashed.
    codes, categories = pd.factorize(column)
    labels = np.array([str(value).removesuffix(".0") for value in categories.tolist()], object)
    return np.append(pd.util.hash_array(labels, categorize=False) >> np.uint64(16), np.uint64(0))[codes]


def _count_categories(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return the digests and counts of the values, sorted by digest so that the row order is not disclosed."""
    counts = pd.Series(hash_categories(column)).value_counts().drop(0, errors="ignore").sort_index()
    return counts.index.to_numpy(), counts.to_numpy()


def _convert_to_numbers(column: pd.Series) -> np.ndarray:
    if column.dtype.kind not in "biufmM":  # Dates, or numbers with invalid cells that a stage repairs.
        numbers: Any = pd.to_numeric(column.astype(object), errors="coerce")
        column = (
            numbers if numbers.notna().any() else pd.to_datetime(column, "coerce", utc=True, format="ISO8601")
        )
    if column.dtype.kind in "mM":
        column = convert_time_column(column.dt.as_unit("ms"))
    return column.to_numpy(float, na_value=np.nan)


def _profile_numbers(values: np.ndarray, levels: np.ndarray) -> Variable:
    """Place a threshold just above each quantile, and also just below one that several rows share."""
    present = np.sort(values[np.isfinite(values)])
    if not len(present):
        return Variable(thresholds=[], categories=[], counts=[], test_count=0)
    margin_count = min(MIN_CELL_COUNT, (len(present) - 1) // 2)
    ranks = np.clip((levels * len(present)).astype(int), margin_count, len(present) - 1 - margin_count)
    quantiles = np.unique(present[ranks])
    margins = THRESHOLD_MARGIN * (np.abs(quantiles) + ((quantiles[-1] - quantiles[0]) or 1))
    is_shared = np.searchsorted(present, quantiles, "right") - np.searchsorted(present, quantiles) > 1
    thresholds = np.concatenate([quantiles + margins, (quantiles - margins)[is_shared]])
    counts, indices = np.unique((values > thresholds[:, None]).sum(axis=1), return_index=True)
    return Variable(
        thresholds=thresholds[indices].tolist(),
        categories=[],
        counts=counts.tolist(),
        test_count=len(indices),
    )
