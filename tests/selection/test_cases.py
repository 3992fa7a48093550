"""The default rule's power and false positive rate on the synthetic cases in `cases.py`."""

import numpy as np
import pytest

from tests.selection.cases import CASES, assess_null_features
from tests.selection.synthetic import TARGET_TYPES, create_generator

# With ordinal classes, one class's target encoding also predicts the adjacent classes, so this case can fail.
EXCLUDED_CASE = ("target encoding redundant with one-hot", "five classes")


@pytest.mark.parametrize(
    ("case_name", "target_type"),
    [
        (name, target_type)
        for name in CASES
        for target_type in TARGET_TYPES
        if (name, target_type) != EXCLUDED_CASE
    ],
)
@pytest.mark.parametrize("row_count", [400, 2_000])
def test_decision_is_correct(case_name, target_type, row_count):
    assert CASES[case_name](create_generator(target_type, row_count, seed=row_count))


def test_false_positive_rate_is_at_most_one_percent():
    decisions = [
        list(assess_null_features(target_type, 300, seed_count=4, draws_per_seed=4).values())
        for target_type in TARGET_TYPES
    ]
    assert np.mean(decisions) <= 0.01
