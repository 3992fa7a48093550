"""Finds the training rows in an input table, and gives them their out-of-fold values.

A feature that is estimated from the target has seen the target of each training row, so a model trained on its
`transform` of those rows overfits. A row is identified by all its training columns and its target.
"""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn.base import clone

from ballet.batch.row_digests import (
    MISSING_DIGEST,
    combine_digests,
    convert_cells,
    convert_frame,
    iterate_cell_digests,
)
from ballet.config.data import ColumnType, ReadOptions
from ballet.data.history import allow_stale_history
from ballet.pipeline import FeaturePipeline
from ballet.tables.conversion import Column, get_column_type
from ballet.tables.dates import is_date_like
from ballet.tables.layout import RawTable
from ballet.tables.locations import Location
from ballet.tables.reading import read_parts
from ballet.tables.text import is_text

# The highest accepted probability that a new row equals a training row in every column. Chosen by judgment.
MAX_COINCIDENCE_PROBABILITY = 0.01


class TrainingValues(TypedDict):
    """The labeled training rows' digests, and their values that differ from `transform`, as plain data."""

    column_types: dict[str, ColumnType | None]
    """The columns that identify a row. The last is the target."""
    are_rows_distinct: bool
    """Whether a row that equals a training row can be assumed to be one."""
    digests: np.ndarray
    # A compressed sparse row matrix, with one row per digest and one column per output column.
    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray


@dataclass(frozen=True)
class RowMatches:
    """The input rows that are training rows: their ascending `input_indices`, and their `training_indices`."""

    input_indices: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))
    training_indices: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))
    warning: str | None = None

    def select_rows(self, row_indices: range) -> RowMatches:
        """Return the matches among the input rows `row_indices`."""
        selection = slice(*np.searchsorted(self.input_indices, [row_indices.start, row_indices.stop]))
        return RowMatches(self.input_indices[selection], self.training_indices[selection])


class PartMatches(NamedTuple):
    """The rows among `row_count` consecutive input rows that equal a training row."""

    row_indices: np.ndarray
    groups: np.ndarray
    """The index of each such row's digest among the distinct training digests."""
    row_count: int
    labeled_count: int
    absent_names: list[str]
    """The training columns that the input lacks."""


def may_use_target(pipeline: FeaturePipeline) -> bool:
    """Whether a contribution of the fitted `pipeline` has a step that receives the target."""
    return any(part.may_use_target for part in (*pipeline.stages_.values(), *pipeline.features_.values()))


def compute_training_values(
    pipeline: FeaturePipeline, table: pd.DataFrame, target: pd.DataFrame, options: ReadOptions
) -> TrainingValues | None:
    """Cross-fit `pipeline`, which was fitted on `table` and `target`. Return None if no value changes.

    `options` gives the notation of dates that `table` holds as text.
    """
    is_labeled = target.iloc[:, 0].notna().to_numpy()
    differences = _compute_differences(pipeline, table, target)[is_labeled]
    if not differences.nnz:
        return None
    columns = convert_frame(table[is_labeled]) | convert_frame(target[is_labeled])
    column_types = {name: _get_type(column) for name, column in columns.items()}
    raw_table = RawTable(pa.table(columns), is_typed_format=True)
    columns = convert_cells(raw_table, _declare_types(options, column_types), list(columns))
    digests, combination_count = np.zeros(differences.shape[0], np.uint64), 1
    min_combination_count = len(digests) / MAX_COINCIDENCE_PROBABILITY
    for cell_digests in iterate_cell_digests(columns, list(columns), str(target.columns[0])):
        digests = combine_digests(digests, cell_digests)
        if combination_count < min_combination_count:
            combination_count *= len(pd.unique(cell_digests))
    # The fraction of duplicated rows estimates the probability for independent rows (Good-Turing). A table that
    # lists each combination of a few values once has no duplicates, so the combinations are counted too.
    duplicate_fraction = pd.Series(digests).duplicated(keep=False).mean()
    return TrainingValues(
        column_types=column_types,
        are_rows_distinct=bool(
            duplicate_fraction <= MAX_COINCIDENCE_PROBABILITY and combination_count >= min_combination_count
        ),
        digests=digests,
        data=differences.data,
        indices=differences.indices,
        indptr=differences.indptr,
    )


