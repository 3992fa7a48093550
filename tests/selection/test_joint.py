"""The joint pass selects small gains that add up, and no noise."""

import numpy as np
import pytest

from ballet.config.selection import SelectionConfig
from ballet.contribution import RAW_COLUMNS
from ballet.data.arrays import FeatureMatrix
from ballet.selection import FeatureSelector
from ballet.selection.joint import select_jointly
from tests.selection.synthetic import (
    TARGET_TYPES,
    create_exact_effects,
    create_features,
    create_generator,
    create_random_task,
    split_columns,
)


def select_names(selector, candidates):
    return [feature.name for feature in select_jointly(selector, candidates).selected]


def test_weak_features_are_selected_together_and_then_not_pruned():
    columns, target = create_exact_effects([2.1] * 30 + [0] * 3, row_count=1_000)
    selector, candidates = FeatureSelector(create_random_task(target, "regression")), split_columns(columns)
    assert not any(selector.assess(feature).accepted for feature in candidates)
    selection = select_jointly(selector, [*candidates, FeatureMatrix("z", 2 * columns[:, :1])])
    names = {feature.name for feature in selection.selected}
    assert len(names) >= 20 and not names & {"x30", "x31", "x32"} and not names >= {"x0", "z"}
    assert selection.assessment.accepted and selection.assessment.gain.share > 0.04
    assert selector.accepted == []
    assert FeatureSelector(selector.task, selection.selected).prune() == []


@pytest.mark.parametrize("target_type", TARGET_TYPES)
def test_noise_is_not_selected_alone_or_with_strong_features(target_type):
    generator = create_generator(target_type, 500)
    strong = generator.draw_normal(3)
    selector = FeatureSelector(generator.create_task(strong.sum(axis=1)))
    noise = split_columns(generator.draw_normal(100), "noise")
    assert select_names(selector, noise) == []
    assert sorted(select_names(selector, noise + split_columns(strong))) == ["x0", "x1", "x2"]


def test_near_copies_of_one_lucky_column_do_not_count_as_independent_evidence():
    columns, target = create_exact_effects([2.4], row_count=500)
    copies = columns + 1e-3 * np.random.default_rng(1).standard_normal((500, 30))
    assert (
        select_names(FeatureSelector(create_random_task(target, "regression")), split_columns(copies)) == []
    )


def test_feature_that_interacts_with_a_selected_one_is_selected():
    generator = create_generator()
    a, b = generator.draw_normal(), generator.draw_normal()
    selector = FeatureSelector(generator.create_task(a + np.sign(a) * b))
    assert select_names(selector, create_features(a=a, b=b)) == ["a", "b"]


def test_another_rule_is_not_bypassed():
    generator = create_generator()
    a, b = generator.draw_normal(), generator.draw_normal()
    selection = SelectionConfig(rule="variance", threshold=0.5)
    selector = FeatureSelector(generator.create_task(a + b), selection=selection)
    assert select_names(selector, create_features(a=a, b=b / 10)) == ["a"]


def test_weak_features_that_help_the_model_together_are_selected_and_noisy_copies_are_not():
    rng = np.random.default_rng(1)
    columns = rng.standard_normal((600, 9))
    raw, weak = columns[:, :3], columns[:, 3:]
    target = raw.sum(axis=1) / 2 + 0.16 * weak.sum(axis=1) + rng.standard_normal(600)
    selector = FeatureSelector(create_random_task(target, "regression"), [FeatureMatrix(RAW_COLUMNS, raw)])
    candidates = split_columns(weak)
    assert not any(selector.assess(feature).accepted for feature in candidates)
    assert len(select_names(selector, candidates)) >= 4
    assert select_names(selector, split_columns(np.tile(raw, 2) + rng.normal(0, 0.5, (600, 6)))) == []
