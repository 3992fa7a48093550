"""Describe each comparison in one sentence, and test its difference for statistical significance.

Each sentence names its filters and the rows that it excludes, so it is true without the step's title. All
numbers come from the variables of the step's generated code. The test is a G-test on a 2x2 contingency
table, with a Bonferroni correction for the number of comparisons that the table allows.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ballet.autoeda.association import compute_independence_z_score, compute_log_likelihood_ratio
from ballet.autoeda.columns import Column
from ballet.autoeda.report.comparisons import (
    MAX_BARS,
    SELECTED_LABEL,
    UNSELECTED_LABEL,
    Comparison,
    get_min_ranked_size,
)
from ballet.autoeda.report.messages import (
    AGGREGATE_NAMES,
    ColumnName,
    Phrase,
    add_units,
    describe_filter,
    describe_filters,
    describe_level,
    describe_lower_bound,
    describe_upper_bound,
    format_distinct_numbers,
    format_number,
    format_percentage,
    join_phrases,
)
from ballet.autoeda.table import EncodedTable
from ballet.runtime.formatting import format_count

NO_FINDINGS_MESSAGE = "No difference in this exploration is statistically significant."

# Hand-set; benchmarks/eda_planted.py counts the resulting false positives. The first two are -log(alpha),
# and the third increases the number of tests per column for tables with few indicators.
NEGATIVE_LOG_ALPHA = 4
TARGET_NEGATIVE_LOG_ALPHA = 6
EXTRA_TEST_COUNT = 10
OUTCOME_QUANTILES = (0, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95)

# Hand-set heuristics that select which difference a sentence describes.
UNDERREPRESENTATION_WEIGHT = 0.7
MAX_UNIFORM_Z_SCORE = 3.5
MAX_UNIFORM_RELATIVE_DEVIATION = 0.5
# Above the floating-point error of a mean, relative to the largest magnitude.
TIE_TOLERANCE = 1e-12


@dataclass(frozen=True)
class Finding:
    statement: Phrase
    is_significant: bool | None = None
    """None if the step only counts rows, and so tests no difference."""
    caveat: Phrase = field(default_factory=list)
    """A sentence that follows the statement."""

    @property
    def sentence(self) -> Phrase:
        suffix = "; not statistically significant, so the difference could be chance."
        sentences = [[*self.statement, suffix if self.is_significant is False else "."], self.caveat]
        return join_phrases(filter(None, sentences), " ")


def compute_finding(
    comparison: Comparison, table: EncodedTable, variables: dict[str, Any], is_filter_step: bool = True
) -> Finding:
    """Return the finding of `comparison`, given the `variables` that `run_comparison` returned.

    `is_filter_step` is False if a previous step has already reported the fraction of selected rows.
    """
    result, is_significant = variables["result"], None
    row_count = len(variables.get("rows", table.frame))
    if comparison.kind == "counts":
        statement = _describe_counts(comparison, result) if comparison.keys else []
    else:
        describe = _describe_proportions if comparison.kind == "proportions" else _describe_aggregates
        statement, log_ratio = describe(comparison, variables)
        is_significant = bool(log_ratio > _compute_critical_value(comparison, table))
    excluded_count = row_count - int((result["count"] if comparison.kind == "aggregates" else result).sum())
    if excluded_count:
        statement.append(f", excluding {format_count(excluded_count, 'row')} with a missing value")

    if comparison.filters:
        conditions = describe_filters(comparison.filters, table.columns_by_name)
        if comparison.keys:
            scope = [f"Among the {format_count(row_count, 'row')} where ", *conditions]
        else:
            selected_count = int(variables["selected"].sum())
            percentage = f" ({format_percentage(selected_count, row_count)})" * is_filter_step
            scope = [f"In {selected_count:,} of the {row_count:,} rows{percentage}, ", *conditions]
        statement = join_phrases(filter(None, [scope, statement]), ": " if comparison.keys else "; ")
    statement[0] = statement[0][0].upper() + statement[0][1:]
    return Finding(add_units(statement, table.units), is_significant)


def _compute_critical_value(comparison: Comparison, table: EncodedTable) -> float:
    """Return the Bonferroni-corrected critical value of the log-likelihood ratio."""
    searched_column_count = len(comparison.filters) + len(comparison.keys) + (table.target is None)
    log_test_count = searched_column_count * np.log(len(table.indicators) + EXTRA_TEST_COUNT)
    return log_test_count + (TARGET_NEGATIVE_LOG_ALPHA if table.target else NEGATIVE_LOG_ALPHA)


def _describe_counts(comparison: Comparison, counts: pd.Series) -> Phrase:
    key, total, max_count = comparison.keys[0], int(counts.sum()), int(counts.max())
    level_noun = "value" if key.bins is None else key.bins if isinstance(key.bins, str) else "range"
    levels: Phrase = [f"{format_count(len(counts), level_noun)} of ", ColumnName(key.name)]
    expected = total / len(counts)
    tolerance = min(MAX_UNIFORM_Z_SCORE * np.sqrt(expected), MAX_UNIFORM_RELATIVE_DEVIATION * expected)
    if np.abs(counts - expected).max() <= tolerance:
        count_range = f"{max_count:,}" if counts.min() == max_count else f"{counts.min():,} to {max_count:,}"
        return [
            f"the {total:,} rows are distributed about evenly over the ",
            *levels,
            f", {count_range} each",
        ]
    mode = [str(counts.idxmax())] if isinstance(key.bins, str) else describe_level(counts.idxmax())
    rank = "one of the most frequent" if (counts == max_count).sum() > 1 else "the most frequent"
    frequency = f"{max_count:,} of {total:,} rows ({format_percentage(max_count, total)})"
    return ["of the ", *levels, ", ", *mode, f" is {rank}, with {frequency}"]


def _describe_group(columns: tuple[Column, ...], label: Any) -> Phrase:
    levels = label if len(columns) > 1 else (label,)
    return join_phrases(
        [ColumnName(column.name), " is ", *describe_level(level)]
        for column, level in zip(columns, levels, strict=True)
    )


def _build_group_subsets(
    labels: pd.Index, priorities: np.ndarray, columns: tuple[Column, ...], max_single_groups: int
) -> tuple[np.ndarray, list[Phrase]]:
    """Return the subsets of groups to test, as a 0/1 membership matrix, and a description of each.

    The subsets are the single groups with the highest `priorities` and, for one ordered column, the groups
    on either side of each threshold.
    """
    indices = np.arange(len(labels))
    top_indices = np.argsort(-priorities, kind="stable")[:max_single_groups]
    memberships = [indices == index for index in top_indices]
    descriptions = [_describe_group(columns, labels[index]) for index in top_indices]
    if len(columns) == 1 and columns[0].is_ordered and len(labels) > 2:
        for threshold in np.unique(np.linspace(1, len(labels) - 1, MAX_BARS).astype(int)):
            memberships += [indices >= threshold, indices < threshold]
            descriptions += [
                [ColumnName(columns[0].name), " is ", *describe_bound(labels[threshold])]
                for describe_bound in (describe_lower_bound, describe_upper_bound)
            ]
    return np.array(memberships, dtype=float), descriptions


def _describe_proportions(comparison: Comparison, variables: dict[str, Any]) -> tuple[Phrase, float]:
    """Describe the most significant pair of a group subset and an outcome subset, with its test statistic."""
    counts, outcome = variables["result"], comparison.outcome
    assert outcome is not None
    if counts.empty:
        return ["too few groups have a value of ", ColumnName(outcome.name)], 0.0
    group_codes, groups = counts.index.droplevel(-1).factorize(sort=True)
    level_codes, levels = counts.index.get_level_values(-1).factorize(sort=True)
    if len(groups) < 2:
        return ["too few groups have a value of ", ColumnName(outcome.name)], 0.0
    cell_counts = counts.to_numpy(float)
    group_sizes, level_counts = np.bincount(group_codes, cell_counts), np.bincount(level_codes, cell_counts)
    bar_count = min(len(variables["view"]), MAX_BARS)
    if comparison.keys:
        group_subsets, group_phrases = _build_group_subsets(groups, group_sizes, comparison.keys, bar_count)
    else:
        group_subsets, group_phrases = np.array([groups == SELECTED_LABEL], dtype=float), [[]]
    if comparison.outcome_filter:
        level_subsets = np.array([levels], dtype=float)
        level_phrases = [describe_filter(comparison.outcome_filter, outcome)]
    elif comparison.keys:
        level_subsets, level_phrases = _build_group_subsets(levels, level_counts, (outcome,), MAX_BARS)
    else:
        max_proportions = np.zeros(len(levels))
        np.maximum.at(max_proportions, level_codes, cell_counts / group_sizes[group_codes])
        level_subsets, level_phrases = _build_group_subsets(levels, max_proportions, (outcome,), bar_count)

    joint_counts = (group_subsets[:, group_codes] * cell_counts) @ level_subsets[:, level_codes].T
    row_totals, column_totals = group_subsets @ group_sizes, level_subsets @ level_counts
    total = group_sizes.sum()
    log_ratios = compute_log_likelihood_ratio(joint_counts, row_totals[:, None], column_totals, total)
    # Prefer overrepresentation, and break the tie between a subset and its complement by the smaller size.
    scores = np.abs(log_ratios) * np.where(log_ratios < 0, UNDERREPRESENTATION_WEIGHT, 1)
    scores -= 1e-6 * (row_totals[:, None] + column_totals) / total
    row, column = np.unravel_index(scores.argmax(), scores.shape)
    joint_count, subset_size = joint_counts[row, column], row_totals[row]
    if comparison.keys:
        prefix, subset = ["where ", *group_phrases[row], ", "], format_count(int(subset_size), "row")
    else:
        prefix, subset = [], "them"
    subset_percentage = format_percentage(joint_count, subset_size)
    other_percentage = format_percentage(column_totals[column] - joint_count, total - subset_size)
    percentages = f" in {subset_percentage} of {subset}, against {other_percentage} of the others"
    return [*prefix, *level_phrases[column], percentages], float(abs(log_ratios[row, column]))


def _describe_aggregates(comparison: Comparison, variables: dict[str, Any]) -> tuple[Phrase, float]:
    """Describe the groups with the highest and lowest aggregate, and return the test statistic."""
    result, keys, outcome = variables["result"], comparison.keys, comparison.outcome
    assert outcome is not None
    aggregate = comparison.aggregate
    statistic: Phrase = [f"{AGGREGATE_NAMES[aggregate]} ", ColumnName(outcome.name)]
    all_values = result.loc[result["count"] > 0, aggregate]
    if len(all_values) < 2:
        return ["too few groups have a value of ", ColumnName(outcome.name)], 0.0
    log_ratio = _compute_max_log_ratio(variables["groups"], result, comparison)
    if not keys:
        selected, unselected = format_distinct_numbers(
            *result.loc[[SELECTED_LABEL, UNSELECTED_LABEL], aggregate]
        )
        return ["their ", *statistic, f" is {selected}, against {unselected} for the others"], log_ratio

    min_size = get_min_ranked_size(result)
    values = result.loc[result["count"] >= min_size, aggregate]
    minimum, maximum = values.min(), values.max()
    is_restricted = (minimum, maximum) != (all_values.min(), all_values.max()) or (
        all_values.isin([minimum, maximum]).sum() > values.isin([minimum, maximum]).sum()
    )
    prefix = f"of the {len(values):,} groups with at least {min_size} rows, the " if is_restricted else "the "
    tolerance = TIE_TOLERANCE * values.abs().max()
    if maximum - minimum <= tolerance:
        return [prefix, *statistic, f" is {format_number(maximum)} in every group"], 0.0
    minimum_text, maximum_text = format_distinct_numbers(minimum, maximum)
    max_ties, min_ties = (
        f", tied with {format_count(count, 'other group')}" if count else ""
        for count in (
            int(((values - extreme).abs() <= tolerance).sum()) - 1 for extreme in (maximum, minimum)
        )
    )
    min_label, max_label = values.iloc[::-1].idxmin(), values.idxmax()
    min_group = ["it is ", *describe_level(min_label)] if len(keys) == 1 else _describe_group(keys, min_label)
    highest = [f" is highest ({maximum_text}{max_ties}) where ", *_describe_group(keys, max_label)]
    lowest = [f" and lowest ({minimum_text}{min_ties}) where ", *min_group]
    return [prefix, *statistic, *highest, *lowest], log_ratio


def _compute_max_log_ratio(groups: Any, result: pd.DataFrame, comparison: Comparison) -> float:
    """Return the largest log-likelihood ratio between a subset of `groups` and an upper outcome quantile.

    Thresholding the outcome at its quantiles makes the test robust to outliers.
    """
    assert comparison.outcome is not None
    group_indices = groups.ngroup().to_numpy(float)
    values = groups.obj[comparison.outcome.name].to_numpy(float)
    is_complete = ~np.isnan(group_indices + values)
    group_indices, values = group_indices[is_complete].astype(int), values[is_complete]
    thresholds = np.unique(np.quantile(values, OUTCOME_QUANTILES, method="lower"))
    exceedance_counts = np.column_stack(
        [np.bincount(group_indices, values > threshold, len(result)) for threshold in thresholds]
    )
    group_sizes = np.bincount(group_indices, minlength=len(result))
    if comparison.keys:
        subsets = _build_group_subsets(result.index, group_sizes, comparison.keys, MAX_BARS)[0]
    else:
        subsets = np.eye(len(result))
    log_ratios = compute_log_likelihood_ratio(
        subsets @ exceedance_counts,
        (subsets @ group_sizes)[:, None],
        exceedance_counts.sum(axis=0),
        len(values),
    )
    # A test of all groups at once detects a difference that is spread over many of them.
    z_score = compute_independence_z_score(group_indices, (values > np.median(values)).astype(int))
    return max(float(np.abs(log_ratios).max()), max(z_score, 0) ** 2 / 2)
