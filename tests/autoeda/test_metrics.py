import math

import pandas as pd
import pytest

from ballet.autoeda.actions import Back, Filter, Group
from ballet.autoeda.metrics import Scorer

FRAME = pd.DataFrame({"id": range(6), "a": list("xxxxyy"), "b": [80, 80, 22, None, 22, 22]})
GROUP_BY_A, GROUP_BY_B = Group("a", "id", "count"), Group("b", "id", "count")


def test_exploration_that_equals_a_reference_scores_1():
    actions = [GROUP_BY_A, GROUP_BY_B, Back(), Filter("a", "eq", "x")]
    assert set(Scorer(FRAME).score(actions, [[GROUP_BY_B], actions]).values()) == {1.0}


def test_scores_equal_the_values_derived_from_the_definitions():
    scores = Scorer(FRAME).score([GROUP_BY_A, Back(), GROUP_BY_B], [[GROUP_BY_A, GROUP_BY_B, Back()]])
    assert scores["precision"] == scores["t_bleu_1"] == pytest.approx(2 / 3)
    assert scores["t_bleu_2"] == pytest.approx(math.sqrt(2 / 3 * 1 / 2))
    assert scores["t_bleu_3"] == pytest.approx((2 / 3 * 1 / 2 * 0.1) ** (1 / 3))


def test_empty_exploration_has_precision_1_a_brevity_penalty_and_one_edit_per_reference_view():
    scores = Scorer(FRAME).score([], [[GROUP_BY_A, GROUP_BY_B]])
    assert scores["precision"] == 1
    assert scores["t_bleu_1"] == pytest.approx(math.exp(1 - 3))
    assert scores["eda_sim"] == pytest.approx(1 - 2 * 2 / (4 + 2))


@pytest.mark.parametrize(
    ("first_actions", "second_actions", "is_equal"),
    [
        ([Filter("a", "eq", "x")], [Filter("a", "neq", "y")], True),
        ([Filter("b", "eq", "80")], [Filter("b", "contains", "80.0")], True),
        ([Filter("b", "eq", "80")], [Filter("b", "neq", "22")], False),
        ([GROUP_BY_A, Filter("b", "eq", "22")], [Filter("b", "eq", "22"), GROUP_BY_A], True),
        ([GROUP_BY_A, GROUP_BY_B], [GROUP_BY_B, GROUP_BY_A], False),
    ],
)
def test_view_equality_depends_on_rows_and_group_keys_only(first_actions, second_actions, is_equal):
    scorer = Scorer(FRAME)
    assert (scorer.compute_tokens(first_actions)[-1] == scorer.compute_tokens(second_actions)[-1]) is is_equal
