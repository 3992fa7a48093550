import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from ballet.config.selection import SelectionConfig
from ballet.data.arrays import FeatureMatrix
from ballet.evidence import Assessment
from ballet.selection import FeatureSelector, assess_stage
from tests.selection.synthetic import (
    TARGET_TYPES,
    create_features,
    create_generator,
    create_random_task,
    encode_one_hot,
)


@pytest.mark.parametrize("target_type", TARGET_TYPES)
def test_assessment_depends_only_on_the_accepted_set(target_type):
    generator = create_generator(target_type)
    a, b, c, d = (generator.draw_normal() for _ in range(4))
    task = generator.create_task(a + b**2 + a * c + 0.4 * d)
    features, candidate = create_features(a=a, b=b, c=c), FeatureMatrix("d", d)
    incremental_selector = FeatureSelector(task)
    for feature in [*reversed(features), FeatureMatrix("temporary", generator.draw_normal())]:
        incremental_selector.assess(feature)
        incremental_selector.add(feature)
    incremental_selector.remove("temporary")
    assert incremental_selector.assess(candidate) == FeatureSelector(task, features).assess(candidate)


def test_gain_is_invariant_to_target_scale_and_thread_count():
    generator = create_generator()
    a, b = generator.draw_normal(), generator.draw_normal()
    task = generator.create_task(a + 0.2 * b)
    gains = []
    for thread_count, target in [(1, task.target), (2, task.target * 1e6 - 3), (1, np.log(task.target))]:
        with threadpool_limits(thread_count):
            selector = FeatureSelector(replace(task, target=target), create_features(a=a))
            gains.append(selector.compute_gain(FeatureMatrix("b", b)).nats)
    assert gains == pytest.approx([gains[0]] * 3, rel=1e-6)


def test_gain_matches_the_closed_form_for_gaussians():
    generator = create_generator(row_count=20_000)
    a, b = generator.draw_normal(), generator.draw_normal()
    selector = FeatureSelector(generator.create_task(a + b), create_features(a=a))
    gain = selector.compute_gain(FeatureMatrix("b", b))
    assert gain.nats == pytest.approx(np.log(2) / 2, abs=0.02)
    assert gain.share == pytest.approx(0.5, abs=0.02)
    assert selector.compute_information() == pytest.approx(np.log(3 / 2) / 2, abs=0.02)


def test_summary_reports_held_out_loss_standard_error_and_p_value():
    generator = create_generator()
    x = generator.draw_normal()
    assessment = FeatureSelector(generator.create_task(0.07 * x)).assess(FeatureMatrix("x", x))
    match = re.fullmatch(
        r"It reduces the remaining held-out loss by (.+)% \(standard error (.+)%, p-value ([\d.]+)\); "
        r"the required reduction is (.+)%\.",
        assessment.summary,
    )
    assert match, assessment.summary
    gain = assessment.gain
    expected = [100 * gain.share, 100 * gain.share_error, assessment.chance, 100 * assessment.needed.share]
    assert [float(number) for number in match.groups()] == pytest.approx(expected, rel=0.05)


def test_nearest_neighbor_assessment_reports_no_held_out_loss_or_p_value():
    generator = create_generator()
    x = generator.draw_normal()
    selector = FeatureSelector(generator.create_task(x), selection=SelectionConfig(estimator="knn"))
    assessment = selector.assess(FeatureMatrix("x", x))
    text = " ".join([assessment.summary, *assessment.details]).lower()
    assert "standard error" in text and "held-out" not in text and "p-value" not in text


def test_rejection_names_the_overlap_the_gain_and_the_threshold():
    generator = create_generator()
    area, age = generator.draw_normal(), generator.draw_normal()
    selector = FeatureSelector(generator.create_task(area + age), create_features(area=area, age=age))
    assessment = selector.assess(FeatureMatrix("x", area + 0.3 * generator.draw_normal()))
    assert not assessment.accepted
    assert [overlap.name for overlap in assessment.overlaps] == ["area"]
    assert "area" in assessment.summary and "required reduction" in assessment.summary and assessment.advice
    assert assessment.gain.nats < assessment.alone.nats
    assert "entropy" not in assessment.model_dump_json()
    assert Assessment.model_validate_json(assessment.model_dump_json()) == assessment


