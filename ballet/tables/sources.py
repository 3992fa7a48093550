"""Resolve, download and load the tables that ballet.yml names."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Literal
from urllib.parse import unquote, urlsplit

lazy import pandas as pd
lazy import pooch

from ballet.config.data import DataConfig, ReadOptions, TableSource
from ballet.errors import BalletError, suggest_closest_match
from ballet.runtime.filesystem import get_cache_directory, get_cache_staging_directory
from ballet.runtime.temporary import create_temporary_directory
from ballet.tables.archives import ARCHIVE_SUFFIX, extract_directory
from ballet.tables.files import reject_lfs_pointer
from ballet.tables.locations import URL_PATTERN, Location, is_http, parse_location, translate_storage_errors
lazy from ballet.tables.reading import read_table

# How long a server may send nothing before a download fails. A convention, not a measurement.
DOWNLOAD_TIMEOUT_SECONDS = 60
DOWNLOAD_CHUNK_BYTES = 1 << 20
RELEASE_ASSET_PATTERN = re.compile(
    r"https?://(?P<host>[^/]+)/(?P<repository>[^/]+/[^/]+)/releases/download/(?P<tag>.+)/(?P<name>[^/]+)"
)


def load_split(root: Path, data: DataConfig, split: Literal["train", "holdout"] = "train") -> pd.DataFrame:
    """Read the training or holdout table of a project.

    Parameters
    ----------
    root : Path
        The project's root directory.
    data : DataConfig
        The `data` section of its ballet.yml.
    split : {"train", "holdout"}, default "train"
        The table to read. The holdout table gets the column types of the training table.

    Returns
    -------
    pandas.DataFrame

    Examples
    --------
    >>> _ = Path("train.csv").write_text("zip,price\\n01234,5\\n")
    >>> load_split(Path(), DataConfig(path="train.csv", columns={"zip": "code"}))
         zip  price
    0  01234      5
    """
    if split == "train":
        return _load_source(root, data, data, data.publishable)
    if split != "holdout":
        raise BalletError(f"There is no split {split!r}. The splits are 'train' and 'holdout'.")
    if data.holdout is None:
        raise BalletError("This project has no held-out file. Name one under `data.holdout` in ballet.yml.")
    return _load_source(root, data.holdout, data.derive_options(data.holdout), data.publishable)


def load_side_tables(root: Path, data: DataConfig) -> dict[str, pd.DataFrame]:
    """Read the side tables of a project.

    Parameters
    ----------
    root : Path
        The project's root directory.
    data : DataConfig
        The `data` section of its ballet.yml.

    Returns
    -------
    dict of str to pandas.DataFrame
        Each table in `data.tables`, by name.

    Examples
    --------
    >>> _ = Path("stores.csv").write_text("store,area\\nA,120\\n")
    >>> load_side_tables(Path(), DataConfig(path="train.csv", tables={"stores": "stores.csv"}))["stores"]
      store  area
    0     A   120
    """
    return {
        name: _load_source(root, source, source, data.publishable) for name, source in data.tables.items()
    }


def _load_source(root: Path, source: TableSource, options: ReadOptions, show_values: bool) -> pd.DataFrame:
    """Read `source` with `options`, and check that it has every column that `source` declares."""
    table = read_table(path := resolve_data_path(root, source), options, show_values=show_values)
    for name in source.columns:
        if name not in table.columns:
            raise BalletError(
                f"ballet.yml lists the column {name!r}, which {path.name} does not have."
                f"{suggest_closest_match(name, table.columns)} If it was removed on purpose, "
                "remove it from `columns`."
            )
    return table


def get_data_paths(root: Path, data_config: DataConfig) -> list[Path]:
    """Return every local path that a table of `data_config` has or may have on this machine.

    Nothing is downloaded or checksummed, and no error is raised.

    Parameters
    ----------
    root : Path
        The project's root directory.
    data_config : DataConfig
        The `data` section of its ballet.yml.

    Returns
    -------
    list of Path
        For the training, holdout and side tables: the value of the `env` variable, the cached download of
        the `url`, and the `path` under `root`. The paths are absolute and need not exist.

    Examples
    --------
    >>> [path.name for path in get_data_paths(Path(), DataConfig(path="train.csv", holdout="test.csv"))]
    ['train.csv', 'test.csv']
    """
    paths = (path for source in data_config.sources for path in _get_candidate_paths(root, source).values())
    return list(dict.fromkeys(path.absolute() for path in paths))


def get_data_urls(data_config: DataConfig) -> list[Location]:
    """Return the remote location of each table of `data_config` that has one, except over read-only HTTP."""
    urls = (url for source in data_config.sources for url in (_get_variable_url(source), source.url) if url)
    return [parse_location(url) for url in urls if not is_http(url)]


def _get_variable_url(source: TableSource) -> str | None:
    value = os.environ.get(source.env or "", "")
    return value if URL_PATTERN.match(value) else None


def _get_candidate_paths(root: Path, source: TableSource) -> dict[str, Path]:
    """Map each of the keys `env`, `url` and `path` that locates `source` to its path, in order of precedence."""
    paths = {}
    if source.env and (value := os.environ.get(source.env)) and not URL_PATTERN.match(value):
        # Path.expanduser would raise for an unknown user name.
        paths["env"] = Path(os.path.expanduser(value))  # noqa: PTH111
    if source.url and source.sha256:
        paths["url"] = _get_cached_path(source.url, source.sha256)
    if source.path:
        paths["path"] = Path(root) / source.path
    return paths


def resolve_data_path(root: Path, source: TableSource) -> Location:
    """Return the local path of a table, downloading it if needed and verifying its `sha256`.

    If the table's variable holds a URL and there is no `sha256`, the result is that remote location.

    Parameters
    ----------
    root : Path
        The project's root directory.
    source : TableSource
        The table's entry in ballet.yml. Its `env` variable, when set, overrides `url` and `path`.

    Returns
    -------
    Path

    Examples
    --------
    >>> Path("train.csv").touch()
    >>> resolve_data_path(Path(), TableSource(path="train.csv")).name
    'train.csv'
    """
    if url := _get_variable_url(source):
        # The checksum of an uploaded directory is that of its archive.
        has_checksum = source.sha256 and not (source.url or "").endswith(ARCHIVE_SUFFIX)
        return download_file(url, source.sha256) if has_checksum or is_http(url) else parse_location(url)
    candidates = _get_candidate_paths(root, source)
    if not candidates:
        raise BalletError(
            f"This project's data is not in the repository. Set the environment variable {source.env} "
            "to the path of your copy; the project's maintainer can say where to get one."
        )
    key, path = next(iter(candidates.items()))
    if key == "url" and source.url:
        path = download_file(source.url, source.sha256)
        return extract_directory(path) if path.name.endswith(ARCHIVE_SUFFIX) else path
    origin = f"the environment variable {source.env}" if key == "env" else "ballet.yml"
    if not path.exists():
        raise BalletError(f"The table {path}, named by {origin}, does not exist.")
    reject_lfs_pointer(path, f"The table {path}, named by {origin},")
    if source.sha256 and path.is_file() and (checksum := compute_checksum(path)) != source.sha256.lower():
        is_asset = RELEASE_ASSET_PATTERN.fullmatch(source.url or "")
        advice = "upload it with `ballet connect`." if is_asset else f"record the new checksum: {checksum}"
        raise BalletError(
            f"{path}, named by {origin}, is not the file whose `sha256` ballet.yml records. "
            f"If the data changed on purpose, {advice}"
        )
    return path


def compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _get_cached_path(url: str, sha256: str) -> Path:
    """Return the cache path of `url`: a directory named by `sha256`, and the file name in the URL."""
    name = re.sub(r"[^\w.-]", "_", PurePosixPath(unquote(urlsplit(url).path)).name).lstrip(".") or "table.csv"
    return get_cache_directory("data") / sha256.lower() / name


def download_file(url: str, sha256: str | None, copy_url: Callable[[str, Path], None] | None = None) -> Path:
    """Return the cached copy of `url`, downloading it unless the cache has a file with checksum `sha256`.

    `copy_url` replaces the default download. It receives the URL and the path to write.
    """
    if (
        sha256
        and (path := _get_cached_path(url, sha256)).is_file()
        and compute_checksum(path) == sha256.lower()
    ):
        return path
    with create_temporary_directory(get_cache_staging_directory()) as temporary_directory:
        temporary_path = Path(temporary_directory, "download")
        (copy_url or _copy_url)(url, temporary_path)
        checksum = compute_checksum(temporary_path)
        if sha256 and checksum != sha256.lower():
            raise BalletError(
                f"{url} is not the file whose `sha256` ballet.yml records, so it was not used. "
                f"If the data changed on purpose, record the new checksum: {checksum}"
            )
        path = _get_cached_path(url, checksum)
        path.parent.mkdir(parents=True, exist_ok=True)
        return temporary_path.replace(path)


def _copy_url(url: str, path: Path) -> None:
    try:
        if is_http(url):
            downloader = pooch.HTTPDownloader(
                timeout=DOWNLOAD_TIMEOUT_SECONDS, chunk_size=DOWNLOAD_CHUNK_BYTES
            )
            downloader(url, path, None)
        else:
            with (
                translate_storage_errors(location := parse_location(url)),
                location.open("rb") as source,
                path.open("wb") as destination,
            ):
                shutil.copyfileobj(source, destination, DOWNLOAD_CHUNK_BYTES)
    except OSError as error:
        advice = ". If the repository is private, run `ballet download-data`, which uses your GitHub token."
        raise BalletError(
            f"Cannot download {url}: {error}{advice if RELEASE_ASSET_PATTERN.fullmatch(url) else ''}"
        ) from error
