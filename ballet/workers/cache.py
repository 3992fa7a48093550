"""A disk cache of successful extraction results, keyed by source, data, library versions and the files read."""

import hashlib
import json
import os
import shutil
import sys
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ballet.column_names import RESERVED_NAMES_FILE
from ballet.runtime.filesystem import get_cache_directory, get_cache_staging_directory
from ballet.runtime.temporary import create_temporary_directory, remove_abandoned_directories
from ballet.workers.job import READ_FILES_FILE
from ballet.workers.task import CALL_FILE, OUTPUT_FILE

# An entry expires a week after its last use, and expired entries are removed at most daily. Chosen by judgment.
_EXPIRY_SECONDS = 7 * 24 * 3600
_EVICTION_INTERVAL_SECONDS = 24 * 3600
_FRAMEWORK_DIRECTORY = Path(__file__).parents[1]
_CHECKSUMS_FILE = "checksums.json"
_EXCLUDED_FILES = (CALL_FILE, OUTPUT_FILE, _CHECKSUMS_FILE)
_CHECKSUM_CHUNK_BYTES = 1 << 20


def compute_digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:40]


def load_read_files(result_directory: Path) -> dict[str, str]:
    """Return the signatures of the files that the job in `result_directory` read, by path."""
    with suppress(FileNotFoundError, ValueError, TypeError):  # A worker that crashed has written none.
        read_files = dict(json.loads((result_directory / READ_FILES_FILE).read_bytes()))
        return {str(path): str(signature) for path, signature in read_files.items()}
    return {}


def _compute_checksums(directory: Path) -> dict[str, int]:
    """Return the CRC-32 of each file in `directory` by name, other than the list of checksums."""
    checksums = {}
    for path in directory.iterdir():
        if path.name != _CHECKSUMS_FILE:
            checksums[path.name] = 0
            with path.open("rb") as stream:
                while chunk := stream.read(_CHECKSUM_CHUNK_BYTES):
                    checksums[path.name] = zlib.crc32(chunk, checksums[path.name])
    return checksums


def _list_file_signatures(paths: Iterable[Path]) -> list[str]:
    return sorted(f"{path} {(status := path.stat()).st_size} {status.st_mtime_ns}" for path in paths)


def compute_environment_digest(package_dir: Path) -> str:
    """Hash the versions of Python and of every library, Ballet's code, and the project's code in `package_dir`."""
    libraries = sorted(path.name for entry in sys.path if entry for path in Path(entry).glob("*.dist-info"))
    project_paths = [
        path
        for path in package_dir.rglob("*")
        if path.is_file()
        and not {"contrib", "__pycache__"} & set(path.relative_to(package_dir).parts)
        and path != package_dir / RESERVED_NAMES_FILE
    ]
    framework_signatures = _list_file_signatures(_FRAMEWORK_DIRECTORY.rglob("*.py"))
    return compute_digest(
        sys.version, *libraries, *framework_signatures, *_list_file_signatures(project_paths)
    )


class ResultCache:
    """Each entry is a copy of the result files in a job's directory, with their checksums."""

    def __init__(self) -> None:
        self.directory = get_cache_directory("values")

    def find_entry(self, key: str) -> Path | None:
        """Return the directory stored under `key` and mark it as used, unless a file is missing or corrupt."""
        entry = self.directory / key
        with suppress(OSError, ValueError):
            if json.loads((entry / _CHECKSUMS_FILE).read_bytes()) == _compute_checksums(entry):
                os.utime(entry)
                return entry
        return None

    def store_entry(self, key: str, result_directory: Path) -> None:
        """Store `result_directory` under `key` atomically. Write errors are ignored: they only cause a miss."""
        with (
            suppress(OSError),
            create_temporary_directory(get_cache_staging_directory()) as staging_directory,
        ):
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            is_same_device = self.directory.stat().st_dev == result_directory.stat().st_dev
            copy_function = os.link if is_same_device else shutil.copyfile
            (temporary_path := staging_directory / key).mkdir()
            for path in result_directory.iterdir():
                if path.is_file(follow_symlinks=False) and path.name not in _EXCLUDED_FILES:
                    copy_function(path, temporary_path / path.name)
            (temporary_path / _CHECKSUMS_FILE).write_text(json.dumps(_compute_checksums(temporary_path)))
            with suppress(FileNotFoundError):
                (self.directory / key).rename(staging_directory / "replaced")
            temporary_path.rename(self.directory / key)

    def evict_expired_entries(self) -> None:
        marker_path = self.directory / ".last-eviction"
        with suppress(OSError):
            remove_abandoned_directories(get_cache_staging_directory())
            if (
                marker_path.exists()
                and time.time() - marker_path.stat().st_mtime < _EVICTION_INTERVAL_SECONDS
            ):
                return
            marker_path.touch()
            for entry in self.directory.iterdir():
                if time.time() - entry.stat().st_mtime > _EXPIRY_SECONDS:
                    shutil.rmtree(entry, ignore_errors=True)
