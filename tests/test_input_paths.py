"""A row has the same values on every input path. Set BALLET_TEST_SEEDS=FIRST:END to run more seeds."""

import os
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

from ballet import Project
from ballet.cli import engineer
from ballet.pipeline import FeaturePipeline
from tests.batch.cluster import start_cluster
from tests.conftest import Checkout, create_feature_source, run_ballet
from tests.generated_tables import (
    COPIED_ROW_COUNT,
    LOOKUP_STEP,
    NEW_ROW_COUNT,
    TRAINING_ROW_COUNT,
    choose_value,
    create_columns,
    save_rows,
)

pytest.importorskip("distributed")
pytestmark = pytest.mark.filterwarnings(
    "ignore::ballet.pipeline.FilledValuesWarning",  # A new row may lack a value that no training row lacks.
    "ignore:The default engine for reading 'xlsx'",
)

SEEDS = range(*map(int, os.environ.get("BALLET_TEST_SEEDS", "0:3").split(":")))
PANDAS_READERS = {".csv": pd.read_csv, ".parquet": pd.read_parquet, ".xlsx": pd.read_excel}
TRAINING_INDICES = np.arange(TRAINING_ROW_COUNT)
NEW_INDICES = TRAINING_ROW_COUNT + np.arange(NEW_ROW_COUNT)
IMPORTS = "from ballet.eng import *\nfrom ballet.eng.external import OrdinalEncoder, TargetEncoder"
STAGES = [
    'Stage(lambda band: band.str.upper(), input="band")',
    'Stage(SimpleImputer(), input=["rooms", "amount"])',
    'Stage(lambda table: table.assign(amount=table["amount"] * 2))',
]


@pytest.fixture(scope="module")
def scheduler_address(tmp_path_factory):
    with start_cluster(tmp_path_factory.mktemp("cluster"), worker_count=1) as (address, _):
        yield address


def create_checkout(directory, columns, rng, training_suffix):
    """Create a project on the training rows of `columns`, with side tables, features and possibly a stage."""
    target = rng.normal(size=TRAINING_ROW_COUNT).round(3)
    path = save_rows(columns, TRAINING_INDICES, directory / f"training{training_suffix}", y=target)
    flags, sources = ["--data", path, "--target", "y", "--package", "homes"], {}
    flags += ["--dates", "month-first"]  # A typed training table does not show the order of 01/02/2024.
    for name, column in columns.items():
        steps = list(rng.choice(column.steps, 2, replace=False))
        type_flags = ["--type", f"{name}={column.declared_type}"] if column.declared_type else []
        flags += type_flags
        if column.is_key:
            distinct_indices = column.cells.dropna().str.strip().str.normalize("NFC").drop_duplicates().index
            side_path = directory / f"{name}{choose_value(rng, list(PANDAS_READERS))}"
            save_rows({name: column}, distinct_indices, side_path, score=distinct_indices + 1)
            flags += ["--table", f"{name}={side_path}"]
            steps.append(LOOKUP_STEP.format(name=name))
        for index, step in enumerate(steps):
            arguments = f"{name!r}, {step}, output='{name}{index}'"
            sources[f"user_a/feature_{name}{index}.py"] = create_feature_source(arguments, IMPORTS)
    if rng.random() < 0.5:
        imports = "from ballet import Stage\nfrom ballet.eng.external import SimpleImputer"
        sources["user_a/stage_first.py"] = f"{imports}\nstage = {choose_value(rng, STAGES)}\n"
    result = run_ballet("quickstart", directory / "project", *flags)
    assert result.status == 0, result.text
    checkout = Checkout(directory / "project")
    checkout.accept(sources)
    return checkout


def run_command(checkout, input_path, *flags):
    output_path = checkout.root.parent / "features.parquet"
    result = checkout.ballet("engineer-features", input_path, output_path, *flags)
    assert result.status == 0, result.text
    return pd.read_parquet(output_path)


