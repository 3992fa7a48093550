"""The location of a table: a local path, or an fsspec URL such as `s3://bucket/rows.parquet`."""

import posixpath
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

lazy from upath import UPath

from ballet.errors import BalletError
from ballet.runtime.extras import require_extra
from ballet.runtime.filesystem import require_distinct, write_atomically
from ballet.runtime.temporary import create_temporary_directory

type Location = Path | UPath

# A scheme of one letter is a Windows drive.
URL_PATTERN = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")
CHAINED_URL_PATTERN = re.compile(r"\w+::\S*://")


def parse_location(value: str | Location) -> Location:
    """Return the path or URL that `value` names. fsspec takes a URL's credentials from the environment."""
    if isinstance(value, str) and CHAINED_URL_PATTERN.match(value):
        raise BalletError(f"Chained URLs are not supported. Remove `{value.partition('::')[0]}::`.")
    if not isinstance(value, str) or not (match := URL_PATTERN.match(value)):
        return value if hasattr(value, "fs") else Path(value)  # type: ignore[arg-type, return-value]
    if (scheme := match[1].lower()) in ("file", "local"):
        try:
            return Path.from_uri("file://" + value[match.end() :])
        except ValueError as error:
            raise BalletError(f"{value} is not an absolute path, as in file:///data/rows.csv.") from error
    if scheme in ("s3", "s3a"):
        require_extra("s3")
    try:
        # Other processes write to the same storage, so a cached listing would be stale.
        location = UPath(value) if is_http(value) else UPath(value, use_listings_cache=False)
        location.fs  # noqa: B018 Creating the file system imports its package.
    except (ImportError, ValueError) as error:
        raise BalletError(f"Cannot open a {scheme}:// URL: {error}") from error
    return location


def is_http(location: str | Location) -> bool:
    """Return whether `location` is an HTTP URL, which names one read-only file that is downloaded whole."""
    return str(location).lower().startswith(("http://", "https://"))


def is_directory(location: Location) -> bool:
    return not is_http(location) and location.is_dir()


def get_file_name(location: Location) -> PurePosixPath:
    """Return the last component of `location`, without the query string of an HTTP URL."""
    name = unquote(urlsplit(str(location)).path).rpartition("/")[2] if is_http(location) else location.name
    return PurePosixPath(name)


def has_credentials(url: str) -> bool:
    """Return whether `url` has a password or, for HTTP, a user name. In `abfs://`, `@` names a container."""
    parts = urlsplit(url)
    return bool(parts.password or (parts.username and parts.scheme.startswith("http")))


@contextmanager
def translate_storage_errors(*locations: Location) -> Iterator[None]:
    """Raise the errors of a remote file system's client library, which share no base class, as `OSError`."""
    try:
        yield
    except Exception as error:
        package = type(error).__module__.partition(".")[0]
        is_remote = not all(isinstance(location, Path) for location in locations)
        if is_remote and package not in ("builtins", "ballet", "pyarrow"):
            raise OSError(f"{type(error).__name__}: {error}") from error
        raise


def require_separate(output: Location, protected_locations: Iterable[Location]) -> None:
    """Raise if `output` is, contains or is inside one of `protected_locations`, or is read-only."""
    if is_http(output):
        raise BalletError(f"Cannot write {output}: an HTTP URL is read-only.")
    locations = list(protected_locations)
    if isinstance(output, Path):
        require_distinct(output, (location for location in locations if isinstance(location, Path)))
        return
    for location in locations:
        if not isinstance(location, Path) and type(location.fs) is type(output.fs):
            paths = [PurePosixPath(posixpath.normpath(url.path)) for url in (output, location)]
            if paths[0].is_relative_to(paths[1]) or paths[1].is_relative_to(paths[0]):
                raise BalletError(
                    f"Writing {output} would change {location}, which is an input. Choose another name."
                )


def list_files(directory: Location) -> list[Location]:
    """Return the files below `directory`, at any depth. Object storage is listed with one request per page."""
    if isinstance(directory, Path):
        return [file for file in directory.rglob("*") if file.is_file()]
    prefix = directory.path.rstrip("/") + "/"
    return [
        directory / name.removeprefix(prefix)
        for name in directory.fs.find(directory.path)
        if name.startswith(prefix) and not name.endswith("/")
    ]


@contextmanager
def create_staging_directory(output: Location) -> Iterator[Location]:
    """Yield a new hidden directory beside `output`, on the same storage, and remove it afterward."""
    if isinstance(output, Path):
        (parent := output.resolve().parent).mkdir(parents=True, exist_ok=True)
        with create_temporary_directory(parent) as directory:
            yield directory
        return
    if output.parent == output:
        raise BalletError(f"{output} has no parent for temporary files. Specify a directory in it.")
    if output.drive and not output.fs.exists(output.drive):  # `makedirs` would create the bucket.
        raise BalletError(f"Cannot write {output}: there is no bucket {output.drive!r}.")
    remote_directory = output.parent / f".ballet-partial-{uuid.uuid4().hex}"
    remote_directory.fs.makedirs(remote_directory.path, exist_ok=True)
    try:
        yield remote_directory
    finally:
        with suppress(OSError):
            remote_directory.fs.rm(remote_directory.path, recursive=True)


@contextmanager
def write_file_atomically(location: Location) -> Iterator[Path]:
    """Yield a temporary local path, whose file replaces `location` unless the block raises."""
    if isinstance(location, Path):
        with write_atomically(location) as path:
            yield path
        return
    with create_temporary_directory() as directory:
        yield (path := directory / location.name)
        with translate_storage_errors(location):
            location.fs.put_file(str(path), location.path)  # An object appears when its upload completes.
