"""Encode a table once, so that each exploration step needs only a few array operations.

An *indicator* is a Boolean vector over the sampled rows: the mask of a candidate filter or of one bin. The
association between two columns is the largest effect size among their pairs of indicators.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ballet.autoeda.actions import Aggregate, Filter
from ballet.autoeda.association import compute_effect_size, compute_log_likelihood_ratio
from ballet.autoeda.columns import MAX_UNBINNED_LEVELS, Column
from ballet.autoeda.conversion import (
    DURATION_UNITS,
    Conversion,
    convert_values,
    get_conversion_for_dtype,
    infer_conversion,
)
from ballet.autoeda.filter_terms import propose_filters
from ballet.config import Problem
from ballet.errors import BalletError, suggest_closest_match
from ballet.information import infer_problem
from ballet.tables.identifiers import has_identifier_name

# Two groups of two rows are the smallest valid grouping.
MIN_ROWS = 4

# Hand-set to bound run time and memory.
MAX_COLUMNS = 100
MAX_TARGET_CLASSES = 6
SAMPLE_CELL_BUDGET = 400_000
SAMPLE_ROW_RANGE = (5_000, 20_000)
EQUALITY_FILTER_BUDGET = 300
EQUALITY_FILTERS_PER_COLUMN_RANGE = (8, 24)
MAX_BIN_INDICATORS = 6
CORRELATION_SAMPLE_SIZE = 2000

# Hand-set heuristics that lower the rank of negative associations and of redundant column pairs.
NEGATIVE_ASSOCIATION_WEIGHT = 0.8
REDUNDANT_PAIR_WEIGHT = 0.25
MAX_REDUNDANT_MISMATCH_FRACTION = 0.04
MIN_REDUNDANT_CORRELATION = 0.99
MIN_DUPLICATE_CORRELATION = 0.9995
MIN_CORRELATION_ROWS = 10


@dataclass(frozen=True)
class Target:
    column: Column
    is_categorical: bool
    """Whether views report class fractions instead of the target's mean."""
    encoded_values: np.ndarray
    """For each sampled row, the target's percentile rank, or a one-hot encoding of its frequent classes."""

    @property
    def aggregate(self) -> Aggregate:
        return "count" if self.is_categorical else "mean"


