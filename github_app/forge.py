"""The GitHub forge: applies the policy's decisions and reports them in pull request comments."""

import logging

from github import GithubException
from github.PullRequest import PullRequest

from ballet.config import Config
from ballet.github_app.client import format_api_error, is_permanent_error
from ballet.github_app.comments import (
    STATE_IDLE,
    STATE_MERGE_REJECTED,
    STATE_PENDING,
    STATE_QUEUED,
    CommentMarker,
    Comments,
)
from ballet.github_app.proposals import PullProposal
from ballet.github_app.remote import Remote
from ballet.github_app.removals import Removals
from ballet.github_app.runs import VALIDATE_WORKFLOW, Runs
from ballet.lifecycle.markdown import escape_markdown, format_verdict_markdown
from ballet.lifecycle.messages import format_merge_message
from ballet.lifecycle.policy import Decision
from ballet.verdict import Pruning, Verdict

logger = logging.getLogger(__name__)

AUTO_MERGE_NOTICE = "This project merges accepted contributions automatically."
AUTO_CLOSE_NOTICE = "This project closes contributions that are not accepted. Another idea is always welcome."
QUEUE_NOTICE = (
    "It is waiting for earlier pull requests. In its turn, it is revalidated if the project has changed."
)
OUTDATED_CHECK_NOTICE = (
    "The check `verdict` shows an earlier result, and its run can no longer be repeated. "
    "Push a commit, or close and reopen the pull request, to update it."
)


