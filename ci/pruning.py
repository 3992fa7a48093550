"""The pruning validator: computes removals from extracted arrays, and imports no contribution."""

from collections.abc import Collection, Mapping

from ballet.ci.acceptance import Acceptance, collect_failures, require_working
from ballet.column_names import compute_name_digests
from ballet.contribution import RAW_COLUMNS, select_stages
from ballet.evidence import Removal
from ballet.selection import assess_stage
from ballet.verdict import Pruning
from ballet.workers.result import Extraction, get_feature_matrices


def find_redundant(
    acceptance: Acceptance,
    snapshot: Mapping[str, Extraction],
    new_names: Collection[str] = (),
    tip: str | None = None,
) -> Pruning:
    """Find the redundant contributions in `snapshot`, the result of `extract_for_pruning` at commit
    `tip`.

    Contributions that are in `new_names`, are pinned, or are imported by another are never removed.
    """
    extraction = snapshot[""]
    require_working(extraction)
    protected_names = {*new_names, *acceptance.config.pinned}
    import_notes: dict[str, str] = {}

    def is_removable(name: str, remaining: Collection[str]) -> bool:
        other_names = [
            other_name for other_name in (*remaining, *select_stages(extraction)) if other_name != name
        ]
        if importers := [
            other_name for other_name in other_names if name in extraction[other_name].report.imports
        ]:
            import_notes[name] = f"{name} is redundant, but is kept because {importers[0]} imports it."
        return not importers

    has_baseline = acceptance.config.baseline == "raw"
    features = [
        feature for feature in get_feature_matrices(extraction) if has_baseline or feature.name != RAW_COLUMNS
    ]
    removals = acceptance.get_selector(features).prune(protected_names, is_removable)
    for removal in removals:
        acceptance.discard_feature(removal.name)
        removal.name_digests = compute_name_digests(extraction[removal.name].report.columns)
    removed_names = {removal.name for removal in removals}
    remaining = {name: result for name, result in extraction.items() if name not in removed_names}
    if acceptance.config.selection.prune:
        removals += _find_redundant_stage(acceptance, remaining, snapshot, protected_names)
    return Pruning(
        tip=tip,
        removals=removals,
        notes=[note for name, note in import_notes.items() if name not in removed_names],
    )


def _find_redundant_stage(
    acceptance: Acceptance,
    remaining: Extraction,
    snapshot: Mapping[str, Extraction],
    protected_names: Collection[str],
) -> list[Removal]:
    """Return at most one removal, because each of two stages can make the other appear redundant."""
    for stage in select_stages(remaining):
        without_stage = {name: result for name, result in snapshot[stage].items() if name in remaining}
        if (
            stage in protected_names
            or collect_failures(without_stage)
            or len(without_stage) < len(remaining) - 1
        ):
            continue
        task, selection = acceptance.dataset.task, acceptance.config.selection
        assessment = assess_stage(
            task,
            get_feature_matrices(without_stage),
            get_feature_matrices(remaining),
            selection,
            criterion="pruning",
            model=acceptance.config.model,
            has_baseline=acceptance.config.baseline == "raw",
        )
        if not assessment.accepted:
            return [Removal(name=stage, summary=assessment.summary)]
    return []
