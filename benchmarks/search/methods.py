"""Runs one method on one table. Each returns its training matrix, its test matrix and details."""

import json
import os
import subprocess
import sys
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import pandas as pd

from ballet import Project
from ballet.cli import main
from ballet.data.raw_columns import RawColumnEncoder
from benchmarks.peers import get_peer_python, run_script
from benchmarks.search.protocol import encode_raw_columns, encode_targets
from benchmarks.search.tables import Table

PEER_SCRIPT = Path(__file__).parent / "peers" / "run_peer.py"
PEER_ENVIRONMENTS = {
    "openfe": (
        ["openfe==0.0.12", "matplotlib", "pyarrow<20", "pandas<2.3", "numpy<2", "scikit-learn<1.6"],
        "3.11",
    ),
    "tabprep": (["autogluon.features==1.6.3", "pyarrow"], "3.12"),
}


def run_raw(table: Table, train: pd.DataFrame, test: pd.DataFrame):
    return *encode_raw_columns(train.drop(columns=table.target), test.drop(columns=table.target)), {}


def run_baseline(table: Table, train: pd.DataFrame, test: pd.DataFrame):
    """Return the columns of `baseline: raw` alone, whose lift is part of that of `suggest`."""
    train, test = train.drop(columns=table.target), test.drop(columns=table.target)
    encoder = RawColumnEncoder().fit(train)
    return encoder.transform(train), encoder.transform(test), {}


def run_peer(peer: str, table: Table, train: pd.DataFrame, test: pd.DataFrame):
    """Return the raw columns beside those that `peer` adds."""
    raw_train, raw_test, _ = run_raw(table, train, test)
    target = pd.DataFrame(
        {"target": encode_targets(train[table.target], test[table.target], table.problem)[0]}
    )
    os.environ["OMP_NUM_THREADS"] = "1"
    with TemporaryDirectory() as directory:
        for name, frame in {"train": raw_train, "test": raw_test, "target": target}.items():
            frame.to_parquet(Path(directory, f"{name}.parquet"))
        python = get_peer_python(peer, *PEER_ENVIRONMENTS[peer])
        result = run_script(python, PEER_SCRIPT, peer, table.problem, directory)
        added_train, added_test = (
            pd.read_parquet(Path(directory, f"added_{name}.parquet")) for name in ("train", "test")
        )
    return raw_train.join(added_train), raw_test.join(added_test), result


def run_ballet(working_directory: Path, *arguments: object) -> None:
    """Run an untimed command in this process, which saves its start-up."""
    with chdir(working_directory), redirect_stdout(StringIO()):
        main(list(map(str, arguments)), standalone_mode=False)


def time_suggest(root: Path, output_directory: Path) -> tuple[dict, float]:
    """Return the JSON document of `ballet suggest`, and the CPU seconds of the command and its workers."""
    start_seconds = sum(os.times()[2:4])
    command = [
        sys.executable,
        "-m",
        "ballet",
        "suggest",
        "--user=ada",
        f"--output={output_directory}",
        "--json",
    ]
    process = subprocess.run(command, cwd=root, capture_output=True, text=True)
    if process.returncode:
        raise SystemExit(process.stderr)
    return json.loads(process.stdout), sum(os.times()[2:4]) - start_seconds


def run_suggest(options: list[str], table: Table, train: pd.DataFrame, test: pd.DataFrame):
    """Create a project with the `quickstart` `options`, merge its suggestions, and return its matrices."""
    with TemporaryDirectory() as name:
        directory = Path(name)
        root, output_directory = directory / "project", directory / "suggestions"
        train.to_parquet(directory / "table.parquet")
        run_ballet(
            directory,
            *("quickstart", root, "--data=table.parquet", f"--package=project_{uuid4().hex}", *options),
            *(f"--target={table.target}", f"--problem={table.problem}"),
        )
        document, cpu_seconds = time_suggest(root, output_directory)
        if document["written"]:
            run_ballet(root, "simulate", output_directory, "--apply")
        project = Project(root)
        pipeline = project.pipeline()
        train_matrix = pipeline.fit_transform(train.drop(columns=table.target), train[table.target])
        details = {
            "cpu_seconds": cpu_seconds,
            "written": [Path(path).stem for path in document["written"]],
            "merged_count": len(project.read_sources()),
            "reported_gain": document["gain"],
            "split": project.config.split.by,
        }
        if project.config.baseline == "raw":
            raw_names = RawColumnEncoder().fit(project.load_dataset().table).get_feature_names_out()
            details["added_width"] = train_matrix.shape[1] - len(raw_names)
        return train_matrix, pipeline.transform(test.drop(columns=table.target)), details