def test_overlap_is_found_in_a_large_project():
    generator = create_generator("five classes", 13_000)
    columns = generator.draw_normal(40)
    accepted = [FeatureMatrix(f"x{index}", columns[:, [index]]) for index in range(40)]
    selector = FeatureSelector(generator.create_task(columns[:, 0] ** 2 + columns[:, 1]), accepted)
    assessment = selector.assess(FeatureMatrix("noisy_x0", columns[:, :1] + 0.2 * generator.draw_normal()))
    assert not assessment.accepted
    assert [overlap.name for overlap in assessment.overlaps] == ["x0"]


def test_exact_feature_replaces_a_noisy_one_and_the_removal_names_it():
    generator = create_generator()
    exact = generator.draw_normal()
    task = generator.create_task(2 * exact)
    selector = FeatureSelector(task, create_features(noisy=exact + 0.5 * generator.draw_normal()))
    assert selector.assess(FeatureMatrix("exact", exact)).replaces == ["noisy"]
    selector.add(FeatureMatrix("exact", exact))
    (removal,) = selector.prune(["exact"])
    assert (removal.name, removal.redundant_with) == ("noisy", ["exact"])
    assert "exact" in removal.summary


@pytest.mark.parametrize("target_type", TARGET_TYPES)
def test_only_one_of_two_duplicates_is_pruned_and_it_must_be_removable(target_type):
    generator = create_generator(target_type)
    x = generator.draw_normal()
    task, duplicates = generator.create_task(2 * x), create_features(a=x, b=3 * x)
    assert [removal.name for removal in FeatureSelector(task, duplicates).prune()] == ["b"]
    assert [removal.name for removal in FeatureSelector(task, duplicates).prune(["b"])] == ["a"]
    removals = FeatureSelector(task, duplicates).prune(removable=lambda name, remaining_names: name != "b")
    assert [removal.name for removal in removals] == ["a"]
    assert FeatureSelector(task, duplicates, SelectionConfig(prune=False)).prune() == []


def test_inconclusive_gain_is_accepted_only_on_a_small_table():
    def is_proxy_accepted(row_count, **settings):
        generator = create_generator(row_count=row_count)
        x = generator.draw_normal()
        selector = FeatureSelector(
            generator.create_task(x), create_features(x=x), SelectionConfig(**settings)
        )
        return selector.assess(FeatureMatrix("proxy", x + 1.5 * generator.draw_normal())).accepted

    assert is_proxy_accepted(400)
    assert not is_proxy_accepted(400, benefit_of_doubt=False)
    assert not is_proxy_accepted(20_000)


@pytest.mark.parametrize("target_type", TARGET_TYPES)
def test_inconclusive_gain_is_accepted_for_a_correlated_column_but_not_a_near_duplicate(target_type):
    generator = create_generator(target_type, 400)
    x, y, z = (generator.draw_normal() for _ in range(3))
    selector = FeatureSelector(generator.create_task(x + y + z), create_features(x=x, y=y, z=z))
    assert selector.assess(FeatureMatrix("correlated", x + y - z + generator.draw_normal())).accepted
    noisy_duplicates = [x + noise_scale * generator.draw_normal() for noise_scale in (0.01, 0.5)]
    for matrix in (*noisy_duplicates, x.round(), 1.0 * (x > 0), x + y - z):
        assert not selector.assess(FeatureMatrix("near_duplicate", matrix)).accepted


@pytest.mark.parametrize("target_type", TARGET_TYPES)
def test_edit_is_accepted_when_no_worse(target_type):
    generator = create_generator(target_type)
    x, z = generator.draw_normal(), generator.draw_normal()
    selector = FeatureSelector(generator.create_task(x + z), create_features(z=z))
    old = FeatureMatrix("x", x + 0.5 * generator.draw_normal())

    def is_edit_accepted(matrix, old=old):
        return selector.assess_edit(FeatureMatrix("x", matrix), old).accepted

    for matrix in (old.matrix, old.matrix.round(1), x):
        assert is_edit_accepted(matrix)
    for matrix in (x + 2 * generator.draw_normal(), generator.draw_normal(), z):
        assert not is_edit_accepted(matrix)
    assert is_edit_accepted(x, old=None)
    assert not is_edit_accepted(generator.draw_normal(), old=None)


def test_noise_is_rejected_as_the_edit_of_a_weak_feature():
    generator = create_generator()
    weak_feature = FeatureMatrix("x", generator.draw_normal())
    selector = FeatureSelector(generator.create_task(0.12 * weak_feature.matrix))
    assert selector.assess(weak_feature).accepted
    for _ in range(30):
        assert not selector.assess_edit(FeatureMatrix("x", generator.draw_normal()), weak_feature).accepted


