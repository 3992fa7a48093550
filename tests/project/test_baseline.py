"""A project with the raw baseline, weights and a loss, through its commands."""

import numpy as np
import pandas as pd
import pytest

from ballet.config import parse_config
from ballet.errors import BalletError
from ballet.lifecycle.markdown import format_verdict_markdown
from ballet.pipeline import FeaturePipeline
from ballet.project import Project
from ballet.verdict import Verdict
from tests.conftest import create_feature_source, create_project, run_ballet

NAME = "user_a/feature_total.py"


def create_policies(row_count=700):
    """`claims` is a count over `years`, whose rate depends on the sum of `a` to `d`."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_normal((row_count, 4)).round(3), columns=list("abcd"))
    years = rng.uniform(0.5, 8, row_count).round(2)
    claims = rng.poisson(years * np.exp(1 + table.sum(axis=1) / 2))
    return table.assign(region=rng.choice(["north", "south", None], row_count), years=years, claims=claims)


@pytest.fixture(scope="module")
def insurance(tmp_path_factory, isolated_environment):
    flags = ["--baseline", "raw", "--weight", "years", "--loss", "poisson", "--description", "Claims: a year"]
    return create_project(tmp_path_factory.mktemp("insurance"), create_policies(), "claims", *flags)


def test_pipeline_starts_with_the_columns_that_features_may_read(insurance, tmp_path):
    project = Project(insurance.root)
    assert (project.config.description, project.config.exposure) == ("Claims: a year", True)
    X, y = project.load_data()
    pipeline = project.pipeline().fit(X, y)
    assert pipeline.get_feature_names_out().tolist() == [
        *("raw_a", "raw_b", "raw_c", "raw_d"),
        *("raw_region_is_missing", "raw_region=north", "raw_region=south"),
    ]
    pipeline.save(tmp_path / "pipeline.ballet")
    new_row = X.head(1).drop(columns="years").assign(region="east")
    values = FeaturePipeline.load(tmp_path / "pipeline.ballet").transform(new_row)
    assert values.tolist() == [[*X.iloc[0, :4], 0, 0, 0]]


def test_rejection_names_the_raw_columns_that_make_a_feature_redundant(insurance, tmp_path):
    (path := tmp_path / "feature_copy.py").write_text(
        create_feature_source('list("abcd"), lambda table: table.round()')
    )
    text = " ".join(insurance.ballet("validate", path).text.split())
    assert "redundant with the raw columns" in text and "no feature uses yet" not in text, text


def test_feature_is_merged_beside_the_baseline_and_improves_the_metrics(insurance):
    insurance.propose("total", {NAME: create_feature_source('list("abcd"), lambda table: table.sum(axis=1)')})
    document = insurance.ballet("merge", "total", "--json").json
    assert (document["merged"], document["pruned"]) == (True, [])
    score = document["assessment"]["score"]
    assert (score["scorer"], score["difference"] > 0) == ("neg_mean_poisson_deviance", True)
    assert f"{score['after']:.5g}".lstrip("-") in format_verdict_markdown(
        Verdict.model_validate(document)
    ).replace("\\", "")
    metrics = insurance.ballet("metrics", "--no-record", "--json").json
    boosted = metrics["scores"][1]
    assert metrics["scorer"] == "neg_mean_poisson_deviance"
    assert boosted["features"]["mean"] > boosted["baseline"]["mean"]
    assert metrics["compactness"]["width"] == metrics["compactness"]["baseline_width"] + 1


def test_quickstart_excludes_row_numbers_of_a_sorted_table_from_the_baseline(tmp_path):
    table = create_policies().sort_values("claims").assign(number=np.arange(700))
    assert Project(create_project(tmp_path, table, "claims", "--baseline", "raw").root).config.exclude == [
        "number"
    ]


@pytest.mark.parametrize(
    ("column", "value", "flags", "expected"),
    [
        ("years", -1, ["--weight", "years"], "'years' is negative in 1 row (first in labeled row 3)"),
        ("years", np.nan, ["--weight", "years"], "'years' is missing in 1 row"),
        ("years", 0, ["--weight", "years", "--exposure"], "'years' is 0 although the target is not"),
        ("claims", -2, ["--loss", "tweedie"], "the tweedie loss requires non-negative values"),
        ("claims", 0, ["--loss", "gamma"], "use the tweedie loss"),
        ("claims", 1, ["--weight", "region"], "The weight column 'region'"),
        ("claims", 1, ["--model", "lightgbn"], "cannot import 'lightgbn'"),
        ("claims", 1, ["--quantile", "0.9"], "`quantile` requires `loss: quantile`"),
    ],
)
def test_invalid_weights_and_targets_are_named(tmp_path, column, value, flags, expected):
    table = create_policies(60).assign(claims=np.arange(1, 61))
    table.loc[2, column] = value
    table.to_csv(tmp_path / "table.csv", index=False)
    result = run_ballet(
        "quickstart", tmp_path / "p", "--data", tmp_path / "table.csv", "--target", "claims", *flags
    )
    assert (result.status, expected in " ".join(result.text.split())) == (2, True), result.text
    assert not (tmp_path / "p").exists()


def test_loss_is_read_from_the_parameters_of_a_boosting_library():
    settings = "{version: 1, package: p, target: y, problem: regression, data: t.csv, %s}"
    model = parse_config(
        settings
        % "model: {estimator: xgboost, params: {objective: 'reg:quantileerror', quantile_alpha: 0.2}}"
    ).model
    assert (model.loss, model.quantile) == ("quantile", 0.2)
    with pytest.raises(BalletError, match="supports neither `weight`"):
        parse_config(settings % "weight: w, selection: {estimator: heldout}")
