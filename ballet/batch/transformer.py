"""Transforms one batch of rows with a fitted pipeline."""

import warnings
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from ballet.pipeline import FeaturePipeline, FilledValuesWarning
from ballet.steps.values import join_matrices
from ballet.tables.columns import to_pandas
from ballet.workers.exit_status import reject_system_exit

# Distinct warnings that a job reports: about one terminal screen.
_MAX_WARNING_COUNT = 20


@dataclass
class Summary:
    """What a job, or a part of it, reports besides the values."""

    filled_counts: Counter[str] = field(default_factory=Counter)
    """By feature, the number of rows that were filled with its training medians."""
    warnings: list[str] = field(default_factory=list)

    def add_warnings(self, messages: Iterable[str]) -> None:
        self.warnings = list(dict.fromkeys([*self.warnings, *messages]))[:_MAX_WARNING_COUNT]

    def update(self, summary: Summary) -> None:
        self.filled_counts += summary.filled_counts
        self.add_warnings(summary.warnings)


@dataclass
class Batch:
    """The input columns, or the features, of some rows. It is compressed when it is sent to another process."""

    table: pa.Table
    row_indices: range | np.ndarray
    """The ascending indices of the rows in the input."""

    def to_pandas(self) -> pd.DataFrame:
        return to_pandas(self.table).set_axis(pd.Index(self.row_indices))

    def __getstate__(self) -> tuple[bytes, range | np.ndarray]:
        sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="lz4")
        with pa.ipc.new_stream(sink, self.table.schema, options=options) as stream:
            stream.write_table(self.table)
        return sink.getvalue().to_pybytes(), self.row_indices

    def __setstate__(self, state: tuple[bytes, range | np.ndarray]) -> None:
        self.table, self.row_indices = pa.ipc.open_stream(state[0]).read_all(), state[1]

    def __sizeof__(self) -> int:
        """Dask spills results to disk by their size."""
        return int(self.table.nbytes)


class BatchTransformer:
    def __init__(self, pipeline: FeaturePipeline) -> None:
        self.pipeline = pipeline

    @cached_property
    def column_names(self) -> list[str]:
        return list(map(str, self.pipeline.get_feature_names_out()))

    def transform_batch(self, batch: Batch, summary: Summary) -> Batch:
        """Return the features of `batch`, and add its filled rows and warnings to `summary`."""
        with warnings.catch_warnings(record=True) as recorded_warnings, reject_system_exit():
            warnings.simplefilter("always", FilledValuesWarning)
            # `transform` would apply the `dtype`, `sparse_output` and `set_output` of a saved pipeline.
            matrix = join_matrices(
                self.pipeline.transform_each(batch.to_pandas()).values(), len(batch.row_indices)
            )
        for warning in recorded_warnings:
            if isinstance(warning.message, FilledValuesWarning):
                summary.filled_counts[warning.message.contribution] += warning.message.filled
            else:
                summary.add_warnings([f"{warning.category.__name__}: {warning.message}"])
        return Batch(pa.table(list(matrix.T), names=self.column_names), batch.row_indices)


def concatenate_tables(tables: Iterable[pa.Table]) -> pa.Table:
    tables = list(tables)
    if not tables[0].num_columns:  # pyarrow.concat_tables would lose the row count.
        return pa.table({"": pa.nulls(sum(map(len, tables)))}).select([])
    return pa.concat_tables(tables, promote_options="permissive")
