import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from ballet.analysis.models import FoldEvaluator
from ballet.config.selection import ModelConfig
from ballet.data.arrays import Task
from ballet.data.splitting import create_random_folds
from ballet.project import Project
from tests.conftest import create_feature_source, create_project

TARGET_MEAN_ENCODER_SOURCE = """
class TargetMeanEncoder(BaseTransformer):
    def fit(self, X, y=None):
        self.means_ = y.iloc[:, 0].groupby(X).mean()
        return self

    def transform(self, X):
        return X.map(self.means_).fillna(self.means_.mean())
"""


def get_mean_scores(result, feature_set="features"):
    return {score["model"]: score[feature_set]["mean"] for score in result.json["scores"]}


def test_feature_and_baseline_scores_are_recorded_without_changing_the_default_branch(populated_checkout):
    head, (_, status, files) = populated_checkout.git("rev-parse", "main"), populated_checkout.get_state()
    result = populated_checkout.ballet("metrics", "--json")
    # In thousands, `price` has a noise variance of 625 and a total variance of about 5,700, so R² is at most 0.89.
    for feature_set in ("features", "baseline"):
        assert get_mean_scores(result, feature_set) == pytest.approx(
            {"linear": 0.88, "boosted": 0.85}, abs=0.04
        )
    assert result.json["compactness"] == {
        "features": 4,
        "width": 7,
        "baseline_width": 10,
        "inputs": 3,
        "columns": 6,
    }
    assert result.json["recorded"] == head == populated_checkout.git("rev-parse", "main")
    assert populated_checkout.get_state()[1:] == (status, files)
    (record,) = populated_checkout.ballet("metrics", "--history", "--json").json["history"]
    assert (record["commit"], record["scores"]) == (head, result.json["scores"])


def test_features_are_fitted_inside_the_configured_folds(tmp_path):
    """Each shop has a random intercept, which a model can learn only from training rows of the same shop."""
    rng = np.random.default_rng(0)
    shop = np.repeat(np.arange(40), 5)
    table = pd.DataFrame({"shop": shop, "sales": rng.normal(size=40)[shop] + rng.normal(0, 0.1, 200)})
    project = create_project(tmp_path, table, "sales", "--split", "random")
    project.configure(model={"estimator": "sklearn.linear_model.LinearRegression"})
    source = create_feature_source(
        '"shop", TargetMeanEncoder()', TARGET_MEAN_ENCODER_SOURCE + "print('not JSON')"
    )
    project.write("user_a/feature_shop.py", source)
    random_split_result = project.ballet("metrics", "--json")
    assert random_split_result.json["recorded"] is None and "uncommitted" in random_split_result.text
    project.configure(split={"by": "group", "column": "shop"})
    group_split_result = project.ballet("metrics", "--json", "--no-record")
    assert (
        get_mean_scores(random_split_result)["LinearRegression"] > 0.8
        and get_mean_scores(group_split_result)["LinearRegression"] < 0.05
    )
    assert (
        list(get_mean_scores(group_split_result)) == ["LinearRegression"]
        and project.git("branch", "--list", "ballet/*") == ""
    )


def test_error_names_the_failing_contribution(checkout):
    checkout.write("user_a/feature_size_with_missing.py", create_feature_source('"size_with_missing", None'))
    result = checkout.ballet("metrics")
    assert (
        result.status == 2 and "user_a/feature_size_with_missing.py" in result.text and "NaN" in result.text
    )


@pytest.mark.skipif(sys.platform != "linux", reason="The sandbox is tested on Linux.")
def test_fit_on_a_fold_is_sandboxed(checkout, tmp_path):
    """The step writes only when it is fitted on a subset of the rows, as it is in a fold."""
    log_path, row_count = tmp_path / "fit.log", len(Project(checkout.root).load_data()[0])
    source = f"""
class LoggedFit(BaseTransformer):
    def fit(self, X):
        if len(X) < {row_count}:
            open({str(log_path)!r}, "w").close()
        return self

    def transform(self, X):
        return X
"""
    checkout.write("user_a/feature_size.py", create_feature_source('"size", LoggedFit()', source))
    result = checkout.ballet("metrics")
    assert result.status == 2 and "user_a/feature_size.py" in result.text and not log_path.exists()
    assert not checkout.ballet("features", "--json").json["broken"]
    assert checkout.ballet("metrics", "--no-sandbox").status == 0 and log_path.exists()


def test_both_models_score_well_on_a_high_cardinality_feature():
    rng = np.random.default_rng(0)
    category_codes = rng.integers(0, 600, 6000)
    target = rng.normal(size=600)[category_codes] + rng.normal(0, 0.3, 6000)
    one_hot_matrix = sparse.csr_array((np.ones(6000), (np.arange(6000), category_codes)))
    task = Task(target, "regression", create_random_folds(6000))
    train, test = task.folds.get_splits()[0]
    scores = FoldEvaluator(task, ModelConfig()).score_fold(
        [one_hot_matrix[train]], [one_hot_matrix[test]], train, test
    )
    assert min(scores.values()) > 0.8
