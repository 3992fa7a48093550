"""The distribution of a raw column, and the mean target in each of its bins."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from ballet.config import Config
from ballet.data.dataset import Dataset

MISSING_LABEL = "(missing)"
# Display limits. The site has six series colors.
_MAX_VALUE_COUNT = 10
_HISTOGRAM_BIN_COUNT = 8
_MAX_SERIES_COUNT = 6
_MAX_LABEL_LENGTH = 200
# A histogram's inner edges divide the range between these quantiles, so that outliers do not empty its bins.
_HISTOGRAM_QUANTILES = (0.01, 0.99)
# Relative to the mean weight. A bin whose rows all have weight 0 gets their unweighted mean.
_MIN_WEIGHT = 1e-12


class ValueBin(BaseModel):
    """The rows that have one value of a column, or a range of its values."""

    label: str
    fraction: float
    """Its fraction of the rows."""
    target: list[float]
    """The weighted mean of each series of `TargetSeries` on these rows."""


@dataclass(frozen=True)
class TargetSeries:
    """The target as columns whose means describe it: its value, or indicators of its classes."""

    description: str
    labels: list[str]
    """The class of each column, or an empty list if there is one column."""
    values: np.ndarray
    is_fraction: bool
    weights: np.ndarray
    """Each row's positive weight in a mean."""

    @classmethod
    def from_dataset(cls, dataset: Dataset, config: Config | None = None) -> Self:
        """If the classes outnumber the colors, the rarest ones share the last series."""
        target, name, classes = dataset.task.target, str(dataset.target.columns[0]), dataset.classes
        weights = np.ones(len(target)) if dataset.task.weights is None else dataset.task.weights
        weights = np.maximum(weights, _MIN_WEIGHT * weights.mean())
        if config and config.weight:
            name += f" per {config.weight}" if config.exposure else f" (weighted by {config.weight})"
        if not classes:
            return cls(f"Mean {name}", [], target[:, None], False, weights)
        if len(classes) == 2:
            return cls(f"Fraction with {name} = {classes[1]}", [], target[:, None] == 1, True, weights)
        codes = np.argsort(-np.bincount(target, minlength=len(classes)), kind="stable")
        if len(codes) > _MAX_SERIES_COUNT:
            codes = codes[: _MAX_SERIES_COUNT - 1]
        values, labels = target[:, None] == codes, [str(classes[code]) for code in codes]
        if other_count := len(classes) - len(codes):
            values = np.column_stack([values, ~values.any(axis=1)])
            labels.append(f"{other_count:,} other classes")
        return cls(f"Fraction of each {name}", labels, values, True, weights)


def compute_distribution(column: pd.Series, series: TargetSeries) -> tuple[list[ValueBin], bool]:
    """Return the bins of `column`, which cover all its rows, and whether they are a histogram's ranges."""
    is_ordered = column.dtype.kind in "iufmM"
    codes, values = pd.factorize(column, sort=is_ordered)
    if is_histogram := is_ordered and len(values) > _MAX_VALUE_COUNT:
        value_bins, labels = _group_into_ranges(values, np.bincount(codes[codes >= 0]))
    else:
        value_bins, labels = _group_rare_values(values, np.bincount(codes[codes >= 0]), is_ordered)
    bin_indices = np.append(value_bins, len(labels))[codes]
    counts = np.bincount(bin_indices, minlength=len(labels) + 1)
    weight_sums, *sums = (
        np.bincount(bin_indices, values * series.weights, len(counts)) for values in (1, *series.values.T)
    )
    return [
        ValueBin(
            label=label[:_MAX_LABEL_LENGTH],
            fraction=counts[index] / len(column),
            target=[totals[index] / weight_sums[index] for totals in sums],
        )
        for index, label in enumerate([*labels, MISSING_LABEL])
        if counts[index]
    ], bool(is_histogram)


def _group_rare_values(
    values: pd.Index, counts: np.ndarray, is_ordered: bool
) -> tuple[np.ndarray, list[str]]:
    """Return the bin of each of `values`, and the bins' labels. The rarest values share the last bin."""
    order = np.arange(len(values)) if is_ordered else np.argsort(-counts, kind="stable")
    shown_count = len(values) if len(values) <= _MAX_VALUE_COUNT else _MAX_VALUE_COUNT - 1
    labels = [_format_value(values[index]) for index in order[:shown_count]]
    return np.minimum(np.argsort(order), shown_count), [
        *labels,
        f"({len(values) - shown_count:,} other values)",
    ]


def _group_into_ranges(values: pd.Index, counts: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Return the bin of each of the ascending `values`, and each bin's minimum and maximum as its label."""
    numbers = values.astype("int64" if values.dtype.kind in "mM" else float).to_numpy(float)
    is_finite = np.isfinite(numbers)
    low, high = np.quantile(
        numbers[is_finite], _HISTOGRAM_QUANTILES, weights=counts[is_finite], method="inverted_cdf"
    )
    edges = np.linspace(low, high, _HISTOGRAM_BIN_COUNT + 1)[1:-1]
    _, starts, value_bins = np.unique(np.searchsorted(edges, numbers), return_index=True, return_inverse=True)
    labels = [
        " to ".join(dict.fromkeys(map(_format_value, (values[start], values[stop - 1]))))
        for start, stop in pairwise([*starts, len(values)])
    ]
    return value_bins, labels


def _format_value(value: object) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"
    return str(value).removesuffix(" 00:00:00") if isinstance(value, pd.Timestamp) else str(value)
