"""Synthetic cases with a known correct decision. Each `check_*` function returns whether the default rule made it.

`test_cases.py` asserts the results for fixed seeds, and `benchmarks/verdicts.py` counts them over many seeds.
"""

from dataclasses import replace

import numpy as np

from ballet.data.arrays import FeatureMatrix
from ballet.selection import FeatureSelector
from tests.selection.synthetic import (
    create_features,
    create_generator,
    create_random_task,
    create_target_encoding,
    encode_one_hot,
)


def merge_and_prune(selector, candidate):
    """Return the names pruned after merging `candidate`, first protected and then not; None if it is rejected."""
    if not selector.assess(candidate).accepted:
        return None
    selector.add(candidate)
    return [removal.name for removal in selector.prune([candidate.name]) + selector.prune()]


def check_duplicates_are_rejected_by_name(generator):
    selector = generator.create_selector(3)
    original = selector.accepted[1]
    duplicates = [original.matrix, 3 - 1000 * original.matrix, np.exp(original.matrix)]
    assessments = [selector.assess(FeatureMatrix("duplicate", matrix)) for matrix in duplicates]
    return all(not assessment.accepted and original.name in assessment.summary for assessment in assessments)


def check_target_encoding_is_redundant_with_one_hot(generator):
    """The encoding may replace the one-hot feature, but leakage between folds must not retain both."""
    codes = generator.draw_categories(25)
    task = generator.create_task(generator.rng.standard_normal(25)[codes])
    selector = FeatureSelector(task, create_features(category=encode_one_hot(codes)))
    pruned_names = merge_and_prune(selector, create_target_encoding(codes, task))
    return pruned_names is None or len(pruned_names) == 1


def check_informative_target_encoding_is_accepted(generator):
    level_count = generator.row_count // 15
    codes = generator.draw_categories(level_count)
    task = generator.create_task(1.5 * generator.rng.standard_normal(level_count)[codes])
    return merge_and_prune(FeatureSelector(task), create_target_encoding(codes, task)) == []


def check_quadratic_effect_is_accepted(generator):
    x = generator.draw_normal()
    return merge_and_prune(FeatureSelector(generator.create_task(x**2)), FeatureMatrix("x", x)) == []


def check_exclusive_or_is_accepted(generator):
    bits = generator.draw_normal(2) > 0
    task = generator.create_task(2.0 * (bits[:, 0] ^ bits[:, 1]))
    return merge_and_prune(FeatureSelector(task), FeatureMatrix("bits", bits * 1.0)) == []


def check_spatial_effect_is_accepted(generator):
    coordinates = generator.rng.random((generator.row_count, 2))
    task = generator.create_task(3 * np.sin(4 * np.pi * coordinates).prod(axis=1))
    return merge_and_prune(FeatureSelector(task), FeatureMatrix("coordinates", coordinates)) == []


def check_pure_interaction_is_accepted(generator):
    a, b, c = generator.draw_normal(), generator.draw_normal(), generator.draw_normal()
    selector = FeatureSelector(generator.create_task(1.5 * a * b + c), create_features(a=a, c=c))
    return merge_and_prune(selector, FeatureMatrix("b", b)) == []


def check_month_replaces_day_of_year(generator):
    day = generator.draw_categories(365)
    month = day * 12 // 365
    selector = FeatureSelector(
        generator.create_task(1.5 * np.sin(month)), create_features(day=encode_one_hot(day))
    )
    return merge_and_prune(selector, FeatureMatrix("month", encode_one_hot(month))) == ["day"]


def check_rare_class_predictor_is_accepted(generator):
    """Regression has no classes, so that target type runs a second five-class case."""
    predictor = generator.draw_normal()
    task = replace(generator, target_type="five classes").create_task(predictor)
    is_rare = generator.rng.permutation(generator.row_count) < generator.row_count // 50
    target = (
        is_rare.astype(int) if generator.target_type == "two classes" else np.where(is_rare, 99, task.target)
    )
    task = create_random_task(np.unique(target, return_inverse=True)[1], "classification")
    selector = FeatureSelector(task, create_features(predictor=predictor))
    candidate = FeatureMatrix("marker", generator.draw_normal() + 3 * is_rare[:, None])
    pruned_names = merge_and_prune(selector, candidate)
    return pruned_names is not None and candidate.name not in pruned_names


