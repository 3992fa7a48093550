"""Summary statistics of a display: the result of applying a state's filters and groupings to a table."""

from functools import cached_property

import numpy as np

from ballet.autoeda.actions import State
from ballet.autoeda.association import (
    compute_effect_size,
    compute_entropy_terms,
    compute_log_likelihood_ratio,
)
from ballet.autoeda.columns import MAX_GROUPS_PER_ROW, compute_group_indices
from ballet.autoeda.table import EncodedTable

# Hand-set scales that map features into [0, 1]. Changing one invalidates the weights of saved policies.
LOG_COUNT_SCALE = 5
ENTROPY_SCALE = 4
VARIATION_SCALE = 2
GROUP_KEY_ROLE = 1.0
AGGREGATED_ROLE = 0.5


class RowSubset:
    """The sampled rows that `mask` selects. States with equal masks share one instance."""

    def __init__(self, table: EncodedTable, mask: np.ndarray) -> None:
        self.table = table
        self.mask = mask
        self.size = int(mask.sum())

    @cached_property
    def code_counts(self) -> np.ndarray:
        """The row count of each of the table's global codes."""
        return np.bincount(self.table.global_codes[self.mask].ravel(), minlength=self.table.global_code_count)

    @cached_property
    def non_null_counts(self) -> np.ndarray:
        return self.size - self.code_counts[self.table.code_offsets]

    @cached_property
    def distinct_counts(self) -> np.ndarray:
        """Each column's number of non-empty groups, excluding missing values."""
        has_missing_values = self.non_null_counts < self.size
        return np.add.reduceat(self.code_counts > 0, self.table.code_offsets) - has_missing_values

    @cached_property
    def column_statistics(self) -> np.ndarray:
        """Each column's missing fraction, distinct count and entropy, scaled to [0, 1]."""
        entropies = np.add.reduceat(
            compute_entropy_terms(self.code_counts, self.size), self.table.code_offsets
        )
        return np.column_stack(
            [
                1 - self.non_null_counts / max(self.size, 1),
                np.tanh(np.log1p(self.distinct_counts) / LOG_COUNT_SCALE),
                np.tanh(entropies / ENTROPY_SCALE),
            ]
        )

    @cached_property
    def indicator_effects(self) -> np.ndarray:
        """Each indicator's signed effect size: positive if it is more frequent here than in other rows."""
        table = self.table
        subset_counts = self.non_null_counts[table.indicator_columns]
        total_counts = (table.global_codes != table.code_offsets).sum(axis=0)[table.indicator_columns]
        joint_counts = np.minimum(table.indicators @ self.mask.astype(np.float32), subset_counts)
        indicator_counts = np.minimum(table.indicators.sum(axis=1), total_counts)
        log_ratios = compute_log_likelihood_ratio(joint_counts, subset_counts, indicator_counts, total_counts)
        effect_sizes = compute_effect_size(np.abs(log_ratios), table.sample_size, table.critical_value)
        return np.sign(log_ratios) * effect_sizes


