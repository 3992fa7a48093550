"""Prints cross-validated scores and their history on a terminal."""

from collections.abc import Sequence
from itertools import groupby

from ballet.reporting.output import Output
from ballet.runtime.formatting import format_count
lazy from ballet.analysis.record import Estimate, Metrics, Record, format_error, format_score
lazy from ballet.reporting.columns import show_table

_MAX_RECENT_RECORDS = 8  # Rows of the history table below the current scores.
_FOLD_DESCRIPTIONS = {"random": "random folds", "group": "grouped folds", "time": "time-ordered folds"}


def show_metrics(output: Output, metrics: Metrics) -> None:
    """Print the scores and matrix sizes in `metrics`, for the features and for the raw-column baseline."""
    output.print_message(f"{_describe_conditions(metrics)}. Higher is better.", bold=True)
    compactness = metrics.compactness
    rows = [
        (score.model, _format_estimate(score.features), _format_estimate(score.baseline))
        for score in metrics.scores
    ]
    rows.append(("matrix columns", f"{compactness.width:,}", f"{compactness.baseline_width:,}"))
    rows.append(("table columns read", f"{compactness.inputs:,}", f"{compactness.columns:,}"))
    features_heading = format_count(compactness.features, "feature")
    show_table(output, ("", features_heading, "Raw columns"), rows, numeric_indices=(1, 2))


def show_history(output: Output, records: Sequence[Record]) -> None:
    """Print `records` with their best models' scores, in a new table after each change of scoring conditions."""
    output.print_message("\nHistory, oldest first", bold=True)
    previous_record = None
    for _, group in groupby(records, lambda record: (record.comparison_key, _describe_conditions(record))):
        table_records = list(group)
        first_record = table_records[0]
        if previous_record:
            reason = _describe_difference(previous_record, first_record)
            output.print_message(f"\nNot comparable with the scores above: {reason}.", fg="yellow")
        output.print_message(_describe_conditions(first_record))
        if first_record.comparison_key is None and len(table_records) > 1:
            output.print_message(
                "These scores may be of different data, so they are not comparable.", fg="yellow"
            )
        rows = [
            (
                record.commit[:8],
                f"{record.compactness.features:,}",
                f"{record.compactness.width:,}",
                f"{record.information:.2f}",
                format_score(record.best_score.features.mean),
                f"{record.scorer_title}, {record.best_score.model}",
            )
            for record in table_records
        ]
        show_table(
            output, ("Commit", "Features", "Width", "Nats", "Score", ""), rows, numeric_indices=(1, 2, 3, 4)
        )
        previous_record = first_record


def show_recent_history(output: Output, records: Sequence[Record], metrics: Metrics) -> None:
    """Print the latest of `records` that are comparable to the current `metrics`, and the count of the others."""
    comparable_records = [record for record in records if record.is_comparable_to(metrics)]
    if len(comparable_records) > 1:
        show_history(output, comparable_records[-_MAX_RECENT_RECORDS:])
    if omitted_count := len(records) - len(comparable_records):
        output.print_message(
            "\nRecorded scores omitted because their data, split, scorer or model is different or unknown: "
            f"{omitted_count:,}. `ballet metrics --history` lists them."
        )


def _describe_conditions(metrics: Metrics) -> str:
    split = "on the held-out file"
    if metrics.split in _FOLD_DESCRIPTIONS:
        split = f"over {metrics.folds} {_FOLD_DESCRIPTIONS[metrics.split]}"
    if metrics.split_column:
        split += f" by {metrics.split_column!r}"
    digest = (metrics.data_digest or "unknown")[:8]
    return f"{metrics.scorer_title} {split} ({metrics.rows:,} rows; data digest {digest})"


def _describe_difference(before: Metrics, after: Metrics) -> str:
    """Return the reason why the scores of `before` and `after` are not comparable."""
    if before.comparison_key is None or after.comparison_key is None:
        return "a record without a data digest may be of other data"
    has_same_data = before.data_digest == after.data_digest
    changes = {
        "the data": not has_same_data,
        # Other data has other folds even under the same settings.
        "the split": (before.split, before.split_column, before.folds)
        != (after.split, after.split_column, after.folds)
        or (has_same_data and before.split_digest != after.split_digest),
        "the scorer": before.scorer != after.scorer,
        "the model": before.model_digest != after.model_digest,
    }
    return f"{' and '.join(name for name, has_changed in changes.items() if has_changed)} changed"


def _format_estimate(estimate: Estimate) -> str:
    standard_error = "" if estimate.error is None else f" ± {format_error(estimate.error)}"
    return format_score(estimate.mean) + standard_error
