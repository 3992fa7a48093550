"""Generates candidates from every source, and selects those that lower a boosted model's held-out loss."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ballet.autoeda.policy import Policy
from ballet.config import Config
from ballet.data.arrays import Matrix
from ballet.data.dataset import Dataset
from ballet.search import arithmetic, statistics, supervised
from ballet.search.columns import ColumnProfile
from ballet.search.evaluation import Evaluator, LossDecrease
from ballet.search.history import generate_history_candidates
from ballet.search.raw import LeakDetector, generate_raw_candidates
from ballet.search.rows import divide_rows, take_dataset_rows, take_folds
from ballet.search.source import Candidate, CandidateSource, SearchContext
from ballet.search.values import CandidateValues, compute_values, create_feature, fit_and_transform
from ballet.selection.objective import Objective
from ballet.steps.values import to_dense

MAX_ADDED_WIDTH = 40
"""The column count of all selected candidates, except those that only encode the table's own columns."""
# Set by judgment, and checked on the tuning tables of benchmarks/search.
MIN_LOSS_DECREASE = 0.003
MIN_SCREENING_Z_SCORE = 0.2
MIN_Z_SCORE = 1.2
MIN_ADDITIONAL_Z_SCORE = 0.7
"""For a candidate's gain beside those that are already selected, if it reached `MIN_Z_SCORE` alone."""
LEAK_TESTED_COLUMN_COUNT = 5
"""A column that leaks the target is among the most important."""
GENERATION_TIME_FRACTION = 0.5
"""The fraction of the timeout after which no candidate is generated. The remainder is for validation."""

type Validation = Callable[[list[Candidate]], list[Candidate]]
"""Returns the candidates that a project keeps if all are proposed. The last one has not been proposed before."""


