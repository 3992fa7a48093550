"""Read JSON Lines: one object per line. Types are inferred from the text of the values, as for CSV."""

import json
from collections.abc import Iterator
from itertools import batched
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ballet.config.data import ReadOptions
from ballet.errors import BalletError
from ballet.tables.encoding import detect_encoding
from ballet.tables.files import open_text
from ballet.tables.layout import RawTable, parse_column_names
from ballet.tables.limits import require_column_limit
from ballet.tables.text import TEXT

# Bounds the number of Python objects in memory. A round figure, not tuned.
BATCH_ROWS = 20_000


def read_json_lines(path: Path, options: ReadOptions) -> RawTable:
    """Read the uncompressed file at `path`. A key that an object omits is an empty cell."""
    encoding = detect_encoding(path, options.encoding)
    parts, line_numbers = [], []
    float_keys: set[str] = set()
    for batch in batched(_iterate_objects(path, encoding.name), BATCH_ROWS, strict=False):
        batch_line_numbers, rows = zip(*batch, strict=True)
        keys = list(dict.fromkeys(key for row in rows for key in row))
        require_column_limit(len(keys))
        parts.append(
            pa.table({key: pa.array([_format_value(row.get(key)) for row in rows], TEXT) for key in keys})
        )
        float_keys |= {key for key in keys if any(isinstance(row.get(key), float) for row in rows)}
        line_numbers.append(batch_line_numbers)
    if not parts:
        raise BalletError("it is empty.")
    table = pa.concat_tables(parts, promote_options="default")
    names = parse_column_names(table.column_names, options)
    json_keys = dict(zip(names, table.column_names, strict=True))
    return RawTable(
        pa.table([pc.fill_null(column, "") for column in table.columns], names),
        warnings=encoding.format_warnings(),
        encoding=encoding,
        float_columns={name for name in names if json_keys[name] in float_keys},
        json_keys=json_keys,
        row_numbers=pa.chunked_array(line_numbers),
    )


def _iterate_objects(path: Path, encoding: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the line number and the content of each non-empty object in `path`."""
    with open_text(path, encoding) as file:
        for line_number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                row = json.loads(line)
            except ValueError, RecursionError:
                row = None
            if not isinstance(row, dict):
                raise BalletError(
                    f"line {line_number:,} is not a complete JSON object; JSON Lines requires one per line."
                )
            if row:
                yield line_number, row


def _format_value(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    return "" if value is None else str(value)