class GitHubForge:
    """The forge for one reconciliation of a repository. It must receive the pull requests oldest first."""

    def __init__(self, remote: Remote, config: Config, tip: str, comments: Comments, removals: Removals):
        self.remote, self.config, self.comments, self.removals = remote, config, comments, removals
        self.runs = Runs(remote)
        self._tip = tip
        self.is_queue_blocked = False
        """Whether an earlier pull request awaits a result, so that no later one is merged or revalidated."""
        self.needs_retry = False
        """Whether a resource was not ready, and no webhook event will signal when it is."""

    def get_tip(self) -> str:
        return self._tip

    def remove_contributions(self, pruning: Pruning) -> None:
        """Remove the contributions named by `pruning`, by a commit or a pull request."""
        self._tip = self.removals.apply_pruning(pruning, self._tip)

    def apply_decision(self, decision: Decision, proposal: PullProposal) -> None:
        """Merge, close or revalidate `proposal` as `decision` specifies, and update its comment."""
        verdict = proposal.verdict
        if verdict is None:
            self._report_missing_verdict(proposal)
        elif decision.action == "close":
            self._close_pull(proposal)
        elif self.is_queue_blocked and decision.action != "wait":
            self._write_comment(proposal, QUEUE_NOTICE, STATE_QUEUED, verdict.base)
        elif decision.action == "revalidate":
            self._request_revalidation(proposal)
        elif self._rerun_outdated_check(proposal, verdict):
            self.is_queue_blocked |= decision.action == "merge"
        elif decision.action == "merge":
            self._merge_pull(proposal, verdict)
        else:
            self._write_comment(proposal, _format_next_step(verdict, decision), STATE_IDLE)

    def dispatch_revalidation(self, proposal: PullProposal) -> None:
        """Dispatch a validation of `proposal` against the tip, and block the queue until it ends."""
        self.is_queue_blocked = True
        self.runs.dispatch_workflow(
            VALIDATE_WORKFLOW, self._tip, pull=str(proposal.pull.number), head=proposal.head
        )
        self._log_event(proposal, "revalidation dispatched")

    def _request_revalidation(self, proposal: PullProposal) -> None:
        """Dispatch a validation of `proposal` against the tip, unless one has been dispatched."""
        outcome = proposal.revalidation_outcome
        if outcome is not None and outcome.state == "error":
            text = f"The project has changed, and revalidation failed. {outcome.cause}"
            self._write_comment(proposal, text, STATE_IDLE, self._tip)
            return
        # Revalidate serially: each merge would make the other new verdicts stale.
        self.is_queue_blocked = True
        self._write_comment(
            proposal, "The project has changed since this verdict, so it is being revalidated."
        )
        if outcome is None:
            self.dispatch_revalidation(proposal)
        elif outcome.state == "log delayed":
            self.needs_retry = True

    def _rerun_outdated_check(self, proposal: PullProposal, verdict: Verdict) -> bool:
        """Re-run the initial run of `proposal` if `verdict`, against the tip, contradicts its check.

        Return whether it was re-run. GitHub counts no check of a dispatched run for a pull request. A re-run
        checks out the current tip, so it reaches the same verdict.
        """
        if not (proposal.initial_run and proposal.has_outdated_check and verdict.base == self._tip):
            return False
        if not self.runs.rerun_workflow(proposal.initial_run):
            return False
        self._write_comment(proposal, "The verdict has changed, so the check `verdict` is running again.")
        self._log_event(proposal, "check re-run")
        return True

    def _merge_pull(self, proposal: PullProposal, verdict: Verdict) -> None:
        """Squash-merge `proposal` if its head and the tip still match `verdict`."""
        rejected_marker = CommentMarker(proposal.head, proposal.input_digest, STATE_MERGE_REJECTED)
        if self.comments.get_marker(proposal.pull) != rejected_marker:
            self._write_comment(proposal, AUTO_MERGE_NOTICE)
        pull = self._refetch_pull(proposal)
        # The merge endpoint verifies only the head, so the base is read immediately before the request.
        if pull is None or pull.mergeable is None or self.remote.get_tip() != verdict.base:
            self.is_queue_blocked = self.needs_retry = True
            return
        subject, _, body = format_merge_message(verdict).partition("\n\n")
        try:
            merge_status = pull.merge(
                body, f"{subject} (#{pull.number})", merge_method="squash", sha=proposal.head
            )
        except GithubException as error:
            if is_permanent_error(error, 409):
                self.is_queue_blocked = self.needs_retry = True
            elif is_permanent_error(error, 403, 405, 422):
                self._write_comment(
                    proposal,
                    f"A maintainer must merge it. {escape_markdown(format_api_error(error))}.",
                    STATE_MERGE_REJECTED,
                )
                self._log_event(proposal, f"not merged: {format_api_error(error)}")
            else:
                raise
            return
        self._tip = merge_status.sha
        self._log_event(proposal, f"merged as {merge_status.sha[:7]}")

    def _close_pull(self, proposal: PullProposal) -> None:
        """Close the pull request of `proposal`, unless it was reopened or has changed."""
        if any(event.event == "reopened" for event in proposal.pull.get_issue_events()):
            self._write_comment(
                proposal, "It was reopened, so it stays open for a maintainer to decide.", STATE_IDLE
            )
            return
        self._write_comment(proposal, AUTO_CLOSE_NOTICE)
        pull = self._refetch_pull(proposal)
        if pull is None:
            self.needs_retry = True
            return
        pull.edit(state="closed")
        self._log_event(proposal, "closed")

    def _refetch_pull(self, proposal: PullProposal) -> PullRequest | None:
        """Fetch the pull request again. Return None if it no longer matches `proposal`."""
        pull = self.remote.repository.get_pull(proposal.pull.number).complete()
        current_state = (pull.state, pull.head.sha, pull.base.ref, bool(pull.draft))
        return pull if current_state == ("open", proposal.head, self.remote.default_branch, False) else None

    def _report_missing_verdict(self, proposal: PullProposal) -> None:
        """Update the comment of `proposal` with the reason that it has no verdict."""
        marker, outcome = self.comments.get_marker(proposal.pull), proposal.outcome
        if outcome is None and (marker is None or marker.head == proposal.head):
            return  # No run exists yet, or GitHub deleted it and the comment is the only record.
        state = outcome.state if outcome else "running"
        if state == "log delayed":
            self.is_queue_blocked = self.needs_retry = True
        elif state == "unapproved":
            self._write_comment(
                proposal,
                "### Waiting for a maintainer\n\nThe checks run after a maintainer approves them.",
                STATE_IDLE,
            )
        elif outcome and state == "error":
            self._log_event(proposal, f"no verdict: {outcome.cause}")
            advice = "This is not a rejection. See the run for the cause, then push again or re-run all jobs."
            self._write_comment(proposal, f"### No verdict\n\n{outcome.cause} {advice}", STATE_IDLE)
        elif marker is not None:
            self._write_comment(proposal, "### Checking\n\nThe latest commit has no verdict yet.", STATE_IDLE)

    def _write_comment(
        self, proposal: PullProposal, status_text: str, state: str = STATE_PENDING, base: str | None = None
    ) -> None:
        """Write the verdict of `proposal` and `status_text` as its comment, with the marker's `state` and `base`."""
        verdict = proposal.verdict
        footer = f"Commit {proposal.head[:7]}"
        if proposal.run is not None:
            base_text = f" against {verdict.base[:7]}" if verdict and verdict.base else ""
            footer += f"{base_text} · [run]({proposal.run.html_url})"
        parts = [format_verdict_markdown(verdict)] if verdict else []
        parts.append(status_text)
        if state == STATE_MERGE_REJECTED and proposal.has_outdated_check:
            parts.append(OUTDATED_CHECK_NOTICE)
        text = "\n\n".join([*parts, f"<sub>{footer}</sub>"])
        self.comments.write_comment(
            proposal.pull, CommentMarker(proposal.head, proposal.input_digest, state, base), text
        )

    def _log_event(self, proposal: PullProposal, event: str) -> None:
        logger.info("%s#%d: %s", self.remote.name, proposal.pull.number, event)


def _format_next_step(verdict: Verdict, decision: Decision) -> str:
    if verdict.accepted:
        return decision.reason
    return "Push a change, or run `ballet submit` again, for a new verdict."
