"""Reconciliation of one repository, shared by the app and the Settle workflow.

An event only triggers a reconciliation. All state is read from GitHub and every step is idempotent, so lost,
duplicated or reordered events, and an interrupted reconciliation, converge to the same state.
"""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime

from github import GithubException
from github.PullRequest import PullRequest
from github.Repository import Repository
from github.WorkflowRun import WorkflowRun

from ballet.config import CONFIG_FILE
from ballet.config.github import Bot
from ballet.github_app.client import format_api_error, is_transient
from ballet.github_app.comments import STATE_IDLE, STATE_MERGE_REJECTED, STATE_QUEUED, CommentMarker, Comments
from ballet.github_app.forge import GitHubForge
from ballet.github_app.inspection import inspect_pull_request
from ballet.github_app.proposals import PullProposal, can_dispatch_run, load_proposal
from ballet.github_app.remote import Remote
from ballet.github_app.removals import Removals
from ballet.github_app.runs import PRUNE_WORKFLOW, SITE_WORKFLOW, TIMER_WORKFLOW, Runs
from ballet.lifecycle.policy import Rules, apply_policy
from ballet.verdict import Pruning

logger = logging.getLogger(__name__)

WORKFLOW_LOGIN = "github-actions[bot]"


@dataclass
class ReconcileResult:
    needs_retry: bool = False
    """Whether the repository should be reconciled again soon."""
    errors: list[str] = field(default_factory=list)
    """Permanent API errors, which recur until a maintainer fixes their cause."""


def reconcile_repository(repository: Repository, bot: Bot, bot_login: str) -> ReconcileResult:
    """Apply the policy to the pull requests and pruning of `repository`, if its configured bot is `bot`.

    Transient API errors propagate. Calls for the same repository must not run concurrently.
    """
    remote = Remote(repository.complete())
    tip = remote.get_tip()
    config = remote.read_config(tip)
    if config.github.bot != bot:
        logger.info(
            "%s: skipped, because %s sets `github.bot: %s`", remote.name, CONFIG_FILE, config.github.bot
        )
        if bot == "workflow":
            _update_timer(Runs(remote), tip, config.github.bot)
        return ReconcileResult()
    pulls = list(repository.get_pulls(state="open", base=remote.default_branch, direction="asc"))
    since = min((pull.created_at for pull in pulls), default=datetime.now(UTC))
    forge = GitHubForge(
        remote, config, tip, Comments(remote, bot_login, since), Removals(remote, config, pulls, bot_login)
    )
    return _Reconciler(forge, bot).reconcile_all(pulls, since)


def _update_timer(runs: Runs, tip: str, bot: Bot) -> None:
    """Disable the Timer workflow if the configured `bot` is the app, and otherwise undo GitHub's idle timeout."""
    if _has_workflow(runs.remote, tip, TIMER_WORKFLOW):
        state = runs.get_workflow_state(TIMER_WORKFLOW)
        if (bot, state) in (("app", "active"), ("workflow", "disabled_inactivity")):
            runs.set_workflow_enabled(TIMER_WORKFLOW, bot == "workflow")


def _has_workflow(remote: Remote, commit: str, workflow: str) -> bool:
    return f".github/workflows/{workflow}" in remote.list_files(commit)


