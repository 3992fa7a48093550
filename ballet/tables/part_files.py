"""List the part files of a Parquet table, with the values of their `key=value` partition directories."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from ballet.config.data import ReadOptions
from ballet.errors import BalletError
from ballet.tables.locations import Location, list_files
from ballet.tables.text import TEXT

NULL_PARTITION_VALUE = "__HIVE_DEFAULT_PARTITION__"
DELTA_LOG_DIRECTORY = "_delta_log"


@dataclass(frozen=True)
class PartFile:
    """The rows of a table that one Parquet file holds."""

    path: Location
    constants: Mapping[str, pa.Scalar] = field(default_factory=dict)
    """The values of the partition columns, which the file does not store."""
    deleted_rows: np.ndarray | None = None
    """The ascending indices of the stored rows that are not part of the table."""
    rows: range | None = None
    """The stored rows to read. By default, all."""
    footer_size: tuple[int, int] | None = None
    """The file's row count and metadata size when `rows` was chosen, to detect a file that has changed."""


def is_delta_table(path: Location) -> bool:
    return (path / DELTA_LOG_DIRECTORY).is_dir()


def list_part_files(path: Location, options: ReadOptions) -> list[PartFile]:
    """List the files of the table at `path` in natural order, without marker files (`.crc`, `_SUCCESS`)."""
    if not path.is_dir():
        return [PartFile(path)]
    components = {file: tuple(file.parts[len(path.parts) :]) for file in list_files(path)}
    _reject_delta_files(path, components.values())
    files = [file for file, names in components.items() if not any(name[0] in "._" for name in names)]
    if not files:
        raise BalletError("it is a directory with no Parquet files.")
    files.sort(key=lambda file: get_natural_sort_key("/".join(components[file])))
    partitions = [_parse_partition(components[file][:-1]) for file in files]
    text_keys = {
        key
        for partition in partitions
        for key, value in partition.items()
        if (value and not re.fullmatch(r"-?\d{1,18}", value)) or options.columns.get(key) in ("text", "code")
    }
    return [
        PartFile(
            file,
            {
                key: pa.scalar(value, TEXT).cast(TEXT if key in text_keys else pa.int64())
                for key, value in partition.items()
            },
        )
        for file, partition in zip(files, partitions, strict=True)
    ]


def get_natural_sort_key(name: str) -> str:
    """Return a key that sorts `part.2` before `part.10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(30), name)


def _reject_delta_files(directory: Location, relative_paths: Iterable[tuple[str, ...]]) -> None:
    """Raise if `directory` contains a Delta table or is a partition of one: only its log lists the current files."""
    advice = "has superseded files too. Specify the table's directory."
    for names in relative_paths:
        if DELTA_LOG_DIRECTORY in names:
            table = directory.joinpath(*names[: names.index(DELTA_LOG_DIRECTORY)])
            raise BalletError(f"it contains the Delta table {table}, which {advice}")
    directory = directory.resolve() if isinstance(directory, Path) else directory
    while "=" in directory.name:
        if is_delta_table(directory := directory.parent):
            raise BalletError(f"it is a partition of the Delta table {directory}, and {advice}")


def _parse_partition(directory_names: tuple[str, ...]) -> dict[str, str | None]:
    """Parse the `key=value` ones among `directory_names`."""
    pairs = (name.split("=", 1) for name in directory_names if "=" in name)
    return {unquote(key): None if value == NULL_PARTITION_VALUE else unquote(value) for key, value in pairs}
