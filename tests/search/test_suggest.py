from pathlib import Path

import numpy as np
import pandas as pd

from tests.conftest import create_feature_source, create_project


def test_suggest_writes_only_new_features_and_does_not_modify_the_project(checkout, tmp_path):
    checkout.accept({"user_a/feature_size.py": create_feature_source('"size", None')})
    original_state, output_directory = checkout.get_state(), tmp_path / "suggestions"
    document = checkout.ballet("suggest", "--user", "Ada-L", "--output", output_directory, "--json").json
    paths = [Path(path) for path in document["written"]]
    assert {path.parent for path in paths} == {output_directory / "user_ada_l"}
    assert document["gain"]["fraction"] > 2 * document["gain"]["standard_error"] > 0
    assert checkout.get_state() == original_state
    assert len(checkout.ballet("simulate", output_directory, "--json").json["kept"]) == len(paths)


def test_suggest_writes_nothing_for_noise_and_after_the_timeout(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=["a", "b", "y"])
    checkout = create_project(tmp_path, table, "y", "--baseline", "raw")
    arguments = ("suggest", "--user", "ada", "--output", tmp_path / "suggestions")
    assert "Nothing was written" in checkout.ballet(*arguments).text
    document = checkout.ballet(*arguments, "--timeout", "0.001", "--json").json
    assert document == {"written": [], "tried": 0, "gain": None, "timed_out": True}
    assert not (tmp_path / "suggestions").exists()
