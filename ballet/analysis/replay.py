"""Measures each historical set of features on the current data, from already extracted feature matrices."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ballet.analysis.models import LINEAR_MODEL, FoldEvaluator, aggregate_scores, create_sample_mask
from ballet.analysis.snapshot import ProjectSnapshot
from ballet.contribution import is_stage
from ballet.data.arrays import FeatureMatrix
from ballet.lifecycle.lineage import Change

# Design limits that bound the time of a site build. They select which changes are scored, not their scores.
_MIN_EVENLY_SPACED_CHANGES, _MAX_EVENLY_SPACED_CHANGES = 4, 40
_LOG_SPACED_CHANGES = 8
_CELL_BUDGET = 1.5e7  # Matrix cells, summed over the evenly spaced changes.
_MAX_COUNTED_WIDTH = 50  # Columns of one feature that count toward _CELL_BUDGET.


@dataclass(frozen=True)
class ChangeMetrics:
    """The metrics of the features that the project had after `change`."""

    change: Change
    width: int
    information: float | None = None
    score: float | None = None
    """The linear model's mean cross-validated score."""


def add_pruned_features(snapshot: ProjectSnapshot, changes: Sequence[Change]) -> ProjectSnapshot:
    """Extend `snapshot` with the features pruned in `changes`. A manually deleted feature is not run again."""
    pruned_sources: dict[str, str] = {}
    for change in changes:
        for name in change.removed:
            pruned_sources.pop(name, None)
        pruned_sources |= {
            pruned.name: pruned.source for pruned in change.pruned if not is_stage(pruned.name)
        }
    current_names = snapshot.sources.keys() | snapshot.failures.keys()
    absent_sources = {name: source for name, source in pruned_sources.items() if name not in current_names}
    if not absent_sources:
        return snapshot
    return ProjectSnapshot.create(snapshot.extractor, snapshot.sources | absent_sources)


def replay_changes(
    snapshot: ProjectSnapshot,
    matrices: Mapping[str, FeatureMatrix],
    changes: Sequence[Change],
    progress: Callable[[int, int], None] | None = None,
) -> list[ChangeMetrics]:
    """Measure `matrices` after each of `changes`. In a large project, only a subset gets more than a width."""
    config, task = snapshot.extractor.project.config, snapshot.extractor.dataset.task
    evaluator = FoldEvaluator(task, config.model)
    sample_mask = create_sample_mask(task, config.selection.max_rows)
    splits = [(train[sample_mask[train]], test[sample_mask[test]]) for train, test in task.folds.get_splits()]
    column_count = sum(min(feature.width, _MAX_COUNTED_WIDTH) for feature in matrices.values())
    scored_indices = _select_scored_changes(len(changes), sample_mask.sum() * max(1, column_count))
    results = []
    for index, change in enumerate(changes):
        features = [matrices[name] for name in sorted(change.names) if name in matrices]
        features = [*snapshot.baseline_features, *features]
        width = sum(feature.width for feature in features)
        if index not in scored_indices:
            results.append(ChangeMetrics(change, width))
            continue
        fold_scores = []
        for train, test in splits:
            train_matrices = [feature.matrix[train] for feature in features]
            test_matrices = [feature.matrix[test] for feature in features]
            scores = evaluator.score_fold(train_matrices, test_matrices, train, test, [LINEAR_MODEL])
            fold_scores.append(scores[LINEAR_MODEL])
        estimate = aggregate_scores(fold_scores)
        information = snapshot.create_selector(features).compute_information()
        results.append(ChangeMetrics(change, width, information, estimate.mean if estimate else None))
        if progress:
            progress(index + 1, len(changes))
    return results


def _select_scored_changes(change_count: int, cell_count: int) -> set[int]:
    """Return the indices of the changes to score, where scoring one processes up to `cell_count` matrix cells."""
    count = int(np.clip(_CELL_BUDGET // cell_count, _MIN_EVENLY_SPACED_CHANGES, _MAX_EVENLY_SPACED_CHANGES))
    last_number = max(change_count, 1)
    # Logarithmic spacing adds early changes, which have the largest gains and the smallest matrices.
    numbers = (*np.linspace(1, last_number, count), *np.geomspace(1, last_number, _LOG_SPACED_CHANGES))
    return {round(number) - 1 for number in numbers}
