"""Detects features that are too predictive to be free of target leakage."""

import numpy as np

from ballet.data.arrays import FeatureMatrix
from ballet.selection.estimate import InformationEstimate
from ballet.selection.messages import format_percent

# The fraction of the null model's held-out loss whose removal indicates leakage.
REGRESSION_LEAK_FRACTION = 0.95
CLASSIFICATION_LEAK_FRACTION = 0.8
CLASS_SEPARATION_LEAK_FRACTION = 0.95
"""The fraction of the expected class transitions that sorting by one column must remove to indicate leakage."""
LEAKAGE_ADVICE = "Check for target leakage: every input must be available before the target is known."


def detect_leakage(marginal: InformationEstimate, subject: str = "By itself it predicts") -> list[str]:
    """Return a review reason that starts with `subject` if the `marginal` gain indicates leakage."""
    fraction = marginal.gain.share
    threshold = (
        CLASSIFICATION_LEAK_FRACTION if marginal.sample.is_classification else REGRESSION_LEAK_FRACTION
    )
    if fraction < threshold:
        return []
    return [
        f"{subject} the target almost perfectly, reducing the held-out loss by {format_percent(fraction)}. "
        f"{LEAKAGE_ADVICE}"
    ]


def detect_feature_leakage(candidate: FeatureMatrix, marginal: InformationEstimate) -> list[str]:
    """Return review reasons for `candidate`, given its `marginal` estimate.

    One column can encode more classes than the probe has bins, so a runs test on the rows sorted by that
    column supplements `detect_leakage`.
    """
    sample = marginal.sample
    review_reasons = detect_leakage(marginal)
    if review_reasons or not sample.is_classification or candidate.width > 1:
        return review_reasons
    permutation = np.random.default_rng(0).permutation(sample.row_count)
    column = (sample.select_rows(candidate) @ np.ones(1))[permutation]
    sorted_classes = sample.target[permutation][np.argsort(column, kind="stable")]
    class_fractions = np.unique(sorted_classes, return_counts=True)[1] / sample.row_count
    min_transitions = len(class_fractions) - 1
    observed_excess = np.count_nonzero(sorted_classes[1:] != sorted_classes[:-1]) - min_transitions
    expected_excess = (1 - class_fractions @ class_fractions) * sample.row_count - min_transitions
    if observed_excess > (1 - CLASS_SEPARATION_LEAK_FRACTION) * expected_excess:
        return []
    return [f"By itself it separates the classes almost perfectly. {LEAKAGE_ADVICE}"]
