"""GFSSF with information from the held-out loss of the project's model."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from ballet.config.selection import ModelConfig
from ballet.contribution import RAW_COLUMNS
from ballet.data.arrays import FeatureMatrix, Folds, Task
from ballet.errors import BalletError
from ballet.selection import FeatureSelector, assess_stage
from ballet.selection.objective import Objective
from tests.selection.synthetic import create_generator, create_random_task, encode_one_hot

ROW_COUNT = 600


def create_rotated_problem(target_type="regression"):
    """Return a task that depends on the sum of the raw columns, which trees approximate poorly."""
    generator = create_generator(target_type, ROW_COUNT)
    columns = generator.draw_normal(5)
    total = columns.sum(axis=1, keepdims=True)
    task = generator.create_task(total, 0.7)
    if target_type == "regression":
        task = replace(task, target=np.log(task.target))
    features = FeatureMatrix(RAW_COLUMNS, columns), FeatureMatrix("total", total)
    return task, *features, FeatureMatrix("noise", generator.draw_normal(3))


def compute_absolute_error(y_true, y_pred, sample_weight=None):
    return np.average(np.abs(y_true - y_pred), weights=sample_weight)


def score_without_weights(estimator, X, y):
    return -np.abs(estimator.predict(X) - y).mean()


@pytest.mark.parametrize(
    ("target_type", "split_by"),
    [("regression", "random"), ("five classes", "group"), ("two classes", "time"), ("regression", "holdout")],
)
def test_rotation_that_helps_trees_is_accepted_and_noise_is_rejected(target_type, split_by):
    task, baseline, total, noise = create_rotated_problem(target_type)
    rows = np.arange(ROW_COUNT)
    folds = {
        "random": task.folds,
        "group": Folds("group", rows // 6 % 3, rows // 6),
        "time": Folds("time", rows // 150, rows),
        "holdout": Folds("holdout", (rows >= 350).astype(int)),
    }[split_by]
    selector = FeatureSelector(replace(task, folds=folds), [baseline])
    assessment = selector.assess(total)
    assert assessment.accepted
    assert assessment.replaces == []
    assert assessment.score is None
    assert not selector.assess(noise).accepted


def test_pruning_removes_noise_and_copies_but_never_the_baseline():
    task, baseline, total, noise = create_rotated_problem()
    copy = FeatureMatrix("copy", -np.exp(baseline.matrix[:, [2]]))
    assert FeatureSelector(task, [baseline]).assess(copy).overlaps[0].name == RAW_COLUMNS
    selector = FeatureSelector(task, [baseline, total, noise, copy])
    assert {removal.name for removal in selector.prune()} == {"noise", "copy"}
    assert [feature.name for feature in selector.accepted] == [RAW_COLUMNS, "total"]


def test_edit_and_stage_are_compared_by_the_loss_of_the_model():
    task, baseline, total, noise = create_rotated_problem()
    selector = FeatureSelector(task, [baseline, total])
    assert selector.assess_edit(replace(total, matrix=total.matrix * 2), total).accepted
    assert not selector.assess_edit(replace(noise, name="total"), total).accepted
    rotated = replace(baseline, matrix=np.hstack([baseline.matrix, total.matrix]))
    assert assess_stage(task, [baseline], [rotated], has_baseline=True).accepted
    assert not assess_stage(task, [baseline], [rotated]).accepted


def test_result_does_not_depend_on_the_units_of_the_target_or_the_weights():
    task, baseline, total, _ = create_rotated_problem()
    weights = 1 + np.arange(ROW_COUNT) % 3
    gains = [
        FeatureSelector(
            replace(task, target=task.target * scale, weights=weights * scale), [baseline]
        ).compute_gain(total)
        for scale in (1.0, 1e9)
    ]
    assert gains[0].nats == pytest.approx(gains[1].nats, rel=1e-3)


def test_out_of_fold_encoding_of_an_uninformative_category_is_rejected():
    """A model that knows the category can infer the held-out fold's targets from the other folds' values."""
    generator = create_generator(row_count=1_500)
    codes, column = generator.draw_categories(25), generator.draw_normal()
    task = create_random_task(column[:, 0] + generator.draw_normal()[:, 0] + codes % 5, "regression")
    values = np.zeros((1_500, 1))
    for train, test in task.folds.get_splits():
        values[test, 0] = (np.bincount(codes[train], task.target[train]) / np.bincount(codes[train]))[
            codes[test]
        ]
    baseline = FeatureMatrix(
        RAW_COLUMNS, np.column_stack([column, codes % 5, encode_one_hot(codes).toarray()])
    )
    assert not FeatureSelector(task, [baseline]).assess(FeatureMatrix("encoded", values, True)).accepted


def create_panel(period_count, seed, entity_count=150):
    """Return a task with entity and period effects, its baseline, each row's entity, and the target by period."""
    rng = np.random.default_rng(seed)
    periods, entities = np.indices((period_count, entity_count)).reshape(2, -1)
    target = rng.normal(size=(period_count, entity_count)) / 2 + rng.normal(size=entity_count)
    target += rng.normal(size=(period_count, 1)) / 4
    task = Task(target.ravel(), "regression", Folds("time", periods, periods))
    return task, FeatureMatrix(RAW_COLUMNS, np.column_stack([entities, periods]) * 1.0), entities, target


