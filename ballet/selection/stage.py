"""Assesses a preprocessing stage by comparing the downstream features' information with and without it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from ballet.config.selection import ModelConfig, SelectionConfig
from ballet.data.arrays import FeatureMatrix, Task
from ballet.evidence import Assessment
from ballet.runtime.threads import limit_to_one_thread
from ballet.selection.estimate import InformationEstimate
from ballet.selection.gfssf import Penalties
from ballet.selection.heldout import DEFAULT_C, HeldOutEstimator
from ballet.selection.leaks.strength import detect_leakage
from ballet.selection.messages import format_effect, format_method, format_percent
from ballet.selection.probe.basis import MAX_EXPANDED_WIDTH
from ballet.selection.sample import Sample
lazy from ballet.selection.cross_validation import CrossValidator
lazy from ballet.selection.model_information import ModelEstimator

MAX_PARTITIONED_WIDTH = 1_000
"""Columns. A wider matrix is not partitioned for basis expansion, which limits the probe's size."""


@limit_to_one_thread
def assess_stage(
    task: Task,
    without_stage: Sequence[FeatureMatrix],
    with_stage: Sequence[FeatureMatrix],
    selection: SelectionConfig | None = None,
    *,
    criterion: Literal["acceptance", "edit", "pruning"] = "acceptance",
    model: ModelConfig | None = None,
    has_baseline: bool = False,
) -> Assessment:
    """Decide whether to accept or retain a preprocessing stage.

    Parameters
    ----------
    task : Task
        The target, the problem type and the folds.
    without_stage : sequence of FeatureMatrix
        The features computed without the stage or, for an edit, with its old version.
    with_stage : sequence of FeatureMatrix
        The same features computed with the stage.
    selection : SelectionConfig, optional
        The `selection` section of ballet.yml. Its `rule` is ignored.
    criterion : {"acceptance", "edit", "pruning"}, default="acceptance"
        The test to apply: "acceptance" for a new stage, "edit" for a new version, "pruning" for an accepted one.
    model : ModelConfig, optional
        The `model` section of ballet.yml.
    has_baseline : bool, default=False
        Whether ballet.yml has `baseline: raw`, so that the model's loss is compared instead of the probe's.

    Returns
    -------
    Assessment
        The decision, with the change in held-out loss as `gain`.

    Examples
    --------
    >>> import numpy as np
    >>> from ballet.data.arrays import FeatureMatrix, Folds, Task
    >>> area, error = np.random.default_rng(0).standard_normal((2, 400, 1))
    >>> task = Task((2 * area + error).ravel(), "regression", Folds("random", np.arange(400) % 5))
    >>> corrupted_area = area.copy()
    >>> corrupted_area[::3] = 999
    >>> assess_stage(task, [FeatureMatrix("area", corrupted_area)], [FeatureMatrix("area", area)]).accepted
    True
    """
    selection = selection or SelectionConfig()
    sample = Sample(task, selection.max_rows)
    model = model or ModelConfig()
    estimator_name = selection.choose_estimator(
        has_baseline=has_baseline, has_weights=task.weights is not None, model=model
    )
    if estimator_name == "model" or model.is_configured:
        validator = CrossValidator(task, sample, model)
    compare: Callable[[Sequence[FeatureMatrix], Sequence[FeatureMatrix]], InformationEstimate]
    if estimator_name == "model":
        compare = ModelEstimator(validator).compare_features
    else:
        compare = _create_probe_comparison(sample, [*without_stage, *with_stage])
    difference = compare(without_stage, with_stage)
    c = selection.c if selection.c and selection.estimator != "knn" else DEFAULT_C
    penalty = Penalties.from_features(with_stage, sample.entropy, c).per_feature
    threshold = {
        "acceptance": max(penalty, difference.compute_margin(1 - selection.luck)),
        "pruning": max(penalty, difference.standard_error),
        "edit": -penalty - difference.compute_margin(),
    }[criterion]
    is_accepted = difference.nats > threshold
    effect = format_effect(difference, is_conditional=False)
    threshold_percent = format_percent(difference.compute_loss_fraction(threshold))
    if criterion == "edit":
        summary = (
            f"The edit is {'no worse' if is_accepted else 'worse'}. Compared with the old version, it {effect}; "
            f"an increase of up to {threshold_percent} is allowed."
        )
        advice = "Preserve the repairs that the old version made."
    else:
        summary = f"Applied before the features, it {effect}; the required reduction is {threshold_percent}."
        advice = (
            "Its repairs have too little effect on this target. "
            "Repair more of the invalid values, or apply the repair inside a feature."
        )
        if not difference.row_gains.any():
            advice = "Repair columns that the accepted features use. Rescaling a column has no effect."
    review_reasons = []
    if is_accepted and not detect_leakage(compare((), without_stage)):
        total_gain = compare((), with_stage)
        review_reasons = detect_leakage(total_gain, "With this stage, the features predict")
    assessment = Assessment(
        accepted=is_accepted,
        summary=summary,
        details=[format_method(difference)],
        advice="" if is_accepted else advice,
        review_reasons=review_reasons,
        gain=difference.gain,
        needed=difference.convert_to_gain(threshold),
        rows=sample.row_count,
    )
    if model.is_configured and criterion != "pruning":
        return validator.add_score_change(assessment, without_stage, with_stage)
    return assessment


def _create_probe_comparison(
    sample: Sample, all_features: Sequence[FeatureMatrix]
) -> Callable[[Sequence[FeatureMatrix], Sequence[FeatureMatrix]], InformationEstimate]:
    """Return a function from an old and a new subset of `all_features` to the probe's gain between them."""
    estimator = HeldOutEstimator(sample)
    # A cross-fitted stage marks its downstream features as out-of-fold, although they are not target
    # encodings. The flag is cleared unless both versions have it, so that both probes use the same basis.
    in_sample_names = {feature.name for feature in all_features if not feature.out_of_fold}
    partitions = {
        id(feature): _partition_columns(replace(feature, out_of_fold=feature.name not in in_sample_names))
        for feature in all_features
    }

    def compare(
        old_features: Sequence[FeatureMatrix], new_features: Sequence[FeatureMatrix]
    ) -> InformationEstimate:
        old_probe, new_probe = (
            estimator.fit_probe([partition for feature in features for partition in partitions[id(feature)]])
            for features in (old_features, new_features)
        )
        return new_probe.compute_gain_over(old_probe)

    return compare


def _partition_columns(feature: FeatureMatrix) -> list[FeatureMatrix]:
    """Partition a wide dense `feature`, such as a raw table, so that each column gets a basis expansion."""
    matrix = feature.matrix
    if not MAX_EXPANDED_WIDTH < feature.width <= MAX_PARTITIONED_WIDTH or not isinstance(matrix, np.ndarray):
        return [feature]
    return [
        replace(feature, name=f"{feature.name} {start}", matrix=matrix[:, start : start + MAX_EXPANDED_WIDTH])
        for start in range(0, feature.width, MAX_EXPANDED_WIDTH)
    ]
