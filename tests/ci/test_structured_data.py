"""End-to-end validation with group and time splits."""

import numpy as np
import pandas as pd

from ballet.ci.submission import Submission
from ballet.ci.validation import Validator
from ballet.project import Project
from tests.conftest import create_feature_source, create_project

NEXT_DAY_LOOKUP = """
class NextDayLookup(BaseTransformer):
    def fit(self, X, y=None):
        self.levels_by_day_ = dict(zip(X["day"] - 1, X["level"]))
        return self
    def transform(self, X):
        return X["day"].map(self.levels_by_day_).fillna(0)
"""


def validate_sources(checkout, *sources):
    with Validator(Project(checkout.root), cache=False) as validator:
        return [validator.validate(Submission("user_a/feature_x.py", source, {})) for source in sources]


def test_group_split_rejects_a_feature_that_encodes_only_the_group_id(tmp_path):
    rng = np.random.default_rng(0)
    patient, dose = np.repeat(np.arange(60), 10), rng.normal(size=600)
    table = pd.DataFrame({"patient": patient, "dose": dose, "y": 2 * rng.normal(size=60)[patient] + dose})
    group_id_source, dose_source = (
        create_feature_source('["patient"], OneHotEncoder()'),
        create_feature_source('"dose", None'),
    )
    group_verdicts = validate_sources(
        create_project(tmp_path / "group", table, "y", "--group", "patient"), group_id_source, dose_source
    )
    assert [verdict.failed_check for verdict in group_verdicts] == ["acceptance", None]
    random_project = create_project(tmp_path / "random", table, "y", "--split", "random")
    assert validate_sources(random_project, group_id_source)[0].accepted


def test_time_split_accepts_a_lag_and_rejects_future_values(tmp_path):
    rng = np.random.default_rng(0)
    level = rng.normal(size=602)
    y = level[:-2] + level[2:] + rng.normal(size=600)
    checkout = create_project(
        tmp_path, pd.DataFrame({"day": range(600), "level": level[1:-1], "y": y}), "y", "--time", "day"
    )
    lag_verdict, lead_verdict, lookup_verdict = validate_sources(
        checkout,
        create_feature_source('"level", lambda x: x.shift(1).fillna(0), uses_neighbours=True'),
        create_feature_source('"level", lambda x: x.shift(-1).fillna(0), uses_neighbours=True'),
        create_feature_source('["day", "level"], NextDayLookup()', NEXT_DAY_LOOKUP),
    )
    assert lag_verdict.accepted
    assert (lead_verdict.failed_check, lead_verdict.failure.name) == ("api", "independent of later rows")
    assert lookup_verdict.failed_check == "acceptance"
