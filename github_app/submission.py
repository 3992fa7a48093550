"""Submission of one file as a pull request. It uses only the API, so the user's checkout is not modified."""

import time
from pathlib import PurePosixPath

from github import GithubException
from github.PullRequest import PullRequest

from ballet.contribution import Contribution, normalize_login
from ballet.errors import BalletError
from ballet.git.repository import Repository
from ballet.github_app.address import get_project_address
from ballet.github_app.client import is_permanent_error, translate_errors
from ballet.github_app.remote import Remote
from ballet.github_app.scheduler import compute_backoff
from ballet.lifecycle.markdown import escape_markdown
from ballet.lifecycle.privacy import redact_verdict
from ballet.project import Project
from ballet.verdict import Verdict

# GitHub creates a fork asynchronously, and documents five minutes as the longest normal delay.
FORK_TIMEOUT_SECONDS = 300


def submit_contribution(project: Project, name: str, source: str, verdict: Verdict) -> str:
    """Open or update the pull request that proposes `source`, and return its URL.

    `name` is a contribution name or a file name. A new file is created in the directory of the user's login.
    `verdict` is the local verdict, which the description summarizes.
    """
    address, is_inferred = get_project_address(project)
    with translate_errors(f"submit to {address}"), address.host.create_client() as client:
        login = client.get_user().login
        repository = client.get_repo(str(address)).complete()
        if is_inferred and repository.fork:
            repository = client.get_repo(repository.parent.full_name)
        upstream = Remote(repository)
        tip = upstream.get_tip()
        accepted_names = upstream.list_contributions(tip, project.config.package)
        contribution = _resolve_contribution(name, login, accepted_names)
        path = f"{project.contrib_path}/{contribution.name}"
        if contribution.name in accepted_names and _read_path(upstream, tip, path) == source.encode():
            raise BalletError(f"{upstream.name} already has {contribution.name} with identical content.")

        head_remote = upstream if _can_push(upstream) else _create_fork(upstream)
        pull = _find_open_pull(upstream, head_remote, login, path)
        branch = pull.head.ref if pull else contribution.branch
        title = f"{'Edit' if contribution.name in accepted_names else 'Add'} {contribution.name}"
        files = {path: source}
        if (init_path := str(PurePosixPath(path).with_name("__init__.py"))) not in upstream.list_files(tip):
            files[init_path] = ""
        _write_branch(
            upstream, head_remote, branch, tip, files, title, project.repository if project.has_git else None
        )
        if pull is None:
            head = f"{head_remote.repository.owner.login}:{branch}"
            body = _format_body(redact_verdict(verdict, project.config, []))
            pull = upstream.repository.create_pull(upstream.default_branch, head, title=title, body=body)
        return pull.html_url


def _resolve_contribution(name: str, login: str, accepted_names: set[str]) -> Contribution:
    """Return the accepted contribution `name`, or a new one with that file name in the directory of `login`."""
    if name in accepted_names and (existing_contribution := Contribution.parse(name)):
        return existing_contribution
    user, file_name = normalize_login(login), name.rpartition("/")[2]
    # A manually created directory may spell the login in a different case.
    directories = sorted({accepted_name.partition("/")[0] for accepted_name in accepted_names})
    directory = next(
        (directory for directory in directories if directory.lower() == f"user_{user}"), f"user_{user}"
    )
    if not file_name.startswith(("feature_", "stage_")):
        file_name = f"feature_{file_name}"
    contribution = Contribution.parse(f"{directory}/{file_name}")
    if contribution is None:
        raise BalletError("Name the file feature_<name>.py, with letters, digits and underscores only.")
    return contribution


def _read_path(remote: Remote, commit: str, path: str) -> bytes | None:
    entry = remote.list_files(commit).get(path)
    return remote.read_file(entry.blob) if entry else None


def _can_push(remote: Remote) -> bool:
    return bool(remote.repository.permissions and remote.repository.permissions.push)


def _create_fork(upstream: Remote) -> Remote:
    """Return the user's fork of `upstream` once it is ready. GitHub reuses an existing fork, even a renamed one."""
    if upstream.repository.allow_forking is False:
        raise BalletError(
            f"{upstream.name} does not allow forks, and you cannot push to it. Ask its maintainer for write "
            "access, or to allow forks; `ballet doctor` names the settings."
        )
    fork = Remote(upstream.repository.create_fork())
    deadline, retry_count = time.monotonic() + FORK_TIMEOUT_SECONDS, 0
    while fork.get_branch_tip(fork.default_branch) is None:
        if time.monotonic() > deadline:
            raise BalletError(f"GitHub is still creating the fork {fork.name}. Submit again later.")
        time.sleep(min(compute_backoff(retry_count), 5))
        retry_count += 1
    return fork


def _find_open_pull(upstream: Remote, head_remote: Remote, login: str, path: str) -> PullRequest | None:
    """Return the open pull request of `login` that changes only `path`, from any branch of `head_remote`."""
    for pull in upstream.repository.get_pulls(state="open", base=upstream.default_branch):
        if pull.user.login == login and head_remote.is_head_repository(pull):
            paths = {file.filename for file in pull.get_files() if not file.filename.endswith("/__init__.py")}
            if paths == {path}:
                return pull
    return None


def _write_branch(
    upstream: Remote,
    head_remote: Remote,
    branch: str,
    tip: str,
    files: dict[str, str],
    message: str,
    signer: Repository | None,
) -> None:
    """Set the tree of `branch` to that of `tip` plus `files`. It is a fast-forward, so no commit is lost."""
    head, parents = head_remote.get_branch_tip(branch), [tip]
    if head is not None:
        merge_base = upstream.get_merge_base(tip, head)
        changed_paths = {change.path for change in upstream.diff_commits(merge_base, head)}
        is_base_unchanged = all(
            upstream.list_files(merge_base).get(path) == upstream.list_files(tip).get(path)
            for path in changed_paths
        )
        if (
            changed_paths <= files.keys()
            and is_base_unchanged
            and all(_read_path(upstream, head, path) == text.encode() for path, text in files.items())
        ):
            return
        parents = [head] if merge_base == tip else [head, tip]

    def commit_to_branch() -> None:
        commit = head_remote.create_commit(tip, files, message, parents, signer)
        if head is None:
            head_remote.create_branch(branch, commit)
        else:
            head_remote.update_branch(branch, commit)

    try:
        commit_to_branch()
    except GithubException as error:
        if head_remote is upstream or not is_permanent_error(error, 403, 404, 422):
            raise
        # Until it is synced, a stale fork may reject a commit whose workflow files are newer than its own.
        head_remote.repository.merge_upstream(head_remote.default_branch)
        commit_to_branch()


def _format_body(verdict: Verdict) -> str:
    outcome = f"failed the {verdict.failed_check} check" if verdict.failure else "was accepted"
    summary = f" {escape_markdown(verdict.assessment.summary)}" if verdict.assessment else ""
    return f"When it was first submitted, it {outcome} on its author's machine.{summary}"
