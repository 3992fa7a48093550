"""Compares the latency of `b.validate` in a warm kernel with a cold `ballet validate` of the same feature, on Ames.

python -m benchmarks.notebook [--project DIR]
"""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from jupyter_client.manager import run_kernel

from benchmarks.processes import BALLET, measure_process

TARGET_RATIO = 0.1
IMPORTS = """
import numpy as np
from ballet import Feature
from ballet.eng import NullFiller
from ballet.eng.external import OneHotEncoder, SimpleImputer
"""
WARM_UP_CELL = 'feature = Feature("Pool.Area", None)'
# No feature is in the kernel or in the cache before it is timed.
FEATURES = {
    "a function": 'feature = Feature("Screen.Porch", np.log1p)',
    "a ratio, imputed": 'feature = Feature(["Lot.Frontage", "Lot.Area"], '
    '[lambda t: t["Lot.Frontage"] / t["Lot.Area"], SimpleImputer()])',
    "a sum": 'feature = Feature(["Full.Bath", "Half.Bath"], lambda t: t["Full.Bath"] + t["Half.Bath"] / 2)',
    "one-hot, 5 columns": 'feature = Feature(["Bsmt.Exposure"], [NullFiller("none"), OneHotEncoder()])',
    "one-hot, 16 columns": 'feature = Feature(["Exterior.1st"], OneHotEncoder())',
}


def time_command(*arguments: object, cwd: Path, cache_directory: Path) -> float:
    return measure_process(
        BALLET, *arguments, cwd=cwd, statuses=(0, 1), env={"BALLET_CACHE_DIR": str(cache_directory)}
    ).seconds


def time_notebook_cells(project: Path, cache_directory: Path) -> dict[str, float]:
    """Return the seconds from sending each cell to the kernel until its rendered verdict is received."""
    seconds = {}
    environment = os.environ | {"BALLET_CACHE_DIR": str(cache_directory)}
    with run_kernel(cwd=str(project), env=environment, stderr=subprocess.DEVNULL) as kernel:
        for label, cell in {"first": f"{IMPORTS}from ballet import b\n{WARM_UP_CELL}", **FEATURES}.items():
            messages: list[dict] = []
            start = time.perf_counter()
            kernel.execute_interactive(f"{cell}\nb.validate(feature)", output_hook=messages.append)
            seconds[label] = time.perf_counter() - start
            if not any(
                "Acceptance" in message["content"].get("data", {}).get("text/html", "")
                for message in messages
            ):
                raise SystemExit(f"{label} returned no acceptance result: {messages}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--project", type=Path, help="An existing `ballet demo` project. By default, one is created."
    )
    with tempfile.TemporaryDirectory() as directory_name:
        temporary_directory = Path(directory_name)
        if (project := parser.parse_args().project) is None:
            time_command(
                "demo",
                project := temporary_directory / "demo",
                cwd=temporary_directory,
                cache_directory=temporary_directory / "demo-cache",
            )
        notebook_seconds = time_notebook_cells(project, temporary_directory / "notebook-cache")
        print(f"The notebook's first verdict, with imports: {notebook_seconds['first']:.2f} s\n")
        print(f"{'Feature':22}{'notebook':>10}{'cold':>8}{'ratio':>8}{'cached':>10}{'ratio':>8}")
        ratios: list[tuple[float, float]] = []
        for label, cell in FEATURES.items():
            feature_path, cache_directory = (
                temporary_directory / "feature_new.py",
                temporary_directory / "command-cache",
            )
            feature_path.write_text(IMPORTS + cell)
            shutil.rmtree(cache_directory, ignore_errors=True)
            cold_seconds = time_command(
                "validate", feature_path, cwd=project, cache_directory=cache_directory
            )
            feature_path.write_text(f"{IMPORTS}{cell}  # A cache miss for this feature only.")
            cached_seconds = time_command(
                "validate", feature_path, cwd=project, cache_directory=cache_directory
            )
            ratios.append((notebook_seconds[label] / cold_seconds, notebook_seconds[label] / cached_seconds))
            print(
                f"{label:22}{notebook_seconds[label]:9.3f}s{cold_seconds:7.2f}s{ratios[-1][0]:8.3f}"
                f"{cached_seconds:9.2f}s{ratios[-1][1]:8.3f}"
            )
    cold_ratio, cached_ratio = map(statistics.median, zip(*ratios, strict=True))
    print(f"\nMedian ratio to a cold command: {cold_ratio:.3f} (target: under {TARGET_RATIO})")
    print(f"Median ratio to a new process with the accepted features cached: {cached_ratio:.3f}")


if __name__ == "__main__":
    main()
