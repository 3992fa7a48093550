"""A digest of training data that does not depend on how pandas or Arrow lay it out in memory."""

import hashlib

import numpy as np
import pandas as pd
import pyarrow as pa


def compute_data_digest(*tables: pd.DataFrame) -> str:
    """Return the SHA-256 digest of the column names, dtypes and values of `tables`, in order."""
    digest = hashlib.sha256()
    for table in tables:
        for name, column in table.items():
            digest.update(repr((str(name), str(column.dtype), len(column))).encode())
            if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufmM":
                digest.update(np.ascontiguousarray(column.to_numpy()).view(np.uint8).data)
                continue
            text = column if isinstance(column.dtype, pd.StringDtype) else column.astype("str")
            array = pa.array(text.array, pa.large_string())
            array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
            array = array.fill_null("\0") if array.null_count else array
            _, offset_buffer, characters = array.buffers()
            offsets = np.frombuffer(offset_buffer, np.int64)[array.offset : array.offset + len(array) + 1]
            digest.update(np.diff(offsets).astype(np.uint32).data)
            digest.update(characters[offsets[0] : offsets[-1]] if characters else b"")
    return digest.hexdigest()
