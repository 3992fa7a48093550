"""Loading the current verdict of a pull request from its workflow runs."""

from dataclasses import dataclass, replace
from functools import cache

from github.PullRequest import PullRequest
from github.WorkflowRun import WorkflowRun

from ballet.github_app.runs import RunOutcome, Runs
from ballet.lifecycle.plan import Plan
from ballet.lifecycle.policy import Proposal
from ballet.verdict import Verdict

# A design choice that bounds the runner time spent on a workflow that is canceled repeatedly.
MAX_RUNS_PER_COMMIT = 3


@dataclass(frozen=True)
class PullProposal(Proposal):
    """A pull request with its current verdict and the workflow run that produced it."""

    pull: PullRequest
    input_digest: str
    initial_run: WorkflowRun | None = None
    """The run that the pull request triggered. Only its `verdict` job counts as the required check."""
    run: WorkflowRun | None = None
    outcome: RunOutcome | None = None
    """The outcome of `run`, which contains the verdict or the reason that there is none."""
    revalidation_outcome: RunOutcome | None = None
    """The outcome of a revalidation against the tip that has produced no verdict."""

    @property
    def has_outdated_check(self) -> bool:
        """Whether `verdict` is from a revalidation, and contradicts the check of `initial_run`."""
        if self.verdict is None or self.initial_run is None or self.run in (None, self.initial_run):
            return False
        return self.initial_run.conclusion == ("failure" if self.verdict.accepted else "success")


def load_proposal(
    runs: Runs, plan: Plan, proposal: PullProposal, revalidations: list[WorkflowRun]
) -> PullProposal:
    """Return `proposal` with the newest verdict from `revalidations` or its initial run.

    Runs are read only if the structure check in `plan` passed, which proves that the pull request did not
    modify the workflow.
    """
    if plan.verdict.failure is not None:
        return replace(proposal, verdict=plan.verdict)
    initial_run, tip = proposal.initial_run, plan.verdict.base
    if initial_run is None:
        return proposal
    read_verdict = cache(lambda run: _read_verdict(runs, plan, proposal, run))
    runs_at_tip = [run for run in revalidations if run.head_sha == tip]
    # A successful first attempt passed its approval, and is older than any revalidation, so its log is not needed.
    is_superseded = runs_at_tip and (initial_run.conclusion, initial_run.run_attempt) == ("success", 1)
    if is_superseded and read_verdict(runs_at_tip[0]).verdict is not None:
        return read_verdict(runs_at_tip[0])
    initial_proposal = read_verdict(initial_run)
    # A head is revalidated only if its initial run produced a verdict. Otherwise revalidation would bypass the
    # approval of runs from forks.
    if initial_proposal.verdict is None or initial_proposal.verdict.base == tip:
        return initial_proposal
    revalidation_outcome = None
    for run in revalidations:
        revalidated_proposal = read_verdict(run)
        if revalidated_proposal.verdict is not None:
            return replace(revalidated_proposal, revalidation_outcome=revalidation_outcome)
        if runs_at_tip and run is runs_at_tip[0] and not can_dispatch_run(runs_at_tip):
            revalidation_outcome = revalidated_proposal.outcome
    return replace(initial_proposal, revalidation_outcome=revalidation_outcome)


def can_dispatch_run(runs_at_commit: list[WorkflowRun]) -> bool:
    """Return whether all `runs_at_commit` were canceled and their count is below `MAX_RUNS_PER_COMMIT`.

    A failed run is not retried, because it would fail again.
    """
    return len(runs_at_commit) < MAX_RUNS_PER_COMMIT and all(
        run.conclusion == "cancelled" for run in runs_at_commit
    )


def _read_verdict(runs: Runs, plan: Plan, proposal: PullProposal, run: WorkflowRun) -> PullProposal:
    """Return `proposal` with the outcome of `run`, and with its verdict if that matches `plan`."""
    outcome = runs.read_outcome(run)
    if outcome.result is None:
        return replace(proposal, run=run, outcome=outcome)
    verdict = outcome.result.verdict
    if verdict is None or outcome.result.pull != plan.pull or not _is_verdict_applicable(verdict, plan, run):
        return replace(
            proposal, run=run, outcome=RunOutcome("error", cause="The verdict is for another change.")
        )
    review_reasons = list(dict.fromkeys([*plan.verdict.review_reasons, *verdict.review_reasons]))
    verdict = verdict.model_copy(update={"review_reasons": review_reasons})
    return replace(proposal, verdict=verdict, run=run, outcome=outcome)


def _is_verdict_applicable(verdict: Verdict, plan: Plan, run: WorkflowRun) -> bool:
    """Return whether `verdict` is consistent, and names the commits and contribution of `plan` and `run`."""
    if run.event == "workflow_dispatch" and verdict.base != run.head_sha:
        return False
    if verdict.failure is None and not (verdict.assessment and verdict.assessment.accepted):
        return False
    return (verdict.head, verdict.contribution) == (plan.verdict.head, plan.verdict.contribution)