class EncodedTable:
    """The encoded columns and pairwise associations of a seeded sample of rows. `frame` has all rows."""

    def __init__(
        self, frame: pd.DataFrame, target: str | None = None, problem: Problem | None = None
    ) -> None:
        frame = frame.rename(columns=str).reset_index(drop=True)
        _validate_frame(frame, target)
        self.conversions: dict[str, Conversion] = {
            name: conversion for name in frame if (conversion := infer_conversion(frame[name]))
        }
        self.units = {name: unit for name, unit in self.conversions.items() if unit in DURATION_UNITS}
        """The unit of each duration column."""
        self.columns_with_invalid_values: set[str] = set()
        """The columns in which an infinite or unparseable value was converted to a missing value."""
        for name, conversion in self.conversions.items():
            value_count = frame[name].count()
            frame[name] = convert_values(frame[name], conversion)
            if frame[name].count() < value_count:
                self.columns_with_invalid_values.add(name)
        self.frame = frame
        self.sample_indices = _sample_row_indices(frame, target)
        self.sample_size = len(self.sample_indices)
        sample = frame.iloc[self.sample_indices]
        self.columns_by_name = {
            name: Column.from_series(frame[name], sample[name], "measurement" if name in self.units else None)
            for name in frame
        }
        self.target = None if target is None else self._encode_target(sample[target], problem)
        self.columns, self.omitted_column_count = self._select_columns()
        """The explored columns. All per-column arrays are in this order."""
        self.column_indices = {column.name: index for index, column in enumerate(self.columns)}
        self.count_column = _select_count_column(list(self.columns_by_name.values()))
        self._build_global_codes()
        self._build_indicators()
        self._compute_associations()

    def compute_column_maxima(self, indicator_values: np.ndarray) -> np.ndarray:
        """Reduce the last axis of `indicator_values` to the maximum over each column's indicators."""
        return np.maximum.reduceat(indicator_values, self._indicator_offsets, axis=-1)

    def get_input_conversion(self, name: str) -> Conversion:
        """Return the conversion that gives new values of column `name` the dtype and unit of `frame`."""
        return self.units.get(name) or get_conversion_for_dtype(self.frame[name].dtype.kind)

    def _encode_target(self, values: pd.Series, problem: Problem | None) -> Target:
        name = str(values.name)
        column = self.columns_by_name[name]
        is_numeric, level_count = values.dtype.kind in "iuf", len(column.values.levels)
        if level_count < 2:
            raise BalletError(f"Target {name!r} has {level_count} distinct values; expected at least 2.")
        max_class_count = max(MAX_TARGET_CLASSES, self.sample_size / 2)
        if values.dtype.kind == "M" or (not is_numeric and level_count > max_class_count):
            raise BalletError(
                f"Target {name!r} is neither numeric nor categorical: it has dtype {values.dtype} and "
                f"{level_count:,} distinct values in {self.sample_size:,} rows. Select another column."
            )
        if problem is None:
            is_class_code = column.kind == "code" and level_count <= MAX_UNBINNED_LEVELS
            problem = "classification" if is_class_code else infer_problem(values)
        if not is_numeric or (problem == "classification" and list(column.values.levels) != [0, 1]):
            column = self.columns_by_name[name] = Column.from_series(self.frame[name], values, "category")
            frequent_codes = np.argsort(-column.values.counts, kind="stable")[:MAX_TARGET_CLASSES]
            return Target(column, True, (column.values.codes[:, None] == frequent_codes).astype(float))
        column = self.columns_by_name[name] = Column.from_series(self.frame[name], values, "measurement")
        return Target(column, False, values.rank(pct=True).to_numpy()[:, None])

    def _select_columns(self) -> tuple[list[Column], int]:
        """Return the columns to explore, and the number omitted because of `MAX_COLUMNS`."""
        target = self.target
        columns = [
            column
            for column in self.columns_by_name.values()
            if column.kind not in ("constant", "identifier") and not (target and column is target.column)
        ]
        if not columns:
            raise BalletError("Cannot explore the table: every column is constant or an identifier.")
        omitted_count = max(0, len(columns) - MAX_COLUMNS)
        if omitted_count and target:
            centered = target.encoded_values - target.encoded_values.mean(axis=0)
            ranked = sorted(columns, key=lambda column: -_compute_explained_sum_of_squares(column, centered))
            columns = [column for column in columns if column in ranked[:MAX_COLUMNS]]
        return columns[:MAX_COLUMNS], omitted_count

    def _build_global_codes(self) -> None:
        """Offset each column's group codes into a disjoint range, so that one `bincount` counts them all."""
        range_sizes = np.array([len(column.groups.levels) + 1 for column in self.columns])
        self.code_offsets = np.cumsum(range_sizes) - range_sizes
        """Each column's first global code, which denotes a missing value."""
        self.global_code_count = int(range_sizes.sum())
        local_codes = np.column_stack([column.groups.codes + 1 for column in self.columns])
        self.global_codes = local_codes + self.code_offsets

    def _build_indicators(self) -> None:
        self.indicator_filters: list[Filter | None] = []
        """Each indicator's filter, or None for the indicator of a bin."""
        masks, column_indices = [], []
        filter_limit = int(
            np.clip(EQUALITY_FILTER_BUDGET // len(self.columns), *EQUALITY_FILTERS_PER_COLUMN_RANGE)
        )
        for column_index, column in enumerate(self.columns):
            indicators: list[tuple[Filter | None, np.ndarray]] = [
                (condition, column.values.compute_mask(condition))
                for condition in propose_filters(column, filter_limit)
            ]
            if column.is_ordered:
                frequent_codes = np.argsort(-column.groups.counts, kind="stable")[:MAX_BIN_INDICATORS]
                indicators += [(None, column.groups.codes == code) for code in frequent_codes]
            # `reduceat` requires at least one indicator per column.
            for condition, mask in indicators or [(None, np.zeros(self.sample_size, dtype=bool))]:
                self.indicator_filters.append(condition)
                masks.append(mask)
                column_indices.append(column_index)
        self.indicators = np.array(masks, dtype=np.float32)
        self.indicator_columns = np.array(column_indices)
        self._indicator_offsets = np.searchsorted(self.indicator_columns, np.arange(len(self.columns)))
        self.critical_value = 2 * np.log(len(masks) + 1) + 2
        """The log-likelihood ratio for alpha = exp(-2), Bonferroni-corrected over all indicator pairs."""

    def _compute_associations(self) -> None:
        columns = self.indicator_columns
        non_null = (self.global_codes != self.code_offsets).T.astype(np.float32)
        indicators = self.indicators * non_null[columns]
        # Each pair's contingency table counts only the rows where both columns are non-null.
        marginal_counts = (indicators @ non_null.T)[:, columns]
        total_counts = (non_null @ non_null.T)[np.ix_(columns, columns)]
        joint_counts = indicators @ indicators.T
        log_ratios = compute_log_likelihood_ratio(
            joint_counts, marginal_counts, marginal_counts.T, total_counts
        )
        effect_sizes = compute_effect_size(
            np.abs(log_ratios), np.maximum(total_counts, self.sample_size / 2), self.critical_value
        )
        effect_sizes *= (columns[:, None] != columns) * np.where(
            log_ratios < 0, NEGATIVE_ASSOCIATION_WEIGHT, 1
        )

        xor_counts = marginal_counts + marginal_counts.T - 2 * joint_counts
        mismatch_counts = np.minimum(xor_counts, total_counts - xor_counts)
        minority_counts = np.minimum(marginal_counts, total_counts - marginal_counts)
        is_equivalent = mismatch_counts <= MAX_REDUNDANT_MISMATCH_FRACTION * minority_counts
        correlations = self._compute_rank_correlations()
        is_redundant = self._reduce_to_column_pairs(is_equivalent & (effect_sizes > 0))
        is_redundant |= correlations > MIN_REDUNDANT_CORRELATION

        self.is_duplicate_pair = correlations > MIN_DUPLICATE_CORRELATION
        """Whether two measurements are monotonic transformations of each other, such as unit conversions."""
        self.redundancy_weights = np.where(is_redundant, REDUNDANT_PAIR_WEIGHT, 1.0)
        """Below 1 for column pairs with equivalent or complementary indicators, or with equal ranks."""
        self.associations = self._reduce_to_column_pairs(effect_sizes)
        self.weighted_associations = self.associations * self.redundancy_weights
        self.indicator_associations = (
            self.compute_column_maxima(effect_sizes) * self.redundancy_weights[columns]
        )
        """The weighted association of each indicator with each column."""

    def _reduce_to_column_pairs(self, indicator_pair_values: np.ndarray) -> np.ndarray:
        return self.compute_column_maxima(self.compute_column_maxima(indicator_pair_values).T)

    def _compute_rank_correlations(self) -> np.ndarray:
        """Return the absolute Spearman correlation of each pair of measurements, and 0 for other pairs."""
        indices = [index for index, column in enumerate(self.columns) if column.kind == "measurement"]
        stride = 1 + self.sample_size // CORRELATION_SAMPLE_SIZE
        codes = {index: self.columns[index].values.codes[::stride] for index in indices}
        ranks = pd.DataFrame(codes).replace(-1, np.nan).rank()
        correlations = np.zeros((len(self.columns),) * 2)
        correlations[np.ix_(indices, indices)] = ranks.corr(min_periods=MIN_CORRELATION_ROWS).abs().fillna(0)
        return correlations


def _validate_frame(frame: pd.DataFrame, target: str | None) -> None:
    if frame.columns.has_duplicates:
        duplicate_name = frame.columns[frame.columns.duplicated()][0]
        raise BalletError(f"Column name {duplicate_name!r} is duplicated. Rename one of the columns.")
    if target is not None and target not in frame:
        raise BalletError(
            f"The table has no column {target!r}.{suggest_closest_match(target, frame.columns)}"
        )
    if len(frame) < MIN_ROWS or not frame.shape[1]:
        raise BalletError(
            f"The table has {len(frame)} rows and {frame.shape[1]} columns; "
            f"expected at least {MIN_ROWS} rows and 1 column."
        )


def _sample_row_indices(frame: pd.DataFrame, target: str | None) -> np.ndarray:
    """Return the sorted indices of a seeded sample of the rows whose `target` is not missing."""
    indices = np.arange(len(frame)) if target is None else np.flatnonzero(frame[target].notna())
    max_rows = int(np.clip(SAMPLE_CELL_BUDGET // frame.shape[1], *SAMPLE_ROW_RANGE))
    if len(indices) <= max_rows:
        return indices
    return np.sort(np.random.default_rng(0).choice(indices, max_rows, replace=False))


def _compute_explained_sum_of_squares(column: Column, centered_target: np.ndarray) -> float:
    """Return the between-group sum of squares of `centered_target`, minus its null expectation."""
    codes = column.groups.codes + 1
    group_sizes = np.bincount(codes).clip(min=1)
    sum_of_squares = sum(
        (np.bincount(codes, values) ** 2 / group_sizes).sum() for values in centered_target.T
    )
    return float(sum_of_squares - len(group_sizes) * centered_target.var(axis=0).sum())


def _select_count_column(columns: list[Column]) -> str:
    """Return the `agg_column` of `count` actions: preferably a named identifier with no missing value."""

    def get_sort_key(column: Column) -> tuple[bool, ...]:
        is_unnamed = column.name.startswith("Unnamed:") or not column.name.strip()
        is_identifier = column.kind == "identifier" or has_identifier_name(column.name)
        return is_unnamed, bool((column.values.codes < 0).any()), not is_identifier

    return min(columns, key=get_sort_key).name
