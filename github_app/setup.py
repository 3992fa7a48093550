"""Connecting a project to GitHub: repository creation, the push, and the settings that its workflows need."""

import base64
import logging
from collections.abc import Callable
from pathlib import PurePosixPath

from github import Github, GithubException
from github.Repository import Repository

from ballet.config import CONFIG_FILE
from ballet.errors import BalletError
from ballet.git.repository import Repository as Checkout
from ballet.github_app.address import Address, get_remote_address
from ballet.github_app.client import API_ERRORS, format_api_error, is_permanent_error, translate_errors
from ballet.github_app.remote import Remote
from ballet.github_app.settings import iterate_settings
from ballet.github_app.uploads import Upload, commit_uploads, plan_uploads
from ballet.project import Project
from ballet.runtime.temporary import create_temporary_directory
from ballet.tables.sources import get_data_paths

logger = logging.getLogger(__name__)


def check_access(repository: str) -> None:
    """Raise `BalletError` unless the token for the host of `repository` is valid and has the required scope."""
    host = Address.parse_or_raise(repository).host
    with translate_errors(f"sign in to {host.name}"), host.create_client() as client:
        _authenticate_user(client)


def connect_repository(
    project: Project,
    repository: str,
    private: bool,
    warn: Callable[[str], None] = logger.warning,
    upload_data: bool | None = None,
) -> str:
    """Create or reuse `repository`, push `project` and its data to it, apply the settings, and return its URL.

    It is idempotent and never force-pushes. `warn` receives a message for each setting that GitHub rejects.
    Tables outside git are uploaded unless `upload_data` is False, and private ones only if it is True.
    """
    address, checkout = Address.parse_or_raise(repository), project.repository
    branch, tip = checkout.default_branch, checkout.get_tip()
    if not private:
        _require_no_private_data(project, tip)
    token = address.host.get_token()
    with (
        translate_errors(f"set up {address}"),
        address.host.create_client(token) as client,
        create_temporary_directory() as temporary_directory,
    ):
        _authenticate_user(client)
        existing_repository = _find_repository(client, address, private)
        uploads = plan_uploads(project, existing_repository, private, upload_data, temporary_directory)
        if uploads and CONFIG_FILE in checkout.list_modified_files(tip):
            raise BalletError(f"Commit {CONFIG_FILE} to {branch} first: the data's URL is recorded in it.")
        remote = Remote(existing_repository or _create_repository(client, address, private))
        if uploads:
            tip = _upload_tables(project, remote, token, uploads)
        url = remote.repository.clone_url
        push_refspec(checkout, url, token, f"{tip}:refs/heads/{branch}")
        _add_remote(project, address, url, branch, tip)
        for setting in iterate_settings(project.config, remote.repository, branch):
            try:
                setting.apply()
            except API_ERRORS as error:
                warn(
                    f"Could not {setting.purpose}. {format_api_error(error)}. {setting.consequence} {setting.advice}"
                )
        return remote.repository.html_url


def _upload_tables(project: Project, remote: Remote, token: str, uploads: list[Upload]) -> str:
    """Upload `uploads`, commit their URLs to the local default branch, and return its new tip."""
    checkout = project.repository
    branch, tip = checkout.default_branch, checkout.get_tip()
    if remote.get_branch_tip(remote.default_branch) is None:
        # A release needs a commit, whose workflow runs would fail before the upload.
        parent, tip = tip, checkout.commit_files(tip, {}, "Prepare the data's upload\n\n[skip ci]\n")
        checkout.fast_forward(branch, parent, tip)
        push_refspec(checkout, remote.repository.clone_url, token, f"{tip}:refs/heads/{branch}")
    commit = commit_uploads(project, remote.repository, uploads, tip)
    checkout.fast_forward(branch, tip, commit)
    return commit


def push_refspec(checkout: Checkout, url: str, token: str, refspec: str) -> None:
    """Push `refspec` to `url`. `token` is passed in git's environment, so no URL, argument or file contains it."""
    credentials = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    environment = {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"http.{url}.extraHeader",
        "GIT_CONFIG_VALUE_0": f"Authorization: Basic {credentials}",
        "GIT_TERMINAL_PROMPT": "0",
    }
    # Hooks are skipped, because they would inherit the token.
    checkout.run("push", "--quiet", "--no-verify", "--", url, refspec, env=environment)


def _require_no_private_data(project: Project, tip: str) -> None:
    """Raise `BalletError` if the data of `project` is private and is in the history of `tip`."""
    data = project.config.data
    if not data.is_private:
        return
    # Include data/: a table that ballet.yml no longer names is still in the history.
    source_paths = get_data_paths(project.root, data)
    paths = ["data", *(str(path) for path in source_paths if path.resolve().is_relative_to(project.root))]
    committed_paths = project.repository.run(
        "log", "--full-history", "-m", "--format=", "--name-only", "-z", tip, "--", *paths
    )
    file_names = {
        path.name
        for path in map(PurePosixPath, filter(None, committed_paths.split("\0")))
        if not any(path.is_relative_to(public_path) for public_path in data.public_paths)
    }
    if file_names - {"README.md", ".gitkeep", ".gitignore"}:
        raise BalletError(
            f"{CONFIG_FILE} marks the data as private, but it is in git's history, which a public "
            "repository shows to everyone. Use --private."
        )


def _authenticate_user(client: Github) -> str:
    """Return the login of `client`; raise `BalletError` if its token lacks the `workflow` scope."""
    user = client.get_user()
    user.complete()
    scopes = client.oauth_scopes
    if scopes and scopes != [""] and "workflow" not in scopes:
        raise BalletError(
            "The token lacks the scope `workflow`, without which GitHub rejects the project's workflows. "
            "Add it with `gh auth refresh --scopes workflow`, or create a token that has it."
        )
    return user.login


def _find_repository(client: Github, address: Address, private: bool) -> Repository | None:
    """Return the repository at `address`, or None; raise `BalletError` if its visibility differs from `private`."""
    try:
        repository = client.get_repo(str(address)).complete()
    except GithubException as error:
        if is_permanent_error(error, 404):
            return None
        raise
    if repository.private != private:
        visibility = "private" if repository.private else "public"
        raise BalletError(
            f"{address} exists and is {visibility}. Nothing was pushed; pass --{visibility} to use it."
        )
    return repository


def _create_repository(client: Github, address: Address, private: bool) -> Repository:
    user = client.get_user()
    owner = user if user.login.lower() == address.owner.lower() else client.get_organization(address.owner)
    return owner.create_repo(address.name, private=private)


def _add_remote(project: Project, address: Address, url: str, branch: str, tip: str) -> None:
    """Add `url` as a git remote of `project`, unless a remote already points at `address`."""
    checkout = project.repository
    remotes = checkout.run("remote").split()
    if any(get_remote_address(project, name) == address for name in remotes):
        return
    # An `origin` that points elsewhere is kept; `ballet submit` prefers `upstream`.
    name = next((name for name in ("origin", "upstream") if name not in remotes), "github")
    checkout.run("remote", "add", "--", name, url)
    checkout.run("update-ref", f"refs/remotes/{name}/{branch}", tip)
    if name == "origin":
        checkout.try_run("branch", f"--set-upstream-to=origin/{branch}", "--", branch)
