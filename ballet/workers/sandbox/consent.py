"""Decides whether contributions run in a sandbox, without one, or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from ballet.contribution import Sources, normalize_login
from ballet.errors import BalletError
from ballet.workers.sandbox.mechanism import SandboxUnavailableError, find_mechanism
from ballet.workers.sandbox.policy import FRAMEWORK_DIRECTORY, Mechanism
lazy from ballet.project import Project, decode_source_file

NO_SANDBOX_VARIABLE = "BALLET_NO_SANDBOX"
# The directory name that Ballet gives to a draft from a notebook, or from a file outside the contrib directory.
_DRAFT_USER = "you"
_is_disabled = ContextVar("is_sandbox_disabled", default=False)


@contextmanager
def disable_sandbox() -> Iterator[None]:
    """Run contributions without a sandbox inside the block, as `--no-sandbox` does."""
    token = _is_disabled.set(True)
    try:
        yield
    finally:
        _is_disabled.reset(token)


def choose_mechanism(
    project: Project, default_tip: str | None, sources: Sources, is_own_draft: bool = False
) -> Mechanism | None:
    """Return the mechanism for running `sources`, or None for no sandbox.

    If the system has none, raise `BalletError` unless each source is the user's own or is in `default_tip`.
    With `is_own_draft`, every source that is in no commit is the user's own, whatever its name.
    """
    if _is_disabled.get() or os.environ.get(NO_SANDBOX_VARIABLE) == "1":
        return None
    try:
        return find_mechanism()
    except SandboxUnavailableError as error:
        accepted_sources = project.read_sources(default_tip) if default_tip else {}
        for name, source in sources.items():
            if accepted_sources.get(name) != source and not _is_trusted(
                project, default_tip, name, source, is_own_draft
            ):
                raise BalletError(
                    f"{name} is someone else's contribution, and cannot be run in a sandbox: {error}. "
                    "Without one, it can read your files and use the network. Read it, then repeat the command "
                    f"with --no-sandbox (in a notebook or a workflow, set {NO_SANDBOX_VARIABLE}=1)."
                ) from error
        return None


def _is_trusted(
    project: Project, default_tip: str | None, name: str, source: str, is_own_draft: bool
) -> bool:
    """Whether `source` is the user's own contribution `name`, was once merged, or is bundled with the demo."""
    demo_path, checkout_path = FRAMEWORK_DIRECTORY / "demo/proposals" / name, project.contrib_dir / name
    if demo_path.is_file() and _is_source(demo_path.read_bytes(), source):
        return True
    logins = {_DRAFT_USER}
    with suppress(BalletError):  # The project may have no repository.
        identity = project.repository.get_identity()
        logins |= {
            normalize_login(identity.name.replace(" ", "_")),
            normalize_login(identity.email.partition("@")[0]),
        }
    if commits := _list_commits_with_source(project, name, source):
        if default_tip and set(commits) & set(project.repository.run("rev-list", default_tip).split()):
            return True
        # Anyone can write any author into a commit, but only commits created in this clone are in its reflog.
        reflog = project.repository.run(
            "log", "--walk-reflogs", "--all", "--grep-reflog=^commit", "--format=%H %ae"
        )
        return any(f"{commit} {identity.email}" in reflog.splitlines() for commit in commits)
    is_in_checkout = checkout_path.is_file() and _is_source(checkout_path.read_bytes(), source)
    return (
        is_own_draft
        or is_in_checkout
        or normalize_login(name.partition("/")[0].removeprefix("user_")) in logins
    )


def _list_commits_with_source(project: Project, name: str, source: str) -> list[str]:
    """Return the commits, on any ref, that set the contribution `name` to `source`."""
    try:
        repository, path = project.repository, f"{project.contrib_path}/{name}"
    except BalletError:
        return []
    commits = repository.run(
        "rev-list", "--full-history", "--ignore-missing", "--all", "FETCH_HEAD", "--", path
    )
    return [
        commit
        for commit in commits.split()
        if repository.list_entries(commit, path) and _is_source(repository.read_file(commit, path), source)
    ]


def _is_source(content: bytes, source: str) -> bool:
    with suppress(BalletError):
        return decode_source_file(content, "") == source
    return False
