"""A project with earlier outcomes and a short side table, from validation to serving."""

import numpy as np
import pandas as pd
import yaml

from tests.conftest import create_feature_source, create_project

IMPORTS = "from ballet.eng import Aggregate, PastOutcomes"


def test_outcomes_are_validated_and_served(tmp_path):
    rng = np.random.default_rng(0)
    sales = pd.DataFrame({"shop": np.tile(list("abcdefgh"), 80), "day": np.arange(80).repeat(8)})
    sales["y"] = (
        rng.normal(size=(80, 8)).cumsum(axis=0) + 3 * rng.normal(size=(80, 8)) + 2 * np.arange(8)
    ).ravel()
    sales.to_csv(tmp_path / "sales.csv", index=False)
    sales[:80].drop(columns="y").to_csv(tmp_path / "visits.csv", index=False)
    flags = "--time=day", f"--table=visits={tmp_path / 'visits.csv'}"
    checkout = create_project(tmp_path, sales[sales["day"] < 60], "y", *flags)
    data = yaml.safe_load((checkout.root / "ballet.yml").read_text())["data"]
    checkout.configure(data=data | {"label_delay": 2})

    def validate_steps(steps):
        source = create_feature_source(f'["shop", "day"], [{steps}, NullFiller()]', IMPORTS)
        return checkout.ballet("validate", checkout.write("user_a/feature_x.py", source), "--json").json

    assert all(
        check["passed"]
        for check in validate_steps('Aggregate("visits", time="day", window=3)')["checks"][:-1]
    )
    for steps in (
        "PastOutcomes(delay=1)",
        'lambda rows: rows.assign(day=-rows["day"]), PastOutcomes(delay=2)',
    ):
        verdict = validate_steps(steps)
        assert "not yet known" in "".join(verdict["review_reasons"]), verdict
    verdict = validate_steps("PastOutcomes(delay=2, window=8)")
    assert (verdict["assessment"]["accepted"], verdict["review_reasons"]) == (True, [])
    arguments = "engineer-features", tmp_path / "sales.csv", tmp_path / "features.csv"
    result = checkout.ballet(*arguments)
    assert (result.status, "--table outcomes=FILE" in result.text) == (2, True), result.text
    result = checkout.ballet(*arguments, "--table", f"outcomes={tmp_path / 'sales.csv'}")
    assert result.status == 0, result.text
    expected = sales["y"][sales["day"].between(69, 76) & (sales["shop"] == "h")].mean()
    assert np.isclose(pd.read_csv(tmp_path / "features.csv").iloc[-1, 0], expected)
