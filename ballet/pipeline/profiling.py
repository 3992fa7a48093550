"""Builds the training profile while a pipeline is fitted."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from ballet.data.arrays import Matrix
from ballet.feature import Feature
from ballet.pipeline import profile
from ballet.pipeline.gain import GainModel, TargetProfile, encode_target, fit_gain_model, profile_target
from ballet.pipeline.memorization import has_comparable_output
from ballet.pipeline.profile import InputProfile, Variable
from ballet.stage import Stage
lazy from ballet.tables.schema import Schema

# Not a common seed: a table that was generated or shuffled with the same one would correlate with the sample.
SAMPLE_SEED = 0x5EED_D21F7


class FeatureProfile(TypedDict):
    outputs: dict[str, Variable]
    """Empty if the feature's inputs are compared instead."""
    gain: GainModel | None


class TrainingProfile(TypedDict):
    row_count: int
    sample_row_count: int
    inputs: dict[str, InputProfile]
    features: dict[str, FeatureProfile]
    target: TargetProfile | None


class Profiler:
    """Profiles a random sample of the labeled rows `table`, as they are before any stage, and their `target`."""

    def __init__(self, table: pd.DataFrame, target: pd.Series | None, is_regression: bool) -> None:
        self.table = table
        self.rows = np.random.default_rng(SAMPLE_SEED).choice(
            len(table), min(len(table), profile.MAX_PROFILED_ROWS), replace=False
        )
        self.target_profile, self.targets = None, np.empty((0, 1))
        if target is not None:
            self.target_profile = profile_target(target.take(self.rows), is_regression)
            self.targets = encode_target(self.target_profile, target.take(self.rows))
        self.output_profiles: dict[str, FeatureProfile] = {}

    def add_feature(self, name: str, feature: Feature, stages: Iterable[Stage], values: Matrix) -> None:
        """Profile the `values` of the fitted `feature` for the rows of `table`, if new rows are comparable."""
        if has_comparable_output(feature, stages):
            variables = profile.profile_outputs(sample := values[self.rows])
            events = np.hstack(list(profile.find_output_events(variables, sample).values()))
            self.output_profiles[name] = FeatureProfile(
                outputs=variables, gain=fit_gain_model(events, self.targets)
            )

    def create_profile(self, features: Mapping[str, Feature], schema: Schema) -> TrainingProfile:
        """Profile the inputs of the fitted `features`, and return the entire profile."""
        is_code: dict[Hashable, bool] = {}
        for feature in features.values():
            for label in feature.inputs_.names:
                is_code[label] = is_code.get(label, False) or profile.is_encoded(feature)
        samples: dict[str, Any] = {str(label): self.table[label].take(self.rows) for label in is_code}
        inputs = {}
        for label, name in zip(is_code, map(str, is_code), strict=True):
            column_type = schema.columns[name].type if name in schema.columns else None
            inputs[name] = profile.profile_input(
                self.table[label], samples[name], column_type, is_code[label]
            )
        profiles = dict(self.output_profiles)
        for name, feature in features.items():
            if name not in profiles:
                names = map(str, feature.inputs_.names)
                events = np.hstack([profile.find_input_events(inputs[key], samples[key]) for key in names])
                profiles[name] = FeatureProfile(outputs={}, gain=fit_gain_model(events, self.targets))
        return TrainingProfile(
            row_count=len(self.table),
            sample_row_count=len(self.rows),
            inputs=inputs,
            features=profiles,
            target=self.target_profile,
        )
