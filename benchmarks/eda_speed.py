"""The time to write a notebook, against a ydata-profiling report, and the time to train on the A-EDA logs.

Each tool is timed in a separate process, after its imports, from reading the table to writing the result.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.peers import get_peer_python

BALLET_SCRIPT = """
import sys, time
import ballet.autoeda.notebook, ballet.cli.eda, ballet.project, ballet.tables
from ballet.__main__ import run
sys.argv[1:] = ["eda", "run", sys.argv[1], "--output", sys.argv[2] + ".ipynb"]
wall_start, cpu_start = time.perf_counter(), time.process_time()
try:
    run()
except SystemExit as exit_request:
    if exit_request.code:
        raise
print(time.perf_counter() - wall_start, time.process_time() - cpu_start)
"""
PEER_SCRIPT = """
import sys, time
import pandas, ydata_profiling
wall_start, cpu_start = time.perf_counter(), time.process_time()
table = pandas.read_csv(sys.argv[1], sep="\\t")
ydata_profiling.ProfileReport(table, progress_bar=False).to_file(sys.argv[2] + ".html")
print(time.perf_counter() - wall_start, time.process_time() - cpu_start)
"""


def measure_script(python: Path | str, script: str, table_path: Path, directory: Path) -> np.ndarray:
    """Run `script` on `table_path`, and return its wall-clock and CPU seconds."""
    command = [str(python), "-c", script, str(table_path), str(directory / "result")]
    # By default ydata-profiling sends telemetry.
    environment = {**os.environ, "YDATA_PROFILING_NO_ANALYTICS": "True", "MPLBACKEND": "agg"}
    process = subprocess.run(
        command, check=True, capture_output=True, text=True, cwd=directory, env=environment
    )
    return np.array(process.stdout.split()[-2:], dtype=float)


def write_resampled_table(source_path: Path, row_count: int, output_path: Path) -> None:
    """Sample `row_count` rows with replacement, in their original order, and renumber the packets."""
    table = pd.read_csv(source_path, sep="\t", index_col=0)
    row_indices = np.sort(np.random.default_rng(0).integers(len(table), size=row_count))
    sample = table.iloc[row_indices].reset_index(drop=True)
    sample.assign(packet_number=sample.index, number=sample.index + 1).to_csv(output_path, sep="\t")


def report_notebook_time(label: str, table_path: Path, directory: Path, peer: Path | None) -> None:
    seconds = measure_script(sys.executable, BALLET_SCRIPT, table_path, directory)
    print(f"{label} rows: notebook {seconds[0]:.1f} s ({seconds[1]:.1f} CPU s)", end="", flush=True)
    if peer:
        peer_seconds = measure_script(peer, PEER_SCRIPT, table_path, directory)
        print(f", ydata-profiling {peer_seconds[0]:.1f} s ({peer_seconds[1]:.1f} CPU s)", end="")
        print(": {:.1f}x ({:.1f}x in CPU time; target 5x)".format(*peer_seconds / seconds), end="")
    print()


def report_training_time(data_directory: Path, directory: Path) -> None:
    log_paths = [data_directory / "gold.jsonl", data_directory / "analysts.jsonl"]
    arguments = ["eda", "train", *log_paths, "--tables", data_directory, "--output", "policy.json"]
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "ballet", *map(str, arguments)], check=True, cwd=directory, capture_output=True
    )
    print(f"Training on all logs: {time.perf_counter() - start:.0f} s (target 180)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    parser.add_argument(
        "--million", action="store_true", help="also run the peer on a million rows (minutes)"
    )
    parser.add_argument("--no-training", action="store_true")
    options = parser.parse_args()
    data_directory = (options.shared / "data" / "eda" / "cyber").resolve()
    peer = get_peer_python("ydata-profiling", ["ydata-profiling", "setuptools<81"])
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        small_path, large_path = data_directory / "4.tsv", directory / "million.tsv"
        write_resampled_table(small_path, 1_000_000, large_path)
        report_notebook_time("13,625", small_path, directory, peer)
        report_notebook_time("1,000,000", large_path, directory, peer if options.million else None)
        if not options.no_training:
            report_training_time(data_directory, directory)


if __name__ == "__main__":
    main()
