"""`ballet actions`: the workflow steps. They connect `ballet.ci.actions` to GitHub and to reporting."""

import logging
import os

import click
lazy from github import Github
lazy from pydantic import ValidationError

from ballet.ci.actions import jobs, runner
from ballet.errors import BalletError
from ballet.lifecycle.privacy import is_site_published
from ballet.project import Project
lazy from ballet.analysis import history
lazy from ballet.analysis.metrics import compute_metrics
lazy from ballet.github_app.assets import download_assets
lazy from ballet.github_app.client import Host, translate_errors
lazy from ballet.github_app.inspection import inspect_pull_request
lazy from ballet.github_app.remote import Remote
lazy from ballet.github_app.serverless import reconcile_until_idle
lazy from ballet.github_app.setup import push_refspec
lazy from ballet.reporting.site import build_site
lazy from ballet.workers.extractor import Extractor

_RECORD_FILE = "record.json"
_PUBLISH_ADVICE = "Set `data.publish: true` in ballet.yml to enable it."


@click.group()
def actions() -> None:
    """Run a step of the project's GitHub Actions workflows. Not for interactive use."""


@actions.command()
def structure() -> None:
    """Resolve a pull request's commits and check its structure. Runs no contribution."""
    project, number = Project.find(), jobs.get_pull_request_number()
    base, head = project.repository.resolve_commit("HEAD"), runner.get_required_variable("HEAD_SHA")
    with translate_errors("read the pull request"):
        pull_request = _create_remote().repository.get_pull(number).complete()
        remote = Remote(pull_request.base.repo, {base: project.repository.list_entries(base)})
        plan = inspect_pull_request(remote, project.config, pull_request, base, head)
    jobs.report_plan(plan, base)
    # A dispatched run belongs to the default branch's commit, which a rejection must not mark as failed.
    if plan.verdict.failure and runner.get_required_variable("GITHUB_EVENT_NAME") != "workflow_dispatch":
        raise SystemExit(1)


@actions.command()
def fetch() -> None:
    """Download the pull request's contribution into the checkout. Runs no contribution."""
    with translate_errors("read the contribution"):
        jobs.write_candidate_file(Project.find(), _create_remote().read_file)


@actions.command()
def download() -> None:
    """Download the tables that are release assets, so that later steps need no token. Runs no project code."""
    data = Project.find().config.data
    for source in data.sources:
        if source.env and not os.environ.get(source.env):
            location = source.url or source.path
            consequence = f"is read from {location}" if location else "has no location"
            runner.print_escaped(f"{source.env} is not set, so its table {consequence}.")
    if any(source.url for source in data.sources):  # Otherwise the GitHub client need not be imported.
        for path in download_assets(data):
            runner.print_escaped(f"Downloaded {path.name}")


@actions.command()
@click.argument("artifact_name", type=click.Choice(["accepted", "candidate", "survey"]))
def extract(artifact_name: str) -> None:
    """Run contributions, and write their values to an encrypted artifact."""
    jobs.run_extraction(Project.find(), artifact_name)


@actions.command()
def judge() -> None:
    """Evaluate the artifacts and log the verdict. Runs no contribution; exits with 0 on a rejection."""
    jobs.run_acceptance(Project.find())


@actions.command()
def prune() -> None:
    """Find the redundant contributions in the artifact, and log them. Runs no contribution."""
    jobs.run_pruning(Project.find())


@actions.command()
def settle() -> None:
    """Apply ballet.yml's policy to every verdict and pruning. Runs no contribution."""
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    logging.getLogger("urllib3").setLevel(logging.ERROR)
    with translate_errors("reconcile the pull requests"), _create_client() as client:
        reconcile_until_idle(client, runner.get_required_variable("GITHUB_REPOSITORY"))


@actions.command()
def site() -> None:
    """Compute the metrics and build the site, if they may be published. Runs contributions."""
    project = Project.find()
    if not project.config.data.publishable:
        runner.write_job_summary(f"The data is private, so there is no score and no site. {_PUBLISH_ADVICE}")
        return
    # A runner's clone does not record the default branch.
    project.repository.default_branch = runner.get_required_variable("GITHUB_REF_NAME")
    is_published = is_site_published(
        project.config, runner.get_required_variable("PRIVATE_REPOSITORY") != "false"
    )
    with runner.redact_errors(project.config), Extractor(project, cache=False) as extractor:
        metrics = compute_metrics(extractor)
        if metrics_record := history.create_record(project, metrics):
            (jobs.get_artifact_directory() / _RECORD_FILE).write_text(
                metrics_record.model_dump_json(), encoding="utf-8"
            )
        if is_published:
            build_site(extractor, jobs.get_artifact_directory().with_name("site"), metrics)
    if not is_published:
        runner.write_job_summary(f"The repository is private, so there is no site. {_PUBLISH_ADVICE}")
    runner.set_outputs(recorded=str(metrics_record is not None).lower(), published=str(is_published).lower())


@actions.command()
def record() -> None:
    """Append this commit's metrics to the history branch, and push it. Runs no contribution."""
    project = Project.find()
    try:
        metrics_record = history.Record.model_validate_json(
            (jobs.get_artifact_directory() / _RECORD_FILE).read_bytes()
        )
    except ValidationError as error:
        raise BalletError("The metrics record is malformed.") from error
    if metrics_record.commit != project.repository.resolve_commit("HEAD"):
        raise BalletError("The metrics record is for another commit.")
    history.append_record(project, metrics_record)
    server_url, repository_name, token = map(
        runner.get_required_variable, ("GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_TOKEN")
    )
    url = f"{server_url}/{repository_name}.git"
    push_refspec(project.repository, url, token, f"refs/heads/{history.METRICS_BRANCH}")


def _create_client() -> Github:
    return Host(runner.get_required_variable("GITHUB_API_URL")).create_client(
        runner.get_required_variable("GITHUB_TOKEN")
    )


def _create_remote() -> Remote:
    return Remote(_create_client().get_repo(runner.get_required_variable("GITHUB_REPOSITORY")))
