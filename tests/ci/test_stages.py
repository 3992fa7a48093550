"""Acceptance, pruning and merging of stages."""

import numpy as np
import pytest

from ballet.ci.submission import Submission
from ballet.ci.validation import Validator
from ballet.project import Project
from tests.conftest import create_feature_source, create_houses, create_project

NAME = "user_a/stage_units.py"
FEATURES = {"user_b/feature_size.py": create_feature_source('"size", None')}


def create_stage_source(expression):
    return f"import numpy as np\nfrom ballet import Stage\nstage = Stage(lambda table: {expression})\n"


@pytest.fixture(scope="module")
def dirty_checkout(tmp_path_factory, isolated_environment):
    """Half of the sizes are the placeholder -1; `true_size` contains the correct values."""
    table = create_houses(600).rename(columns={"size_with_missing": "true_size"})
    table["true_size"] = table["size"]
    table.loc[np.random.default_rng(1).random(len(table)) < 0.5, "size"] = -1
    return create_project(tmp_path_factory.mktemp("dirty"), table, "price")


REPAIR_STAGE = create_stage_source(
    "table.assign(size=table['size'].where(table['size'] > 0, table['true_size']))"
)


@pytest.fixture(scope="module")
def validator(dirty_checkout):
    with Validator(Project(dirty_checkout.root), cache=False) as validator:
        yield validator


def test_stage_is_accepted_when_it_increases_the_features_information(validator):
    assert validator.validate(Submission(NAME, REPAIR_STAGE, FEATURES)).accepted
    assert (
        validator.validate(Submission(NAME, create_stage_source("table"), FEATURES)).failed_check
        == "acceptance"
    )


def test_stage_is_evaluated_on_the_raw_columns_when_there_are_no_features(validator):
    assert validator.validate(Submission(NAME, create_stage_source("table"), {})).failed_check == "acceptance"
    destructive_stage = create_stage_source("table.assign(age=0)")
    assert validator.validate(Submission(NAME, destructive_stage, {})).failed_check == "acceptance"
    scaling_stage = create_stage_source(
        "table.assign(age=table['age'] * (table['id'] % 2 * 2 - 1) * (table['id'] % 3 + 1))"
    )
    inverse_stage = create_stage_source("table.assign(age=table['age'].abs() / (table['id'] % 3 + 1))")
    assert validator.validate(Submission(NAME, inverse_stage, {"user_b/stage_a.py": scaling_stage})).accepted


def test_a_stage_that_breaks_a_feature_or_drops_rows_is_rejected(validator):
    verdict = validator.validate(Submission(NAME, create_stage_source("table.assign(size=np.nan)"), FEATURES))
    assert verdict.failed_check == "api"
    assert "user_b/feature_size.py" in verdict.failure.cause
    assert (
        validator.validate(
            Submission(NAME, create_stage_source("table[table['size'] > 0]"), FEATURES)
        ).failed_check
        == "api"
    )


def test_redundant_stage_is_pruned_unless_a_feature_depends_on_it(validator):
    assert validator.prune(FEATURES | {NAME: REPAIR_STAGE}).pruned == []
    independent_features = {"user_b/feature_age.py": create_feature_source('"age", None')}
    assert validator.prune(independent_features | {NAME: REPAIR_STAGE}).pruned == [NAME]
    dependent_features = {"user_b/feature_log.py": create_feature_source('"size", np.log')}
    assert validator.prune(dependent_features | {NAME: REPAIR_STAGE}).pruned == []


def test_a_merged_stage_runs_before_the_features_in_the_pipeline(dirty_checkout):
    dirty_checkout.accept(FEATURES)
    dirty_checkout.propose("repair", {NAME: REPAIR_STAGE})
    assert dirty_checkout.ballet("merge", "repair").status == 0
    project = Project(dirty_checkout.root)
    table, target = project.load_data()
    assert table["size"].min() < 0 < project.pipeline().fit(table, target).transform(table).min()
