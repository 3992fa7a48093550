"""Helpers of the selection benchmarks: streaming feature selection, and timing."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ballet.config.selection import SelectionConfig
from ballet.data.arrays import FeatureMatrix, Task
from ballet.selection import FeatureSelector
from ballet.selection.joint import select_jointly
from ballet.selection.leaks.inputs import FeatureInputs

PEER_SCRIPTS = Path(__file__).parent / "selection_peers"


@dataclass(frozen=True)
class StreamResult:
    selected_names: list[str]
    accepted_count: int
    review_names: list[str]
    """The accepted proposals that need review, and so were not merged."""


def select_from_stream(
    task: Task,
    proposals: Iterable[FeatureMatrix],
    config: SelectionConfig | None = None,
    inputs: Mapping[str, FeatureInputs] = {},
) -> StreamResult:
    """Assess `proposals` in order, with their `inputs` by name, and prune after each merge.

    Like `ballet simulate`, it ends with a joint pass over the rejected and the pruned proposals.
    """
    proposals = list(proposals)
    selector = FeatureSelector(task, selection=config)
    accepted_count, review_names = 0, []
    for proposal in proposals:
        assessment = selector.assess(proposal, inputs.get(proposal.name))
        accepted_count += assessment.accepted
        if assessment.review_reasons:
            review_names.append(proposal.name)
        elif assessment.accepted:
            selector.add(proposal)
            selector.prune(protected=[proposal.name])
    excluded_names = {*review_names, *(feature.name for feature in selector.accepted)}
    candidates = [proposal for proposal in proposals if proposal.name not in excluded_names]
    selection = select_jointly(
        selector, candidates, lambda feature: selector.detect_leakage(feature, inputs.get(feature.name))
    )
    for feature in selection.selected:
        selector.add(feature)
    while selection.selected and selector.prune():
        pass
    return StreamResult([feature.name for feature in selector.accepted], accepted_count, review_names)


def time_call[Result](function: Callable[[], Result], repeat_count: int = 1) -> tuple[Result, float, float]:
    """Return the result of `function`, and the wall and CPU seconds of the fastest of `repeat_count` calls."""
    timings = []
    for _ in range(repeat_count):
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        result = function()
        timings.append((time.perf_counter() - wall_start, time.process_time() - cpu_start))
    return result, *min(timings)