def test_last_outcome_is_accepted_on_a_panel_with_few_periods():
    task, baseline, _, target = create_panel(5, seed=0, entity_count=400)
    last_outcomes = np.vstack([np.zeros(400), target[:-1]]).reshape(-1, 1)
    assert FeatureSelector(task, [baseline]).assess(FeatureMatrix("last", last_outcomes)).accepted


@pytest.mark.parametrize("period_count", [3, 6])
def test_random_code_of_an_entity_lowers_the_loss_but_is_rejected(period_count):
    task, baseline, entities, target = create_panel(period_count, seed=1)
    selector = FeatureSelector(task, [baseline])
    code = FeatureMatrix("code", np.random.default_rng(2).normal(size=(150, 2))[entities])
    assert selector.compute_gain(code).share > 0.1
    assert not selector.assess(code).accepted
    assert selector.assess(FeatureMatrix("attribute", target.mean(axis=0)[entities, None])).accepted


def test_weights_decide_which_rows_count():
    column, error = create_generator(row_count=ROW_COUNT).draw_normal(2).T
    is_affected = np.arange(ROW_COUNT) % 2 == 0
    task = create_random_task(2 * column * is_affected + error, "regression")
    feature = FeatureMatrix("column", column[:, None])
    assert FeatureSelector(replace(task, weights=is_affected * 1.0)).assess(feature).accepted
    assert not FeatureSelector(replace(task, weights=1.0 - is_affected)).assess(feature).accepted


def test_spread_helps_a_quantile_but_not_the_mean():
    column, error = create_generator(row_count=ROW_COUNT).draw_normal(2).T
    task, feature = (
        create_random_task(np.exp(column) * error, "regression"),
        FeatureMatrix("spread", column[:, None]),
    )
    assessment = FeatureSelector(task, model=ModelConfig(loss="quantile", quantile=0.9)).assess(feature)
    assert assessment.accepted
    assert assessment.score.scorer == "neg_mean_pinball_loss"
    assert not FeatureSelector(task, model=ModelConfig(loss="squared_error")).assess(feature).accepted


@pytest.mark.parametrize(
    ("objective", "metric", "parameters"),
    [
        (Objective("poisson"), metrics.mean_poisson_deviance, {}),
        (Objective("gamma"), metrics.mean_gamma_deviance, {}),
        (Objective("tweedie", power=1.3), metrics.mean_tweedie_deviance, {"power": 1.3}),
        (Objective("quantile", quantile=0.8), metrics.mean_pinball_loss, {"alpha": 0.8}),
    ],
)
def test_losses_equal_those_of_scikit_learn(objective, metric, parameters):
    target, predictions = np.random.default_rng(0).gamma(2, size=(2, 50))
    losses = objective.compute_losses(target, objective.convert_to_margins(predictions[:, None], target))
    assert losses.mean() == pytest.approx(metric(target, predictions, **parameters))


@pytest.mark.parametrize(
    ("estimator", "loss", "expected_name"),
    [
        (None, "gamma", "LightGBM"),
        ("lightgbm", "tweedie", "LGBMRegressor"),
        ("xgboost", "poisson", "XGBRegressor"),
    ],
)
def test_verdict_states_the_score_of_the_configured_model(estimator, loss, expected_name):
    task, baseline, total, _ = create_rotated_problem()
    task = replace(task, target=np.exp(task.target / 2), weights=1.0 + np.arange(ROW_COUNT) % 2)
    params = {"n_estimators": 20, "max_depth": 3} if estimator else {}
    model = ModelConfig(
        estimator=estimator, params=params, loss=loss, scorer=f"{__name__}.compute_absolute_error"
    )
    assessment = FeatureSelector(task, [baseline], model=model).assess(total)
    assert assessment.accepted
    assert assessment.score.model == expected_name
    assert assessment.score.before < assessment.score.after < 0
    assert f"{assessment.score.after:.5g}" in assessment.details[0]


def test_model_and_scorer_must_take_the_weights():
    task, baseline, total, _ = create_rotated_problem()
    task = replace(task, weights=np.ones(ROW_COUNT))
    with pytest.raises(BalletError, match="KNeighborsRegressor takes no `sample_weight`"):
        FeatureSelector(
            task, [baseline], model=ModelConfig(estimator="sklearn.neighbors.KNeighborsRegressor")
        ).assess(total)
    model = ModelConfig(estimator="sklearn.linear_model.Ridge", scorer=f"{__name__}.score_without_weights")
    with pytest.raises(BalletError, match="score_without_weights takes no `sample_weight`"):
        FeatureSelector(task, [baseline], model=model).assess(total)


def test_effect_within_groups_is_accepted_and_retained_although_the_groups_differ_more():
    rng, groups = np.random.default_rng(0), np.arange(1_500) // 60
    known, effect, error, noise = rng.standard_normal((4, len(groups), 1))
    level, attribute = rng.standard_normal((2, 25, 1))[:, groups]
    task = Task(
        (3 * level + known + 0.4 * effect + error).ravel(), "regression", Folds("group", groups % 5, groups)
    )
    selector = FeatureSelector(task, [FeatureMatrix(RAW_COLUMNS, np.hstack([known, attribute]))])
    assert not selector.assess(FeatureMatrix("copy", known + 0.3 * noise)).accepted
    assessment = selector.assess(candidate := FeatureMatrix("effect", effect))
    assert assessment.accepted and "within groups" in assessment.summary
    selector.add(candidate)
    assert selector.prune() == []
