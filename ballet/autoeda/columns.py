"""Encode a column as integer codes, and infer its semantic type."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd

from ballet.autoeda.actions import Bins, Filter
from ballet.autoeda.binning import assign_bins, compute_bin_edges, select_date_period
from ballet.autoeda.filtering import evaluate_filter
from ballet.tables.identifiers import is_code, is_row_identifier, split_words

ColumnKind = Literal["constant", "identifier", "category", "code", "measurement", "date", "text"]

# Convention: a grouping must have at least two rows per group on average.
MAX_GROUPS_PER_ROW = 0.5
# Hand-set heuristics: a numeric column within both limits is grouped by value instead of by bin.
MAX_UNBINNED_LEVELS = 24
MIN_ROWS_PER_UNBINNED_LEVEL = 8
# The number of minutes in an hour, the largest cardinality of a cyclic date component.
MAX_DATE_COMPONENT_LEVELS = 60
_DATE_COMPONENT_WORDS = {"year", "yr", "quarter", "month", "mo", "week", "day", "weekday", "hour", "minute"}


@dataclass(frozen=True, eq=False)
class Factorization:
    """A column as integer codes into its sorted distinct values."""

    codes: np.ndarray
    """Each row's index in `levels`, or -1 for a missing value."""
    levels: pd.Index
    _level_masks: dict[Filter, np.ndarray] = field(default_factory=dict, repr=False)

    @classmethod
    def from_series(cls, values: pd.Series) -> Self:
        return cls(*pd.factorize(values, sort=True))

    @cached_property
    def counts(self) -> np.ndarray:
        """The row count of each level."""
        return np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]

    @cached_property
    def _levels_with_missing(self) -> pd.Series:
        """The levels, followed by a missing value if any row has one, so that code -1 indexes it."""
        levels = pd.Series(self.levels)
        return levels.reindex(range(len(levels) + 1)) if self.counts.sum() < len(self.codes) else levels

    def compute_mask(self, condition: Filter) -> np.ndarray:
        """Return the mask of the rows that match `condition`, evaluating it once per level."""
        if condition not in self._level_masks:
            self._level_masks[condition] = evaluate_filter(self._levels_with_missing, condition)
        return self._level_masks[condition][self.codes]


def compute_group_indices(key_codes: list[np.ndarray]) -> np.ndarray:
    """Number the distinct combinations of `key_codes` from 0. A row with a missing key gets -1."""
    group_indices = np.zeros(len(key_codes[0]), dtype=np.int64)
    is_complete = np.logical_and.reduce([codes >= 0 for codes in key_codes])
    for codes in key_codes:
        combined_codes = group_indices * (codes.max(initial=0) + 1) + codes
        group_indices[is_complete] = pd.factorize(combined_codes[is_complete])[0]
    return np.where(is_complete, group_indices, -1)


@dataclass(frozen=True, eq=False)
class Column:
    """The sampled rows of one column, factorized by value and by group key."""

    name: str
    kind: ColumnKind
    values: Factorization
    bins: Bins | None
    groups: Factorization
    """The factorized bins, or `values` if `bins` is None."""

    @classmethod
    def from_series(cls, all_values: pd.Series, sample: pd.Series, kind: ColumnKind | None = None) -> Self:
        """Encode `sample`, with bins that cover the range of `all_values`. Infer `kind` if it is None."""
        values = Factorization.from_series(sample)
        name = str(all_values.name)
        kind = kind if kind and len(values.levels) > 1 else _infer_kind(name, sample, values)
        max_levels = np.clip(values.counts.sum() / MIN_ROWS_PER_UNBINNED_LEVEL, 3, MAX_UNBINNED_LEVELS)
        bins: Bins | None = None
        if kind == "date":
            bins = select_date_period(pd.DatetimeIndex(values.levels))
        elif kind == "measurement" and len(values.levels) > max_levels:
            minimum, maximum = float(all_values.min()), float(all_values.max())
            bins = compute_bin_edges(sample.dropna().to_numpy(float), minimum, maximum)
        groups = values if bins is None else Factorization.from_series(assign_bins(sample, bins))
        return cls(name, kind, values, bins, groups)

    @property
    def is_ordered(self) -> bool:
        return self.kind in ("measurement", "date")

    @property
    def is_averageable(self) -> bool:
        """Whether the column is a measurement other than a date component, such as a month number."""
        words = split_words(self.name)
        is_date_component = (
            not _DATE_COMPONENT_WORDS.isdisjoint(words)
            and "per" not in words
            and len(self.values.levels) <= MAX_DATE_COMPONENT_LEVELS
        )
        return self.kind == "measurement" and not is_date_component

    @property
    def is_groupable(self) -> bool:
        has_valid_group_count = 1 < len(self.groups.levels) <= MAX_GROUPS_PER_ROW * self.groups.counts.sum()
        return has_valid_group_count and self.kind not in ("identifier", "text")


def _infer_kind(name: str, sample: pd.Series, values: Factorization) -> ColumnKind:
    level_count, non_null_count = len(values.levels), values.counts.sum()
    if level_count < 2:
        return "constant"
    if values.levels.dtype.kind == "M":
        return "date"
    if level_count == non_null_count and is_row_identifier(name, sample):
        return "identifier"
    if values.levels.dtype.kind not in "iuf":
        return "category" if level_count <= MAX_GROUPS_PER_ROW * non_null_count else "text"
    return "code" if is_code(name, sample.dropna().to_numpy(float)) else "measurement"
