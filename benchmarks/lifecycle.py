"""Times --help, validate and simulate against the original Ballet on the Ames table, and times the demo."""

import argparse
import csv
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks.peers import get_original_ballet_python
from benchmarks.processes import BALLET, commit_contributions, measure_process, write_files

TARGET = "SalePrice"
ACCEPTED_COUNT = 20
CANDIDATE_COLUMN = "Gr Liv Area"
HEADER = """import numpy as np
from ballet import Feature
from ballet.eng import NullFiller
from ballet.eng.external import OneHotEncoder, SimpleImputer, StandardScaler
"""
NUMERIC_STEPS = (
    "[NullFiller(), lambda table: table.sum(axis=1)]",
    "[SimpleImputer(strategy='median'), lambda values: np.log1p(np.abs(values))]",
    "[SimpleImputer(), StandardScaler()]",
)
ORIGINAL_LOADER = """import pandas as pd
def load_data(split="train", input_dir=None):
    table = pd.read_csv({path!r})
    return table.drop(columns={target!r}), table[[{target!r}]]
"""
# The original's accepter and pruner alone, with no API check, through their documented constructors.
ORIGINAL_SELECTION = """import runpy, sys, time, pandas as pd
from ballet.validation.feature_acceptance.validator import GFSSFAccepter
from ballet.validation.feature_pruning.validator import GFSSFPruner
table = pd.read_csv(sys.argv[1])
X, y_df = table.drop(columns=sys.argv[2]), table[[sys.argv[2]]]
y, kept = y_df.to_numpy(), []
features = [runpy.run_path(file)["feature"] for file in sys.argv[3:]]
start = time.perf_counter()
for feature, file in zip(features, sys.argv[3:]):
    feature.source = file
    if GFSSFAccepter(X, y_df, X, y, kept, feature).judge():
        pruned = GFSSFPruner(X, y_df, X, y, kept, feature).prune()
        kept = [other for other in kept if other not in pruned] + [feature]
print(time.perf_counter() - start)
"""


def create_feature_source(table: pd.DataFrame, inputs: list[str], index: int) -> str:
    text_columns = [column for column in inputs if table[column].dtype.kind == "O"]
    steps = "[NullFiller(replacement='none'), OneHotEncoder()]" if text_columns else NUMERIC_STEPS[index % 3]
    return f"{HEADER}feature = Feature({text_columns or inputs!r}, {steps})\n"


def print_comparison(
    title: str, ballet_seconds: list[float], original_seconds: list[float], target: float
) -> None:
    ballet_median, original_median = statistics.median(ballet_seconds), statistics.median(original_seconds)
    print(
        f"{title:<18} ours {ballet_median:6.2f} s   original {original_median:6.2f} s   "
        f"{original_median / ballet_median:5.1f}x   (target {target:g}x)"
    )


