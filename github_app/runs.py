"""Queries for trusted workflow runs, and parsing of the result in the `judge` job's log."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from typing import Literal

import requests
from github import GithubException
from github.PullRequest import PullRequest
from github.WorkflowJob import WorkflowJob
from github.WorkflowRun import WorkflowRun

from ballet.github_app.client import READ_RETRY, is_permanent_error
from ballet.github_app.remote import Remote
from ballet.lifecycle.joblog import Result, UnreadableResultError, read_result

VALIDATE_WORKFLOW, PRUNE_WORKFLOW, SITE_WORKFLOW = "validate.yml", "prune.yml", "site.yml"
SETTLE_WORKFLOW, TIMER_WORKFLOW = "settle.yml", "timer.yml"
WORKFLOWS = (VALIDATE_WORKFLOW, PRUNE_WORKFLOW, SITE_WORKFLOW, SETTLE_WORKFLOW, TIMER_WORKFLOW)
JUDGE_JOB = "judge"
# The delays in seconds before each further check that a dispatched run is listed. A design choice: GitHub
# documents no bound, and each check costs a request.
LISTING_DELAYS = (3.0, 6.0, 12.0)
# A design choice that bounds the bot's memory use per log.
MAX_LOG_BYTES = 16 * 2**20
# How long a completed job's log may be unavailable. A design choice: GitHub documents no bound.
LOG_TIMEOUT = timedelta(minutes=10)


@dataclass(frozen=True)
class RunOutcome:
    """The state and result of a workflow run. A missing result is never treated as a rejection."""

    state: Literal["unapproved", "running", "log delayed", "error", "completed"]
    result: Result | None = None
    cause: str = ""


def format_revalidation_title(pull_number: int, head: str) -> str:
    """Return the `run-name` of a dispatched validation, which is the only record of its inputs in the API."""
    return f"Revalidate {pull_number} at {head}"


class Runs:
    """The workflow runs of `remote`, matched by path, event and repository id, because a fork controls names."""

    def __init__(self, remote: Remote) -> None:
        self.remote = remote
        self._listed_run_ids: set[int] = set()

    def list_validations(self, start_time: datetime) -> list[WorkflowRun]:
        """Return the validation runs created since `start_time`, newest first.

        They are filtered here, because GitHub truncates a filtered listing at 1,000 runs.
        """
        runs = self.remote.repository.get_workflow(VALIDATE_WORKFLOW).get_runs(exclude_pull_requests=True)
        recent_runs = takewhile(lambda run: run.created_at >= start_time, runs)
        validations = [run for run in recent_runs if _is_workflow_run(run, VALIDATE_WORKFLOW)]
        self._listed_run_ids.update(run.id for run in validations)
        return validations

    def find_initial_run(self, pull: PullRequest, validations: list[WorkflowRun]) -> WorkflowRun | None:
        """Return the run in `validations` that `pull` triggered. A fork's run is identified only by its head."""
        for run in validations:
            if (
                run.event == "pull_request"
                and (run.head_sha, run.head_branch) == (pull.head.sha, pull.head.ref)
                and run.created_at >= pull.created_at
                and run.head_repository is not None
                and pull.head.repo is not None
                and run.head_repository.id == pull.head.repo.id
            ):
                return run
        return None

    def filter_revalidations(self, pull: PullRequest, validations: list[WorkflowRun]) -> list[WorkflowRun]:
        """Return the runs in `validations` that were dispatched for the current head of `pull`."""
        title = format_revalidation_title(pull.number, pull.head.sha)
        return [
            run
            for run in validations
            if run.event == "workflow_dispatch"
            and run.display_title == title
            and self._is_default_branch_run(run)
        ]

    def list_at_commit(self, workflow: str, commit: str) -> list[WorkflowRun]:
        """Return the default branch's runs of `workflow` at `commit`, newest first."""
        runs = list(self.remote.repository.get_workflow(workflow).get_runs(head_sha=commit))
        self._listed_run_ids.update(run.id for run in runs)
        return [
            run
            for run in runs
            if run.event in ("push", "workflow_dispatch")
            and _is_workflow_run(run, workflow)
            and self._is_default_branch_run(run)
        ]

    def dispatch_workflow(self, workflow: str, tip: str, **inputs: str) -> None:
        """Dispatch `workflow`, whose runs have been listed, and wait until a new run is listed at the commit `tip`.

        GitHub lists a run only after a delay, during which the next reconciliation would dispatch it again.
        """
        listed_run_ids = set(self._listed_run_ids)
        workflow_file = self.remote.repository.get_workflow(workflow)
        workflow_file.create_dispatch(self.remote.default_branch, inputs, throw=True)
        for delay in LISTING_DELAYS:
            if any(run.id not in listed_run_ids for run in self.list_at_commit(workflow, tip)):
                return
            if self.remote.get_tip() != tip:  # The run may be at the newer commit.
                return
            time.sleep(delay)

    def rerun_workflow(self, run: WorkflowRun) -> bool:
        """Start another attempt of `run`. Return False if GitHub rejects that, as it does after 30 days."""
        try:
            # PyGithub's `rerun` returns False for a transient error too.
            self.remote.repository.requester.requestJsonAndCheck("POST", f"{run.url}/rerun")
        except GithubException as error:
            if is_permanent_error(error, 403):
                return False
            raise
        return True

    def get_workflow_state(self, workflow: str) -> str:
        return self.remote.repository.get_workflow(workflow).state

    def set_workflow_enabled(self, workflow: str, is_enabled: bool) -> None:
        # PyGithub's `enable` and `disable` return False instead of raising the error.
        url = f"{self.remote.repository.url}/actions/workflows/{workflow}/{'enable' if is_enabled else 'disable'}"
        self.remote.repository.requester.requestJsonAndCheck("PUT", url)

    def read_outcome(self, run: WorkflowRun) -> RunOutcome:
        """Return the state of `run`, with the result from its newest `judge` job's log if there is one."""
        if "action_required" in (run.status, run.conclusion):
            return RunOutcome("unapproved")
        # "Re-run failed jobs" does not repeat a successful `judge` job, so its result is from an earlier attempt.
        judge_jobs = [job for job in run.jobs("all") if job.name == JUDGE_JOB]
        attempt = max((job.run_attempt for job in judge_jobs), default=0)
        judge_jobs = [job for job in judge_jobs if job.run_attempt == attempt]
        # The run may still be in progress, because its last job is the one that triggers the bot.
        if run.status != "completed" and (attempt < run.run_attempt or judge_jobs[0].status != "completed"):
            return RunOutcome("running")
        if len(judge_jobs) != 1 or judge_jobs[0].conclusion != "success":
            return RunOutcome("error", cause="The `judge` job did not succeed.")
        job = judge_jobs[0]
        try:
            log = _download_log(job)
            if log is None and datetime.now(UTC) - job.completed_at < LOG_TIMEOUT:
                return RunOutcome("log delayed")
            if log is None:
                return RunOutcome("error", cause="The log of the `judge` job is unavailable.")
            result = read_result(log)
        except UnreadableResultError as error:
            return RunOutcome("error", cause=str(error))
        if result.run != run.id or result.attempt > attempt:
            return RunOutcome("error", cause="The logged result is from another run or attempt.")
        return RunOutcome("completed", result)

    def _is_default_branch_run(self, run: WorkflowRun) -> bool:
        return (
            run.head_branch == self.remote.default_branch
            and run.head_repository is not None
            and run.head_repository.id == self.remote.repository.id
        )


def _is_workflow_run(run: WorkflowRun, workflow: str) -> bool:
    return run.path.partition("@")[0] == f".github/workflows/{workflow}"


def _download_log(job: WorkflowJob) -> bytes | None:
    """Return the log of `job`, or None if it is unavailable. Raise `UnreadableResultError` above `MAX_LOG_BYTES`."""
    try:
        log_url = job.logs_url()
    except GithubException as error:
        if is_permanent_error(error, 404, 410):
            return None
        raise
    # The URL is signed, and the storage host rejects a request with an Authorization header.
    with requests.Session() as session:
        session.mount(log_url, requests.adapters.HTTPAdapter(max_retries=READ_RETRY))
        with session.get(log_url, stream=True, timeout=30) as response:
            if response.status_code == 404:
                return None
            response.raise_for_status()
            log = bytearray()
            for chunk in response.iter_content(2**16):
                log += chunk
                if len(log) > MAX_LOG_BYTES:
                    raise UnreadableResultError(f"The job log is longer than {MAX_LOG_BYTES // 2**20} MiB.")
    return bytes(log)
