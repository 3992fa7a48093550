"""The time that the sandbox adds to `ballet validate`, on the Ames table with an empty cache.

Each round runs the command with and without `--no-sandbox`, in alternating order. The result is the median of the
rounds' ratios, for a project with no accepted features and for one with a feature on each numeric column.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from os import environ
from pathlib import Path

import pandas as pd

import ballet

TABLE_PATH = Path(ballet.__file__).parent / "demo/ames.csv"
TARGET = "price"
SOURCE = (
    "from ballet import Feature\nfrom ballet.eng import NullFiller\nfeature = Feature({!r}, NullFiller())\n"
)


def measure_command(root: Path, *arguments: object) -> tuple[float, float]:
    """Return the wall seconds and the CPU seconds, including the workers', of `ballet` with `arguments`."""
    with tempfile.TemporaryDirectory() as cache_directory:
        initial_usage, start_time = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        result = subprocess.run(
            [sys.executable, "-m", "ballet", *map(str, arguments)],
            cwd=root,
            env=environ | {"BALLET_CACHE_DIR": cache_directory},
            capture_output=True,
            text=True,
        )
        wall_seconds, usage = time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN)
    if result.returncode not in (0, 1):
        raise SystemExit(result.stderr)
    return wall_seconds, usage.ru_utime + usage.ru_stime - initial_usage.ru_utime - initial_usage.ru_stime


def accept_features(root: Path, columns: list[str]) -> None:
    """Commit one feature for each of `columns` to the project at `root`."""
    (directory := root / "src/homes/features/contrib/user_a").mkdir()
    (directory / "__init__.py").touch()
    for index, column in enumerate(columns):
        (directory / f"feature_{index}.py").write_text(SOURCE.format(column))
    git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.org"]
    subprocess.run([*git, "add", "--all"], cwd=root, check=True)
    subprocess.run([*git, "commit", "--quiet", "--message", "Add features"], cwd=root, check=True)


def print_comparison(root: Path, candidate_path: Path, accepted_count: int, round_count: int) -> None:
    sandboxed_times, unsandboxed_times = [], []
    variants = [(sandboxed_times, []), (unsandboxed_times, ["--no-sandbox"])]
    for _ in range(round_count):
        variants.reverse()
        for times, flags in variants:
            times.append(measure_command(root, "validate", candidate_path, *flags))
    for index, clock in enumerate(("wall", "CPU")):
        ratios = [
            first[index] / second[index]
            for first, second in zip(sandboxed_times, unsandboxed_times, strict=True)
        ]
        lower, median, upper = (ratio - 1 for ratio in statistics.quantiles(ratios))
        baseline_seconds = statistics.median(times[index] for times in unsandboxed_times)
        print(
            f"{accepted_count:3} accepted features, {clock:4} time: {baseline_seconds:.2f} s without the sandbox, "
            f"{median:+.1%} with it (quartiles {lower:+.1%} and {upper:+.1%})",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    round_count = parser.parse_args().rounds
    candidate_column, *columns = pd.read_csv(TABLE_PATH).drop(columns=TARGET).select_dtypes("number").columns
    with tempfile.TemporaryDirectory() as directory:
        root, candidate_path = Path(directory, "homes"), Path(directory, "candidate.py")
        measure_command(root.parent, "quickstart", root, "--data", TABLE_PATH, "--target", TARGET)
        candidate_path.write_text(SOURCE.format(candidate_column))
        print_comparison(root, candidate_path, 0, round_count)
        accept_features(root, columns)
        print_comparison(root, candidate_path, len(columns), round_count)


if __name__ == "__main__":
    main()
