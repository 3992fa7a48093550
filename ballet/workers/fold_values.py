"""The task that fits a project's pipeline on one fold, for `ballet metrics`, and the reader of its result."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from ballet.config import Config
from ballet.contribution import RAW_COLUMNS
from ballet.data.arrays import Matrix
from ballet.data.history import allow_stale_history
from ballet.errors import BalletError
from ballet.pipeline import FeaturePipeline
from ballet.pipeline.outcomes import add_pipeline_outcomes
from ballet.project import create_pipeline
from ballet.project.loading import load_contributions
from ballet.workers.exit_status import (
    describe_abnormal_exit,
    find_contribution_name,
    read_stack_dump,
    reject_system_exit,
)
from ballet.workers.machine_failures import MACHINE_FAILURE_EXIT_CODE
from ballet.workers.result import Report, load_result, save_result
from ballet.workers.task import OUTPUT_FILE, TaskExit
from ballet.workers.worker import load_dataset

_STATUS_FILE = "status.json"
# The end of a failed worker's output that an error message includes: about the last line of a traceback.
_MAX_REPORTED_OUTPUT_BYTES = 300


@dataclass(frozen=True)
class FoldJob:
    """A request to fit the contributions `names` on the rows `train`, and to transform `output_rows`."""

    config: Config
    package_dir: Path
    sources: dict[str, str]
    names: list[str]
    fit_columns: pd.DataFrame
    """The excluded columns that fitting needs: the split's column and the weights."""
    train: np.ndarray
    sampled_train_positions: np.ndarray
    """The positions in `train` of the rows whose training values are returned."""
    test: np.ndarray

    @property
    def output_rows(self) -> np.ndarray:
        return np.concatenate([self.train[self.sampled_train_positions], self.test])


def run_fold_job(directory: Path, dataset_path: str, job: FoldJob) -> None:
    """Write the matrices of `job.output_rows`, or the message of a contribution's failure, to `directory`."""
    try:
        with reject_system_exit():
            matrices = _compute_matrices(dataset_path, job)
    except BalletError as error:
        (directory / _STATUS_FILE).write_text(json.dumps({"error": str(error)}), encoding="utf-8")
        return
    for index, matrix in enumerate(matrices):
        save_result(directory / str(index), Report(columns=[""] * matrix.shape[1]), matrix)
    (directory / _STATUS_FILE).write_text(json.dumps({"matrix_count": len(matrices)}), encoding="utf-8")


def load_fold_matrices(task_exit: TaskExit, job: FoldJob) -> tuple[list[Matrix], list[Matrix]]:
    """Return the training and the test matrices of `job`, or raise `BalletError` with the cause of its failure."""
    directory = Path(task_exit.task.directory)
    if task_exit.exit_code == MACHINE_FAILURE_EXIT_CODE:
        output = task_exit.task.read_file_tail(OUTPUT_FILE, _MAX_REPORTED_OUTPUT_BYTES).strip()
        raise BalletError(f"A worker could not fit a fold: {output.rpartition('\n')[2]}")
    if task_exit.is_abnormal or not (directory / _STATUS_FILE).exists():
        name = find_contribution_name(read_stack_dump(task_exit))
        raise BalletError(f"{name} failed on a fold. {' '.join(describe_abnormal_exit(task_exit))}")
    try:
        status = json.loads((directory / _STATUS_FILE).read_bytes())
        if "error" in status:
            raise BalletError(str(status["error"]))
        results = [
            load_result(directory / str(index), "", len(job.output_rows))
            for index in range(status["matrix_count"])
        ]
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise BalletError(f"The values of a fold cannot be used: {error}") from error
    matrices = [result.values.matrix for result in results if result.values]
    train_count = len(job.sampled_train_positions)
    return [matrix[:train_count] for matrix in matrices], [matrix[train_count:] for matrix in matrices]


@allow_stale_history()
def _compute_matrices(dataset_path: str, job: FoldJob) -> list[Matrix]:
    inputs = load_dataset(dataset_path)
    table = inputs.table.assign(**{name: column.array for name, column in job.fit_columns.items()})
    contributions = load_contributions(job.config.package, job.sources, job.names, job.package_dir)
    pipeline = create_pipeline(job.config, contributions, inputs.context.tables)
    train_matrices = pipeline.fit_transform_each(table.take(job.train), inputs.target.take(job.train))
    add_pipeline_outcomes(pipeline, table, inputs.target.iloc[:, 0])
    if pipeline.needs_neighbours:  # A lag feature reads the preceding rows, from either side of the split.
        test_matrices = {name: matrix[job.test] for name, matrix in pipeline.transform_each(table).items()}
    else:
        test_matrices = pipeline.transform_each(table.take(job.test))
    matrices = {
        name: _stack_rows(matrix[job.sampled_train_positions], test_matrices[name])
        for name, matrix in train_matrices.items()
    }
    return _list_blocks(pipeline, matrices)


def _stack_rows(upper: Matrix, lower: Matrix) -> Matrix:
    if sparse.issparse(upper) or sparse.issparse(lower):
        return sparse.vstack([sparse.csr_array(upper), sparse.csr_array(lower)], "csr", np.float64)
    return np.vstack([upper, lower], dtype=np.float64)


def _list_blocks(pipeline: FeaturePipeline, matrices: Mapping[str, Matrix]) -> list[Matrix]:
    """Return `matrices`, with the baseline split by raw column, so that no model reduces it as one wide feature."""
    blocks = []
    for name, matrix in matrices.items():
        if name == RAW_COLUMNS:
            blocks += pipeline.features_[name].chain_.steps[0].transformer.split_output(matrix)
        else:
            blocks.append(matrix)
    return blocks