class _Reconciler:
    def __init__(self, forge: GitHubForge, bot: Bot) -> None:
        self.forge, self.bot = forge, bot
        self.remote, self.config = forge.remote, forge.config
        self.runs = forge.runs
        self.initial_tip = forge.get_tip()
        self.result = ReconcileResult()

    def reconcile_all(self, pulls: list[PullRequest], since: datetime) -> ReconcileResult:
        """Reconcile `pulls`, the oldest of which was created at `since`, then pruning and the site."""
        validations = self.runs.list_validations(since) if pulls else []
        for pull in pulls:
            if pull is not self.forge.removals.open_pull:
                with self._record_permanent_errors(f"#{pull.number}"):
                    self._reconcile_pull(pull, validations)
        with self._record_permanent_errors("pruning"):
            self._reconcile_pruning()
        if not self.forge.is_queue_blocked:
            if self.config.data.publishable and _has_workflow(self.remote, self.initial_tip, SITE_WORKFLOW):
                with self._record_permanent_errors("the site"):
                    self._ensure_run(SITE_WORKFLOW)
            if self.bot == "workflow":
                with self._record_permanent_errors("the timer"):
                    _update_timer(self.runs, self.initial_tip, self.bot)
        self.result.needs_retry |= self.forge.needs_retry
        return self.result

    def _reconcile_pull(self, pull: PullRequest, validations: list[WorkflowRun]) -> None:
        """Apply the policy to `pull`, unless its comment is up to date with `validations` and the rules."""
        initial_run = self.runs.find_initial_run(pull, validations)
        revalidations = self.runs.filter_revalidations(pull, validations)
        settings = self.config.github
        rules = Rules(
            merge_accepted=settings.allows_auto_merge(pull.user.login) and not pull.draft,
            close_rejected=settings.auto_close and not pull.draft,
        )
        run_states = [
            (run.id, run.run_attempt, run.status, run.conclusion)
            for run in (initial_run, *revalidations[:1])
            if run
        ]
        input_digest = hashlib.sha256(repr((run_states, rules)).encode()).hexdigest()[:12]
        head = pull.head.sha
        marker = self.forge.comments.get_marker(pull)
        proposal = PullProposal(head, None, pull, input_digest, initial_run)
        if marker is None and initial_run is not None and initial_run.status != "completed":
            return
        is_marker_current = marker and (marker.head, marker.input_digest) == (head, input_digest)
        if marker and is_marker_current and self._resume_from_marker(marker, proposal, revalidations):
            return
        plan = inspect_pull_request(self.remote, self.config, pull, self.forge.get_tip(), head)
        if plan.kind == "contribution":
            apply_policy(load_proposal(self.runs, plan, proposal, revalidations), self.forge, rules)
        elif marker is not None:
            text = "This pull request no longer proposes a contribution, so it gets no verdict."
            self.forge.comments.write_comment(pull, CommentMarker(head, input_digest, STATE_IDLE), text)

    def _resume_from_marker(
        self, marker: CommentMarker, proposal: PullProposal, revalidations: list[WorkflowRun]
    ) -> bool:
        """Handle `proposal`, unchanged since `marker`. Return False if that needs its files and logs."""
        tip = self.forge.get_tip()
        if marker.state == STATE_IDLE:
            return marker.base in (None, tip)
        if marker.state not in (STATE_QUEUED, STATE_MERGE_REJECTED):
            return False
        if self.forge.is_queue_blocked:
            return True
        if marker.state == STATE_MERGE_REJECTED:
            pull = self.remote.repository.get_pull(proposal.pull.number)
            return pull.mergeable_state in ("blocked", "behind")
        if marker.base == tip or any(run.head_sha == tip for run in revalidations):
            return False
        self.forge.dispatch_revalidation(proposal)
        return True

    def _reconcile_pruning(self) -> None:
        """Apply the pruning of the tip. It covers all contributions, however many merges preceded it."""
        tip = self.forge.get_tip()
        if self.config.github.pruning == "none":
            self.forge.remove_contributions(Pruning(tip=tip))
            return
        # One run after the queue's last merge covers them all, and a removal would invalidate the revalidation.
        pruning = None if self.forge.is_queue_blocked else self._find_pruning(tip)
        if pruning is None:
            self.forge.removals.mark_outdated(tip)
            return
        self.forge.remove_contributions(pruning)
        if self.forge.get_tip() != tip:
            self.result.needs_retry = True

    def _find_pruning(self, tip: str) -> Pruning | None:
        """Return the pruning computed for `tip`, or None if no run has produced a valid one."""
        for run in self._ensure_run(PRUNE_WORKFLOW):
            outcome = self.runs.read_outcome(run)
            pruning = outcome.result.pruning if outcome.result else None
            if pruning is not None:
                accepted_names = self.remote.list_contributions(tip, self.config.package)
                removable_names = accepted_names - set(self.config.pinned)
                if pruning.tip == tip and set(pruning.pruned) <= removable_names:
                    return pruning
            self.result.needs_retry |= outcome.state == "log delayed"
            if outcome.state in ("error", "completed") and run.conclusion != "cancelled":
                cause = outcome.cause or "Its result does not match the commit."
                logger.warning(
                    "%s: pruning run %s has no usable result. %s", self.remote.name, run.html_url, cause
                )
        return None

    def _ensure_run(self, workflow: str) -> list[WorkflowRun]:
        """Return the runs of `workflow` at the tip, and dispatch one if needed.

        A merge made with GITHUB_TOKEN triggers no workflow run.
        """
        tip = self.forge.get_tip()
        runs = self.runs.list_at_commit(workflow, tip)
        is_pushed_by_app = self.bot == "app" and tip != self.initial_tip
        if can_dispatch_run(runs) and not is_pushed_by_app:
            self.runs.dispatch_workflow(workflow, tip)
            logger.info("%s: dispatched %s for %s", self.remote.name, workflow, tip[:7])
        return runs

    @contextmanager
    def _record_permanent_errors(self, subject: str) -> Iterator[None]:
        """Record a permanent API error about `subject` and suppress it, so that later steps still run."""
        try:
            yield
        except GithubException as error:
            if is_transient(error) or error.status == 401:
                raise
            self.result.errors.append(f"{subject}: {format_api_error(error)}")
            logger.error("%s: %s", self.remote.name, self.result.errors[-1])