class FeatureSearch:
    """A search for features that add to `accepted_matrices`, which have one row per row of `dataset`."""

    def __init__(
        self,
        dataset: Dataset,
        config: Config,
        accepted_matrices: Sequence[Matrix],
        policy: Policy,
        seed: int = 0,
    ) -> None:
        self._project_dataset, self._config, self._policy, self._seed = dataset, config, policy, seed
        self._accepted_matrices = accepted_matrices
        self._objective = Objective.from_config(config.model, config.problem)
        self._rows = divide_rows(dataset, config, seed)
        self._dataset = take_dataset_rows(dataset, self._rows.search, self._rows.folds)
        self._base_matrices = [matrix[self._rows.search] for matrix in accepted_matrices]
        splits = self._rows.folds.get_splits()
        self._evaluator = Evaluator(self._dataset, self._objective, self._base_matrices, splits)
        self._selected: list[CandidateValues] = []
        self._raw_values: list[CandidateValues] = []
        self.candidate_count = 0
        self.leaking_columns: list[str] = []
        self.has_timed_out = False

    @property
    def test_row_count(self) -> int:
        return len(self._rows.test)

    def find_features(
        self, validate: Validation, max_count: int, timeout: float, on_progress: Callable[[int, int], None]
    ) -> list[Candidate]:
        """Return up to `max_count` candidates that pass `validate`. A step that has begun outlasts `timeout`."""
        start = time.monotonic()

        def is_late(fraction: float) -> bool:
            is_past_limit = time.monotonic() - start > fraction * timeout
            self.has_timed_out |= is_past_limit
            return is_past_limit

        profile = self._create_profile()
        sources = self._list_sources(profile)
        on_progress(0, step_count := len(sources) + 2)
        if self._config.baseline != "raw":
            for values in self._find_raw_values(profile):
                self._try_adding(values, validate, max_count)
        evaluation = self._evaluator.evaluate(self._selected)
        context = SearchContext(
            self._dataset, self._config, self._evaluator.compute_residuals(evaluation), self._seed
        )
        gains: dict[CandidateValues, float] = {}
        for index, source in enumerate(sources, 1):
            on_progress(index, step_count)
            if is_late(GENERATION_TIME_FRACTION):
                break
            for candidate in source(context):
                self.candidate_count += 1
                values = compute_values(candidate, self._dataset)
                if values.width <= MAX_ADDED_WIDTH and (gain := self._find_gain(values, MIN_Z_SCORE)):
                    gains[values] = gain
                if is_late(GENERATION_TIME_FRACTION):
                    break
        on_progress(step_count - 1, step_count)
        for rank, values in enumerate(sorted(gains, key=gains.__getitem__, reverse=True)):
            if rank and is_late(1):
                break
            self._try_adding(values, validate, max_count)
        return [values.candidate for values in self._selected]

    def measure_gain(self) -> LossDecrease | None:
        """Return the selected features' gain on the reserved rows, or None if there are none."""
        rows, dataset = self._rows, self._project_dataset
        if not (self._selected and len(rows.test)):
            return None
        all_rows = np.concatenate([rows.search, rows.test])
        subset = take_dataset_rows(dataset, all_rows, take_folds(dataset.task.folds, all_rows))
        splits = [(np.arange(len(rows.search)), np.arange(len(rows.search), len(all_rows)))]
        evaluator = Evaluator(
            subset, self._objective, [matrix[all_rows] for matrix in self._accepted_matrices], splits
        )
        features = []
        for values in self._selected:
            feature = create_feature(values.candidate)
            training = (
                values
                if values.candidate.values is None
                else compute_values(replace(values.candidate, values=None), self._dataset)
            )
            test_matrix = fit_and_transform(feature, dataset, rows.search, rows.test)
            features.append(
                CandidateValues(values.candidate, np.vstack([to_dense(training.matrix), test_matrix]))
            )
        return evaluator.evaluate(features).compute_decrease_from(
            evaluator.evaluate([]), limits_outliers=False
        )

    def _create_profile(self) -> ColumnProfile:
        """Describe the columns, except those whose use would need review or cannot generalize."""
        dataset, split = self._project_dataset, self._config.split
        self._leak_detector = detector = LeakDetector(dataset)
        self.leaking_columns = detector.list_row_number_columns()
        omitted_names = [str(split.column)] if split.by == "group" else []
        if split.by == "random" and not split.confirmed and (entities := dataset.entities):
            omitted_names = [
                name for name, column in dataset.table.items() if entities.is_constant_within(column)
            ]
        profile = ColumnProfile(self._dataset, [*omitted_names, *self.leaking_columns], self._seed)
        # A baseline already has every column, so validation reports only what a feature adds to it.
        tested_names = [] if self._config.baseline == "raw" else profile.names[:LEAK_TESTED_COLUMN_COUNT]
        if leaking_names := [name for name in tested_names if detector.needs_review([name])]:
            self.leaking_columns += leaking_names
            return ColumnProfile(self._dataset, [*omitted_names, *self.leaking_columns], self._seed)
        return profile

    def _list_sources(self, profile: ColumnProfile) -> list[CandidateSource]:
        """Return the sources in decreasing order of their usual gain."""
        score_generators: list[Callable[..., Iterable[Candidate]]] = [
            supervised.generate_text_scores,
            supervised.generate_scores,
            supervised.generate_neighbor_means,
            supervised.generate_group_neighbor_means,
            partial(supervised.generate_target_means, policy=self._policy),
        ]
        generators: list[Callable[..., Iterable[Candidate]]] = [
            generate_history_candidates,
            # A score has one column per class.
            *(score_generators if len(self._dataset.classes) <= MAX_ADDED_WIDTH else []),
            statistics.generate_date_features,
            arithmetic.generate_arithmetic,
            arithmetic.generate_rotations,
            statistics.generate_deviations,
            statistics.generate_frequencies,
        ]
        return [partial(generator, profile=profile) for generator in generators]

    def _find_raw_values(self, profile: ColumnProfile) -> list[CandidateValues]:
        """Return the values of the relevant columns, or of all columns if the others help too."""
        relevant, complete = (
            [
                compute_values(candidate, self._dataset)
                for candidate in generate_raw_candidates(names, self._leak_detector)
            ]
            for names in (profile.list_relevant_names(self._base_matrices), profile.names)
        )
        self.candidate_count += len(relevant) + len(complete)
        decrease = self._evaluator.evaluate(complete).compute_decrease_from(
            self._evaluator.evaluate(relevant)
        )
        self._raw_values = (
            complete if decrease.exceeds(MIN_LOSS_DECREASE, MIN_ADDITIONAL_Z_SCORE) else relevant
        )
        return self._raw_values

    def _compute_decrease(self, features: list[CandidateValues], is_screening: bool = False) -> LossDecrease:
        before, after = (
            self._evaluator.evaluate(items, is_screening) for items in (self._selected, features)
        )
        return after.compute_decrease_from(before)

    def _find_gain(self, values: CandidateValues, min_z_score: float) -> float | None:
        """Return the relative decrease of the loss from adding `values`, if it is significant."""
        features = [*self._selected, values]
        if not self._compute_decrease(features, is_screening=True).exceeds(0, MIN_SCREENING_Z_SCORE):
            return None
        decrease = self._compute_decrease(features)
        return decrease.fraction if decrease.exceeds(MIN_LOSS_DECREASE, min_z_score) else None

    def _try_adding(self, values: CandidateValues, validate: Validation, max_count: int) -> None:
        """Select `values` if that lowers the loss, also after validation has dropped what it finds redundant."""
        features = [*self._selected, values]
        added_width = sum(item.width for item in features if item not in self._raw_values)
        is_within_limits = len(features) <= max_count and added_width <= MAX_ADDED_WIDTH
        if is_within_limits and self._find_gain(values, MIN_ADDITIONAL_Z_SCORE):
            valid_candidates = validate([item.candidate for item in features])
            features = [item for item in features if item.candidate in valid_candidates]
            if self._compute_decrease(features).fraction > 0:
                self._selected = features
