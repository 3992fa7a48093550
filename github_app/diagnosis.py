"""Read-only checks of a project's GitHub repository, for `ballet doctor`."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any
from urllib.parse import quote

from github import GithubException
from github.Repository import Repository

from ballet.config import CONFIG_FILE, Config
from ballet.errors import BalletError
from ballet.github_app.address import get_project_address
from ballet.github_app.assets import parse_uploaded_url
from ballet.github_app.client import API_ERRORS, format_api_error, is_permanent_error, translate_errors
from ballet.github_app.remote import Remote
from ballet.github_app.runs import WORKFLOWS
from ballet.github_app.settings import Setting, iterate_settings, send_request
from ballet.github_app.uploads import has_asset, has_own_runner
from ballet.lifecycle.findings import Finding
from ballet.project import Project

REQUIRED_CHECK = "verdict"


def diagnose_repository(project: Project) -> Iterator[Finding]:
    """Yield the findings on the GitHub repository of `project`. It sends only GET requests."""
    try:
        address, is_inferred = get_project_address(project)
    except BalletError as error:
        yield Finding("repository", "skipped", str(error))
        return
    try:
        client = address.host.create_client()
        with translate_errors(f"read {address}"):
            repository = client.get_repo(str(address)).complete()
            if is_inferred and repository.fork:
                repository = client.get_repo(repository.parent.full_name).complete()
    except BalletError as error:
        yield Finding("repository", "warning", f"{address} was not checked.", str(error))
        return
    visibility = "private" if repository.private else "public"
    command = f"ballet connect {repository.full_name} --{visibility}"
    checks: dict[str, Callable[[], Iterable[Finding]]] = {
        "data route": partial(_check_data_routes, project, repository, command),
        "actions": partial(_check_actions, repository),
        "pushed workflows": partial(_check_pushed_workflows, repository),
        **{
            setting.name: partial(_check_setting, setting, command)
            for setting in iterate_settings(project.config, repository, repository.default_branch)
        },
        "branch rules": partial(_check_branch_rules, project.config, repository),
    }
    with client:
        yield Finding("repository", "ok", f"{repository.full_name} is {visibility}.")
        for name, run_check in checks.items():
            try:
                yield from run_check()
            except API_ERRORS as error:
                fix = "Run it again later, or with the token of one of the repository's administrators."
                yield Finding(name, "skipped", f"{format_api_error(error)}.", fix)


def _check_setting(setting: Setting, command: str) -> Iterator[Finding]:
    if setting.is_applied():
        yield Finding(setting.name, "ok", "It is configured.")
    else:
        yield Finding(
            setting.name,
            "error" if setting.is_required else "warning",
            f"It is not configured. {setting.consequence}",
            f"To {setting.purpose}, run `{command}`. Or manually: {setting.advice}",
        )


def _check_data_routes(project: Project, repository: Repository, command: str) -> Iterator[Finding]:
    """Yield a finding for each table on whether the workflows can read it."""
    data = project.config.data
    upload_fix = f"run `{command}{' --upload-data' * data.is_private}`."
    if data.is_private and not repository.private:
        upload_fix = (
            "use a private repository or your own runner, or set `data.private: false` if it is public."
        )
    for keys, source in data.sources_by_keys.items():
        create_finding, table = partial(Finding, "data route"), f"`{'.'.join(keys)}`"
        fix = f"With {source.env} set, {upload_fix}" if source.env else upload_fix.capitalize()
        if parse_uploaded_url(source) and not has_asset(repository, source):
            yield create_finding("error", f"{table} names a release asset that the repository lacks.", fix)
        elif data.private and not repository.private and (source.path or parse_uploaded_url(source)):
            message = f"{table} is private, but everyone can download it from this public repository."
            yield create_finding("error", message, "Make the repository private.")
        elif source.path and not _has_path(repository, source.path):
            yield create_finding(
                "error", f"{source.path} is not on the default branch.", "Commit and push it."
            )
        elif has_own_runner(project) and not source.path:
            yield create_finding("ok", f"{table} is read on your own runner.")
        elif source.url and not source.url.startswith(("http://", "https://")):
            message = f"{table} is read without credentials, because the workflows have no secret."
            yield create_finding("warning", message, "Allow anonymous reads, or use your own runner.")
        elif source.path or source.url:
            yield create_finding("ok", f"{table} is read from {source.url or source.path}.")
        else:
            message = f"{table} has only the variable {source.env}, which is not set on GitHub's runners."
            yield create_finding("error", message, fix)


def _has_path(repository: Repository, path: str) -> bool:
    prefix = path.removeprefix("./").rstrip("/") + "/"
    return any(f"{file}/".startswith(prefix) for file in _list_pushed_files(repository))


def _list_pushed_files(repository: Repository) -> Iterable[str]:
    remote = Remote(repository)
    tip = remote.get_branch_tip(remote.default_branch)
    return remote.list_files(tip) if tip else ()


def _check_pushed_workflows(repository: Repository) -> Iterator[Finding]:
    paths = _list_pushed_files(repository)
    if missing_names := [name for name in WORKFLOWS if f".github/workflows/{name}" not in paths]:
        message = f"{repository.default_branch} lacks {', '.join(missing_names)}."
        yield Finding(
            "pushed workflows", "warning", message, "Run `ballet update-project-template`, and push."
        )
    else:
        yield Finding("pushed workflows", "ok", f"{repository.default_branch} has every workflow.")


def _check_actions(repository: Repository) -> Iterator[Finding]:
    policy = send_request(repository, "GET", "actions/permissions")
    fix = "Under Settings > Actions > General, allow `actions/*` and `astral-sh/setup-uv`, or all actions."
    if not policy["enabled"] or policy.get("allowed_actions") == "local_only":
        yield Finding("actions", "error", "The workflows' actions are disabled.", fix)
    elif policy.get("allowed_actions") == "selected":
        yield Finding("actions", "warning", "Only selected actions may run.", fix)
    else:
        yield Finding("actions", "ok", "All actions may run.")


def _check_branch_rules(config: Config, repository: Repository) -> Iterator[Finding]:
    """Yield the findings on the default branch's rules that are missing, or that prevent what `config` sets."""
    rules = _read_branch_rules(repository)
    checks = [rule.get("parameters", {}) for rule in rules if rule["type"] == "required_status_checks"]
    reviews = [rule.get("parameters", {}) for rule in rules if rule["type"] == "pull_request"]
    contexts = {check["context"] for parameters in checks for check in parameters["required_status_checks"]}
    create_finding = partial(Finding, "branch rules")
    if REQUIRED_CHECK in contexts:
        yield create_finding("ok", f"The check `{REQUIRED_CHECK}` is required.")
    else:
        fix = f"Under Settings > Rules, require the status check `{REQUIRED_CHECK}` on {repository.default_branch}."
        yield create_finding("warning", "A rejected contribution can be merged manually.", fix)
    is_blocking_by_requirement = {
        "a review": any(review.get("required_approving_review_count") for review in reviews),
        "an up-to-date branch": any(check.get("strict_required_status_checks_policy") for check in checks),
        "the merge queue": any(rule["type"] == "merge_queue" for rule in rules),
    }
    for requirement, is_blocking in is_blocking_by_requirement.items():
        if is_blocking and config.github.auto_merge:
            fix = f"Remove that rule, or set `github.auto_merge: false` in {CONFIG_FILE}."
            yield create_finding(
                "warning", f"A rule requires {requirement}, which the bot cannot provide.", fix
            )
    if any("squash" not in review.get("allowed_merge_methods", ["squash"]) for review in reviews):
        yield create_finding("error", "A rule forbids squash merges.", "Allow them under Settings > Rules.")
    if (checks or reviews) and config.github.pruning == "commit":
        fix = f"Set `github.pruning: pull_request` in {CONFIG_FILE}, or let the bot bypass the rules."
        yield create_finding("warning", "Removals cannot be committed, so they are proposed instead.", fix)


def _read_branch_rules(repository: Repository) -> list[dict[str, Any]]:
    """Return the default branch's rules, with its classic branch protection converted to the same form."""
    branch = quote(repository.default_branch, safe="")
    rules = send_request(repository, "GET", f"rules/branches/{branch}?per_page=100")
    try:
        protection = send_request(repository, "GET", f"branches/{branch}/protection")
    except GithubException as error:
        if is_permanent_error(error, 403, 404):
            return rules
        raise
    if checks := protection.get("required_status_checks"):
        parameters = {
            "required_status_checks": [{"context": context} for context in checks["contexts"]],
            "strict_required_status_checks_policy": checks.get("strict"),
        }
        rules.append({"type": "required_status_checks", "parameters": parameters})
    if reviews := protection.get("required_pull_request_reviews"):
        rules.append({"type": "pull_request", "parameters": reviews})
    return rules
