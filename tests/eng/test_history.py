"""Several windows, shared indexes, stale history and earlier outcomes, through the pipeline."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_union

from ballet import Feature
from ballet.config import SplitConfig
from ballet.eng import Aggregate, Lookup, NullFiller, PastOutcomes
from ballet.eng.outcomes import StaleOutcomesWarning
from ballet.pipeline import FeaturePipeline, PipelineError
from ballet.stage import Stage

EVENTS = pd.DataFrame({"shop": "a", "day": pd.date_range("2024-01-01", periods=10), "sold": np.arange(10.0)})


def create_rows(*days):
    return pd.DataFrame({"shop": "a", "day": pd.to_datetime([f"2024-01-{day:02}" for day in days])})


def create_pipeline(*steps, events=EVENTS):
    return FeaturePipeline(
        [Feature(["shop", "day"], [step, NullFiller()]) for step in steps], tables={"events": events}
    )


def create_sales(day_count=30):
    sales = pd.DataFrame({"shop": ["a", "b"] * day_count, "day": np.arange(day_count).repeat(2)})
    return sales.assign(y=np.random.default_rng(0).normal(size=len(sales))).sample(frac=1, random_state=0)


def create_outcome_pipeline(*steps, **options):
    features = [Feature(["shop", "day"], [*steps, NullFiller(-9)])]
    return FeaturePipeline(features, target="y", split=SplitConfig(by="time", column="day"), **options)


def test_lists_of_windows_and_row_counts_give_named_columns():
    events = EVENTS.assign(sold=EVENTS["sold"].where(EVENTS["sold"] != 8))
    step = Aggregate(events, "sold", "sum", time="day", window=["3D", None], max_rows=[1, 4])
    expected = {
        "sold_sum_3D_last_1": 9,
        "sold_sum_3D_last_4": 16,
        "sold_sum_last_1": 9,
        "sold_sum_last_4": 27,
    }
    assert step.fit_transform(create_rows(11)).iloc[0].to_dict() == expected
    assert list(step.get_feature_names_out()) == list(expected)


def test_features_share_an_index_until_the_next_fit():
    def list_indexes(pipeline):
        return {feature.chain_.steps[0].transformer.join_.index for feature in pipeline.features_.values()}

    events, rows = EVENTS.copy(), create_rows(4)
    steps = Aggregate("events", "sold", time="day"), Lookup("events", "sold", time="day", where={"sold": 1})
    pipeline = create_pipeline(*steps, events=events).fit(rows)
    updated = pipeline.with_tables({"events": events.assign(sold=1.0)})
    assert len(list_indexes(pipeline)) == len(list_indexes(updated) - list_indexes(pipeline)) == 1
    events.loc[0, "sold"] = 3
    assert pipeline.transform(rows).tolist() == [[1, 1]]
    assert pipeline.fit_transform(rows).tolist() == [[2, 1]]


@pytest.mark.parametrize(("inclusive", "last_valid_day"), [(False, 13), (True, 12)])
def test_window_after_the_last_time_is_an_error(inclusive, last_valid_day):
    step = Aggregate("events", time="day", window="3D", inclusive=inclusive)
    pipeline = create_pipeline(step).fit(create_rows(5))
    assert pipeline.transform(create_rows(last_valid_day)).tolist() == [[1]]
    with pytest.raises(
        PipelineError, match=r"'events' is stale: its last time is 2024-01-10,.*--table events="
    ):
        pipeline.transform(create_rows(5, last_valid_day + 1))
    marked = pd.concat([EVENTS, create_rows(20)[["day"]]])
    assert pipeline.with_tables({"events": marked}).transform(create_rows(20)).tolist() == [[0]]


@pytest.mark.parametrize(
    "step",
    [
        Lookup("events", "sold", time="day", max_table_age="3D"),
        Aggregate("events", "sold", time="day", max_rows=1, max_table_age="3D"),
    ],
)
def test_max_table_age_raises_for_a_stale_table_and_changes_no_value(step):
    events = pd.concat([EVENTS[:2], EVENTS[2:].assign(shop="b")])
    pipeline = create_pipeline(step, events=events).fit(create_rows(2, 3))
    assert pipeline.transform(create_rows(13)).tolist() == [[1]]
    with pytest.raises(PipelineError, match=r"is stale.*max_table_age"):
        pipeline.transform(create_rows(14))


def test_training_period_is_not_stale_unless_the_table_gets_older():
    pipeline, rows = create_pipeline(Aggregate("events", time="day", window="3D")), create_rows(9, 20, 25)
    assert pipeline.fit_transform(rows, [1, 2, np.nan]).tolist() == [[3], [0], [0]]
    assert pipeline.transform(rows[:2]).tolist() == [[3], [0]]
    for stale_pipeline, day in [(pipeline, 21), (pipeline.with_tables({"events": EVENTS[:2]}), 9)]:
        with pytest.raises(PipelineError, match="is stale"):
            stale_pipeline.transform(create_rows(day))


def test_training_and_serving_values_are_the_delayed_outcomes(tmp_path):
    sales = create_sales()
    expected = (
        sales.sort_values("day").groupby("shop")["y"].shift(3).fillna(-9)[sales.index].to_numpy()[:, None]
    )
    pipeline, is_old = create_outcome_pipeline(PastOutcomes("last", delay=2)), (sales["day"] < 20).to_numpy()
    np.testing.assert_array_equal(pipeline.fit_transform(sales[is_old]), expected[is_old])
    pipeline.save(tmp_path / "saved")
    for newer_rows in (sales, sales[~is_old]):
        updated = FeaturePipeline.load(tmp_path / "saved").with_tables({"outcomes": newer_rows})
        np.testing.assert_array_equal(updated.transform(sales.drop(columns="y")), expected)
    pipeline.with_tables({"outcomes": sales})
    with pytest.warns(StaleOutcomesWarning, match="time 19.*--table outcomes="):
        pipeline.transform(sales)
    with pytest.raises(PipelineError, match="no column 'y'"):
        pipeline.with_tables({"outcomes": sales.drop(columns="y")})


def test_outcomes_are_never_cross_fitted_inside_a_meta_estimator():
    sales, step = create_sales(), PastOutcomes("last")
    with pytest.raises(PipelineError, match="PastOutcomes is inside FeatureUnion"):
        create_outcome_pipeline(make_union(step)).fit(sales)
    np.testing.assert_array_equal(
        create_outcome_pipeline((["shop", "day"], step)).fit_transform(sales),
        create_outcome_pipeline(step).fit_transform(sales),
    )


def test_newer_outcomes_pass_through_stages_and_earlier_steps():
    sales, stage = create_sales(), Stage(lambda rows: rows.assign(shop=rows["shop"].str.upper()))
    steps = (lambda rows: rows.sort_values("day"), PastOutcomes(["count", "sum"], window=5))
    pipeline = create_outcome_pipeline(*steps, stages=[stage])
    expected = pipeline.fit_transform(sales)
    with pytest.raises(PipelineError, match="'outcomes' is stale"):
        pipeline.fit(sales[sales["day"] < 20]).transform(sales)
    np.testing.assert_allclose(
        pipeline.with_tables({"outcomes": sales[sales["day"] > 15]}).transform(sales), expected
    )


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["no", "yes", "yes", "no"], {"outcome_count": 3, "outcome_sum": 2}),
        (
            ["a", "b", "b", "c"],
            {"outcome_count": 3, "outcome_a_sum": 1, "outcome_b_sum": 2, "outcome_c_sum": 0},
        ),
    ],
)
def test_classes_are_counted_without_a_key(labels, expected):
    output = PastOutcomes(["count", "sum"]).fit_transform(pd.DataFrame({"day": range(4)}), labels)
    assert output.iloc[-1].to_dict() == expected
