"""Counts the events of a training profile in new rows, one batch at a time."""

import warnings
from collections import Counter, defaultdict
from typing import Any

import numpy as np
import pandas as pd

from ballet.errors import BalletError
from ballet.pipeline import FeaturePipeline, FilledValuesWarning
from ballet.pipeline.gain import compute_gain_moments, encode_target
from ballet.pipeline.profile import find_input_events, find_output_events, hash_categories
from ballet.pipeline.profiling import TrainingProfile
from ballet.pipeline.schemas import convert_rows

MAX_UNSEEN_EXAMPLES = 3


class EventCounter:
    """The counts of the rows given to `add_rows`, under the fitted `pipeline`. Memory does not grow with them."""

    def __init__(self, pipeline: FeaturePipeline) -> None:
        if pipeline.profile_ is None:
            raise BalletError("The pipeline has no profile of its training rows. Run `ballet fit` again.")
        self.pipeline = pipeline
        self.profile: TrainingProfile = pipeline.profile_
        self.row_count = 0
        self.input_counts: dict[str, Any] = defaultdict(int)
        self.output_counts: dict[tuple[str, str], Any] = defaultdict(int)
        """By feature name and column index."""
        self.gain_moments: dict[str, Any] = defaultdict(int)
        self.missing_counts: Counter[str] = Counter()
        self.filled_counts: Counter[str] = Counter()
        self.unseen_counts: Counter[str] = Counter()
        self.unseen_examples: dict[str, list[str]] = defaultdict(list)

    def add_rows(self, rows: pd.DataFrame, target: pd.Series | None = None) -> None:
        """Count `rows`. Their `target` is matched by position, and may have missing values."""
        pipeline = self.pipeline
        with warnings.catch_warnings(record=True, action="always") as recorded_warnings:
            matrices = pipeline.transform_each(rows)
        for warning in recorded_warnings:
            if isinstance(warning.message, FilledValuesWarning):
                self.filled_counts[warning.message.contribution] += warning.message.filled
        self.row_count += len(rows)
        rows = convert_rows(pipeline.schema_, rows, pipeline.required_columns_, pipeline.stages_)
        labels = {str(label): label for label in pipeline.required_columns_}
        input_events = {name: self._add_input(name, rows[labels[name]]) for name in self.profile["inputs"]}
        targets = None
        if target is not None and self.profile["target"]:
            is_labeled = target.notna().to_numpy()
            targets = encode_target(self.profile["target"], target[is_labeled])
        for name, feature in pipeline.features_.items():
            feature_profile = self.profile["features"][name]
            output_events = find_output_events(feature_profile["outputs"], matrices[name])
            for index, events in output_events.items():
                self.output_counts[name, index] += events.sum(axis=0)
            if targets is not None and len(targets) and (model := feature_profile["gain"]):
                parts = list(output_events.values()) or [
                    input_events[str(key)] for key in feature.inputs_.names
                ]
                self.gain_moments[name] += compute_gain_moments(model, np.hstack(parts)[is_labeled], targets)

    def _add_input(self, name: str, column: pd.Series) -> np.ndarray:
        profile = self.profile["inputs"][name]
        events = find_input_events(profile, column)
        self.input_counts[name] += events.sum(axis=0)
        self.missing_counts[name] += int(column.isna().sum())
        if "known_categories" in profile:
            known_digests = np.array([0, *profile["known_categories"]], np.uint64)
            unseen = column[~np.isin(hash_categories(column), known_digests)].astype("str")
            self.unseen_counts[name] += len(unseen)
            examples = [*self.unseen_examples[name], *unseen.value_counts().index[:MAX_UNSEEN_EXAMPLES]]
            self.unseen_examples[name] = list(dict.fromkeys(examples))[:MAX_UNSEEN_EXAMPLES]
        return events
