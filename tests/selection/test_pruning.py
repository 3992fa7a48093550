"""Pruning does not make a model measurably worse."""

import numpy as np
import pytest

from ballet.data.arrays import FeatureMatrix
from ballet.selection import FeatureSelector
from ballet.selection.gfssf import GFSSF
from tests.selection.synthetic import (
    TARGET_TYPES,
    create_exact_effects,
    create_features,
    create_generator,
    create_random_task,
    split_columns,
)


def prune_names(selector, protected=()):
    return [removal.name for removal in selector.prune(protected)]


def test_equally_informative_features_are_retained_when_the_middle_class_is_rarest():
    generator = create_generator(row_count=700)
    columns = generator.draw_normal(45)
    score = columns.sum(axis=1) + 2 * generator.rng.standard_normal(700)
    task = create_random_task(np.searchsorted(np.quantile(score, [0.34, 0.66]), score), "classification")
    assert prune_names(FeatureSelector(task, split_columns(columns))) == []


def test_weak_features_that_help_together_are_retained_and_a_duplicate_is_not():
    columns, target = create_exact_effects([2.1] * 30, row_count=1_000)
    task = create_random_task(target, "regression")
    assert prune_names(FeatureSelector(task, split_columns(columns[:, :1]))) == ["x0"]
    selector = FeatureSelector(task, [*split_columns(columns), FeatureMatrix("z", 2 * columns[:, :1])])
    assert prune_names(selector) == ["z"]
    assert prune_names(selector) == []


@pytest.mark.parametrize("target_type", TARGET_TYPES)
@pytest.mark.parametrize("kind", ["logarithm", "square", "product"])
def test_transformation_that_a_linear_model_needs_is_retained(target_type, kind):
    generator = create_generator(target_type, 1_500)
    a, b = generator.draw_normal(), generator.draw_normal()
    raw, derived = {"logarithm": (np.exp(2 * a), a), "square": (a, a**2), "product": (a, a * b)}[kind]
    task = generator.create_task(derived + b)
    selector = FeatureSelector(task, create_features(derived=derived))
    candidate = FeatureMatrix("raw", np.hstack([raw, b]))
    assert selector.assess(candidate).replaces == []
    selector.add(candidate)
    assert prune_names(selector, ["raw"]) == []


@pytest.mark.parametrize("target_type", ["regression", "two classes"])
def test_sum_that_trees_need_is_retained_beside_its_terms(target_type):
    generator = create_generator(target_type, 800)
    terms = generator.draw_normal(8)
    total = terms.sum(axis=1, keepdims=True)
    selector = FeatureSelector(generator.create_task(total), create_features(total=total, terms=terms))
    assert prune_names(selector, ["terms"]) == []


def test_noise_is_pruned_with_a_linear_number_of_tests(monkeypatch):
    generator = create_generator(row_count=1_000)
    columns = generator.draw_normal(5)
    noise = split_columns(generator.draw_normal(30), "noise")
    selector = FeatureSelector(generator.create_task(columns.sum(axis=1)), split_columns(columns) + noise)
    tested_names, test_redundancy = [], GFSSF._test_redundancy

    def record_test(rule, feature, remaining):
        tested_names.append(feature.name)
        return test_redundancy(rule, feature, remaining)

    monkeypatch.setattr(GFSSF, "_test_redundancy", record_test)
    pruned_names = prune_names(selector)
    assert len(pruned_names) >= 28 and all(name.startswith("noise") for name in pruned_names)
    assert len(tested_names) <= 35
