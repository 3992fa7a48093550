"""Reads a pipeline's input, whether a pandas, Polars or Arrow table or records, into typed columns."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
lazy import narwhals as nw
lazy import pyarrow as pa

from ballet.errors import suggest_closest_match
from ballet.pipeline.schemas import convert_rows
from ballet.pipeline.serving import PipelineError
from ballet.steps.column_set import ColumnSet
lazy from ballet.tables.conversion import normalize_type, to_pandas, to_series
lazy from ballet.tables.schema import Schema

type Records = Sequence[Mapping[Hashable, Any]]

_SINGLE_ROW_INDEX = pd.RangeIndex(1)


def convert_to_frame(X: Any, column_names: Collection[Hashable] | None = None) -> pd.DataFrame:
    """Return `X` as a DataFrame. A Polars or Arrow table gets the dtypes that its Parquet file would.

    If it has all of `column_names`, only those are converted.
    """
    if isinstance(X, pd.DataFrame):
        return X
    if (records := _get_records(X)) is not None:
        return _convert_records(records)
    if isinstance(X, pa.RecordBatch):
        X = pa.Table.from_batches([X])
    table = nw.from_native(X, pass_through=True)
    if not isinstance(table, nw.DataFrame | nw.LazyFrame):
        raise PipelineError(
            "Features select columns by name, so X must be a pandas DataFrame, a Polars or Arrow table, a "
            f"list of dicts or one dict, not {type(X).__name__}."
        )
    if column_names and set(column_names) <= set(table.collect_schema().names()):
        table = table.select(list(column_names))
    table = table.collect() if isinstance(table, nw.LazyFrame) else table
    # Polars infers 128-bit integers from 2^63 on, and Arrow has no such type.
    wide_names = [name for name, dtype in table.schema.items() if dtype in (nw.Int128, nw.UInt128)]
    if wide_names:
        table = table.with_columns(table[name].cast(nw.String) for name in wide_names)
    arrow_table = table.to_arrow()
    columns = [
        _parse_integers(column) if name in wide_names else normalize_type(column)
        for name, column in zip(arrow_table.column_names, arrow_table.columns, strict=True)
    ]
    return to_pandas(pa.table(columns, names=arrow_table.column_names))


def convert_to_pandas(values: Any) -> Any:
    """Convert a target or sample weights from Polars or Arrow to pandas. Return anything else unchanged."""
    if values is None or isinstance(values, pd.Series | pd.DataFrame | np.ndarray | list | tuple):
        return values
    values = pa.chunked_array([values]) if isinstance(values, pa.Array) else values
    wrapped = nw.from_native(values, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.Series):
        column = pa.chunked_array(wrapped.to_frame().to_arrow().column(0))
        return to_series(normalize_type(column)).rename(wrapped.name or None)
    return convert_to_frame(values) if isinstance(wrapped, nw.DataFrame | nw.LazyFrame) else values


def read_columns(
    X: Any,
    schema: Schema,
    readers: Mapping[Hashable, str],
    stage_names: Collection[str],
    training_names: Collection[Hashable],
) -> ColumnSet:
    """Return the columns `readers` of `X`, converted to `schema`. `convert_rows` describes the arguments.

    An error for an absent column suggests a similar name that is not among `training_names`.
    """
    records = _get_records(X)
    try:
        if records is None:
            columns = ColumnSet.from_frame(frame := convert_to_frame(X, readers), readers)
        else:
            columns = _collect_columns(records, schema, readers)
    except KeyError:  # The schema also matches names that differ in letter case or whitespace.
        frame = pd.DataFrame([dict(record) for record in records], dtype=object) if records else frame
        return _select_columns(convert_rows(schema, frame, readers, stage_names), readers, training_names)
    if labels := schema.list_unverified_labels(columns.arrays):
        converted = convert_rows(schema, columns.create_frame(labels), readers, stage_names)
        columns.arrays |= ColumnSet.from_frame(converted, labels).arrays
    return columns


def _parse_integers(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast the text `column` to the first 64-bit type that holds its integers, if there is one."""
    for data_type in (pa.int64(), pa.uint64()):
        with suppress(pa.ArrowInvalid):
            return column.cast(data_type)
    return normalize_type(column)


def _get_records(X: Any) -> Records | None:
    if isinstance(X, Mapping):
        return [X]
    is_records = isinstance(X, list | tuple) and all(isinstance(record, Mapping) for record in X)
    return X if is_records else None


def _convert_records(records: Records) -> pd.DataFrame:
    """pandas would round large integers beside a missing value, and keep decimals as objects."""
    columns = {}
    for label, cells in pd.DataFrame([dict(record) for record in records], dtype=object).items():
        columns[label] = pd.Series(cells.tolist())
        if pd.api.types.infer_dtype(cells) in ("integer", "integer-na", "decimal"):
            with suppress(OverflowError, pa.ArrowException):
                columns[label] = to_series(normalize_type(pa.chunked_array([pa.array(cells)])))
    return pd.DataFrame(columns, pd.RangeIndex(len(records)))


def _collect_columns(records: Records, schema: Schema, labels: Collection[Hashable]) -> ColumnSet:
    """A key that only some records lack is a missing value in those. Raise `KeyError` if all lack it."""
    arrays = {}
    for label in labels:
        if records and label not in records[0] and not any(label in record for record in records):
            raise KeyError(label)
        array = arrays[label] = schema.create_array(label, [record.get(label) for record in records])
        if (
            isinstance(array, np.ndarray)
            and array.dtype.hasobject
            and any(map(pd.api.types.is_list_like, array))
        ):
            with suppress(KeyError):
                if column_type := schema.columns[str(label)].type:
                    raise PipelineError(
                        f"A record has a collection for {label!r}; expected one {column_type} value. A dict "
                        "is one row: pass a list of dicts or a DataFrame for several."
                    )
    return ColumnSet(arrays, _SINGLE_ROW_INDEX if len(records) == 1 else pd.RangeIndex(len(records)))


def _select_columns(
    frame: pd.DataFrame, readers: Mapping[Hashable, str], training_names: Collection[Hashable]
) -> ColumnSet:
    present_names = set(frame.columns.tolist())
    if absent_names := [name for name in readers if name not in present_names]:
        first, *others = absent_names
        suggestion = suggest_closest_match(first, present_names - set(training_names))
        remainder = f" It also lacks {', '.join(map(repr, others))}." if others else ""
        raise PipelineError(
            f"The table has no column {first!r}, which {readers[first]} reads.{suggestion}{remainder}"
        )
    try:
        return ColumnSet.from_frame(frame, readers)
    except KeyError as error:
        name = error.args[0]
        raise PipelineError(
            f"{readers[name]}: The table has more than one column named {name!r}. Rename or drop one."
        ) from None
