"""The local life cycle: validates a branch against the default branch's tip, merges it, and prunes."""

from dataclasses import dataclass

from ballet.ci.structure import read_branch
from ballet.ci.validation import Validator
from ballet.contribution import Sources, resolve_contribution_name
from ballet.errors import BalletError
from ballet.lifecycle.local import LocalForge
from ballet.lifecycle.policy import Proposal, Rules, apply_policy
from ballet.verdict import Pruning, Verdict
from ballet.workers.extractor import Extractor
lazy from ballet.ci.acceptance import collect_failures


@dataclass(frozen=True)
class MergeResult:
    verdict: Verdict
    merged: bool
    pruning: Pruning


def merge_branch(
    validator: Validator, branch: str, *, force: bool = False, prune: bool = True
) -> MergeResult:
    """Validate and merge `branch`. The merge and its removals are applied atomically.

    `force` merges regardless of the verdict, and pins a rejected contribution. `prune=False` skips
    pruning.
    """
    project = validator.project
    repository = project.repository
    forge = LocalForge(project, repository.default_branch)
    head = repository.resolve_commit(branch)
    if repository.get_merge_base(forge.get_tip(), head) == head:
        raise BalletError(
            f"{branch} has no commit that is not on {repository.default_branch}: it is already merged, "
            "or its feature is not committed yet."
        )
    submission = read_branch(project, forge.get_tip(), head, branch)
    verdict = submission if isinstance(submission, Verdict) else validator.validate(submission)
    decision = apply_policy(Proposal(head, verdict), forge, Rules(merge_accepted=True, forced=force))
    pruning = Pruning()
    if decision.action != "merge":
        return MergeResult(verdict, False, pruning)
    sources = project.read_sources(forge.get_tip())
    if not verdict.accepted:
        _require_runnable_pipeline(validator.extractor, sources, "Not merged, even with --force")
        if verdict.contribution:
            forge.set_pinned(verdict.contribution, True)
    elif prune and not (verdict.assessment and verdict.assessment.review_reasons):
        # A suspected target leak makes all other features appear redundant, so it does not trigger pruning.
        pruning = _prune_after_merge(validator, sources, verdict, forge.get_tip())
        forge.remove_contributions(pruning)
    forge.publish_commits()
    return MergeResult(verdict, True, pruning)


def restore_contribution(extractor: Extractor, name: str) -> str:
    """Restore the pruned contribution `name` from git history, pin it, and return its full name."""
    project = extractor.project
    forge, prefix = LocalForge(project), f"{project.contrib_path}/"
    deletions = project.repository.find_deletions(forge.get_tip(), project.contrib_path)
    deleted_names = {path.removeprefix(prefix) for path in deletions}
    pruned_names = sorted(deleted_names - project.read_sources(forge.get_tip()).keys())
    name = resolve_contribution_name(name, pruned_names, "pruned contribution")
    content = project.repository.read_file(deletions[prefix + name], prefix + name)
    forge.add_contribution(name, content, f"Restore {name}\n")
    forge.set_pinned(name, True)
    _require_runnable_pipeline(extractor, project.read_sources(forge.get_tip()), "Not restored")
    forge.publish_commits()
    return name


def _prune_after_merge(validator: Validator, sources: Sources, verdict: Verdict, tip: str) -> Pruning:
    if verdict.edit and collect_failures(validator.extractor.extract(sources)):
        return Pruning(notes=["Nothing is pruned while other contributions are broken."])
    return validator.prune(sources, [verdict.contribution or ""], tip)


def _require_runnable_pipeline(extractor: Extractor, sources: Sources, error_prefix: str) -> None:
    """Raise a `BalletError` that starts with `error_prefix` if a contribution in `sources` fails."""
    for name, check in collect_failures(extractor.extract(sources)).items():
        raise BalletError(f"{error_prefix}: the pipeline would stop running at {name}. {check.cause}")
