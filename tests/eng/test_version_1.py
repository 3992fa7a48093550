"""A version 1 pipeline keeps its values where the steps have since changed."""

import json

import numpy as np
import pytest

from ballet.pipeline import FeaturePipeline
from tests.eng.version_1.generate import DIRECTORY, compute_outputs


@pytest.mark.parametrize("is_saved_again", [False, True])
def test_values_are_unchanged_also_with_newer_tables(is_saved_again, tmp_path):
    pipeline = FeaturePipeline.load(DIRECTORY / "saved.bin")
    if is_saved_again:
        pipeline.save(tmp_path / "saved.bin")
        pipeline = FeaturePipeline.load(tmp_path / "saved.bin")
    actual, expected = compute_outputs(pipeline), json.loads((DIRECTORY / "expected.json").read_text())
    assert actual["names"] == expected["names"]
    for key in ("values", "values_with_tables"):
        np.testing.assert_allclose(actual[key], expected[key], rtol=1e-9, atol=1e-12)
