"""Tables outside git as release assets: one release per checksum, which a job reads with its own token."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import requests
from github import GithubException
from github.GitReleaseAsset import GitReleaseAsset
from github.Repository import Repository

from ballet.config.data import DataConfig, TableSource
from ballet.errors import BalletError
from ballet.github_app.client import API_ERRORS, Host, is_permanent_error, translate_errors
from ballet.tables.sources import (
    DOWNLOAD_CHUNK_BYTES,
    DOWNLOAD_TIMEOUT_SECONDS,
    RELEASE_ASSET_PATTERN,
    download_file,
)

TAG_PREFIX = "ballet-data-"
# GitHub's documented limit: each asset must be smaller.
MAX_ASSET_BYTES = 2 << 30
_RELEASE_NOTES = "A table that ballet.yml names. The workflows download it, so do not delete it."


def format_tag(checksum: str) -> str:
    return f"{TAG_PREFIX}{checksum[:16].lower()}"


def parse_uploaded_url(source: TableSource) -> re.Match[str] | None:
    """Return the parts of the `url` of `source` if it is an asset that `upload_asset` created."""
    match = RELEASE_ASSET_PATTERN.fullmatch(source.url or "")
    return match if match and match["tag"].startswith(TAG_PREFIX) else None


def find_asset(repository: Repository, tag: str, name: str | None = None) -> GitReleaseAsset | None:
    """Return the asset `name` of the published release `tag`, or its first asset if `name` is None."""
    try:
        assets = repository.get_release(tag).assets
    except GithubException as error:
        if is_permanent_error(error, 404):
            return None
        raise
    return next((asset for asset in assets if name in (None, asset.name)), None)


def upload_asset(repository: Repository, path: Path, checksum: str) -> str:
    """Upload the file `path` to `repository`, unless it has an asset with `checksum`. Return the asset's URL."""
    tag = format_tag(checksum)
    asset = find_asset(repository, tag)
    if asset is None:
        name = re.sub(r"[^\w.-]", "_", path.name, flags=re.ASCII).strip(".")
        # An immutable release accepts assets only while it is a draft.
        release = repository.create_git_release(tag, name, _RELEASE_NOTES, draft=True, make_latest="false")
        try:
            asset = release.upload_asset(str(path), name=name, content_type="application/octet-stream")
        except BaseException:
            with suppress(*API_ERRORS):
                release.delete_release()
            raise
        release.update_release(name, _RELEASE_NOTES, prerelease=True, make_latest="false")
    return f"{repository.html_url}/releases/download/{tag}/{asset.name}"


def download_assets(data: DataConfig) -> Iterator[Path]:
    """Download each table of `data` that is a release asset into the cache, and yield its path.

    Only a private repository's asset needs a token. Reading a table later uses the cached file.
    """
    for source in data.sources:
        if source.url and RELEASE_ASSET_PATTERN.fullmatch(source.url):
            try:
                path = download_file(source.url, source.sha256)
            except BalletError as error:
                if not isinstance(error.__cause__, requests.HTTPError):
                    raise
                path = download_file(source.url, source.sha256, _copy_private_asset)
            yield path


def _copy_private_asset(url: str, path: Path) -> None:
    """Write the asset at the browser URL `url` to `path`. That URL accepts no token, so this uses the API."""
    match = RELEASE_ASSET_PATTERN.fullmatch(url)
    assert match is not None
    host = Host.from_environment(match["host"])
    token = host.get_token()
    with translate_errors(f"download {url}"), host.create_client(token) as client:
        asset = find_asset(
            client.get_repo(match["repository"]), unquote(match["tag"]), unquote(match["name"])
        )
        if asset is None:
            raise BalletError(
                f"{url} does not exist, or the token cannot read {match['repository']}. "
                "The maintainer can upload it again with `ballet connect`."
            )
        headers = {"Accept": "application/octet-stream", "Authorization": f"Bearer {token}"}
        response = requests.get(
            asset.url, headers=headers, stream=True, allow_redirects=False, timeout=DOWNLOAD_TIMEOUT_SECONDS
        )
        if response.is_redirect:  # The storage host rejects a request with an Authorization header.
            response.close()
            response = requests.get(
                response.headers["Location"], stream=True, timeout=DOWNLOAD_TIMEOUT_SECONDS
            )
        with response, path.open("wb") as file:
            response.raise_for_status()
            file.writelines(response.iter_content(DOWNLOAD_CHUNK_BYTES))
