"""One seed of each case in `split_cases`, with the target types in rotation."""

from itertools import cycle

import pytest

from tests.data.split_cases import LEAK_FREE_FEATURES, LEAKS
from tests.selection.synthetic import TARGET_TYPES, create_generator


def list_cases(table):
    cases = [(f"{kind}: {variant}", case) for kind in table for variant, case in table[kind].items()]
    return [
        pytest.param(case, target_type, id=name)
        for (name, case), target_type in zip(cases, cycle(TARGET_TYPES))
    ]


@pytest.mark.parametrize(("case", "target_type"), list_cases(LEAKS))
def test_leak_does_not_merge_without_review(case, target_type):
    verdict = case(create_generator(target_type, 800))
    assert verdict.needs_review or not verdict.accepted


@pytest.mark.parametrize(("case", "target_type"), list_cases(LEAK_FREE_FEATURES))
def test_leak_free_counterpart_merges_without_review(case, target_type):
    verdict = case(create_generator(target_type, 1500))
    assert (verdict.accepted, verdict.review_reasons) == (True, [])


@pytest.mark.parametrize(
    ("kind", "variant", "fragments"),
    [
        ("repeated entities", "target encoding", ["by: group, column: 'patient'", "confirmed: true"]),
        ("side tables", "no time", ["without its time", "time='at'", "history.time: false"]),
        ("side tables", "own label in a mean", ["own label", "remove inclusive=True", "inclusive: true"]),
        ("side tables", "time shifted by a week", ["future rows", "shift the row's time forward"]),
        ("side tables", "no time in a contributed class", ["future rows", "Use only earlier rows"]),
    ],
)
def test_review_reason_names_the_cause_and_the_fix_and_no_value(kind, variant, fragments):
    verdict = LEAKS[kind][variant](create_generator())
    (reason,) = [reason for reason in verdict.review_reasons if fragments[0] in reason]
    assert all(fragment in reason for fragment in fragments) and not any(map(str.isdigit, reason))