class Display:
    """The rows and groups that `state` produces on `table`."""

    def __init__(self, table: EncodedTable, state: State, rows: RowSubset) -> None:
        self.table = table
        self.state = state
        self.rows = rows
        self.view_key = (rows, frozenset(state.group_keys), frozenset(state.aggregated_columns))
        """Equal for displays with the same rows, group keys and aggregated columns."""
        self.key_indices = self._get_column_indices(state.group_keys)
        self.filtered_indices = self._get_column_indices(
            tuple(condition.column for condition in state.filters)
        )

    def _get_column_indices(self, names: tuple[str, ...]) -> list[int]:
        return [self.table.column_indices[name] for name in names if name in self.table.column_indices]

    @cached_property
    def group_indices(self) -> np.ndarray:
        """Each selected row's group index, or -1 if a key is missing. All 0 if there is no grouping."""
        columns = [self.table.columns_by_name[name] for name in self.state.group_keys]
        if not columns:
            return np.zeros(self.rows.size, dtype=int)
        return compute_group_indices([column.groups.codes[self.rows.mask] for column in columns])

    @cached_property
    def group_sizes(self) -> np.ndarray:
        return np.bincount(self.group_indices + 1)[1:]

    @property
    def is_informative(self) -> bool:
        """Whether the display has rows and, if grouped, from 2 to `MAX_GROUPS_PER_ROW * rows` groups."""
        if not self.state.groups:
            return self.rows.size > 0
        return bool(1 < len(self.group_sizes) <= MAX_GROUPS_PER_ROW * self.group_sizes.sum())

    @cached_property
    def size_features(self) -> np.ndarray:
        """The row count, group count, mean group size and its coefficient of variation, scaled to [0, 1]."""
        log_sample_size, sizes = np.log1p(self.table.sample_size), self.group_sizes
        scaled_row_count = np.log1p(self.rows.size) / log_sample_size
        if not self.state.groups or not len(sizes):
            return np.array([scaled_row_count, 0, 0, 0])
        return np.array(
            [
                scaled_row_count,
                np.tanh(np.log1p(len(sizes)) / LOG_COUNT_SCALE),
                np.log1p(sizes.mean()) / log_sample_size,
                np.tanh(sizes.std() / sizes.mean() / VARIATION_SCALE),
            ]
        )

    @cached_property
    def column_features(self) -> np.ndarray:
        """Each column's statistics, followed by its role: group key, aggregated column, or 0 for neither."""
        roles = np.zeros(len(self.table.columns))
        roles[self._get_column_indices(self.state.aggregated_columns)] = AGGREGATED_ROLE
        roles[self.key_indices] = GROUP_KEY_ROLE
        return np.column_stack([self.rows.column_statistics, roles])

    @property
    def feature_vector(self) -> np.ndarray:
        return np.concatenate([self.column_features.ravel(), self.size_features[1:]])

    @cached_property
    def indicator_effects(self) -> np.ndarray:
        """`rows.indicator_effects`, zeroed for filtered columns and reduced for those redundant with them."""
        weights = self.table.redundancy_weights[self.filtered_indices].min(axis=0, initial=1)
        weights[self.filtered_indices] = 0
        return self.rows.indicator_effects * weights[self.table.indicator_columns]

    def compute_target_effects(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the effect sizes of the columns, and of the indicators, on the target's residuals.

        The residuals are the deviations from the means of this display's groups. Each effect size comes from
        a one-way analysis of variance, and is scaled by the ratio of residual to total standard deviation.
        """
        table, has_group = self.table, self.group_indices >= 0
        assert table.target is not None
        rows, groups = np.flatnonzero(self.rows.mask)[has_group], self.group_indices[has_group]
        targets = table.target.encoded_values[rows]
        means = np.column_stack([np.bincount(groups, values) / self.group_sizes for values in targets.T])
        residuals = targets - means[groups]
        variance = (residuals**2).sum() / max(len(rows) - len(means), 1) + 1e-12
        scale = np.sqrt(variance / table.target.encoded_values.var(axis=0).sum()).clip(max=1)
        # One side of each test is fixed, so the correction covers the indicators instead of their pairs.
        critical_value = table.critical_value / 2

        sums_of_squares, degrees_of_freedom = self._compute_column_sums_of_squares(rows, residuals)
        null_bound = degrees_of_freedom + np.sqrt(2 * degrees_of_freedom * critical_value)
        column_log_ratios = (sums_of_squares / variance - null_bound) / 2

        counts_and_residuals = np.zeros((table.sample_size, 1 + residuals.shape[1]), dtype=np.float32)
        counts_and_residuals[rows] = np.column_stack([np.ones(len(rows)), residuals])
        totals = table.indicators @ counts_and_residuals
        effective_sizes = (totals[:, 0] * (1 - totals[:, 0] / len(rows))).clip(min=1)
        indicator_log_ratios = (totals[:, 1:] ** 2).sum(axis=1) / effective_sizes / variance / 2
        return (
            scale * compute_effect_size(column_log_ratios, table.sample_size, critical_value / 2),
            scale * compute_effect_size(indicator_log_ratios, table.sample_size, critical_value),
        )

    def _compute_column_sums_of_squares(
        self, rows: np.ndarray, residuals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each column's between-group sum of squares of `residuals`, and its degrees of freedom."""
        table, offsets = self.table, self.table.code_offsets
        codes = table.global_codes[rows].ravel()
        sizes = np.bincount(codes, minlength=table.global_code_count)
        sizes[offsets] = 0
        sums_of_squares = np.zeros(len(table.columns))
        for values in residuals.T:
            sums = np.bincount(codes, np.repeat(values, len(table.columns)), len(sizes)) * (sizes > 0)
            sums_of_squares += np.add.reduceat(sums**2 / sizes.clip(min=1), offsets)
            sums_of_squares -= np.add.reduceat(sums, offsets) ** 2 / np.add.reduceat(sizes, offsets).clip(1)
        return sums_of_squares, (np.add.reduceat(sizes > 0, offsets) - 1).clip(min=0)


class DisplayCache:
    """Maps a state to its display on `table`, computing each display and row subset once."""

    def __init__(self, table: EncodedTable) -> None:
        self.table = table
        self._displays: dict[State, Display] = {}
        self._subsets_by_mask: dict[bytes, RowSubset] = {}

    def __getitem__(self, state: State) -> Display:
        if state not in self._displays:
            rows = self[State(state.filters)].rows if state.groups else self._select_rows(state)
            self._displays[state] = Display(self.table, state, rows)
        return self._displays[state]

    def _select_rows(self, state: State) -> RowSubset:
        mask = np.ones(self.table.sample_size, dtype=bool)
        for condition in state.filters:
            mask &= self.table.columns_by_name[condition.column].values.compute_mask(condition)
        return self._subsets_by_mask.setdefault(np.packbits(mask).tobytes(), RowSubset(self.table, mask))
