"""The `ballet demo` command."""

import pandas as pd


def test_the_demo_shows_every_outcome_and_ends_with_a_matrix_and_a_score(ballet, tmp_path):
    result = ballet("demo", tmp_path / "demo", "--json")
    assert result.status == 0, result.stderr
    summary = result.json
    assert set(summary["rejected"].values()) == {"structure", "api", "acceptance"}
    assert summary["rejected"]["user_newcomer/feature_hashed_id.py"] == "acceptance"
    assert "user_builder/feature_year_built_categories.py" in summary["pruned"]
    assert ", replacing user_" in result.stderr
    assert sorted(set(summary["accepted"]) - set(summary["pruned"])) == summary["kept"]
    matrix = pd.read_csv(summary["matrix"])
    assert len(matrix) == 2930 and matrix.notna().all(axis=None)
    assert summary["score"] > 0.88
