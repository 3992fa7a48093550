import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.metrics import r2_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ballet import Feature, eng
from ballet.feature import FeatureError
from ballet.pipeline import FeaturePipeline
from tests.eng.examples import TABLE, create_score_examples, get_step_name
from tests.eng.test_dtypes import TABLES

parametrize_examples = pytest.mark.parametrize("example", create_score_examples(), ids=get_step_name)
TARGET = np.array([1.5, 0.5, 4.0, 2.5, 3.0])


def create_rows(row_count=600):
    generator = np.random.default_rng(0)
    rows = pd.DataFrame(generator.uniform(-1, 1, (row_count, 3)), columns=["x", "y", "noise"])
    rows["shop"] = generator.integers(0, 30, row_count)
    rows["kind"] = generator.choice(["a", "b", "c"], row_count)
    return rows, generator.normal(0, 1, 30)[rows["shop"]]


def compute_held_out_r2(step, rows, target):
    return r2_score(target[450:], step.fit(rows[:450], target[:450]).transform(rows[450:])[:, 0])


@parametrize_examples
@pytest.mark.parametrize(
    "target", [TARGET, np.array(["no", "yes", "no", "yes", "no"])], ids=["numbers", "labels"]
)
def test_every_dtype_gives_the_same_finite_named_values(example, target):
    step, input_names, output_names = example
    expected = clone(step).fit(TABLE[input_names], target).transform(TABLE[input_names])
    assert np.isfinite(expected).all()
    for name in ("nullable", "arrow", "categorical"):
        table = TABLES[name][input_names]
        np.testing.assert_allclose(clone(step).fit(table, target).transform(table), expected)
    frame = clone(step).set_output(transform="pandas").fit_transform(TABLE[input_names], target)
    assert (list(frame.columns), list(frame.index)) == (output_names, list(TABLE.index))


@parametrize_examples
def test_saved_pipeline_serves_a_row_of_missing_values(example, tmp_path):
    step, input_names, _ = example
    table = TABLE.drop(columns="price")
    pipeline = FeaturePipeline([Feature(input_names, step)]).fit(table, TARGET)
    pipeline.save(tmp_path / "pipeline.ballet")
    rows = table.reindex([7, 99])
    values = FeaturePipeline.load(tmp_path / "pipeline.ballet").transform(rows)
    np.testing.assert_allclose(values[:1], pipeline.transform(table)[:1])
    assert np.isfinite(values).all()


def test_training_values_do_not_contain_the_own_target():
    rows, target = create_rows(200)[0][["x", "y"]], np.random.default_rng(1).normal(size=200)
    step = eng.OutOfFoldScore(KNeighborsRegressor(1))
    assert np.array_equal(clone(step).fit(rows, target).transform(rows)[:, 0], target)
    for transformer in (step, FeaturePipeline([Feature(["x", "y"], step)])):
        assert abs(np.corrcoef(transformer.fit_transform(rows, target)[:, 0], target)[0, 1]) < 0.2


@pytest.mark.parametrize(
    "estimator", [RandomForestClassifier(5, random_state=0), RidgeClassifier(), LinearRegression()], ids=repr
)
def test_any_predictor_scores_each_class(estimator):
    rows = create_rows(150)[0][["x", "y"]]
    labels = np.select([rows["x"] > 0.3, rows["y"] > 0], ["east", "north"], "south")
    step = eng.OutOfFoldScore(estimator)
    assert (
        step.fit_transform(rows, labels).argmax(axis=1) == np.searchsorted(step.classes_, labels)
    ).mean() > 0.8
    assert list(step.get_feature_names_out()) == ["score_east", "score_north", "score_south"]


def test_additive_score_fits_curves_group_effects_and_products():
    rows, shop_effects = create_rows()
    terms = np.sin(3 * rows["x"]) + rows["y"] ** 2 + (rows["kind"] == "a") + shop_effects
    assert compute_held_out_r2(eng.AdditiveScore(), rows, terms) > 0.98
    assert compute_held_out_r2(eng.AdditiveScore(), rows, np.exp(terms)) > 0.95


