"""Find patterns of missing values: columns that are missing together, and what missingness depends on."""

import numpy as np

from ballet.autoeda.actions import Filter
from ballet.autoeda.association import SUMMARY_ALPHA, compute_log_likelihood_ratio
from ballet.autoeda.filtering import format_term
from ballet.autoeda.report.messages import (
    ColumnName,
    Phrase,
    format_percentage,
    join_enumeration,
)
from ballet.autoeda.summary.insights import (
    Insight,
    Variable,
    compare_subset,
    compute_view,
    create_finding,
    describe_missing,
)
from ballet.autoeda.table import MAX_COLUMNS, EncodedTable
from ballet.runtime.formatting import format_count

# Hand-set for a short summary.
MAX_NAMED_COLUMNS = 5
MAX_PATTERNS_PER_KIND = 2
MIN_PATTERN_ROWS = 5
# Cohen's convention for a small effect.
MIN_CORRELATION = 0.1
TARGET_QUANTILES = (0.25, 0.5, 0.75)


def find_missing_value_patterns(table: EncodedTable) -> list[Insight]:
    """Return the counts of missing values, followed by their statistically significant patterns."""
    is_missing = table.frame.isna()
    counts = is_missing.sum().sort_values(ascending=False, kind="stable")
    counts = counts[counts > 0]
    if counts.empty:
        return []
    names_by_mask: dict[bytes, list[str]] = {}
    for name in counts[(counts >= MIN_PATTERN_ROWS) & (counts < len(is_missing))].index[:MAX_COLUMNS]:
        names_by_mask.setdefault(np.packbits(is_missing[name]).tobytes(), []).append(name)
    blocks = list(names_by_mask.values())
    critical_value = np.log(len(table.columns_by_name) ** 2 / SUMMARY_ALPHA)
    joint_blocks = [
        names
        for names in blocks
        if len(names) > 1
        and compute_log_likelihood_ratio(count := counts[names[0]], count, count, len(is_missing))
        > critical_value
    ]
    insights = [_describe_counts(list(counts.index), table)]
    insights += [_describe_block(names, table) for names in joint_blocks[:MAX_PATTERNS_PER_KIND]]
    if blocks:
        masks = (
            is_missing[[names[0] for names in blocks]].to_numpy()[table.sample_indices].T.astype(np.float32)
        )
        insights += _find_target_differences(blocks, masks, table) + _find_dependencies(blocks, masks, table)
    return insights


def _describe_counts(names: list[str], table: EncodedTable) -> Insight:
    top_names, row_count = names[:MAX_NAMED_COLUMNS], len(table.frame)
    code = f'view = df[{top_names!r}].isna().sum().to_frame("missing")'
    view = compute_view(code, table)
    counts: list[Phrase] = [
        [ColumnName(name), f" ({format_count(count, 'row')}, {format_percentage(count, row_count)})"]
        for name, count in zip(top_names, view["missing"], strict=True)
    ]
    prefix = f"Values are {describe_missing(names, table)} in {len(names):,} of the {table.frame.shape[1]:,} columns"
    statement = [prefix, ", most often in " if names != top_names else ": ", *join_enumeration(counts)]
    return Insight("missing_values", create_finding(statement, table, None), tuple(top_names), code, view)


def _describe_block(names: list[str], table: EncodedTable) -> Insight:
    code = (
        f'view = df[{names!r}].isna().sum(axis=1).rename("missing columns").value_counts().to_frame("rows")'
    )
    view = compute_view(code, table)
    columns: list[Phrase] = [[ColumnName(name)] for name in names[:MAX_NAMED_COLUMNS]]
    if len(names) > MAX_NAMED_COLUMNS:
        columns.append([f"{len(names) - MAX_NAMED_COLUMNS} more"])
    rows = f" are {describe_missing(names, table)} in exactly the same {view['rows'][len(names)]:,} rows"
    finding = create_finding(["The columns ", *join_enumeration(columns), rows], table)
    return Insight("missing_values", finding, tuple(names), code, view)


def _select_pairs(
    masks: np.ndarray, indicators: np.ndarray, is_valid: np.ndarray | bool
) -> list[tuple[int, int]]:
    """Pair the `masks` that depend most on a valid one of `indicators` with that indicator, by index."""
    row_count = masks.shape[1]
    log_ratios = compute_log_likelihood_ratio(
        masks @ indicators.T, masks.sum(axis=1)[:, None], indicators.sum(axis=1), row_count
    )
    threshold = max(np.log(2 * log_ratios.size / SUMMARY_ALPHA), row_count * MIN_CORRELATION**2 / 2)
    # Of an indicator and its complement, the one with more missing values has the higher score.
    scores = (np.abs(log_ratios) + 1e-3 * np.sign(log_ratios)) * is_valid
    best_scores = scores.max(axis=1)
    return [
        (int(index), int(scores[index].argmax()))
        for index in np.argsort(-best_scores, kind="stable")[:MAX_PATTERNS_PER_KIND]
        if best_scores[index] > threshold
    ]


def _find_target_differences(
    blocks: list[list[str]], masks: np.ndarray, table: EncodedTable
) -> list[Insight]:
    """Compare the target between the rows where a column is missing and the others."""
    if (target := table.target) is None:
        return []
    values = target.column.values
    if target.is_categorical:
        codes = np.argsort(-values.counts, kind="stable")[: target.encoded_values.shape[1]]
        indicators = values.codes == codes[:, None]
        classes = [Filter(target.column.name, "eq", format_term(values.levels[code])) for code in codes]
    else:
        indicators = values.codes > np.quantile(values.codes, [0, *TARGET_QUANTILES], method="lower")[:, None]
    insights = []
    for block_index, index in _select_pairs(masks, indicators.astype(np.float32), True):
        outcome = (
            Variable.from_filter(classes[index], table, keeps_missing=True)
            if target.is_categorical
            else Variable.from_column(target.column)
        )
        subset = Variable.from_missing_values(blocks[block_index][0], table)
        insights.append(compare_subset("missing_values", subset, outcome, table))
    return insights


def _find_dependencies(blocks: list[list[str]], masks: np.ndarray, table: EncodedTable) -> list[Insight]:
    """Find the filter, or the missingness of another column, that best predicts each block's missingness."""
    filters = {index: condition for index, condition in enumerate(table.indicator_filters) if condition}
    filtered_names = [condition.column for condition in filters.values()]
    # A filter on an incomplete column would also detect that both columns are missing together.
    overlaps = masks @ masks.T > masks.sum(axis=1)[:, None] / 2
    is_valid_filter = [
        np.isin(
            filtered_names, [name for index in np.flatnonzero(row) for name in blocks[index]], invert=True
        )
        for row in overlaps
    ]
    is_valid = np.hstack(
        [np.reshape(is_valid_filter, (len(blocks), len(filters))), np.tri(len(blocks), k=-1)]
    )
    insights = []
    for block_index, index in _select_pairs(
        masks, np.vstack([table.indicators[list(filters)], masks]), is_valid
    ):
        subset = (
            Variable.from_filter(list(filters.values())[index], table)
            if index < len(filters)
            else Variable.from_missing_values(blocks[index - len(filters)][0], table)
        )
        outcome = Variable.from_missing_values(blocks[block_index][0], table)
        insights.append(compare_subset("missing_values", subset, outcome, table))
    return insights
