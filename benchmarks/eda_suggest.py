"""Merge the output of `ballet suggest` into an empty Ames project, and score models on held-out rows."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ballet import Project
from ballet.autoeda import AutoEDA
from ballet.tables import read_table

TARGET = "SalePrice"


def run_ballet(working_directory: Path, *arguments: object) -> str:
    command = [sys.executable, "-m", "ballet", *map(str, arguments)]
    process = subprocess.run(command, cwd=working_directory, capture_output=True, text=True)
    if process.returncode:
        raise SystemExit(process.stderr)
    return process.stdout


def report_scores(label: str, transformer: TransformerMixin, train: pd.DataFrame, test: pd.DataFrame) -> None:
    X_train = transformer.fit_transform(train.drop(columns=TARGET), train[TARGET])
    X_test = transformer.transform(test.drop(columns=TARGET))
    ridge = make_pipeline(StandardScaler(), RidgeCV(alphas=np.logspace(-2, 4, 13)))
    boosting_score, ridge_score = (
        model.fit(X_train, train[TARGET]).score(X_test, test[TARGET])
        for model in (HistGradientBoostingRegressor(random_state=0), ridge)
    )
    print(
        f"{label}: {X_train.shape[1]} columns, boosting R² {boosting_score:.3f}, ridge R² {ridge_score:.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    table = read_table(parser.parse_args().shared / "data" / "ames" / "AmesHousing.tsv")
    is_held_out = np.arange(len(table)) % 5 == 4
    train, test = table[~is_held_out], table[is_held_out]
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        project_root, output_directory = directory / "project", directory / "suggestions"
        train.to_csv(directory / "ames.csv", index=False)
        run_ballet(
            directory, "quickstart", project_root, "--data=ames.csv", f"--target={TARGET}", "--package=ames"
        )
        start = time.perf_counter()
        suggested = json.loads(
            run_ballet(project_root, "suggest", "--user=eda", "--output", output_directory, "--json")
        )
        elapsed_seconds = time.perf_counter() - start
        print(
            f"Wrote {len(suggested['written'])} of {suggested['tried']} candidates in {elapsed_seconds:.0f} s"
        )
        simulated = json.loads(run_ballet(project_root, "simulate", output_directory, "--apply", "--json"))
        print(f"Merged {len(simulated['kept'])}; rejected {len(simulated['rejected'])}")
        report_scores("ballet suggest (target: boosting 0.88)", Project(project_root).pipeline(), train, test)
    report_scores("AutoEDA() alone", AutoEDA(), train, test)


if __name__ == "__main__":
    main()
