"""Classification of a pull request's changes. The structure job and the bot each run it independently."""

from github.PullRequest import PullRequest

from ballet.config import Config
from ballet.contribution import get_contrib_path
from ballet.git.diff import REGULAR_FILE_MODE
from ballet.github_app.remote import Remote, TruncatedTreeError
from ballet.github_app.removals import create_removal_contents
from ballet.github_app.runs import PRUNE_WORKFLOW, Runs
from ballet.lifecycle.plan import Plan
from ballet.lifecycle.structure import (
    Structure,
    check_structure,
    create_structure_failure,
    get_removed_contributions,
    is_contribution_change,
)
from ballet.verdict import Verdict


def inspect_pull_request(remote: Remote, config: Config, pull: PullRequest, base: str, head: str) -> Plan:
    """Classify `pull` and check its structure, by diffing the commit `head` against its merge base with `base`.

    The pull request's file list is not used, because it changes with each push.
    """
    empty_verdict = Verdict(base=base, head=head, checks=[])
    if pull.base.ref != remote.default_branch:
        return Plan(kind="ordinary", pull=pull.number, verdict=empty_verdict)
    merge_base = remote.get_merge_base(base, head)
    try:
        changes = remote.diff_commits(merge_base, head)
    except TruncatedTreeError as error:
        return _create_plan(
            create_structure_failure(str(error), "", "Propose one file only."), pull, empty_verdict
        )
    # A branch in this repository implies push access, so its author may combine deletions of contributions with
    # other changes.
    is_by_maintainer = remote.is_head_repository(pull) and pull.user.type != "Bot"
    proposed_changes = [change for change in changes if not (is_by_maintainer and change.status == "deleted")]
    if not is_contribution_change(proposed_changes, config.package):
        return Plan(kind="ordinary", pull=pull.number, verdict=empty_verdict)
    if _is_removal(remote, config.package, pull, merge_base, head):
        return Plan(kind="removal", pull=pull.number, verdict=empty_verdict)

    existing_names = remote.list_contributions(base, config.package)
    structure = check_structure(changes, config.package, [pull.user.login], existing_names)
    if structure.contribution is None:
        return _create_plan(structure, pull, empty_verdict)
    path = f"{get_contrib_path(config.package)}/{structure.contribution}"
    if remote.list_files(merge_base).get(path) != remote.list_files(base).get(path):
        # A three-way merge would produce file content that was never validated.
        cause = f"{structure.contribution} has changed on {remote.default_branch} since this branch diverged."
        advice = f"Merge {remote.default_branch} into your branch, or run `ballet submit` again."
        return _create_plan(create_structure_failure(cause, path, advice), pull, empty_verdict)
    return _create_plan(structure, pull, empty_verdict, remote.list_files(head)[path].blob)


def _is_removal(remote: Remote, package: str, pull: PullRequest, merge_base: str, head: str) -> bool:
    """Return whether `pull` is from this repository, and `head` makes exactly the changes of a pruning at `merge_base`.

    Titles, labels and branch names are ignored, because any contributor can set them.
    """
    changes = remote.diff_commits(merge_base, head)
    if not (remote.is_head_repository(pull) and get_removed_contributions(changes, package)):
        return False
    if any(change.mode != REGULAR_FILE_MODE for change in changes):
        return False
    files = remote.list_files(head)
    contents = {
        change.path: remote.read_file(files[change.path].blob).decode(errors="replace")
        if change.path in files
        else None
        for change in changes
    }
    runs = Runs(remote)
    results = (runs.read_outcome(run).result for run in runs.list_at_commit(PRUNE_WORKFLOW, merge_base))
    return any(
        result
        and result.pruning
        and result.pruning.tip == merge_base
        and create_removal_contents(remote, package, result.pruning, merge_base) == contents
        for result in results
    )


def _create_plan(structure: Structure, pull: PullRequest, verdict: Verdict, blob: str | None = None) -> Plan:
    structure_fields = {
        "contribution": structure.contribution,
        "edit": structure.edit,
        "checks": [structure.check],
        "review_reasons": list(structure.review_reasons),
    }
    return Plan(
        kind="contribution", pull=pull.number, verdict=verdict.model_copy(update=structure_fields), blob=blob
    )
