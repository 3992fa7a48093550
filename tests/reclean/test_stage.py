import numpy as np

from tests.conftest import create_feature_source, create_houses, create_project

STAGE = "from ballet import Stage\nfrom ballet.reclean import ReClean\n\nstage = Stage(ReClean())\n"


def test_reclean_stage_is_merged_and_repairs_unseen_rows(tmp_path):
    table = create_houses()[["size", "size_with_missing", "age", "price"]]
    table.loc[np.random.default_rng(1).random(len(table)) < 0.15, "size"] *= 100
    project = create_project(tmp_path, table, "price")
    project.accept({"user_a/feature_size.py": create_feature_source('["size", "age"], None')})
    project.propose("repair", {"user_b/stage_repair.py": STAGE})

    result = project.ballet("merge", "repair", "--json")
    assert result.status == 0, result.text
    assert (project.contrib / "user_b/stage_repair.py").exists()

    (tmp_path / "new.csv").write_text("size,size_with_missing,age\n12000,121.5,30\n")
    assert project.ballet("engineer-features", tmp_path / "new.csv", tmp_path / "out.csv").status == 0
    assert np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1).tolist() == [120, 30]
