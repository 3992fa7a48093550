"""A table's action space, and the valid candidate actions at each display with their features."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ballet.autoeda.actions import INEQUALITY_OPERATORS, TEXT_OPERATORS, Filter, Group
from ballet.autoeda.columns import MAX_GROUPS_PER_ROW
from ballet.autoeda.displays import LOG_COUNT_SCALE, Display
from ballet.autoeda.table import EncodedTable

# Hand-set to bound the action space.
MAX_DEPTH = 4
MAX_GROUP_KEYS = 3
MAX_CANDIDATE_FILTERS = 100
MAX_MEANS_PER_GROUP_KEY = 3
MAX_PREFERRED_FILTER_LEVELS = 20

# Hand-set feature scales. Changing one invalidates the weights of saved policies.
EFFECT_SIZE_SCALE = 3
MIN_REFERENCE_EFFECT_SIZE = 0.05

# Feature names are keys of the policy file format, so they cannot be renamed.
STATIC_FEATURES = (
    *("is_group", "is_filter", "aggregates", "negates", "matches_text", "compares"),
    *("is_category", "is_code", "is_measurement", "is_date", "is_text", "is_binned"),
    *("distinct_values", "is_binary", "top_share", "centrality", "repeats_earlier_column"),
)
DISPLAY_FEATURES = (
    *("kept_share", "kept_log_share", "is_filtered", "overlap_with_keys", "cardinality_rank"),
    *("reveals", "strength", "relative_strength"),
)


@dataclass(frozen=True)
class CandidateActions:
    """The valid filters and groupings at one display. Each array has one entry per action."""

    actions: list[Filter | Group]
    is_filter: np.ndarray
    aggregates_values: np.ndarray
    """Whether the action is a grouping whose aggregate function is not `count`."""
    column_indices: np.ndarray
    paired_indices: np.ndarray
    """The index of the column that the action compares its column with; `column_indices` if none."""
    effect_sizes: np.ndarray
    """The effect size of that comparison, relative to the largest at the root display."""
    features: np.ndarray

    @property
    def is_univariate_count(self) -> np.ndarray:
        """Whether the action is a grouping that involves no second column."""
        return ~self.is_filter & (self.column_indices == self.paired_indices)


class ActionSpace:
    """All filters and groupings of `table`, including the applicable `logged_actions` of a policy."""

    def __init__(self, table: EncodedTable, root: Display, logged_actions: Iterable[Filter | Group]) -> None:
        self._table = table
        applicable = [action for action in logged_actions if action.column in table.column_indices]
        groupings = list(dict.fromkeys([*self._generate_groupings(), *self._adapt_groupings(applicable)]))
        indicator_indices = {
            condition: index for index, condition in enumerate(table.indicator_filters) if condition
        }
        logged_filters = [action for action in applicable if isinstance(action, Filter)]
        masks = self._compute_distinct_masks([*logged_filters, *indicator_indices])

        self._actions: list[Filter | Group] = [*groupings, *masks]
        self._is_filter = np.arange(len(self._actions)) >= len(groupings)
        self._column_indices = np.array(
            [table.column_indices[action.column] for action in self._actions], int
        )
        self._aggregated_indices = np.array(
            [self._get_aggregated_index(action) for action in self._actions], int
        )
        self._filter_masks = np.array([*masks.values()], np.float32).reshape(len(masks), table.sample_size)
        self._filter_indicators = np.array(
            [
                indicator_indices[condition]
                if condition in indicator_indices
                else self._find_indicator(condition, mask)
                for condition, mask in masks.items()
            ],
            dtype=int,
        )
        self._static_features = self._compute_static_features()
        self._candidates: dict[Display, CandidateActions] = {}
        self._reference_effect_size: float | None = None
        self.get_candidates(root)  # The first call sets `_reference_effect_size`.

    def get_candidates(self, display: Display) -> CandidateActions:
        if display not in self._candidates:
            self._candidates[display] = self._compute_candidates(display)
        return self._candidates[display]

    def _generate_groupings(self) -> Iterator[Group]:
        """Yield, per groupable column, the target's aggregate, or a count and the most associated means."""
        table = self._table
        is_averageable = np.array([column.is_averageable for column in table.columns])
        for index, column in enumerate(table.columns):
            if not column.is_groupable:
                continue
            if table.target:
                yield Group(column.name, table.target.column.name, table.target.aggregate, column.bins)
                continue
            yield Group(column.name, table.count_column, "count", column.bins)
            is_eligible = is_averageable & ~table.is_duplicate_pair[index]
            is_eligible[index] = False
            associations = np.where(is_eligible, table.weighted_associations[index], -1)
            for rank, other in enumerate(np.argsort(-associations, kind="stable")[:MAX_MEANS_PER_GROUP_KEY]):
                # The first mean is a candidate even if its association is 0.
                is_candidate = associations[other] > 0 if rank else is_eligible[other]
                if is_candidate and table.columns[other].name != table.count_column:
                    yield Group(column.name, table.columns[other].name, "mean", column.bins)

    def _adapt_groupings(self, logged_actions: list[Filter | Group]) -> Iterator[Group]:
        """Yield the groupings in `logged_actions` that are valid for this table, with this table's bins."""
        table = self._table
        for action in logged_actions:
            if isinstance(action, Group) and not table.target and action.agg_column in table.column_indices:
                key, aggregated = (
                    table.columns_by_name[action.column],
                    table.columns_by_name[action.agg_column],
                )
                if key.is_groupable and aggregated.kind == "measurement" and aggregated is not key:
                    yield Group(key.name, aggregated.name, action.agg, key.bins)

    def _compute_distinct_masks(self, filters: list[Filter]) -> dict[Filter, np.ndarray]:
        """Return one filter per distinct non-empty mask of each column, preferring `eq`, then `neq`."""
        distinct: dict[tuple[str, bytes], tuple[Filter, np.ndarray]] = {}
        for condition in sorted(filters, key=lambda item: (item.operator != "eq", item.operator != "neq")):
            mask = self._table.columns_by_name[condition.column].values.compute_mask(condition)
            if mask.any():
                distinct.setdefault((condition.column, np.packbits(mask).tobytes()), (condition, mask))
        return dict(distinct.values())

    def _find_indicator(self, condition: Filter, mask: np.ndarray) -> int:
        """Return the index of the filtered column's indicator with the least Hamming distance to `mask`."""
        table = self._table
        indices = np.flatnonzero(table.indicator_columns == table.column_indices[condition.column])
        return int(indices[(table.indicators[indices] != mask).sum(axis=1).argmin()])

    def _get_aggregated_index(self, action: Filter | Group | None) -> int:
        """Return the index of the explored column whose values `action` aggregates, or -1."""
        if isinstance(action, Group) and action.agg != "count":
            return self._table.column_indices.get(action.agg_column, -1)
        return -1

    def _compute_static_features(self) -> np.ndarray:
        """Return the `STATIC_FEATURES` of each action."""
        table = self._table
        degrees = table.weighted_associations.sum(axis=1)
        centralities = degrees / max(degrees.max(), 1e-9) * (not table.target)
        previous_codes: set[bytes] = set()
        column_features = []
        for column, centrality in zip(table.columns, centralities, strict=True):
            counts, codes = column.groups.counts, column.values.codes.tobytes()
            column_features.append(
                [
                    *(column.kind == kind for kind in ("category", "code", "measurement", "date", "text")),
                    column.bins is not None,
                    np.tanh(np.log(len(column.values.levels)) / LOG_COUNT_SCALE),
                    len(counts) == 2,
                    counts.max() / counts.sum(),
                    centrality,
                    codes in previous_codes,
                ]
            )
            previous_codes.add(codes)
        operators = np.array([getattr(action, "operator", "") for action in self._actions], dtype=str)
        return np.column_stack(
            [
                ~self._is_filter,
                self._is_filter,
                self._aggregated_indices >= 0,
                operators == "neq",
                np.isin(operators, TEXT_OPERATORS),
                np.isin(operators, INEQUALITY_OPERATORS),
                np.array(column_features, dtype=float)[self._column_indices],
            ]
        )

    def _compute_candidates(self, display: Display) -> CandidateActions:
        rows, columns = display.rows, self._column_indices
        row_counts = rows.non_null_counts[columns].astype(float)
        row_counts[self._is_filter] = self._filter_masks @ rows.mask.astype(np.float32)
        is_valid = self._compute_validity_mask(display, row_counts)
        effect_sizes, paired_indices = (
            self._compute_effect_sizes(display) if is_valid.any() else (np.zeros(len(columns)), columns)
        )
        if self._reference_effect_size is None:
            self._reference_effect_size = effect_sizes[is_valid].max(initial=MIN_REFERENCE_EFFECT_SIZE)

        # Rank the filters by effect size, then by low cardinality, then by row count.
        filters = np.flatnonzero(is_valid & self._is_filter)
        is_high_cardinality = rows.distinct_counts[columns[filters]] > MAX_PREFERRED_FILTER_LEVELS
        ranking = np.lexsort((-row_counts[filters], is_high_cardinality, -effect_sizes[filters]))
        is_valid[filters[ranking[MAX_CANDIDATE_FILTERS:]]] = False

        key_cardinalities = rows.distinct_counts[np.unique(columns[is_valid & ~self._is_filter])]
        cardinality_ranks = (key_cardinalities < rows.distinct_counts[:, None]).sum(axis=1)
        relative_effect_sizes = (effect_sizes / self._reference_effect_size).clip(max=1)
        display_features = [
            row_counts / max(rows.size, 1),
            np.log1p(row_counts) / np.log1p(max(rows.size, 1)),
            np.isin(columns, display.filtered_indices),
            self._table.associations[display.key_indices].max(axis=0, initial=0)[columns],
            cardinality_ranks[columns] / max(len(key_cardinalities), 1),
            effect_sizes > 0,
            np.tanh(EFFECT_SIZE_SCALE * effect_sizes),
            relative_effect_sizes,
        ]
        return CandidateActions(
            actions=[self._actions[index] for index in np.flatnonzero(is_valid)],
            is_filter=self._is_filter[is_valid],
            aggregates_values=self._aggregated_indices[is_valid] >= 0,
            column_indices=columns[is_valid],
            paired_indices=paired_indices[is_valid],
            effect_sizes=relative_effect_sizes[is_valid],
            features=np.column_stack([self._static_features, *display_features])[is_valid].astype(np.float32),
        )

    def _compute_validity_mask(self, display: Display, row_counts: np.ndarray) -> np.ndarray:
        """Return which actions are valid at `display`, given the `row_counts` that they would retain."""
        state, rows = display.state, display.rows
        if len(state.filters) + len(state.group_keys) >= MAX_DEPTH or not len(display.group_sizes):
            return np.zeros(len(self._actions), dtype=bool)
        distinct_counts = rows.distinct_counts
        is_valid_key = (distinct_counts > 1) & (distinct_counts <= MAX_GROUPS_PER_ROW * rows.non_null_counts)
        is_valid_key[display.key_indices] = False
        if (aggregated_index := self._get_aggregated_index(state.value_aggregation)) >= 0:
            is_valid_key[aggregated_index] = False
        # Only the first grouping may aggregate values, and only those of a non-constant column.
        is_valid_aggregate = (self._aggregated_indices < 0) | (
            (not state.groups) & (distinct_counts[self._aggregated_indices] > 1)
        )
        is_valid_grouping = (
            is_valid_key[self._column_indices] & is_valid_aggregate & (len(state.group_keys) < MAX_GROUP_KEYS)
        )
        return np.where(self._is_filter, (row_counts >= 2) & (row_counts < rows.size), is_valid_grouping)

    def _compute_effect_sizes(self, display: Display) -> tuple[np.ndarray, np.ndarray]:
        """Return each action's effect size at `display`, and the index of its paired column."""
        table, columns, is_filter = self._table, self._column_indices, self._is_filter
        active_indices = display.key_indices or display.filtered_indices
        paired_indices = np.full(len(columns), active_indices[-1]) if active_indices else columns.copy()
        if table.target:
            column_effects, indicator_effects = display.compute_target_effects()
            effect_sizes = column_effects[columns]
            effect_sizes[is_filter] = indicator_effects[self._filter_indicators]
            return effect_sizes, paired_indices

        effect_sizes = table.weighted_associations[columns, paired_indices]
        if display.key_indices:
            effect_sizes[is_filter] = 0
        elif display.filtered_indices:
            effect_sizes = table.compute_column_maxima(np.abs(display.indicator_effects))[columns]
            effect_sizes[is_filter] = display.indicator_effects[self._filter_indicators].clip(min=0)
        else:
            filter_associations = table.indicator_associations[self._filter_indicators]
            effect_sizes[is_filter] = filter_associations.max(axis=1)
            paired_indices[is_filter] = filter_associations.argmax(axis=1)
        aggregated_indices = np.maximum(
            self._aggregated_indices, self._get_aggregated_index(display.state.value_aggregation)
        )
        aggregates = ~is_filter & (aggregated_indices >= 0)
        paired_indices[aggregates] = aggregated_indices[aggregates]
        scale = np.sqrt(display.rows.size / table.sample_size)
        effect_sizes[aggregates] = table.weighted_associations[columns, paired_indices][aggregates] * scale
        return effect_sizes, paired_indices
