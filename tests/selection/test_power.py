"""Real effects that a probe of ranks, or a test of the overall gain, would miss."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

from ballet.data.arrays import FeatureMatrix, Folds
from ballet.selection import FeatureSelector
from tests.selection.cases import merge_and_prune
from tests.selection.synthetic import (
    TARGET_TYPES,
    create_features,
    create_generator,
    create_random_task,
    encode_one_hot,
)


@pytest.mark.parametrize(("nonzero_fraction", "mode", "sign"), [(0.03, 0, 1), (0.1, 100, -1), (0.3, 0, 1)])
def test_magnitude_of_a_target_with_a_point_mass_is_accepted(nonzero_fraction, mode, sign):
    generator = create_generator(row_count=3_000)
    risk, size, error = generator.draw_normal(3).T
    is_nonzero = risk + 0.3 * generator.rng.standard_normal(3_000) > np.quantile(risk, 1 - nonzero_fraction)
    task = create_random_task(mode + sign * is_nonzero * np.exp(size + 0.7 * error), "regression")
    selector = FeatureSelector(task, create_features(risk=risk[:, None]))
    assert merge_and_prune(selector, FeatureMatrix("size", size[:, None])) == []
    assert not any(
        selector.assess(FeatureMatrix("noise", generator.draw_normal())).accepted for _ in range(20)
    )
    assert selector.assess(FeatureMatrix("leak", task.target[:, None])).review_reasons


@pytest.mark.parametrize("target_type", TARGET_TYPES)
@pytest.mark.parametrize(("width", "convert"), [(65, np.asarray), (300, csr_array)])
def test_curve_in_a_wide_feature_is_accepted(target_type, width, convert):
    generator = create_generator(target_type, 800)
    columns = generator.draw_normal(width)
    selector = FeatureSelector(generator.create_task(columns[:, -1] ** 2))
    assert not selector.assess(FeatureMatrix("noise", convert(generator.draw_normal(width)))).accepted
    assert merge_and_prune(selector, FeatureMatrix("wide", convert(columns))) == []


def create_within_group_case(generator):
    """Return a task with large differences between 15 groups, and a predictor that also differs between them."""
    group_ids = generator.draw_categories(15)
    level, offset = generator.rng.standard_normal((2, 15))[:, group_ids]
    x = offset + generator.rng.standard_normal(generator.row_count)
    task = generator.create_task(1.5 * level + 0.7 * x)
    return replace(task, folds=Folds("group", group_ids % 5, group_ids)), FeatureMatrix("x", x[:, None])


@pytest.mark.parametrize("target_type", TARGET_TYPES)
def test_effect_within_groups_is_accepted_in_most_draws(target_type):
    generator = create_generator(target_type, 1_500)
    cases = [create_within_group_case(generator) for _ in range(10)]
    assessments = [FeatureSelector(task).assess(feature) for task, feature in cases]
    assert sum(assessment.accepted for assessment in assessments) >= 8
    assert any("differences within groups" in assessment.summary for assessment in assessments)


def create_varying_category_case(generator, mean_scale):
    """Return a task split by time, and a category whose effects vary by month around means of `mean_scale`."""
    time_ranks, codes = np.arange(generator.row_count), generator.draw_categories(8)
    effects = mean_scale * np.linspace(-1, 1, 8) + 0.3 * generator.rng.standard_normal((12, 8))
    task = generator.create_task(effects[time_ranks * 12 // len(codes), codes])
    folds = Folds("time", time_ranks * 5 // len(codes), time_ranks)
    return replace(task, folds=folds), FeatureMatrix("category", encode_one_hot(codes))


@pytest.mark.parametrize(("mean_scale", "expected_counts"), [(0.35, range(8, 11)), (0, range(1))])
def test_category_whose_effect_varies_by_month_is_accepted_if_it_persists(mean_scale, expected_counts):
    generator = create_generator(row_count=4_000)
    cases = [create_varying_category_case(generator, mean_scale) for _ in range(10)]
    assert sum(FeatureSelector(task).assess(feature).accepted for task, feature in cases) in expected_counts
