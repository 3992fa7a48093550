"""The result of extracting one contribution, and its file format: JSON and NumPy arrays, never a pickle."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel
lazy from scipy.sparse import csr_array

from ballet.data.arrays import FeatureMatrix, Matrix
from ballet.errors import BalletError
from ballet.verdict import Check

_REPORT_FILE = "report.json"
_DENSE_FILE = "values.npy"
_SPARSE_FILES = ("data.npy", "indices.npy", "indptr.npy")
_INDEX_FILE = "index.json"
# Larger array files are memory-mapped instead of read. Chosen by judgment.
_MEMORY_MAP_THRESHOLD_BYTES = 4_000_000


class Report(BaseModel):
    """The checks that ran on one contribution, and its metadata."""

    version: Literal[1] = 1
    checks: list[Check] = []
    notes: list[str] = []
    review_reasons: list[str] = []
    """Why a maintainer must review it, even if it is accepted. They contain no data values."""
    printed: str = ""
    """The end of the worker's standard output and standard error."""
    title: str | None = None
    description: str | None = None
    inputs: list[str] = []
    steps: list[str] = []
    columns: list[str] = []
    imports: list[str] = []
    """The other contributions that it imports, directly or transitively."""
    out_of_fold: bool = False
    reads_outcomes: bool = False
    evaluated_columns: list[str] = []
    """The names of the matrix's columns, if it has predictions in place of the feature's `columns`."""
    needs_neighbours: bool = False

    @property
    def failure(self) -> Check | None:
        """The first failed check."""
        return next((check for check in self.checks if not check.passed), None)


@dataclass(frozen=True)
class ExtractionResult:
    report: Report
    values: FeatureMatrix | None = None
    """None for a stage, and for a feature that failed before it returned values."""


type Extraction = dict[str, ExtractionResult]
"""Results by contribution name."""


def get_feature_matrices(extraction: Mapping[str, ExtractionResult]) -> list[FeatureMatrix]:
    return [result.values for result in extraction.values() if result.values is not None]


def save_result(directory: Path, report: Report, matrix: Matrix | None) -> None:
    """Write `matrix` and then `report` to `directory`, so that a report implies a complete result."""
    directory.mkdir(parents=True, exist_ok=True)
    if isinstance(matrix, np.ndarray):
        np.save(directory / _DENSE_FILE, matrix, allow_pickle=False)
    elif matrix is not None:
        for filename, array in zip(_SPARSE_FILES, (matrix.data, matrix.indices, matrix.indptr), strict=True):
            np.save(directory / filename, array, allow_pickle=False)
    (directory / _REPORT_FILE).write_text(report.model_dump_json(), encoding="utf-8")


def load_result(directory: Path, name: str, row_count: int) -> ExtractionResult:
    """Read contribution `name`'s result from `directory`; raise ValueError or OSError if it is malformed."""
    report = Report.model_validate_json((directory / _REPORT_FILE).read_bytes())
    shape = (row_count, len(report.evaluated_columns or report.columns))
    matrix: Matrix
    if (directory / _DENSE_FILE).exists():
        matrix = entries = _load_array(directory / _DENSE_FILE)
    elif (directory / _SPARSE_FILES[0]).exists():
        matrix = csr_array(
            tuple(_load_array(directory / filename) for filename in _SPARSE_FILES), shape=shape
        )
        matrix.check_format(full_check=True)
        entries = matrix.data
    else:
        return ExtractionResult(report)
    if matrix.shape != shape or entries.dtype != np.float64 or not np.isfinite(entries).all():
        raise ValueError(f"its values are not {shape[0]} by {shape[1]} finite numbers")
    return ExtractionResult(report, FeatureMatrix(name, matrix, report.out_of_fold, report.reads_outcomes))


def _load_array(path: Path) -> np.ndarray:
    is_large = path.stat().st_size > _MEMORY_MAP_THRESHOLD_BYTES
    try:
        return np.load(path, mmap_mode="c" if is_large else None, allow_pickle=False)
    except EOFError as error:
        raise ValueError(f"{path.name} is truncated") from error


def save_extraction(directory: Path, extraction: Mapping[str, ExtractionResult]) -> None:
    """Write `extraction` to `directory`, for another CI job to evaluate."""
    directory.mkdir(parents=True, exist_ok=True)
    for index, result in enumerate(extraction.values()):
        save_result(directory / str(index), result.report, result.values.matrix if result.values else None)
    (directory / _INDEX_FILE).write_text(json.dumps(list(extraction)), encoding="utf-8")


def load_extraction(directory: Path, row_count: int) -> Extraction:
    """Read what `save_extraction` wrote to `directory`; every matrix must have `row_count` rows."""
    try:
        names = [str(name) for name in json.loads((directory / _INDEX_FILE).read_bytes())]
        return {
            name: load_result(directory / str(index), name, row_count) for index, name in enumerate(names)
        }
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise BalletError(f"The extracted values in {directory.name} cannot be used: {error}") from error
