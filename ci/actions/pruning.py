"""The two jobs that run after a merge. A run that covers several merges prunes as if once per merge."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ballet.ci.acceptance import Acceptance
from ballet.ci.actions.artifact import decrypt_artifact, encrypt_artifact
from ballet.ci.api import extract_for_pruning
from ballet.ci.pruning import find_redundant
from ballet.contribution import select_stages
from ballet.evidence import Removal
from ballet.lifecycle.privacy import redact_pruning
from ballet.project import Project
from ballet.runtime.temporary import create_temporary_directory
from ballet.verdict import Pruning
from ballet.workers.extractor import Extractor
from ballet.workers.result import Extraction
lazy from ballet.lifecycle.lineage import Change

SNAPSHOT_FILE = "survey.sealed"


def write_snapshot_artifact(project: Project, directory: Path) -> str:
    """Extract the contributions at HEAD into an artifact in `directory`, and return its digest."""
    with Extractor(project, cache=False) as extractor:
        return encrypt_artifact(
            extract_for_pruning(extractor, project.read_sources("HEAD")),
            extractor.dataset,
            directory / SNAPSHOT_FILE,
        )


def prune_from_artifact(project: Project, directory: Path, digest: str, history: Sequence[Change]) -> Pruning:
    """Compute the redacted pruning from the artifact in `directory`, in the merge order of `history`."""
    tip, dataset = project.repository.resolve_commit("HEAD"), project.load_dataset()
    with create_temporary_directory() as temporary_path:
        snapshot = decrypt_artifact(
            directory / SNAPSHOT_FILE, digest, dataset, Path(temporary_path, "snapshot")
        )
        pruning = replay_merges(Acceptance(project.config, dataset), snapshot, get_merge_order(history))
    return redact_pruning(pruning.model_copy(update={"tip": tip}), project.config)


def get_merge_order(history: Sequence[Change]) -> list[str]:
    """Return the contributions merged since the last pruning in `history`, oldest first.

    A pruning commit implies that all earlier merges have been processed. The latest merge is always
    included.
    """
    newest_first: list[str] = []
    has_seen_pruning = False
    for change in reversed(history):
        has_seen_pruning |= bool(change.pruned)
        if has_seen_pruning and newest_first:
            break
        names = change.added + change.edited
        if len(names) == 1 and names[0] not in newest_first:
            newest_first += names
    return newest_first[::-1]


def replay_merges(
    acceptance: Acceptance, snapshot: Mapping[str, Extraction], merge_order: list[str]
) -> Pruning:
    """Prune `snapshot` as if pruning had run after each merge in `merge_order`."""
    extraction = snapshot[""]
    merge_order = [name for name in merge_order if name in extraction]
    batch_pruning = find_redundant(acceptance, snapshot, merge_order[-1:])
    # Order matters only among mutually redundant contributions, and usually there are none.
    involved_names = {
        name for removal in batch_pruning.removals for name in (removal.name, *removal.redundant_with)
    }
    merge_indices = [index for index, name in enumerate(merge_order[:-1]) if name in involved_names]
    if not merge_indices:
        return batch_pruning
    removals: list[Removal] = []
    for index in merge_indices:
        later_names = merge_order[index + 1 :]
        imported_later = {
            name for later_name in later_names for name in extraction[later_name].report.imports
        }
        absent_names = {*later_names, *(removal.name for removal in removals)} - set(
            select_stages(extraction)
        )
        historical_extraction = {
            name: result for name, result in extraction.items() if name not in absent_names
        }
        # Only the order is replayed. A weak feature that was committed with others is not significant without them.
        protected_names = {merge_order[index], *imported_later, *select_stages(extraction)}
        protected_names |= extraction.keys() - involved_names
        removals += find_redundant(
            acceptance, {**snapshot, "": historical_extraction}, protected_names
        ).removals
    removed_names = {removal.name for removal in removals}
    remaining = {name: result for name, result in extraction.items() if name not in removed_names}
    final_pruning = find_redundant(acceptance, {**snapshot, "": remaining}, merge_order[-1:])
    return final_pruning.model_copy(update={"removals": removals + final_pruning.removals})
