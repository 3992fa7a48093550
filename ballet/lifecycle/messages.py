"""Commit messages for merges and removals. Their trailers record which contributions caused a pruning."""

import re
from collections.abc import Sequence

from ballet.evidence import Removal
from ballet.verdict import Verdict

_TRAILER = re.compile(r"^Ballet-Pruned: v1 (\S+)((?: \S+)*)$", re.MULTILINE)


def format_merge_message(verdict: Verdict) -> str:
    subject = f"{'Edit' if verdict.edit else 'Add'} {verdict.contribution}"
    if verdict.assessment is not None and verdict.accepted:
        return f"{subject}\n\n{verdict.assessment.summary}\n"
    return f"{subject}\n\nMerged by the maintainer, although it failed the {verdict.failed_check} check.\n"


def format_removal_message(removals: Sequence[Removal]) -> str:
    subject = (
        f"Prune {removals[0].name if len(removals) == 1 else f'{len(removals)} redundant contributions'}"
    )
    reasons = "\n\n".join(f"{removal.name}: {removal.summary}" for removal in removals)
    trailers = "\n".join(
        " ".join(["Ballet-Pruned: v1", removal.name, *removal.redundant_with]) for removal in removals
    )
    return f"{subject}\n\n{reasons}\n\n{trailers}\n"


def parse_removals(message: str) -> dict[str, list[str]]:
    """Map each contribution pruned in `message` to the contributions that made it redundant."""
    return {name: causes.split() for name, causes in _TRAILER.findall(message)}
