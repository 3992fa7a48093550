"""Test loss and time with a history: `python -m benchmarks.history`.

The latest quarter of each task's rows is the test, or in aircraft-random a random quarter.
The loss is the squared error of the mean of three early-stopped
LightGBM models. The recipe adds each history column's last value and its means over the last 3, 7 and 28 rows to
the raw columns. Times are CPU seconds, child processes included.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

from ballet import Project
from benchmarks.history.tasks import TASKS, Task
from benchmarks.peers import get_peer_python, run_script

FEATURETOOLS_REQUIREMENTS = ["featuretools==1.31.0", "pandas<2.3", "numpy<2", "pyarrow<21", "setuptools<80"]
RECIPE_ROW_COUNTS = (1, 3, 7, 28)
PARAMETERS = {"learning_rate": 0.05, "feature_fraction": 0.7, "num_threads": 1, "verbose": -1}


def compute_loss(matrix: pd.DataFrame, target: np.ndarray, training_count: int) -> float:
    """Return the test loss. The first `training_count` rows are for training."""
    sixths, predictions = np.random.default_rng(0).permutation(training_count) % 6, []
    matrix = matrix.set_axis([f"x{index}" for index in range(matrix.shape[1])], axis=1)
    for seed in range(3):
        train, valid = (
            lightgbm.Dataset(matrix.iloc[rows], target[rows])
            for rows in map(np.flatnonzero, (sixths != seed, sixths == seed))
        )
        callbacks = [lightgbm.early_stopping(30, verbose=False)]
        model = lightgbm.train(PARAMETERS | {"seed": seed}, train, 1000, [valid], callbacks=callbacks)
        predictions.append(model.predict(matrix.iloc[training_count:]))
    return float(np.mean((np.mean(predictions, axis=0) - target[training_count:]) ** 2))


def encode_raw_columns(rows: pd.DataFrame) -> pd.DataFrame:
    dtypes = {"M": "int64", "O": "category"}
    return rows.drop(columns="y").apply(lambda column: column.astype(dtypes.get(column.dtype.kind, float)))


def compute_recipe(task: Task, rows: pd.DataFrame) -> pd.DataFrame:
    history = task.history.sort_values("time", kind="stable").reset_index(drop=True)
    means = {
        f"{name}_{count}": history.groupby(task.key)[name].rolling(count, min_periods=1).mean().droplevel(0)
        for name in history.columns.difference([task.key, "time"])
        for count in RECIPE_ROW_COUNTS
    }
    ordered = rows[[task.key, "time"]].sort_values("time")
    joined = pd.merge_asof(
        ordered, history.assign(**means), on="time", by=task.key, allow_exact_matches=False
    )
    return joined[list(means)].set_axis(ordered.index).sort_index()


def run_featuretools(task: Task, rows: pd.DataFrame, directory: Path) -> tuple[pd.DataFrame, float]:
    rows.to_parquet(directory / "rows.parquet")
    task.history.to_parquet(directory / "history.parquet", index=False)
    python = get_peer_python("featuretools", FEATURETOOLS_REQUIREMENTS)
    seconds = run_script(python, Path(__file__).with_name("featuretools_peer.py"), directory, task.key)
    return pd.read_parquet(directory / "features.parquet"), seconds


def run_suggest(task: Task, directory: Path, has_side_table: bool) -> tuple[pd.DataFrame, float]:
    """Return the project's matrix and the time of `suggest`. Without a side table, test outcomes arrive later."""
    (train, test), root = task.split_rows(), directory / f"project_{int(has_side_table)}"
    train.to_csv(directory / "train.csv", index=False)
    task.history.to_csv(directory / "history.csv", index=False)
    flags = ["--data=train.csv", "--target=y", "--problem=regression", "--baseline=raw"]
    flags += ["--split=random", "--row-time=time"] if task.has_random_split else ["--time=time"]
    flags += ["--table=history=history.csv"] if has_side_table else []
    _run_ballet(directory, "quickstart", root.name, *flags)
    start = os.times()
    output_directory = next(root.glob("src/*/features/contrib"))
    _run_ballet(root, "suggest", "--user=search", f"--output={output_directory}")
    seconds = sum(os.times()[2:4]) - sum(start[2:4])
    project = Project(root)
    pipeline = project.pipeline()
    training_matrix = pipeline.fit_transform(*project.load_data())
    if (
        any("PastOutcomes" in feature.step_names for feature in pipeline.features_.values())
        and not has_side_table
    ):
        pipeline = pipeline.with_tables({"outcomes": test})
    return pd.DataFrame(np.vstack([training_matrix, pipeline.transform(test.drop(columns="y"))])), seconds


def _run_ballet(directory: Path, *arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "ballet", *arguments], cwd=directory, check=True, stdout=sys.stderr)


def measure_task(task: Task, methods: list[str], directory: Path) -> str:
    train, test = task.split_rows()
    rows = pd.concat([train, test], ignore_index=True)
    raw, target = encode_raw_columns(rows), rows["y"].to_numpy(float)
    recipe_loss = compute_loss(raw.join(compute_recipe(task, rows)), target, len(train))
    results = [f"raw {compute_loss(raw, target, len(train)) / recipe_loss:.3f}"]
    for method in methods:
        if method == "featuretools":
            matrix, seconds = run_featuretools(task, rows, directory)
            matrix = raw.join(matrix)
        else:
            matrix, seconds = run_suggest(task, directory, has_side_table=method == "side-table")
        results.append(
            f"{method} {compute_loss(matrix, target, len(train)) / recipe_loss:.3f} in {seconds:.1f} s"
        )
    return ", ".join(results)


def main() -> None:
    methods = ["side-table", "outcomes", "featuretools"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=TASKS, nargs="+", default=list(TASKS))
    parser.add_argument("--methods", choices=methods, nargs="+", default=methods)
    arguments = parser.parse_args()
    print("Test loss as a multiple of the recipe's")
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as directory:
            print(f"{name}: {measure_task(TASKS[name](), arguments.methods, Path(directory))}", flush=True)


if __name__ == "__main__":
    main()
