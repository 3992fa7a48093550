"""A deprecation warning is an error in every process of the test suite, but does not affect a user's verdict."""

import pytest

from tests.conftest import create_feature_source

DEPRECATED_STEP = """
import warnings
def square(size):
    warnings.warn("square is deprecated", FutureWarning)
    return size**2
"""


@pytest.mark.parametrize(("env", "status"), [({}, 1), ({"PYTHONWARNINGS": ""}, 0)])
def test_deprecation_in_a_worker_fails_only_under_the_tests_filters(checkout, tmp_path, env, status):
    path = checkout.write("user_a/feature_size.py", create_feature_source('"size", square', DEPRECATED_STEP))
    result = checkout.ballet("validate", path, env=env | {"BALLET_CACHE_DIR": str(tmp_path / "cache")})
    assert (result.status, "square is deprecated" in result.text) == (status, bool(status)), result.text
