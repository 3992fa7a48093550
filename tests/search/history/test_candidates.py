import numpy as np
import pandas as pd
import pytest

from ballet.config import Config
from ballet.data.dataset import build_dataset
from ballet.errors import BalletError
from ballet.pipeline import FeaturePipeline, PipelineError
from ballet.search.columns import ColumnProfile
from ballet.search.history import generate_history_candidates
from ballet.search.history.links import find_links
from ballet.search.source import SearchContext
from ballet.search.values import create_feature


def create_sales():
    rng = np.random.default_rng(0)
    sales = pd.DataFrame(
        {"store_id": np.tile(range(10), 40), "day": pd.date_range("2024", periods=40).repeat(10)}
    )
    levels = rng.normal(size=(40, 10)).cumsum(axis=0).ravel()
    return sales.assign(town=rng.choice(["Ames", "Boone"], 400), size=rng.integers(10, size=400), y=levels)


def create_context(tables, settings=None, split="time", **data):
    sales = create_sales()
    data |= {
        "path": "t.csv",
        "tables": {name: {"path": name, **(settings or {}).get(name, {})} for name in tables},
    }
    split = {"by": "time", "column": "day"} if split == "time" else {"by": split}
    config = Config.model_validate(
        {
            "version": 1,
            "package": "p",
            "target": "y",
            "problem": "regression",
            "data": data,
            "split": split,
        }
    )
    dataset = build_dataset([(sales.drop(columns="y"), sales[["y"]])], config, tables)
    return SearchContext(dataset, config, sales[["y"]].to_numpy())


def generate_candidates(context):
    return generate_history_candidates(context, ColumnProfile(context.dataset))


def list_links(context):
    return [(link.name, link.keys, link.side_time) for link in find_links(context)]


def test_keys_and_times_are_inferred_from_names_and_values():
    tables = {
        "stores": pd.DataFrame({"id": range(10), "area": np.arange(10) / 3}),
        "places": pd.DataFrame({"name": ["Ames", "Boone"], "tax": [0.1, 0.2]}),
        "visits": create_sales()[["store_id", "day"]].rename(columns={"day": "seen"}),
        "weather": pd.DataFrame({"day": pd.date_range("2024", periods=40), "rain": np.arange(40) / 7}),
        "unrelated": pd.DataFrame({"code": range(10), "weight": np.arange(10) / 3}),
    }
    assert list_links(create_context(tables)) == [
        ("stores", {"store_id": "id"}, None),
        ("places", {"town": "name"}, None),
        ("visits", {"store_id": "store_id"}, "seen"),
        ("weather", {}, "day"),
    ]


def test_declared_key_replaces_inference():
    tables = {"sizes": pd.DataFrame({"code": range(10), "store_id": range(10)})}
    assert list_links(create_context(tables, {"sizes": {"key": {"size": "code"}}})) == [
        ("sizes", {"size": "code"}, None)
    ]
    with pytest.raises(BalletError, match=r"data\.tables\.sizes\.key.*'cod'"):
        find_links(create_context(tables, {"sizes": {"key": {"size": "cod"}}}))


def test_history_of_the_target_gives_the_best_candidate_and_every_candidate_runs():
    sales = create_sales()
    tables = {
        "past": sales[["store_id", "day", "y"]]
        .rename(columns={"y": "sold"})
        .assign(kind=sales["town"] + "!"),
        "weather": pd.DataFrame({"day": pd.date_range("2024", periods=30), "rain": np.arange(30) / 7}),
    }
    candidates = list(generate_candidates(create_context(tables)))
    assert '"sold"' in candidates[0].steps[0]
    assert not any("PastOutcomes" in candidate.steps[0] for candidate in candidates)
    pipeline = FeaturePipeline(list(map(create_feature, candidates)), target="y", tables=tables).fit(
        sales[:200]
    )
    assert np.isfinite(pipeline.transform(sales)).all()
    private_candidates = generate_candidates(create_context(tables, private=True))
    assert "Ames" not in str([vars(candidate) for candidate in private_candidates])


def test_every_candidate_raises_for_a_stale_table():
    sales = create_sales()
    tables = {
        "past": sales[["store_id", "day", "y", "town"]].set_axis(["store_id", "day", "sold", "kind"], axis=1)
    }
    candidates = list(generate_candidates(create_context(tables)))
    assert {"Lookup", "Aggregate"} == {candidate.steps[0].partition("(")[0] for candidate in candidates}
    for candidate in candidates:
        pipeline = FeaturePipeline([create_feature(candidate)], target="y", tables=tables).fit(sales)
        assert np.isfinite(pipeline.transform(sales[:1].assign(day=pd.Timestamp("2024-02-11")))).all()
        with pytest.raises(PipelineError, match="is stale"):
            pipeline.transform(sales[:1].assign(day=pd.Timestamp("2024-02-14")))


def test_outcomes_use_the_label_delay_and_need_a_time_split():
    best = next(generate_candidates(create_context({}, label_delay="2D")))
    assert (best.inputs, 'delay="2D"' in best.steps[0]) == (["store_id", "day"], True)
    assert not list(generate_candidates(create_context({}, split="random")))
