"""The repository settings that a project's workflows need. `connect` applies them, and `doctor` checks them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from github import GithubException
from github.Repository import Repository

from ballet.config import Config
from ballet.github_app.client import is_permanent_error
from ballet.github_app.remote import Remote
from ballet.github_app.removal_notice import PULL_REQUEST_SETTING_ADVICE
from ballet.github_app.runs import TIMER_WORKFLOW, WORKFLOWS, Runs
from ballet.lifecycle.privacy import is_site_published


@dataclass(frozen=True)
class Setting:
    name: str
    purpose: str
    """What applying it does, as a verb phrase."""
    consequence: str
    """What happens without it."""
    advice: str
    """How to apply it manually."""
    is_applied: Callable[[], bool]
    apply: Callable[[], object]
    is_required: bool = True
    """Whether a contribution can get no verdict or no merge without it."""


def iterate_settings(config: Config, repository: Repository, branch: str) -> Iterator[Setting]:
    """Yield the settings of `repository` for a project with `config` and the default branch `branch`."""
    yield Setting(
        "merging",
        "set the default branch and allow squash merges",
        "The bot cannot merge.",
        f"Under Settings > General, make {branch} the default branch, and allow squash merging.",
        # GitHub omits `allow_squash_merge` for a user who cannot push.
        lambda: repository.default_branch == branch and repository.allow_squash_merge is not False,
        partial(repository.edit, default_branch=branch, allow_squash_merge=True, delete_branch_on_merge=True),
    )
    yield Setting(
        "actions pull requests",
        "let workflows open pull requests",
        "The Settle workflow posts a link to each removal in an issue instead.",
        PULL_REQUEST_SETTING_ADVICE,
        *_bind_permissions(
            repository,
            "workflow",
            {"default_workflow_permissions": "read", "can_approve_pull_request_reviews": True},
        ),
        is_required=False,
    )
    yield from _iterate_fork_settings(config, repository)
    if is_site_published(config, repository.private):
        yield Setting(
            "pages",
            "enable Pages, built by a workflow",
            "The Site workflow fails.",
            'Under Settings > Pages, choose the source "GitHub Actions". A private repository needs a paid plan.',
            lambda: _get_pages_build_type(repository) == "workflow",
            partial(_enable_pages, repository),
            is_required=False,
        )
    runs = Runs(Remote(repository))
    for workflow in WORKFLOWS:
        is_enabled = workflow != TIMER_WORKFLOW or config.github.bot == "workflow"
        verb = "enable" if is_enabled else "disable"
        yield Setting(
            f"workflow {workflow}",
            f"{verb} the workflow {workflow}",
            "The workflow does not run."
            if is_enabled
            else "It uses Actions minutes, although the app is the bot.",
            f"Run `gh workflow {verb} {workflow}`.",
            partial(_is_workflow_configured, runs, workflow, is_enabled),
            partial(_configure_workflow, runs, workflow, is_enabled),
            is_required=workflow != TIMER_WORKFLOW,
        )


def send_request(repository: Repository, method: str, path: str, body: dict[str, Any] | None = None) -> Any:
    """Send `body` to the endpoint `path` of `repository`, for which PyGithub has no method. Return the response."""
    return repository.requester.requestJsonAndCheck(method, f"{repository.url}/{path}", input=body)[1]


def _iterate_fork_settings(config: Config, repository: Repository) -> Iterator[Setting]:
    if not repository.private:
        # With private data, every external contributor's run needs approval; otherwise only a new account's.
        has_private_data = config.data.is_private
        policy = "all_external_contributors" if has_private_data else "first_time_contributors_new_to_github"
        yield Setting(
            "fork approval",
            "set the approval policy for runs from forks",
            "Unapproved code can read the data."
            if has_private_data
            else "New contributors wait for approval.",
            "Under Settings > Actions > General, require approval for "
            + ("all external contributors." if has_private_data else "contributors who are new to GitHub."),
            *_bind_permissions(repository, "fork-pr-contributor-approval", {"approval_policy": policy}),
            is_required=has_private_data,
        )
        return
    yield Setting(
        "private forks",
        "allow forks of the private repository",
        "Only users with write access can submit.",
        'Enable "Allow forking of private repositories" in the organization\'s Settings > Member privileges, then '
        '"Allow forking" in the repository\'s Settings > General. Or give contributors write access.',
        lambda: repository.allow_forking is not False,
        # Only an organization's repository has this setting, so it is sent only where it is off.
        lambda: repository.edit(allow_forking=True) if repository.allow_forking is False else None,
        is_required=False,
    )
    yield Setting(
        "fork workflows",
        "run approved workflows for pull requests from forks",
        "A pull request from a fork gets no verdict, or runs with more access than it needs.",
        'Under Settings > Actions > General, enable "Run workflows from fork pull requests" and "Require approval", '
        "without write tokens or secrets: first in the organization's settings, if the repository belongs to one.",
        *_bind_permissions(
            repository,
            "fork-pr-workflows-private-repos",
            {
                "run_workflows_from_fork_pull_requests": True,
                "send_write_tokens_to_workflows": False,
                "send_secrets_and_variables": False,
                "require_approval_for_fork_pr_workflows": True,
            },
        ),
    )


def _bind_permissions(
    repository: Repository, endpoint: str, values: dict[str, Any]
) -> tuple[Callable[[], bool], Callable[[], object]]:
    """Return the functions that check and set `values` at `endpoint` of the Actions permissions."""
    path = f"actions/permissions/{endpoint}"
    return (
        lambda: values.items() <= send_request(repository, "GET", path).items(),
        partial(send_request, repository, "PUT", path, values),
    )


def _get_pages_build_type(repository: Repository) -> str | None:
    try:
        return send_request(repository, "GET", "pages").get("build_type")
    except GithubException as error:
        if is_permanent_error(error, 404):
            return None
        raise


def _enable_pages(repository: Repository) -> None:
    try:
        send_request(repository, "POST", "pages", {"build_type": "workflow"})
    except GithubException as error:
        if error.status != 409:  # Status 409 means that Pages is already enabled.
            raise


def _is_workflow_configured(runs: Runs, workflow: str, is_enabled: bool) -> bool:
    """Return whether the state of `workflow` matches `is_enabled`, or GitHub does not list the workflow."""
    try:
        return (runs.get_workflow_state(workflow) == "active") == is_enabled
    except GithubException as error:
        if is_permanent_error(error, 404):  # A workflow is listed only some time after its push.
            return True
        raise


def _configure_workflow(runs: Runs, workflow: str, is_enabled: bool) -> None:
    if not _is_workflow_configured(runs, workflow, is_enabled):
        runs.set_workflow_enabled(workflow, is_enabled)
