"""A column name identifies one feature's values, and boosting libraries accept it."""

import itertools

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import OneHotEncoder

from ballet import Feature
from ballet.pipeline import FeaturePipeline

TABLE = pd.DataFrame(
    {"area": [1.0, 4.0, 9.0], "area_large": [7.0, 8.0, 9.0], "size": ["large", "small", "large"]}
)
FEATURES = {
    "user_a/feature_root.py": Feature("area", lambda area: area**0.5),
    "user_b/feature_root.py": Feature("area", lambda area: area**2),
    "user_b/feature_size.py": Feature("size", OneHotEncoder(), output="area"),
    "user_c/feature_large.py": Feature("area_large", None),
}


def compute_columns(features, **options):
    return (
        FeaturePipeline(features, **options)
        .set_output(transform="pandas")
        .fit_transform(TABLE)
        .to_dict("list")
    )


@pytest.mark.parametrize("container", [dict, lambda items: [feature for _, feature in items]])
def test_adding_or_removing_a_feature_never_reassigns_a_name(container):
    for size in (2, 3, 4):
        for items in itertools.combinations(FEATURES.items(), size):
            columns = compute_columns(container(items))
            assert columns == compute_columns(container(items[::-1]))
            for subset in itertools.combinations(items, size - 1):
                assert all(
                    columns.get(name, values) == values
                    for name, values in compute_columns(container(subset)).items()
                )


def test_only_conflicting_or_reserved_names_get_a_suffix():
    features = {name: FEATURES[name] for name in ("user_a/feature_root.py", "user_c/feature_large.py")}
    assert list(compute_columns(features)) == ["area", "area_large"]
    assert list(compute_columns(features, reserved_names=["area"])) == ["area__a_root", "area_large"]


def test_lightgbm_accepts_every_name():
    categories = ["<18", "a,b", "a:b", "a b", "a_b", '"q"', "[0, 5)", "{x}", "two\nlines", "é"]
    pipeline = FeaturePipeline([Feature("kind", OneHotEncoder())]).set_output(transform="pandas")
    frame = pipeline.fit_transform(pd.DataFrame({"kind": categories}))
    model = lightgbm.LGBMRegressor(n_estimators=1, verbose=-1).fit(frame, np.arange(len(frame)))
    assert model.n_features_in_ == len(categories)
    assert {"kind_%3C18", "kind_a%2Cb", "kind_a b", "kind_é"} < set(frame)
    assert not set("".join(frame)) & set("[]<")  # XGBoost rejects these.
