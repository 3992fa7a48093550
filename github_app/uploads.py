"""Which tables `ballet connect` must upload so that the workflows can read them, and recording their URLs."""

import os
from dataclasses import dataclass
from functools import reduce
from io import StringIO
from operator import getitem
from pathlib import Path

import yaml
from github.Repository import Repository
lazy from ruamel.yaml import YAML

from ballet.config import CONFIG_FILE
from ballet.config.data import TableSource
from ballet.errors import BalletError
from ballet.github_app.assets import MAX_ASSET_BYTES, find_asset, format_tag, parse_uploaded_url, upload_asset
from ballet.github_app.runs import JUDGE_JOB, VALIDATE_WORKFLOW
from ballet.project import Project
from ballet.tables.archives import ARCHIVE_SUFFIX, archive_directory
from ballet.tables.locations import is_http, list_files, parse_location, translate_storage_errors
from ballet.tables.sources import compute_checksum, download_file

OWN_RUNNER_ADVICE = (
    'To use your own runner instead, put its label in each `runs-on` that is marked "Reads the data", and set '
    "the variable there. If the workflows get the data in another way, pass --no-upload-data."
)


@dataclass(frozen=True)
class Upload:
    keys: tuple[str, ...]
    """The keys that lead to the table's entry in ballet.yml."""
    path: Path
    checksum: str


def has_own_runner(project: Project) -> bool:
    """Return whether the validation workflow of `project` reads the data on a runner that GitHub does not host."""
    path = project.root / ".github/workflows" / VALIDATE_WORKFLOW
    try:
        runner = yaml.safe_load(path.read_bytes())["jobs"][JUDGE_JOB]["runs-on"]
    except OSError, KeyError, TypeError, yaml.YAMLError:
        return False
    return not str(runner).startswith(("ubuntu-", "windows-", "macos-"))


def has_asset(repository: Repository | None, source: TableSource) -> bool:
    """Return whether the `url` of `source` is an uploaded asset that exists in `repository`."""
    match = parse_uploaded_url(source)
    return bool(
        repository is not None
        and match
        and match["repository"].lower() == repository.full_name.lower()
        and find_asset(repository, match["tag"], match["name"])
    )


def plan_uploads(
    project: Project,
    repository: Repository | None,
    private: bool,
    upload_data: bool | None,
    temporary_directory: Path,
) -> list[Upload]:
    """Return the tables that the workflows of `repository`, which is None if it is new, could not read yet.

    Raise `BalletError` if one cannot be uploaded. Private data needs both `private` and `upload_data`.
    A remote table's copy and a directory's archive are written to `temporary_directory`.
    """
    if upload_data is False:
        return []
    uploads: list[Upload] = []
    for index, (keys, source) in enumerate(project.config.data.sources_by_keys.items()):
        match = parse_uploaded_url(source)
        if not match and (source.path or source.url or (not upload_data and has_own_runner(project))):
            continue
        is_set, is_uploaded = bool(os.environ.get(source.env or "")), has_asset(repository, source)
        if is_uploaded and not is_set:
            continue
        if not is_uploaded:
            _require_consent(project, keys, source, private, upload_data)
        path = _get_upload_path(keys, source, temporary_directory / str(index))
        checksum = compute_checksum(path)
        if is_uploaded and match and (match["tag"], source.sha256) == (format_tag(checksum), checksum):
            continue
        _require_consent(project, keys, source, private, upload_data)
        if not match and source.sha256 and not path.name.endswith(ARCHIVE_SUFFIX):
            _require_checksum(path, source.sha256, checksum)
        uploads.append(Upload(keys, path, checksum))
    return uploads


def commit_uploads(project: Project, repository: Repository, uploads: list[Upload], parent: str) -> str:
    """Upload `uploads` to `repository`, and return a child of the commit `parent` that records their URLs."""
    round_trip_yaml, stream = YAML(), StringIO()
    round_trip_yaml.preserve_quotes, round_trip_yaml.width = True, 10_000
    settings = round_trip_yaml.load(project.repository.read_file(parent, CONFIG_FILE))
    for upload in uploads:
        entry = reduce(getitem, upload.keys, settings)
        entry.insert(0, "sha256", upload.checksum)
        entry.insert(0, "url", upload_asset(repository, upload.path, upload.checksum))
    if project.config.data.is_private:  # Otherwise a `url` beside `env` would be taken for a public sample.
        settings["data"].insert(0, "private", True)
    round_trip_yaml.dump(settings, stream)
    files = {CONFIG_FILE: stream.getvalue().encode()}
    return project.repository.commit_files(parent, files, "Record where the data is uploaded\n")


def _require_consent(
    project: Project, keys: tuple[str, ...], source: TableSource, private: bool, upload_data: bool | None
) -> None:
    """Raise `BalletError` if the table `source` is private, unless both `private` and `upload_data` are true."""
    data = project.config.data
    if not data.is_private or (private and upload_data):
        return
    advice = (
        "Run `ballet connect` with --private --upload-data to store it as a release asset, which everyone who can "
        "read the repository can download."
    )
    if not private:
        advice = f"Private data is never uploaded to a public repository. {advice}"
    if data.private is None:
        advice += f" If it is not private, set `data.private: false` in {CONFIG_FILE}, and commit."
    raise BalletError(
        f"Nothing was pushed, because the workflows could not read the private table at `{'.'.join(keys)}` in "
        f"{CONFIG_FILE} (variable {source.env}). {advice} {OWN_RUNNER_ADVICE}"
    )


def _get_upload_path(keys: tuple[str, ...], source: TableSource, staging_directory: Path) -> Path:
    """Return the local file to upload for `source`. A copy or an archive is written to `staging_directory`."""
    value = os.environ.get(source.env or "", "")
    if not value and source.url:
        return download_file(source.url, source.sha256)
    # The recorded checksum is omitted, because the variable may name a new version of the table.
    location = download_file(value, None) if is_http(value) else parse_location(value)
    if isinstance(location, Path):
        location = location.expanduser()
    with translate_storage_errors(location):
        if not value or not location.exists():
            raise BalletError(
                f"Nothing was pushed, because the table at `{'.'.join(keys)}` in {CONFIG_FILE} was not found. "
                f"Set the environment variable {source.env} to its path or URL. {OWN_RUNNER_ADVICE}"
            )
        files = list_files(location) if location.is_dir() else [location]
        if sum(file.stat().st_size for file in files) >= MAX_ASSET_BYTES:
            raise BalletError(
                f"Nothing was pushed, because {location.name} (variable {source.env}) exceeds GitHub's limit of "
                f"{MAX_ASSET_BYTES >> 30} GiB per release asset. Convert it to Parquet, or put its `url` and "
                f"`sha256` in {CONFIG_FILE}. {OWN_RUNNER_ADVICE}"
            )
        staging_directory.mkdir()
        if isinstance(location, Path):
            path = location
        else:
            path = staging_directory / location.name
            location.fs.get(location.path.rstrip("/"), str(path), recursive=True)
    if not path.is_dir():
        return path
    archive_directory(path, archive_path := staging_directory / f"{path.resolve().name}{ARCHIVE_SUFFIX}")
    return archive_path


def _require_checksum(path: Path, expected_checksum: str, checksum: str) -> None:
    if checksum != expected_checksum.lower():
        raise BalletError(f"Nothing was pushed, because {path} does not have the `sha256` in {CONFIG_FILE}.")
