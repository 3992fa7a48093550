"""Feature selection with splits by group, by time and by a held-out file."""

from dataclasses import replace

import numpy as np
import pytest

from ballet.data.arrays import FeatureMatrix, Folds
from ballet.selection import FeatureSelector
from tests.selection.synthetic import (
    TARGET_TYPES,
    create_features,
    create_generator,
    create_target_encoding,
    encode_one_hot,
)


def create_grouped_data(generator, group_count):
    """Return group ids, a row-level and a group-level predictor, and a task with a random effect per group."""
    group_ids, x = generator.draw_categories(group_count), generator.draw_normal()
    attribute = generator.rng.standard_normal(group_count)[group_ids]
    random_effect = generator.rng.standard_normal(group_count)[group_ids]
    task = generator.create_task(random_effect + 1.5 * attribute + x[:, 0] ** 2)
    return group_ids, create_features(x=x, attribute=attribute[:, None]), task


def split_by_group(task, group_ids):
    return replace(task, folds=Folds("group", group_ids % 5, group_ids))


def split_by_time(task):
    time_ranks = np.arange(len(task.target))
    return replace(task, folds=Folds("time", time_ranks * 5 // len(time_ranks), time_ranks))


@pytest.mark.parametrize("target_type", TARGET_TYPES)
@pytest.mark.parametrize("group_count", [40, 150])
def test_feature_that_only_identifies_the_group_is_rejected(target_type, group_count):
    group_ids, predictors, random_task = create_grouped_data(
        create_generator(target_type, 1_200), group_count
    )
    one_hot = FeatureMatrix("one_hot", encode_one_hot(group_ids))
    assert FeatureSelector(random_task).assess(one_hot).accepted
    task = split_by_group(random_task, group_ids)
    selector = FeatureSelector(task)
    ordinal = FeatureMatrix("ordinal", group_ids[:, None] * 1.0)
    for feature in (one_hot, ordinal, create_target_encoding(group_ids, task)):
        assert not selector.assess(feature).accepted
    for feature in predictors:
        assert selector.assess(feature).accepted
    assert [removal.name for removal in FeatureSelector(task, [one_hot, *predictors]).prune()] == ["one_hot"]


def test_noise_that_is_constant_within_groups_is_rejected():
    generator = create_generator("regression", 1_200)
    group_ids, (x, _), task = create_grouped_data(generator, 40)
    selector = FeatureSelector(split_by_group(task, group_ids), [x])
    candidates = (
        FeatureMatrix("noise", generator.rng.standard_normal((40, 1))[group_ids]) for _ in range(100)
    )
    assert sum(selector.assess(candidate).accepted for candidate in candidates) <= 1


@pytest.mark.parametrize("target_type", TARGET_TYPES)
@pytest.mark.parametrize("split_by", ["time", "holdout"])
def test_feature_with_no_effect_in_later_rows_is_rejected(target_type, split_by):
    generator = create_generator(target_type, 1_500)
    stationary, transient = generator.draw_normal(), generator.draw_normal()
    is_early = np.arange(1_500) < (300 if split_by == "time" else 1_200)
    task = generator.create_task(stationary + 2 * transient * is_early[:, None])
    assert FeatureSelector(task).assess(FeatureMatrix("transient", transient)).accepted
    task = split_by_time(task) if split_by == "time" else replace(task, folds=Folds("holdout", ~is_early * 1))
    selector = FeatureSelector(task)
    assert not selector.assess(FeatureMatrix("transient", transient)).accepted
    assert selector.assess(FeatureMatrix("stationary", stationary)).accepted


def test_random_walk_is_rejected_when_the_target_is_an_independent_random_walk():
    generator, accepted_count = create_generator("regression", 1_000), 0
    for _ in range(20):
        selector = FeatureSelector(
            split_by_time(generator.create_task(0.1 * generator.draw_normal().cumsum()))
        )
        candidates = (FeatureMatrix("random_walk", generator.draw_normal().cumsum(axis=0)) for _ in range(10))
        accepted_count += sum(selector.assess(candidate).accepted for candidate in candidates)
    assert accepted_count <= 2


@pytest.mark.parametrize("target_type", TARGET_TYPES)
def test_true_trend_and_seasonality_are_accepted_in_most_draws(target_type):
    generator = create_generator(target_type, 2_000)
    times = np.linspace(0, 1, generator.row_count)[:, None]
    for column in (2 * times, np.sin(15 * times)):
        selectors = (FeatureSelector(split_by_time(generator.create_task(column))) for _ in range(10))
        assert sum(selector.assess(FeatureMatrix("x", column)).accepted for selector in selectors) >= 8