@pytest.mark.parametrize("target_type", TARGET_TYPES)
def test_shapley_values_are_split_between_near_duplicates_and_sum_to_the_total(target_type):
    generator = create_generator(target_type, 3_000)
    x, z = generator.draw_normal(), generator.draw_normal()
    task = generator.create_task(x + z)
    features = create_features(
        x=x, noisy_x=x + 0.05 * generator.draw_normal(), z=z, noise=generator.draw_normal()
    )
    selector = FeatureSelector(task, features)
    shapley_values, total_nats = selector.compute_shapley_values(), selector.compute_information()
    assert sum(shapley_values.values()) == pytest.approx(total_nats)
    fractions = [shapley_values[feature.name] / total_nats for feature in features]
    assert fractions == pytest.approx([0.25, 0.25, 0.5, 0], abs=0.07)
    similarities = selector.compute_overlaps()["x"]
    assert similarities["noisy_x"] > 0.9 and "z" not in similarities
    x_importance, z_importance = selector.compute_importance("x"), selector.compute_importance("z")
    assert x_importance.given_rest.nats < 0.01 < x_importance.alone.nats < z_importance.given_rest.nats


@pytest.mark.parametrize("target_type", TARGET_TYPES)
def test_stage_requires_a_significant_gain(target_type):
    generator = create_generator(target_type)
    clean = generator.draw_normal(2)
    task = generator.create_task(2 * clean.sum(axis=1))
    corrupted = np.where(generator.rng.random(clean.shape) < 0.25, generator.draw_normal(2), clean)
    raw, repaired, rescaled = (create_features(x=matrix) for matrix in (corrupted, clean, corrupted * 2))
    assert assess_stage(task, raw, repaired).accepted
    assert assess_stage(task, raw, [FeatureMatrix("x", clean, out_of_fold=True)]).accepted
    assert not assess_stage(task, raw, rescaled).accepted
    assert not assess_stage(task, raw, rescaled, criterion="pruning").accepted
    assert assess_stage(task, raw, rescaled, criterion="edit").accepted
    assert not assess_stage(task, repaired, raw, criterion="edit").accepted


def test_stage_is_assessed_on_every_column_of_a_wide_raw_table():
    generator = create_generator()
    clean = generator.draw_normal(80)
    corrupted = clean.copy()
    corrupted[::3, 70] = 0
    task = generator.create_task(clean[:, 70] ** 2)
    assert assess_stage(task, create_features(raw=corrupted), create_features(raw=clean)).accepted


def test_sample_retains_a_rare_class_and_reads_a_memory_map(tmp_path):
    generator = create_generator(row_count=60_000)
    target = (np.arange(generator.row_count) % 2_000 == 0).astype(int)
    np.save(tmp_path / "marker.npy", generator.draw_normal() + 2 * target[:, None])
    task = create_random_task(target, "classification")
    selector = FeatureSelector(task, selection=SelectionConfig(max_rows=1_000))
    assessment = selector.assess(FeatureMatrix("marker", np.load(tmp_path / "marker.npy", mmap_mode="r")))
    assert assessment.accepted and assessment.rows < 1_200
    assert "of the 60,000 rows" in assessment.details[-1]


def test_dense_and_sparse_matrices_have_the_same_gain():
    generator = create_generator()
    for level_count in (10, 100):
        codes = generator.draw_categories(level_count)
        selector = FeatureSelector(generator.create_task(np.sin(codes)))
        sparse_gain = selector.compute_gain(FeatureMatrix("x", encode_one_hot(codes)))
        dense_gain = selector.compute_gain(FeatureMatrix("x", encode_one_hot(codes).toarray()))
        assert sparse_gain.nats == pytest.approx(dense_gain.nats) and sparse_gain.nats > 0.05


def test_default_rule_does_not_import_scikit_learn_scipy_stats_or_pandas():
    script = """
import sys, numpy as np
from ballet.data.arrays import FeatureMatrix, Folds, Task
from ballet.selection import FeatureSelector
x = np.random.default_rng(0).random((200, 2))
task = Task(x.sum(1), "regression", Folds("random", np.arange(200) % 5))
assert FeatureSelector(task, [FeatureMatrix("a", x[:, :1])]).assess(FeatureMatrix("b", x[:, 1:])).accepted
print([name for name in ("sklearn", "scipy.stats", "pandas") if name in sys.modules])
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "[]\n", result.stderr
