"""Runs feature files through the API checks, acceptance and pruning, as if proposed and merged in sequence."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ballet.ci.api import extract_checked
from ballet.ci.reconsideration import reconsider_features
from ballet.ci.structure import check_contribution_name, read_source_file
from ballet.ci.submission import Submission
from ballet.ci.validation import Validator
from ballet.contribution import Contribution, Sources, is_stage
from ballet.errors import BalletError, suggest_closest_match
from ballet.evidence import Removal
from ballet.lifecycle.local import LocalForge
from ballet.project import Project
from ballet.verdict import Pruning, Verdict


@dataclass
class SimulationStep:
    name: str
    verdict: Verdict
    removals: list[Removal] = field(default_factory=list)
    is_reconsidered: bool = False

    @property
    def merged(self) -> bool:
        return self.verdict.accepted and not self.verdict.needs_review


def list_proposals(directory: Path, order_file: Path | None = None) -> list[str]:
    """Return the names of the feature files in `directory`: sorted, or as listed in `order_file`."""
    available_names = sorted(
        file.relative_to(directory).as_posix() for file in directory.glob("user_*/feature_*.py")
    )
    if not available_names:
        raise BalletError(f"{directory} contains no user_*/feature_*.py.")
    if order_file is None:
        return available_names
    lines = order_file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    ordered_names = [Path(line.strip().replace("\\", "/")).as_posix() for line in lines if line.strip()]
    for name in ordered_names:
        if name not in available_names:
            raise BalletError(
                f"{order_file} lists {name}, which is not in {directory}.{suggest_closest_match(name, available_names)}"
            )
    return list(dict.fromkeys(ordered_names))


def simulate_proposals(
    validator: Validator, accepted: Sources, proposals: Sources
) -> Iterator[SimulationStep]:
    """Yield the result of proposing each of `proposals` in order to a project with the sources
    `accepted`.
    """
    sources = dict(accepted)
    # Run all API checks in parallel first. The sequential steps then reuse the results.
    extract_checked(validator.extractor, {**sources, **proposals}, proposals)
    for name, source in proposals.items():
        step = SimulationStep(name, validator.validate(Submission(name, source, dict(sources))))
        if step.merged:
            sources[name] = source
            step.removals = validator.prune(sources, [name]).removals
            for removal in step.removals:
                del sources[removal.name]
        yield step


def reconsider_proposals(
    validator: Validator, accepted: Sources, proposals: Sources, steps: list[SimulationStep]
) -> list[SimulationStep]:
    """Evaluate together the new features that `steps` rejected for their gain, or pruned.

    Return one step per selected feature. The last has the removals that follow them.
    """
    sources = dict(accepted)
    for step in steps:
        if step.merged:
            sources[step.name] = proposals[step.name]
        for removal in step.removals:
            del sources[removal.name]
    candidates = {
        step.name: proposals[step.name]
        for step in steps
        if step.name not in sources
        and not is_stage(step.name)
        and (step.merged or step.verdict.failed_check == "acceptance")
    }
    if len(candidates) < 2:
        return []
    result = reconsider_features(validator, sources, candidates)
    final_steps = [
        SimulationStep(name, result.create_verdict(name, name), is_reconsidered=True)
        for name in result.selected
    ]
    if final_steps:
        final_steps[-1].removals = result.removals
    return final_steps


def read_proposals(
    project: Project, directory: Path, names: list[str]
) -> tuple[dict[str, str], list[SimulationStep]]:
    """Read `names` from `directory`. Return the valid files' sources, and a rejection for each other
    file.
    """
    sources, rejected_steps = {}, []
    for name in names:
        if Contribution.parse(name) is None:
            rejected_steps.append(
                SimulationStep(name, Verdict(checks=[check_contribution_name(project, name)]))
            )
            continue
        source = read_source_file(directory / name, name, name)
        if isinstance(source, Verdict):
            rejected_steps.append(SimulationStep(name, source))
        else:
            sources[name] = source
    return sources, rejected_steps


def get_kept_features(steps: list[SimulationStep]) -> list[str]:
    """Return the names of the features that were merged in `steps` and not pruned afterward."""
    kept_names: dict[str, None] = {}
    for step in steps:
        if step.merged:
            kept_names[step.name] = None
        for removal in step.removals:
            kept_names.pop(removal.name, None)
    return list(kept_names)


def commit_kept_features(forge: LocalForge, steps: list[SimulationStep], directory: Path) -> None:
    """Create one commit per merge and per pruning in `steps`, reading the files from `directory`."""
    for step in steps:
        if step.merged:
            forge.add_contribution(
                step.name, (directory / step.name).read_bytes(), forge.format_message(step.verdict)
            )
            forge.remove_contributions(Pruning(removals=step.removals))
    forge.publish_commits()