def _get_type(column: Column) -> ColumnType | None:
    """Return the type in which `column` is compared. Text has several ISO layouts for one time."""
    return "timestamp" if is_text(column) and is_date_like(column) else get_column_type(column)


def _declare_types(options: ReadOptions, column_types: dict[str, ColumnType | None]) -> ReadOptions:
    declared_types = {name: column_type for name, column_type in column_types.items() if column_type}
    return options.model_copy(update={"columns": declared_types})


@allow_stale_history()
def _compute_differences(pipeline: FeaturePipeline, table: pd.DataFrame, target: pd.DataFrame) -> Any:
    """Return a CSR matrix of the values of `fit_transform` that differ from those of `transform`."""
    has_supervised_stage = any(stage.may_use_target for stage in pipeline.stages_.values())
    supervised = clone(pipeline)
    supervised.features = {
        name: supervised.features[name]
        for name, feature in pipeline.features_.items()
        if has_supervised_stage or feature.may_use_target
    }
    with warnings.catch_warnings(action="ignore"):  # The first fit and the job report the same warnings.
        training_matrices = supervised.fit_transform_each(table, target)
        serving_matrices = supervised.transform_each(table) if supervised.cross_fitted_names_ else {}
    has_cross_fitted_stage = not pipeline.stages_.keys().isdisjoint(supervised.cross_fitted_names_)
    blocks = []
    for name, feature in pipeline.features_.items():
        block = sparse.csr_array((len(table), feature.width_))
        if has_cross_fitted_stage or name in supervised.cross_fitted_names_:
            values = training_matrices[name]
            row_indices, column_indices = (values - serving_matrices[name]).nonzero()
            if len(row_indices):
                cells = (values if isinstance(values, np.ndarray) else values.tocsr())[
                    row_indices, column_indices
                ]
                block = sparse.csr_array((np.ravel(cells), (row_indices, column_indices)), block.shape)
        blocks.append(block)
    return sparse.hstack(blocks, format="csr") if blocks else sparse.csr_array((len(table), 0))


def replace_training_values(
    matrix: np.ndarray,
    rows: pd.DataFrame,
    pipeline: FeaturePipeline,
    table: pd.DataFrame,
    target: pd.DataFrame,
    options: ReadOptions,
) -> None:
    """Write out-of-fold values to `matrix`, the `transform` of `rows`, which include the target.

    The other arguments are those of `compute_training_values`.
    """
    if may_use_target(pipeline) and (training := compute_training_values(pipeline, table, target, options)):
        matcher, raw_table = RowMatcher(training), RawTable(pa.table(convert_frame(rows)))
        matches = matcher.resolve_matches([matcher.match_parts([(raw_table, options.derive_options())])])
        if matches.warning:
            warnings.warn(matches.warning, stacklevel=3)
        for column_index, row_indices, cells in iterate_replacements(training, matches, 0, matrix.shape):
            matrix[row_indices, column_index] = cells