def test_kernel_score_and_neighbor_means_fit_an_interaction():
    rows, shop_effects = create_rows()
    target = np.sin(3 * rows["x"] * rows["y"])
    assert compute_held_out_r2(eng.AdditiveScore(), rows, target) < 0.1
    assert compute_held_out_r2(eng.KernelScore(), rows, target + shop_effects) > 0.9
    assert compute_held_out_r2(eng.NeighborMeans(5), rows[["x", "y"]], target) > 0.9


def test_neighbors_stay_within_the_group():
    rows = pd.DataFrame(
        {"city": ["a", "a", "b"], "day": pd.to_datetime(["2024-01-01", "2024-01-05", "2024-01-03"])}
    )
    step = eng.NeighborMeans(2, by="city").fit(
        pd.concat([rows] * 20), np.tile([1.5, 2.5, 8], 20) + np.arange(60) * 1e-9
    )
    assert step.transform(rows.assign(city=["a", "b", "new"]))[:, 0] == pytest.approx([1.5, 8, 4])


def test_target_means_keep_a_pair_effect_and_shrink_noise():
    rows, _ = create_rows()
    target = 1.5 * ((rows["kind"] == "a") ^ (rows["x"] > 0)) + np.random.default_rng(1).normal(0, 0.2, 600)
    pair_means, shop_means = eng.TargetMeans([("kind", "x"), "shop"]).fit(rows, target).transform(rows).T
    assert r2_score(target, pair_means) > 0.85
    assert shop_means.std() < target.groupby(rows["shop"]).transform("mean").std() / 2


@pytest.mark.parametrize(
    "step",
    [
        eng.AdditiveScore(),
        eng.KernelScore(50),
        eng.NeighborMeans(5),
        eng.TargetMeans(),
        eng.OutOfFoldScore(make_pipeline(StandardScaler(), LinearRegression())),
    ],
    ids=lambda step: type(step).__name__,
)
def test_rows_with_weight_zero_do_not_affect_the_score(step):
    rows = create_rows(300)[0][["x"]]
    weights = np.arange(300) % 2
    values = step.fit(rows, rows["x"] * (2 * weights - 1), sample_weight=weights).transform(rows)
    assert r2_score(rows["x"], values[:, 0]) > 0.9


def test_text_score_reads_word_pairs_and_tolerates_texts_without_common_words():
    texts = pd.Series(["very good", "not good", "very bad", "not bad"] * 15)
    scores = eng.TextScore().fit(texts, ["up", "down", "down", "up"] * 15).transform(texts[:4])
    assert (scores[:, 0] > 0).tolist() == [True, False, False, True]
    step = eng.TextScore().fit(pd.Series([f"id{index}" for index in range(40)]), np.linspace(1, 3, 40))
    assert step.transform(pd.Series(["id0", None])) == pytest.approx(2)


@pytest.mark.parametrize(
    ("step", "error_type", "message"),
    [
        (eng.TargetMeans(["shops"]), FeatureError, "'shops'.*'shop'"),
        (eng.NeighborMeans(0), ValueError, "neighbor_counts"),
        (eng.OutOfFoldScore(StandardScaler()), FeatureError, "no `predict`"),
        (eng.GroupDeviation("town"), FeatureError, "'town'"),
        (eng.Rotations([("x",)]), FeatureError, "two columns"),
    ],
)
def test_invalid_parameter_is_named(step, error_type, message):
    rows = create_rows(20)[0][["x", "shop"]]
    with pytest.raises(error_type, match=message):
        step.fit(rows, rows["x"])


def test_rare_values_are_encoded_like_unseen_ones():
    rows = pd.DataFrame({"town": ["a"] * 10 + ["b"], "area": [*range(10), 65.0]})
    new_rows = pd.DataFrame({"town": ["a", "b", "c", None], "area": 20.0})
    assert eng.Frequency().fit(rows[["town"]]).transform(new_rows[["town"]])["town"].tolist() == [
        10 / 11,
        0,
        0,
        0,
    ]
    assert eng.GroupDeviation("town").fit(rows).transform(new_rows)["area"].tolist() == [15.5, 10, 10, 10]
