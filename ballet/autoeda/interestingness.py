"""Five interestingness measures of a step, each in [0, 1]. They are reported, and not used in decoding."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ballet.autoeda.actions import Action, Back, Filter
from ballet.autoeda.displays import Display, RowSubset

# Hand-set: the AdvEDA thesis defines the measures, but not their scales.
# The counts at which compactness is 0.5.
DISPLAY_LENGTH_MIDPOINT = 50
ROW_COUNT_MIDPOINT = 20
INCOHERENCE_PENALTY = 0.25
MAX_COHERENT_DEPTH = 3
MAX_UNPENALIZED_UNDOS = 2
MAX_DIVERGENCE_LEVELS = 50


@dataclass(frozen=True)
class Interestingness:
    """The measures of one step. The field names are keys of the JSON output."""

    interest: float
    """For a grouping, high with few groups and many rows. For a filter, the divergence from its parent."""
    diversity: float
    """The Euclidean distance to the nearest previous display."""
    coherence: float
    """0 for a repeated or uninformative display, and reduced for deep nesting and for repeated undos."""
    readability: float
    """The display's compactness, weighted by its gain over the parent's."""
    peculiarity: float
    """The divergence of the selected rows from the entire table."""


def compute_coherence_penalty(actions: Sequence[Action], is_at_root: bool) -> float:
    """Return the non-positive reward of the last of `actions`.

    It is negative for `Back` at the root, for an immediate repeat, and for a sequence of more than
    `MAX_UNPENALIZED_UNDOS` actions that are each followed by `Back`.
    """
    if not isinstance(actions[-1], Back):
        return -1.0 if actions[-2:-1] == actions[-1:] else 0.0
    if is_at_root:
        return -1.0
    undo_count = 0
    for action, previous_action in zip(actions[::-2], actions[-2::-2], strict=False):
        if not isinstance(action, Back) or isinstance(previous_action, Back):
            break
        undo_count += 1
    return 1.0 - undo_count if undo_count > MAX_UNPENALIZED_UNDOS else 0.0


def compute_interestingness(
    actions: Sequence[Action], parent: Display, display: Display, previous_displays: Sequence[Display]
) -> Interestingness:
    """Measure the last action, from `parent` to `display`. `previous_displays` starts with the root."""
    state = display.state
    if isinstance(actions[-1], Filter):
        interest = _scale_to_unit_interval(_compute_max_divergence(display, parent.rows))
    else:
        interest = _compute_compactness(len(display.group_sizes) * len(state.group_keys))
        interest *= 1 - _compute_compactness(display.rows.size, ROW_COUNT_MIDPOINT)
    min_distance = min(
        float(np.linalg.norm(display.feature_vector - other.feature_vector)) for other in previous_displays
    )
    is_new = display.is_informative and all(display.view_key != other.view_key for other in previous_displays)
    follows_repeated_undos = compute_coherence_penalty([*actions, Back()], is_at_root=False) < 0
    is_deeply_nested = len(state.filters) + len(state.group_keys) > MAX_COHERENT_DEPTH
    compactness = _compute_compactness(_count_result_rows(display))
    compactness_gain = 1 - _compute_compactness(_count_result_rows(parent)) / compactness
    return Interestingness(
        interest=interest,
        diversity=_scale_to_unit_interval(min_distance),
        coherence=is_new * (1 - INCOHERENCE_PENALTY * (follows_repeated_undos + is_deeply_nested)),
        readability=compactness * (1 + max(compactness_gain, -1)) / 2,
        peculiarity=_scale_to_unit_interval(_compute_max_divergence(display, previous_displays[0].rows)),
    )


def _count_result_rows(display: Display) -> int:
    return len(display.group_sizes) if display.state.groups else display.rows.size


def _compute_compactness(count: int, midpoint: int = DISPLAY_LENGTH_MIDPOINT) -> float:
    """Return a decreasing sigmoid of `log(count)`, which is 0.5 at `midpoint`."""
    return 1 / (1 + count / midpoint)


def _scale_to_unit_interval(value: float) -> float:
    return float(1 - np.exp(-value))


def _compute_max_divergence(display: Display, reference: RowSubset) -> float:
    """Return the largest KL divergence from `reference`, over the target and the unfiltered group keys."""
    table, rows = display.table, display.rows
    terms = _compute_divergence_terms(
        *(subset.code_counts / max(subset.size, 1) for subset in (rows, reference))
    )
    column_divergences = np.add.reduceat(terms, table.code_offsets)
    column_divergences[display.filtered_indices] = 0
    is_included = [
        column.is_groupable and len(column.groups.levels) <= MAX_DIVERGENCE_LEVELS for column in table.columns
    ]
    divergences = list(column_divergences[is_included])
    if table.target:
        target = table.target.column.groups
        distributions = (
            np.bincount(target.codes[subset.mask], minlength=len(target.levels)) / max(subset.size, 1)
            for subset in (rows, reference)
        )
        divergences.append(_compute_divergence_terms(*distributions).sum())
    return float(max(divergences, default=0))


def _compute_divergence_terms(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return observed * np.log(np.divide(observed, expected, out=np.ones(len(observed)), where=observed > 0))