class RowMatcher:
    """Finds the rows of `training` in an input, whose parts may be matched in different processes."""

    def __init__(self, training: TrainingValues) -> None:
        self.training, self.column_names = training, list(training["column_types"])
        self._order = np.argsort(training["digests"], kind="stable")
        distinct_digests, self._starts, self._counts = np.unique(
            training["digests"][self._order], return_index=True, return_counts=True
        )
        self._digest_index = pd.Index(distinct_digests)

    def derive_options(self, options: ReadOptions) -> ReadOptions:
        """Return `options` with the training columns declared, so that the reader matches them in any case."""
        return _declare_types(options, self.training["column_types"])

    def match_file(self, path: Location, options: ReadOptions) -> RowMatches:
        """Find the training rows in the table at `path`, which is streamed."""
        parts = read_parts(path, options := self.derive_options(options), (), self.column_names)
        notations = ((raw_table, typed_table.apply_notation(options)) for raw_table, typed_table in parts)
        return self.resolve_matches([self.match_parts(notations)])

    def match_parts(self, parts: Iterable[tuple[RawTable, ReadOptions]]) -> PartMatches:
        """Match the rows of the consecutive `parts`."""
        return self._concatenate_matches(self._match_part(*part) for part in parts)

    def resolve_matches(self, parts: Iterable[PartMatches]) -> RowMatches:
        """Combine all `parts` of an input. Equal rows take the equal training rows' values in turn."""
        row_indices, groups, _, labeled_count, absent_names = self._concatenate_matches(parts)
        if absent_names:
            return RowMatches(warning=_describe_absent_columns(self.training, absent_names))
        order, counts = self._order, self._counts
        is_training_table = (
            labeled_count == len(order) and (np.bincount(groups, minlength=len(counts)) == counts).all()
        )
        if len(groups) and not (self.training["are_rows_distinct"] or is_training_table):
            return RowMatches(
                warning="Some rows equal training rows, but so can new rows of this table, so none got out-of-fold "
                "values. To train a model, pass the entire training table and no other row with a target."
            )
        if not len(groups) and labeled_count == len(order):
            return RowMatches(
                warning="The input has as many rows with a target as the training table, but none equals a training "
                "row as load_data.py returns it, so none got out-of-fold values."
            )
        occurrences = pd.Series(groups).groupby(groups).cumcount().to_numpy()
        return RowMatches(row_indices, order[self._starts[groups] + occurrences % counts[groups]])

    def _match_part(self, raw_table: RawTable, options: ReadOptions) -> PartMatches:
        input_names = raw_table.cells.column_names
        if absent_names := [name for name in self.column_names if name not in input_names]:
            return PartMatches(np.empty(0, np.intp), np.empty(0, np.intp), 0, 0, absent_names)
        digests, is_labeled = _compute_digests(self.training, raw_table, options)
        groups = self._digest_index.get_indexer(pd.Index(digests))
        row_indices = np.flatnonzero(groups >= 0)
        return PartMatches(row_indices, groups[row_indices], len(digests), int(is_labeled.sum()), [])

    def _concatenate_matches(self, parts: Iterable[PartMatches]) -> PartMatches:
        """Join the consecutive `parts`, and stop once no further part can change the result."""
        index_parts, group_parts, row_count, labeled_count = [], [], 0, 0
        for part in parts:
            if part.absent_names:
                return part
            index_parts.append(row_count + part.row_indices)
            group_parts.append(part.groups)
            row_count, labeled_count = row_count + part.row_count, labeled_count + part.labeled_count
            if not self.training["are_rows_distinct"] and labeled_count > len(self._order):
                break
        return PartMatches(
            np.concatenate(index_parts), np.concatenate(group_parts), row_count, labeled_count, []
        )


def _describe_absent_columns(training: TrainingValues, absent_names: list[str]) -> str | None:
    if list(training["column_types"])[-1] in absent_names:
        return None
    return (
        f"The input has the target, but lacks the training column {absent_names[0]!r}, so every row was treated as "
        "new. Training rows get out-of-fold values only if they have all their columns."
    )


def _compute_digests(
    training: TrainingValues, raw_table: RawTable, options: ReadOptions
) -> tuple[np.ndarray, np.ndarray]:
    """Return the digest of each row of `raw_table`, and whether the row has a target."""
    names = list(training["column_types"])
    columns = convert_cells(raw_table, _declare_types(options, training["column_types"]), names)
    digests = np.zeros(len(raw_table.cells), np.uint64)
    for cell_digests in iterate_cell_digests(columns, names, names[-1]):
        digests = combine_digests(digests, cell_digests)
    return digests, cell_digests != MISSING_DIGEST


def iterate_replacements(
    training: TrainingValues, matches: RowMatches, start_index: int, shape: tuple[int, int]
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield a column index, row indices and their out-of-fold values, for the batch of `shape` at `start_index`."""
    matches = matches.select_rows(range(start_index, start_index + shape[0]))
    row_indices = matches.input_indices - start_index
    if not len(row_indices):
        return
    matrix = sparse.csr_array(
        (training["data"], training["indices"], training["indptr"]), (len(training["digests"]), shape[1])
    )
    cells = matrix[matches.training_indices].tocsc()
    for column_index in np.flatnonzero(np.diff(cells.indptr)):
        entries = slice(*cells.indptr[column_index : column_index + 2])
        yield int(column_index), row_indices[cells.indices[entries]], cells.data[entries]
