"""Compares new rows with a fitted pipeline's training rows, feature by feature. docs/drift.md has the method."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from ballet.analysis.drift.counting import EventCounter
from ballet.analysis.drift.statistics import compare_counts, compare_gains
from ballet.errors import BalletError
from ballet.pipeline import FeaturePipeline
from ballet.pipeline.profile import Variable
from ballet.pipeline.subset import group_output_names

# For the whole run. Half of the promised 1%, as a margin for the approximate tests.
ALPHA = 0.005
# The count of singletons estimates the unseen fraction (Good-Turing), with a variance that is a multiple of a
# binomial count's: about 1 + 2 * doubletons / singletons. This covers two doubletons for each singleton.
SINGLETON_VARIANCE_FACTOR = 5

type CheckName = Literal["distribution", "missing", "filled", "unseen", "gain"]


@dataclass(frozen=True)
class Check:
    """One comparison: the fraction of rows with `event` in `column`, or a gain, in `training` and `new` rows."""

    check: CheckName
    column: str | None
    event: str
    training: float
    new: float
    p_value: float
    """Multiplied by the number of comparisons in the run, so that it is compared with `ALPHA`."""

    @property
    def is_drifted(self) -> bool:
        return self.p_value < ALPHA


@dataclass(frozen=True)
class DriftReport:
    row_count: int
    training_row_count: int
    checks: dict[str, list[Check]]
    """By contribution name."""

    @property
    def drifted_names(self) -> list[str]:
        return [name for name, checks in self.checks.items() if any(check.is_drifted for check in checks)]


def detect_drift(
    pipeline: FeaturePipeline, batches: Iterable[tuple[pd.DataFrame, pd.Series | None]]
) -> DriftReport:
    """Compare `batches`, pairs of new rows and their target or None, with the training rows of `pipeline`.

    Examples
    --------
    >>> from ballet import Feature
    >>> pipeline = FeaturePipeline({"area": Feature("area", None)}).fit(pd.DataFrame({"area": range(100)}))
    >>> detect_drift(pipeline, [(pd.DataFrame({"area": range(80, 180)}), None)]).drifted_names
    ['area']
    """
    counter = EventCounter(pipeline)
    for rows, target in batches:
        counter.add_rows(rows, target)
    if not counter.row_count:
        raise BalletError("There are no rows to compare.")
    checks, output_names = {}, group_output_names(pipeline)
    split_column = pipeline.split.column if pipeline.split else None
    for name, feature in pipeline.features_.items():
        input_names = list(dict.fromkeys(map(str, feature.inputs_.names)))
        results = list(_iterate_checks(counter, name, input_names, output_names[name], split_column))
        factor = len(results) * len(pipeline.fitted_features_)
        checks[name] = [replace(check, p_value=min(1.0, check.p_value * factor)) for check in results]
    return DriftReport(counter.row_count, counter.profile["row_count"], checks)


def _iterate_checks(
    counter: EventCounter,
    name: str,
    input_names: list[str],
    output_names: list[str],
    split_column: str | None,
) -> Iterator[Check]:
    """Yield the checks of feature `name`. New values in `split_column`, a time or a group, are expected."""
    profile, feature_profile = counter.profile, counter.profile["features"][name]
    variables: list[tuple[str, Variable, np.ndarray]] = [
        (output_names[int(index)], variable, counter.output_counts[name, index])
        for index, variable in feature_profile["outputs"].items()
    ] or [
        (column, profile["inputs"][column], counter.input_counts[column])
        for column in input_names
        if column != split_column
    ]
    if variables := [entry for entry in variables if entry[1]["counts"]]:
        yield _compare_distributions(counter, variables)
    sample_count = profile["sample_row_count"]
    for column in input_names:
        input_profile = profile["inputs"][column]
        check = Check("missing", column, "missing", input_profile["missing_count"] / sample_count, 0, 1)
        yield _compare_fractions(check, sample_count, counter.missing_counts[column], counter.row_count)
        if "singleton_count" in input_profile and column != split_column:
            examples = ", ".join(f"{value!r:.40}" for value in counter.unseen_examples[column])
            event = f"unseen categories ({examples})" if examples else "unseen categories"
            check = Check(
                "unseen", column, event, input_profile["singleton_count"] / profile["row_count"], 0, 1
            )
            effective_count = profile["row_count"] / SINGLETON_VARIANCE_FACTOR
            check = _compare_fractions(
                check, effective_count, counter.unseen_counts[column], counter.row_count
            )
            yield check if check.new > check.training else replace(check, p_value=1.0)
    check = Check("filled", None, "filled with training medians", 0.0, 0, 1)
    check = _compare_fractions(check, sample_count, counter.filled_counts[name], counter.row_count)
    # A feature that memorizes rows may have a value for each training row, and none for a new one.
    yield check if feature_profile["outputs"] else replace(check, p_value=1.0)
    if (model := feature_profile["gain"]) and name in counter.gain_moments:
        training, new = np.array(model["moments"]), counter.gain_moments[name]
        gains = float(training[1] / training[0]), float(new[1] / new[0])
        yield Check("gain", None, "of the target's variance explained", *gains, compare_gains(training, new))


def _compare_fractions(check: Check, training_total: float, count: int, total: int) -> Check:
    """Complete `check`, which has the training fraction, with `count` events in `total` new rows."""
    training_counts = np.array([round(check.training * training_total, 6)])
    p_value = compare_counts(training_counts, training_total, np.array([count]), total)[0]
    return replace(check, new=count / total, p_value=float(p_value))


def _compare_distributions(counter: EventCounter, variables: list[tuple[str, Variable, np.ndarray]]) -> Check:
    """Return the check of the most significant event of `variables`: column names, profiles and new counts."""
    sample_count, row_count = counter.profile["sample_row_count"], counter.row_count
    test_count = sum(variable["test_count"] for _, variable, _ in variables)
    checks = []
    for column, variable, counts in variables:
        p_values = compare_counts(np.array(variable["counts"]), sample_count, counts, row_count)
        thresholds = variable["thresholds"]
        for index, p_value in enumerate(p_values.tolist()):
            event = (
                f"above {round(thresholds[index], 6):.5g}"
                if index < len(thresholds)
                else f"in its training category of rank {index - len(thresholds) + 1}"
            )
            fractions = variable["counts"][index] / sample_count, int(counts[index]) / row_count
            checks.append(Check("distribution", column, event, *fractions, p_value * test_count))
    return min(checks, key=lambda check: (check.p_value, -abs(check.new - check.training)))