def check_weak_feature_is_accepted_after_strong_features(generator):
    """The weak effect has 9% of a strong effect's variance, or the minimum detectable size if that is larger."""
    strong_columns, weak_column = generator.draw_normal(20), generator.draw_normal()
    min_signal_squares = {"regression": 80, "two classes": 400, "five classes": 300}[generator.target_type]
    effect_size = max(0.3, np.sqrt(min_signal_squares / generator.row_count))
    accepted = [FeatureMatrix(f"x{index}", strong_columns[:, [index]]) for index in range(20)]
    task = generator.create_task(strong_columns.sum(axis=1) + effect_size * weak_column[:, 0])
    return FeatureSelector(task, accepted).assess(FeatureMatrix("weak", weak_column)).accepted


def check_target_leakage_requires_review(generator):
    selector = generator.create_selector(3)
    target = selector.task.target[:, None]
    noisy_target = target * (1 + 0.02 * generator.draw_normal()) + 0.002 * generator.draw_normal()
    leak_assessment = selector.assess(FeatureMatrix("leak", noisy_target))
    control_assessment = FeatureSelector(selector.task).assess(selector.accepted[0])
    return (
        leak_assessment.accepted
        and bool(leak_assessment.review_reasons)
        and not control_assessment.review_reasons
    )


CASES = {
    "duplicates are rejected by name": check_duplicates_are_rejected_by_name,
    "target encoding redundant with one-hot": check_target_encoding_is_redundant_with_one_hot,
    "informative target encoding": check_informative_target_encoding_is_accepted,
    "quadratic effect": check_quadratic_effect_is_accepted,
    "exclusive or": check_exclusive_or_is_accepted,
    "latitude and longitude": check_spatial_effect_is_accepted,
    "pure interaction, neither factor pruned": check_pure_interaction_is_accepted,
    "month replaces day of year": check_month_replaces_day_of_year,
    "class with 2% of the rows": check_rare_class_predictor_is_accepted,
    "weak feature after twenty strong features": check_weak_feature_is_accepted_after_strong_features,
    "target leakage requires review": check_target_leakage_requires_review,
}


def create_null_features(generator, task):
    """Return features that are independent of the target of `task`, by description."""
    rng, row_count = generator.rng, generator.row_count
    matrices = {
        "noise, 1 column": generator.draw_normal(),
        "noise, 2 to 50 columns": generator.draw_normal(int(rng.choice([2, 3, 5, 10, 20, 50]))),
        "noise, heavy-tailed and sparse": np.exp(2 * generator.draw_normal())
        * (rng.random((row_count, 1)) < 0.05),
        "noise, one-hot": encode_one_hot(generator.draw_categories(int(rng.choice([2, 5, 20, 50, 200])))),
        "shuffled row number": rng.permutation(row_count)[:, None].astype(float),
    }
    random_codes = generator.draw_categories(int(rng.choice([2, 3, 10, 30, row_count // 5])))
    return {
        **{name: FeatureMatrix(name, matrix) for name, matrix in matrices.items()},
        "target encoding of an identifier": create_target_encoding(np.arange(row_count), task),
        "target encoding of a random category": create_target_encoding(random_codes, task),
    }


def assess_null_features(target_type, row_count, seed_count, draws_per_seed):
    """Return whether each null feature was accepted, by description. Seeds alternate 0 and 20 accepted features."""
    decisions = {}
    for seed in range(seed_count):
        generator = create_generator(target_type, row_count, [seed, row_count])
        selector = generator.create_selector(20 * (seed % 2))
        for _ in range(draws_per_seed):
            for description, feature in create_null_features(generator, selector.task).items():
                decisions.setdefault(description, []).append(selector.assess(feature).accepted)
    return decisions
