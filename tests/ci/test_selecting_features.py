"""A feature whose selected columns differ between folds, through the commands."""

import numpy as np
import pandas as pd

from tests.conftest import create_feature_source, create_project

SELECTOR_IMPORT = "from sklearn.feature_selection import SelectKBest, f_regression"


def test_selection_of_signal_is_merged_with_its_own_width_and_selection_of_noise_is_rejected(tmp_path):
    generator = np.random.default_rng(0)
    table = pd.DataFrame(generator.normal(size=(400, 200))).add_prefix("x")
    target = 0.5 * table.iloc[:, :4].sum(axis=1) + generator.normal(size=len(table))
    project = create_project(tmp_path, table.assign(y=target), "y")
    for name, columns in {"noise": table.columns[10:], "signal": table.columns[:40]}.items():
        source = create_feature_source(f"{list(columns)}, SelectKBest(f_regression, k=7)", SELECTOR_IMPORT)
        project.propose(name, {f"user_a/feature_{name}.py": source})
    assert project.ballet("merge", "noise", "--json").json["failed_check"] == "acceptance"
    assert project.ballet("merge", "signal", "--json").json["merged"]
    assert [feature["width"] for feature in project.ballet("features", "--json").json["features"]] == [7]
    assert project.ballet("metrics", "--json").json["compactness"]["width"] == 7
    assert project.ballet("site").status == 0
