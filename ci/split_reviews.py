"""Review reasons for a gain that the project's split may overstate: repeated entities, and future side rows."""

from ballet.config import CONFIG_FILE, Config
from ballet.data.dataset import Dataset
from ballet.workers.result import Extraction, ExtractionResult
lazy from ballet.data.entities import Entities

# Both were chosen by judgment, and are measured in benchmarks/leaks_splits.py.
MIN_FEATURE_CORRELATION = 0.8
"""A column with at least this intraclass correlation is nearly constant within an entity."""
MIN_COLUMN_FRACTION = 0.1
"""The fraction of a feature's columns that must be nearly constant. In a wide feature, a few are by chance."""


def collect_split_reviews(
    config: Config, dataset: Dataset, name: str, before: Extraction, after: Extraction
) -> list[str]:
    """Return the review reasons of the submitted contribution `name`, and those that it causes in others."""
    reasons = _list_reasons(config, dataset, after[name])
    for other_name, result in after.items():
        if other_name != name and other_name in before and result is not before[other_name]:
            new_reasons = _list_reasons(config, dataset, result)
            old_reasons = _list_reasons(config, dataset, before[other_name]) if new_reasons else []
            reasons += [
                f"It changes {other_name}, which then needs review. {reason}"
                for reason in new_reasons
                if reason not in old_reasons
            ]
    return reasons


def _list_reasons(config: Config, dataset: Dataset, result: ExtractionResult) -> list[str]:
    reasons = list(result.report.review_reasons)
    is_unconfirmed = config.split.by == "random" and not config.split.confirmed
    if is_unconfirmed and (entities := dataset.entities) and _identifies_entities(result, entities, dataset):
        reasons.append(
            f"Column {entities.column!r} identifies entities that have several rows with similar targets, and "
            "the feature's values are specific to each entity. The random split trains and tests on the same "
            f"entities, so the gain may not hold for new ones. In {CONFIG_FILE}, a maintainer sets "
            f"`split: {{by: group, column: {entities.column!r}}}`, or, if new rows come from the same entities, "
            "`split: {by: random, confirmed: true}`."
        )
    return reasons


def _identifies_entities(result: ExtractionResult, entities: Entities, dataset: Dataset) -> bool:
    """Return whether the feature in `result` is nearly constant within `entities`, or learns their targets."""
    if result.values is None or not result.report.inputs:
        return False
    # Out-of-fold values of an entity's encoding differ between its rows, so the inputs decide.
    if result.values.out_of_fold and any(
        entities.is_constant_within(column)
        for name, column in dataset.table.items()
        if str(name) in result.report.inputs
    ):
        return True
    correlations, _ = entities.compute_correlations(result.values.matrix)
    return bool(len(correlations) and (correlations >= MIN_FEATURE_CORRELATION).mean() >= MIN_COLUMN_FRACTION)
