import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from ballet.reclean import ReClean
from tests.reclean.tables import FAST_TOOLS, make_dirty_people

ONE_DIMENSIONAL_INPUT = "A 1-D input is one column, because a feature with a single input passes it so."
EXPECTED_FAILURES = {"check_fit1d": ONE_DIMENSIONAL_INPUT, "check_fit2d_predict1d": ONE_DIMENSIONAL_INPUT}


@estimator_checks.parametrize_with_checks(
    [ReClean(tools=FAST_TOOLS)], expected_failed_checks=lambda _: EXPECTED_FAILURES, xfail_strict=True
)
def test_estimator_check_passes(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
    ],
)
def test_feature_name_check_passes(check):
    check("ReClean", ReClean(tools=FAST_TOOLS))


# This replaces `check_set_output_transform_pandas`, which requires the default output to be an array.
def test_pipeline_supports_set_output_and_feature_names():
    table = make_dirty_people()[0][["height", "weight"]].set_axis(range(100, 400))
    pipeline = make_pipeline(ReClean(tools=FAST_TOOLS, blanks="fill"), StandardScaler()).set_output(
        transform="pandas"
    )
    result = pipeline.fit_transform(table)
    assert pipeline.get_feature_names_out().tolist() == list(result.columns) == ["height", "weight"]
    assert result.index.equals(table.index) and np.isfinite(result).all(axis=None)
    assert list(pipeline.fit_transform(table.to_numpy()).columns) == ["x0", "x1"]
    with pytest.warns(UserWarning, match="fitted without feature names"):
        np.testing.assert_array_equal(pipeline.transform(table), result)