def measure_saves(project: Path, file: Path, count: int) -> list[float]:
    """Return the seconds from each of `count` saves of `file` to its verdict. Each save changes the source."""
    command, source, seconds = [BALLET, "validate", file, "--watch", "--json"], file.read_text(), []
    with (
        tempfile.TemporaryDirectory() as cache_directory,
        subprocess.Popen(
            command,
            cwd=project,
            env=os.environ | {"BALLET_CACHE_DIR": cache_directory},
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as process,
    ):
        assert process.stdout
        process.stdout.readline()
        for index in range(count):
            time.sleep(0.5)
            start = time.perf_counter()
            # A different scale, so that neither the values nor the assessment can come from a cache.
            file.write_text(source.replace("])\n", f", lambda values: values * {index + 2}])\n"))
            assert json.loads(process.stdout.readline())["assessment"]
            seconds.append(time.perf_counter() - start)
        process.terminate()
    file.write_text(source)
    return seconds


def compare_validate(
    working_directory: Path, data: Path, table: pd.DataFrame, original: Path, repeats: int
) -> None:
    """Time a useful and a duplicate candidate, since the original stops at the first replaceable
    feature.
    """
    columns = [column for column in table.columns[2:] if column not in (CANDIDATE_COLUMN, TARGET)][::3][
        :ACCEPTED_COUNT
    ]
    accepted = {
        f"user_a/feature_{index}.py": create_feature_source(table, [column], index)
        for index, column in enumerate(columns)
    }
    measure_process(BALLET, "quickstart", "ours", "--data", data, "--target", TARGET, cwd=working_directory)
    measure_process(original, "quickstart", cwd=working_directory, stdin="\n" * 6 + "2\n" + "\n" * 6)
    ballet_project, original_project = working_directory / "ours", working_directory / "ballet-predict-x"
    (original_project / "src/predict_x/load_data.py").write_text(
        ORIGINAL_LOADER.format(path=str(data), target=TARGET)
    )
    for root in (ballet_project, original_project):
        commit_contributions(root, accepted)
    for label, column in (("useful", CANDIDATE_COLUMN), ("repeated", columns[4])):
        candidate = {f"user_b/feature_{label}.py": create_feature_source(table, [column], 1)}
        commit_contributions(original_project, candidate, label)
        (file,) = commit_contributions(ballet_project, candidate, label)
        ballet_runs, original_runs = [], []
        for _ in range(repeats):
            ballet_runs.append(measure_process(BALLET, "validate", file, cwd=ballet_project, statuses=(0, 1)))
            original_runs.append(
                measure_process(original, "validate", "-A", cwd=original_project, statuses=(0, 1))
            )
        if "GFSSF" not in original_runs[0].output:
            raise SystemExit(f"The original did not reach its accepter:\n{original_runs[0].output[-2000:]}")
        print_comparison(
            f"validate, {label}",
            [run.seconds for run in ballet_runs],
            [run.seconds for run in original_runs],
            2,
        )
        watch_seconds = measure_saves(ballet_project, file, repeats)
        print_comparison(f"--watch, {label}", watch_seconds, [run.seconds for run in original_runs], 10)
        for root in (ballet_project, original_project):
            measure_process("git", "switch", "-", cwd=root)


def compare_simulate(
    working_directory: Path, data: Path, table: pd.DataFrame, shared_directory: Path, python: Path
) -> None:
    """Time generated features that have the input columns and the order of the thesis's proposals."""
    with (shared_directory / "data/ames/proposals.csv").open() as stream:
        rows = list(csv.DictReader(stream))[:300]
    sources = {
        f"user_a/feature_{index:03}.py": create_feature_source(table, row["inputs"].split("|"), index)
        for index, row in enumerate(rows)
    }
    files = write_files(working_directory / "proposals", sources)
    measure_process(BALLET, "quickstart", "empty", "--data", data, "--target", TARGET, cwd=working_directory)
    ballet_run = measure_process(
        BALLET, "simulate", working_directory / "proposals", cwd=working_directory / "empty"
    )
    original_run = measure_process(
        python, "-W", "ignore", "-c", ORIGINAL_SELECTION, data, TARGET, *files, cwd=working_directory
    )
    print_comparison("simulate", [ballet_run.seconds], [float(original_run.output.splitlines()[-1])], 2)
    print(f"           {ballet_run.output.splitlines()[-1]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, required=True)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only", nargs="+", default=["help", "validate", "simulate", "demo"])
    options = parser.parse_args()
    python = get_original_ballet_python()
    original = python.with_name("ballet")
    table = pd.read_csv(options.shared / "data/ames/AmesHousing.tsv", sep="\t")
    with tempfile.TemporaryDirectory() as temporary_path:
        working_directory = Path(temporary_path)
        table.to_csv(data := working_directory / "ames.csv", index=False)
        if "help" in options.only:
            pairs = [
                [measure_process(cli, "--help", cwd=working_directory).seconds for cli in (BALLET, original)]
                for _ in range(options.repeats)
            ]
            print_comparison(
                "--help",
                [ballet_seconds for ballet_seconds, _ in pairs],
                [original_seconds for _, original_seconds in pairs],
                15,
            )
        if "validate" in options.only:
            compare_validate(working_directory, data, table, original, options.repeats)
        if "simulate" in options.only:
            compare_simulate(working_directory, data, table, options.shared, python)
        if "demo" in options.only:
            demo_seconds = measure_process(BALLET, "demo", cwd=working_directory).seconds
            print(f"{'demo':<18} ours {demo_seconds:6.2f} s   (target: under 60 s)")


if __name__ == "__main__":
    main()
