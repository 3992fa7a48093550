"""Encodes the data of an archive: tables as Arrow IPC, matrices as NumPy files, the rest as JSON."""

import io
import json
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

lazy from ballet.tables.schema import Schema


def encode_member(name: str, value: Any) -> bytes | None:
    """Encode `value` as the extension of `name` says. Return None if that would change it."""
    if name.endswith(".arrow"):
        return _encode_table(value)
    if name.endswith(".schema.json"):
        return value.model_dump_json(exclude_defaults=True).encode() if type(value) is Schema else None
    if name.endswith(".npy"):
        np.save(buffer := io.BytesIO(), value, allow_pickle=False)
        return buffer.getvalue()
    return json.dumps(value, ensure_ascii=False).encode()


def decode_member(name: str, content: bytes) -> Any:
    if name.endswith(".arrow"):
        return _decode_table(content)
    if name.endswith(".schema.json"):
        return Schema.model_validate_json(content)
    return np.load(io.BytesIO(content)) if name.endswith(".npy") else json.loads(content)


def _encode_table(frame: pd.DataFrame) -> bytes | None:
    if not all(isinstance(name, str) for name in frame.columns):
        return None
    try:
        table = pa.Table.from_pandas(frame)
    except pa.ArrowException, ValueError, TypeError, OverflowError:  # Mixed types, or repeated names.
        return None
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
        writer.write_table(table)
    content: bytes = sink.getvalue().to_pybytes()
    is_lossless = all(dtype.kind in "biufM" or dtype == "str" for dtype in frame.dtypes)
    return content if is_lossless or _decode_table(content).equals(frame) else None


def _decode_table(content: bytes) -> pd.DataFrame:
    table = pa.ipc.open_file(content).read_all()
    frame = table.to_pandas()
    for column in table.schema.pandas_metadata["columns"]:
        if column["numpy_type"] == "object" and column["name"] in frame.columns:
            values = frame[column["name"]].astype(object)
            frame[column["name"]] = values.where(values.notna(), np.nan)
    return frame
