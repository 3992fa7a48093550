"""The format and compression of a table file."""

import bz2
import gzip
import lzma
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Literal

lazy import pyarrow as pa

from ballet.errors import BalletError
from ballet.runtime.temporary import create_temporary_directory
from ballet.tables.locations import Location, get_file_name, is_directory

type Format = Literal["delimited", "parquet", "workbook", "jsonl"]

FORMATS: dict[str, Format] = {
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"), "workbook"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
}
# The first line of a pointer file, from the Git LFS specification.
LFS_POINTER_PREFIX = b"version https://git-lfs.github.com/spec/"
DECOMPRESSION_BLOCK_BYTES = 1 << 22


@contextmanager
def _open_zip(path: Path, mode: str) -> Iterator[IO[bytes]]:
    """Open the only member of the archive at `path`, or with `mode` "wb" create an archive of one member."""
    if mode == "wb":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            yield (member := archive.open(path.stem, "w", force_zip64=True))
            member.close()
        return
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(names) != 1:
            raise BalletError(f"the archive has {len(names)} files. Extract it and specify the table's file.")
        with archive.open(names[0]) as member:
            yield member


def _open_zstd(path: Path, mode: str) -> Any:
    return (pa.output_stream if mode == "wb" else pa.input_stream)(path, compression="zstd")


COMPRESSED_FILE_OPENERS: dict[str, Callable[[Path, str], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _open_zstd,
    ".zip": _open_zip,
}


def is_compressed(path: Location) -> bool:
    return get_file_name(path).suffix.lower() in COMPRESSED_FILE_OPENERS


def get_format_suffix(path: Location) -> str:
    """Return the lower-case extension that names the format of `path`: `.csv` for `sales.CSV.gz`."""
    name = get_file_name(path)
    return (name.with_suffix("") if is_compressed(path) else name).suffix.lower()


def get_format(path: Location) -> Format:
    return "parquet" if is_directory(path) else FORMATS.get(get_format_suffix(path), "delimited")


def open_bytes(path: Path, mode: Literal["rb", "wb"]) -> Any:
    """Open `path` in the binary `mode`, with the compression that its extension names."""
    return COMPRESSED_FILE_OPENERS.get(path.suffix.lower(), Path.open)(path, mode)


def open_text(path: Path, encoding: str) -> IO[str]:
    """Open `path` for reading, skipping a byte-order mark and preserving line endings."""
    return path.open(encoding="utf-8-sig" if encoding == "utf-8" else encoding, newline="")


def reject_lfs_pointer(path: Location, subject: str = "it") -> None:
    """Raise if `path` is a Git LFS pointer file. `subject` names the file in the message."""
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(LFS_POINTER_PREFIX)) == LFS_POINTER_PREFIX:
                raise BalletError(
                    f"{subject} is a Git LFS pointer, not the data. Download the data with "
                    "`git lfs install` and `git lfs pull`."
                )


@contextmanager
def decompress_file(path: Location, check_size: Callable[[int], None] | None = None) -> Iterator[Path]:
    """Yield an uncompressed local file with the content of `path`, which may be compressed, remote or a pipe.

    `check_size` is called with the uncompressed size in bytes, repeatedly while it grows.
    """
    if not isinstance(path, Path):
        if check_size:
            check_size(path.fs.size(path.path) or 0)  # An HTTP response may state no length.
        with create_temporary_directory() as directory:
            local_path = directory / f"table{''.join(get_file_name(path).suffixes[-2:])}"
            path.fs.get_file(path.path, str(local_path))
            with decompress_file(local_path, check_size) as uncompressed_path:
                yield uncompressed_path
        return
    reject_lfs_pointer(path)
    if path.is_dir() or (path.is_file() and not is_compressed(path)):
        if check_size:
            check_size(path.stat().st_size)
        yield path
        return
    with create_temporary_directory() as temporary_directory:
        temporary_path = Path(temporary_directory, f"table{get_format_suffix(path)}")
        with open_bytes(path, "rb") as source, temporary_path.open("wb") as destination:
            while block := source.read(DECOMPRESSION_BLOCK_BYTES):
                destination.write(block)
                if check_size:
                    check_size(destination.tell())
        reject_lfs_pointer(temporary_path)
        yield temporary_path
