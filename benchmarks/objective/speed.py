"""The time of `ballet validate` with `--baseline raw`, relative to a default project, with empty caches.

python -m benchmarks.objective.speed
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from ballet.demo import AMES_PATH
from benchmarks.objective.tables import Table


def iterate_cases():
    """Yield a title, a table with the column `target`, and the arguments of a candidate feature."""
    ames = pd.read_csv(AMES_PATH).rename(columns={"price": "target"})
    areas = [name for name in ames if "area" in name.lower() or name.lower().endswith("sf")]
    yield "Ames", ames, f"{areas}, lambda table: table.sum(axis=1)"
    for table, row_count, columns in (
        (Table("modeldata/hpc_data", "class", "classification"), 5_000, ["compounds", "input_fields"]),
        (Table("modeldata/hotel_rates", "avg_price_per_room"), 15_000, ["adults", "children"]),
        (Table("ggplot2/diamonds", "price"), 54_000, ["x", "y", "z"]),
    ):
        frame, target = table.read_rows(row_count)
        yield table.source, frame.assign(target=target), f"{columns}, lambda table: (table + 1).prod(axis=1)"


def measure_validation(directory, flags, arguments):
    """Return the CPU seconds and the wall seconds of validating the feature with `arguments` in a new project."""
    root, command = directory / f"project_{len(flags)}", [sys.executable, "-m", "ballet"]
    options = ["--data", directory / "table.csv", "--target", "target", "--split", "random", *flags]
    subprocess.run([*command, "quickstart", root, *options], check=True, capture_output=True)
    path = directory / "feature_candidate.py"
    path.write_text(f"from ballet import Feature\nfeature = Feature({arguments})\n")
    environment = os.environ | {"XDG_CACHE_HOME": str(directory / f"cache_{len(flags)}")}
    start_cpu, start_wall = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    result = subprocess.run(
        [*command, "validate", path], cwd=root, env=environment, capture_output=True, text=True
    )
    if "Held-out loss" not in result.stdout:
        raise RuntimeError(result.stdout + result.stderr)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start_cpu, time.perf_counter() - start_wall


def main():
    for title, table, arguments in iterate_cases():
        with tempfile.TemporaryDirectory() as directory:
            table.to_csv(Path(directory, "table.csv"), index=False)
            default, baseline = (
                measure_validation(Path(directory), flags, arguments) for flags in ([], ["--baseline", "raw"])
            )
        for unit, default_seconds, baseline_seconds in zip(("CPU", "wall"), default, baseline, strict=True):
            ratio = baseline_seconds / default_seconds
            print(
                f"{title:22} {unit:4} {default_seconds:5.1f} s, {baseline_seconds:5.1f} s: {ratio:.1f}x",
                flush=True,
            )


if __name__ == "__main__":
    main()
