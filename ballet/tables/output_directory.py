"""Write a table as a directory of Parquet files, which appears complete or not at all."""

from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path
from typing import cast

lazy from upath import UPath

from ballet.errors import BalletError
from ballet.runtime.filesystem import write_atomically
from ballet.tables.locations import Location, create_staging_directory, list_files
from ballet.tables.writing import Parts, cast_parts, get_writer, write_parts

# About a million rows per file at the default batch size.
PARTS_PER_FILE = 8
FILE_PATTERN = "features-*.parquet"
# Object storage cannot rename a directory. This file is not valid Parquet, so every reader fails while it exists.
INCOMPLETE_MARKER = "features-INCOMPLETE.parquet"


def is_directory_output(path: Location) -> bool:
    return not path.suffix or path.is_dir()


def require_writable(path: Location) -> None:
    """Raise unless `path` is a file of a known format, or a directory that is new or has only earlier output."""
    if not is_directory_output(path):
        get_writer(path)
    elif path.exists() and not (
        path.is_dir() and all(file.is_file() and file.match(FILE_PATTERN) for file in path.iterdir())
    ):
        raise BalletError(f"{path} exists and is not an earlier output. Choose another name.")


def write_directory(parts: Parts, path: Location) -> None:
    """Write `parts` to the directory `path`, as Parquet files whose names sort in row order."""
    require_writable(path)
    with create_staging_directory(path) as staging_directory:
        files, remaining_parts = [], cast_parts(parts)
        for file_index, first_part in enumerate(remaining_parts):
            files.append(staging_directory / f"{file_index}.parquet")
            write_parts(chain([first_part], islice(remaining_parts, PARTS_PER_FILE - 1)), files[-1])
        publish_directory(files, path)


def publish_file(file: Location, path: Location) -> None:
    """Replace the file `path` by `file`, which is in its staging directory."""
    if isinstance(path, Path):
        with write_atomically(path) as temporary_path:
            Path(str(file)).rename(temporary_path)
    else:
        path.fs.cp_file(cast("UPath", file).path, path.path)


def publish_directory(files: Sequence[Location], path: Location) -> None:
    """Replace the content of the directory `path` by `files`, which are in its staging directory."""
    require_writable(path)
    names = [FILE_PATTERN.replace("*", f"{index:06}") for index in range(len(files))]
    if isinstance(path, Path):
        with write_atomically(path) as temporary_path:
            temporary_path.mkdir()
            for file, name in zip(files, names, strict=True):
                Path(str(file)).rename(temporary_path / name)
        return
    path.fs.makedirs(path.path, exist_ok=True)
    (marker := path / INCOMPLETE_MARKER).write_text("Ballet is replacing this directory's files.\n")
    for file, name in zip(files, names, strict=True):
        publish_file(file, path / name)
    current_names = {*names, INCOMPLETE_MARKER}
    for old_file in list_files(path):
        if old_file.name not in current_names:
            old_file.unlink()
    marker.unlink()