def transform_with_pandas(pipeline, path, columns):
    """Read `path` with pandas' defaults. If that loses information, follow the advice in the error message."""
    text_dtypes = {}
    while True:
        frame = PANDAS_READERS[path.suffix](path, **({"dtype": text_dtypes} if text_dtypes else {}))
        try:
            return frame, pipeline.transform(frame)
        except ValueError as error:
            names = [name for name in columns if f"dtype={{{name!r}: str}}" in str(error)]
            if (
                not names
                or not columns[names[0]].is_lossy
                or names[0] in text_dtypes
                or path.suffix == ".parquet"
            ):
                raise
            text_dtypes[names[0]] = str


def find_differences(values, expected):
    """Return the names of the columns of the frame `expected` that differ in `values`."""
    is_equal = np.isclose(np.asarray(values), expected.to_numpy(), rtol=1e-9, atol=1e-9)
    return expected.columns[~is_equal.all(axis=0)].tolist()


@pytest.mark.parametrize("seed", SEEDS)
def test_row_has_equal_values_on_every_path(seed, tmp_path, scheduler_address, monkeypatch):
    monkeypatch.setattr(engineer, "run_command", lambda function, output_path: function(nullcontext))
    rng = np.random.default_rng(seed)
    columns = create_columns(rng)
    suffixes = np.roll(list(PANDAS_READERS), seed).tolist()
    checkout = create_checkout(tmp_path, columns, rng, suffixes[0])
    project, saved_path = Project(checkout.root), tmp_path / "homes.pipeline"
    table, target = project.load_data()
    pipeline = project.pipeline()
    training_values = pd.DataFrame(
        pipeline.fit_transform(table, target), columns=pipeline.get_feature_names_out()
    )
    assert (result := checkout.ballet("fit", saved_path)).status == 0, result.text
    saved_pipeline, saved_flags = FeaturePipeline.load(saved_path), ["--pipeline", saved_path]
    cluster_flags = [*saved_flags, "--scheduler", scheduler_address]

    expected = run_command(checkout, save_rows(columns, NEW_INDICES, tmp_path / f"new{suffixes[0]}"))
    assert list(expected) == list(training_values)
    for name, column in columns.items():
        if column.is_key and not (name in ("band", "rooms") and pipeline.stages):
            assert ((expected[f"{name}2"] > 0) == column.cells[NEW_INDICES].notna().to_numpy()).all(), name
    comparisons = {
        "training table": (pipeline.transform(table[:COPIED_ROW_COUNT]), expected[:COPIED_ROW_COUNT])
    }
    for suffix in suffixes:
        path = save_rows(columns, NEW_INDICES, tmp_path / f"new{suffix}")
        frame, values = transform_with_pandas(pipeline, path, columns)
        comparisons |= {
            f"command, {suffix}": (run_command(checkout, path, *saved_flags), expected),
            f"pipeline, {suffix}": (values, expected),
            f"saved pipeline, {suffix}": (saved_pipeline.transform(frame), expected),
        }
        for index in rng.choice(NEW_ROW_COUNT, 2, replace=False):
            row_path = save_rows(columns, NEW_INDICES[[index]], tmp_path / f"row{suffix}")
            row = expected.iloc[[index]]
            comparisons |= {
                f"row {index}, {suffix}": (pipeline.transform(frame.iloc[[index]]), row),
                f"file of row {index}, {suffix}": (
                    transform_with_pandas(pipeline, row_path, columns)[1],
                    row,
                ),
            }
        comparisons[f"command, one row, {suffix}"] = (run_command(checkout, row_path, *saved_flags), row)
    values = run_command(checkout, tmp_path / f"new{suffixes[1]}", *cluster_flags, "--batch-rows", 5)
    comparisons["cluster"] = (values, expected)
    order = rng.permutation(TRAINING_ROW_COUNT)
    path = save_rows(columns, order, tmp_path / f"shuffled{suffixes[2]}", y=target["y"].to_numpy()[order])
    comparisons["cluster, training rows"] = (
        run_command(checkout, path, *cluster_flags),
        training_values.take(order),
    )
    differences = {name: find_differences(*pair) for name, pair in comparisons.items()}
    messages = [f"{name}: {column_names}" for name, column_names in differences.items() if column_names]
    assert not messages, "\n".join(messages)
