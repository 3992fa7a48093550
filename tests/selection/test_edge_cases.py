import tracemalloc

import numpy as np
import pytest

from ballet.data.arrays import FeatureMatrix
from ballet.errors import BalletError
from ballet.selection import FeatureSelector
from tests.selection.synthetic import TARGET_TYPES, create_generator, create_random_task, encode_one_hot

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("target", "problem", "message"),
    [
        (np.arange(10.0), "regression", "only 10 rows; expected at least 30"),
        (np.ones(50), "regression", "same in every row"),
        (np.append(np.arange(50.0), np.inf), "regression", "infinite .* row 51"),
        (np.arange(50), "classification", "50 classes"),
        (np.repeat([0, 1], [50, 1]), "classification", "fewer than two have more than one row"),
        (np.repeat([0, 1], [50, 2]), "classification", "fewer than two have 3 rows"),
    ],
)
def test_invalid_target_raises_an_error_that_names_the_cause(target, problem, message):
    with pytest.raises(BalletError, match=message):
        FeatureSelector(create_random_task(target, problem))


@pytest.mark.parametrize("target_type", TARGET_TYPES)
@pytest.mark.parametrize("width", [1, 100])
def test_constant_feature_is_rejected_and_pruned(target_type, width):
    selector = create_generator(target_type, 500).create_selector(2)
    constant = FeatureMatrix("constant", np.full((500, width), 0.1))
    assert "same in all rows" in selector.assess(constant).summary
    selector.add(constant)
    assert (
        selector.compute_shapley_values()["constant"]
        == 0
        == selector.compute_importance("constant").given_rest.nats
    )
    assert [removal.name for removal in selector.prune()] == ["constant"]


def test_singleton_class_does_not_change_the_decisions():
    generator = create_generator("two classes", 500)
    x = generator.draw_normal()
    target = generator.create_task(2 * x).target
    target[7] = 2
    selector = FeatureSelector(create_random_task(target, "classification"))
    assert selector.assess(FeatureMatrix("x", x)).accepted
    assert not selector.assess(FeatureMatrix("noise", generator.draw_normal())).accepted


def test_decisions_are_correct_with_300_classes():
    generator = create_generator(row_count=3_000)
    target = generator.draw_categories(300)
    selector = FeatureSelector(create_random_task(target, "classification"))
    x = generator.rng.standard_normal((300, 1))[target] + 0.3 * generator.draw_normal()
    assert selector.assess(FeatureMatrix("x", x)).accepted
    assert not selector.assess(FeatureMatrix("noise", generator.draw_normal())).accepted
    assert selector.assess(FeatureMatrix("leak", target[:, None] * 1.0)).review_reasons


@pytest.mark.parametrize("target_type", TARGET_TYPES)
def test_decisions_are_correct_with_extreme_scales_and_more_columns_than_rows(target_type):
    generator = create_generator(target_type, 40)
    x = generator.draw_normal()
    selector = FeatureSelector(generator.create_task(5 * x))
    assert selector.assess(FeatureMatrix("x", x * 1e300)).accepted
    for width in (60, 200):
        assert not selector.assess(FeatureMatrix("noise", generator.draw_normal(width))).accepted


@pytest.mark.parametrize("target_type", TARGET_TYPES)
def test_noise_is_rejected_when_an_accepted_feature_equals_the_target(target_type):
    generator = create_generator(target_type, 500)
    task = generator.create_task(generator.draw_normal())
    selector = FeatureSelector(task, [FeatureMatrix("leak", task.target[:, None] * 1.0)])
    for _ in range(10):
        assert not selector.assess(FeatureMatrix("noise", generator.draw_normal())).accepted
    assert selector.prune() == []


def test_one_hot_feature_with_5000_columns_is_assessed_in_under_50_megabytes():
    generator = create_generator(row_count=40_000)
    codes = generator.draw_categories(5_000)
    selector = FeatureSelector(generator.create_task(generator.rng.standard_normal(5_000)[codes]))
    informative = FeatureMatrix("informative", encode_one_hot(codes))
    noise = FeatureMatrix("noise", encode_one_hot(generator.draw_categories(5_000)))
    tracemalloc.start()
    decisions = [selector.assess(feature).accepted for feature in (informative, noise)]
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert decisions == [True, False]
    assert peak_bytes < 50e6
    selector.add(informative)
    duplicate = FeatureMatrix("duplicate", 2 * encode_one_hot(codes))
    assert "duplicates informative" in selector.assess(duplicate).summary
