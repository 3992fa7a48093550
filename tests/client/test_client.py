import shutil

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from ballet import Feature, Stage
from ballet.client import Client
from ballet.client.capture import CaptureError
from ballet.eng import BaseTransformer
from ballet.errors import BalletError
from tests.analysis.conftest import MARKUP
from tests.conftest import Checkout, create_feature_source, create_houses
from tests.github_app.conftest import description, github  # noqa: F401
from tests.github_app.fake_github.fake_runner import read_features


@pytest.fixture(scope="module")
def b(pristine, tmp_path_factory):
    """A client shared by the module, so that its workers start once. Its project has the feature `size`."""
    project = Checkout(shutil.copytree(pristine.root, tmp_path_factory.mktemp("client") / "project"))
    project.accept({"user_ada/feature_size.py": create_feature_source('"size", None')})
    client = Client(project.root / "data")
    yield client
    client.close()


def test_api_and_acceptance_checks_return_separate_results_and_print_the_cause(b, capsys):
    X, y = b.load_data()
    noise_feature = Feature("noise", None)
    assert b.validate_feature_api(noise_feature, X, y) is True
    assert b.validate_feature_acceptance(noise_feature, X, y["price"], subsample=True) is False
    assert b.validate_feature_acceptance(Feature("age", None)) is True
    assert b.validate_feature_api(Feature("size_with_missing", None)) is False
    assert "NaN" in capsys.readouterr().out


def test_metrics_gains_and_failures_use_the_command_line_format(b):
    metrics, feature_table = b.metrics(), b.discover()
    assert "Raw columns" in repr(metrics) and f"{metrics.best_score.features.mean:.3f}" in repr(metrics)
    assert (
        f"{feature_table.loc[0, 'alone']:.0%}" in repr(feature_table)
        and " 0% " in repr(feature_table).partition("would_add")[2]
    )
    failure_text = repr(b.validate(Feature("age", lambda age: age.nothing)))
    assert failure_text.index("Where:") < failure_text.index("Next:")


def test_validate_uses_the_passed_table_and_target(b):
    X, _ = b.load_data()
    assert b.validate(Feature("noise", None), X, X["noise"] + X["age"] / 30).accepted
    with pytest.raises(BalletError, match="one column of 400 rows"):
        b.validate(Feature("noise", None), X, X["age"][:10])


def test_user_text_is_escaped_in_the_verdict_html(b):
    def raise_markup_error(column):
        print(MARKUP)
        raise ValueError(MARKUP)

    result = b.validate(Feature("age", raise_markup_error, name=MARKUP))
    html = result._repr_html_()
    assert not result and "raise ValueError(MARKUP)" in html
    assert "<img" not in html and "</script" not in html and "mathjax_ignore" in html


def test_function_without_source_is_validated_but_prefitted_model_is_rejected(b):
    sourceless_result = b.validate(Feature("age", eval("lambda age: age / 2")))
    assert sourceless_result.accepted and "cannot be submitted" in sourceless_result.notes[0]
    X, y = b.load_data()
    model = LinearRegression().fit(X[["age"]], y)
    prefitted_result = b.validate(Feature(["age"], lambda table: model.predict(table)))
    assert prefitted_result.failed_check == "api" and "`model`" in prefitted_result.failure.cause


def test_validate_evaluates_a_stage(b):
    result = b.validate(Stage(lambda table: table.clip(upper=1e6), input=["size"]))
    assert result.failed_check == "acceptance"


def test_engineer_features_transforms_training_and_new_rows(b, tmp_path):
    training_result = b.api.engineer_features()
    assert [feature.author for feature in b.api.features] == ["ada"]
    np.testing.assert_array_equal(training_result.X[:, 0], create_houses()["size"])
    np.testing.assert_array_equal(training_result.y, create_houses()["price"])
    create_houses(3, seed=1).to_csv(tmp_path / b.project.config.data.path.rpartition("/")[2], index=False)
    new_result = b.api.engineer_features(*b.api.load_data(input_dir=tmp_path))
    np.testing.assert_array_equal(new_result.X[:, 0], create_houses(3, seed=1)["size"])


def test_training_table_without_excluded_columns_gets_out_of_fold_values(checkout):
    checkout.configure(exclude=["noise"])
    source = create_feature_source('"id", TargetEncoder()', "from ballet.eng.external import TargetEncoder")
    checkout.accept({"user_ada/feature_id.py": source})
    api = Client(checkout.root).api
    input_table = api.load_data()[0].drop(columns="noise")
    np.testing.assert_array_equal(api.engineer_features(input_table).X, api.engineer_features().X)


def test_subset_of_the_rows_keeps_the_weights_that_load_data_omits(checkout):
    checkout.configure(weight="age")
    b = Client(checkout.root)
    X, y = b.load_data()
    result = b.validate(Feature("size", None), X.tail(300), y.tail(300))
    assert "age" not in X and result.accepted and result.assessment.rows == 300


class ConstantShifter(BaseTransformer):
    shift = 0

    def transform(self, X):
        return X + self.shift


def test_module_with_different_values_is_not_submitted(b, monkeypatch):
    monkeypatch.setattr(ConstantShifter, "shift", 5)
    initial_state = Checkout(b.project.root).get_state()
    with pytest.raises(CaptureError, match="other values than the live object"):
        b.submit(Feature("age", ConstantShifter()))
    assert Checkout(b.project.root).get_state() == initial_state


def test_nothing_is_submitted_after_rejection_or_name_collision(b):
    initial_state = Checkout(b.project.root).get_state()
    assert not b.submit(Feature("noise", None))
    with pytest.raises(BalletError, match="already has user_ada/feature_size.py"):
        b.submit(Feature("age", None, name="Size"), user="Ada")
    assert Checkout(b.project.root).get_state() == initial_state


def test_submit_opens_a_pull_request_from_the_users_fork(b, github, monkeypatch):  # noqa: F811
    project = Checkout(b.project.root)
    environment = {"GITHUB_TOKEN": github.create_token("maintainer")}
    assert project.ballet("connect", "maintainer/homes", "--public", env=environment).status == 0
    monkeypatch.setenv("GITHUB_TOKEN", github.create_token("Bo-B", scopes="repo"))
    try:
        submission = b.submit(Feature("age", np.sqrt, name="Root of âge"))
    finally:
        project.git("remote", "remove", "origin")
    repo = github.repos["maintainer/homes"]
    (pull,) = repo.pulls
    assert submission.url.endswith(f"/{pull.number}")
    assert read_features(repo, pull.head)["user_bo_b/feature_root_of_age.py"] == submission.source
