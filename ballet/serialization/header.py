"""The first line of a saved pipeline, which has the same form in every format version."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from ballet.errors import BalletError
from ballet.runtime.version import __version__

FORMAT = "ballet-pipeline"
VERSION = 2
MAX_HEADER_BYTES = 4096


def create_header(library_versions: dict[str, str]) -> bytes:
    versions = {"python": library_versions["python"], "scikit-learn": library_versions["sklearn"]}
    return (
        json.dumps({"format": FORMAT, "version": VERSION, "ballet": __version__, **versions}).encode() + b"\n"
    )


def read_header(file: IO[bytes], name: object) -> dict[str, Any]:
    """Read and validate the first line of `file`. Error messages call the file `name`."""
    try:
        header = json.loads(file.readline(MAX_HEADER_BYTES))
    except ValueError:
        header = None
    if (
        not isinstance(header, dict)
        or header.get("format") != FORMAT
        or type(header.get("version")) is not int
    ):
        raise BalletError(f"{name} is not a saved Ballet pipeline.")
    if header["version"] > VERSION:
        raise BalletError(
            f"{name} has format version {header['version']}, and this Ballet reads up to {VERSION}. "
            f"Install Ballet {header.get('ballet')} or later."
        )
    return header


@contextmanager
def report_corruption(name: object) -> Iterator[None]:
    """Raise a `BalletError` if the block fails to parse the file `name`. Damaged bytes can raise any exception."""
    try:
        yield
    except BalletError:
        raise
    except Exception as error:
        raise BalletError(f"{name} is corrupt or truncated. Fit and save the pipeline again.") from error


def require_replaceable(path: Path) -> None:
    """Raise `BalletError` if `path` is a non-empty file other than a saved pipeline."""
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if f'"{FORMAT}"'.encode() not in file.readline(MAX_HEADER_BYTES):
                raise BalletError(f"{path} exists and is not a saved pipeline. Choose another name.")
