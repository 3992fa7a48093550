"""Applies a project's selection rule to its accepted features."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property

import numpy as np
lazy import pandas as pd

from ballet.config.selection import ModelConfig, RuleConfig, SelectionConfig
from ballet.contribution import RAW_COLUMNS
from ballet.data.arrays import FeatureMatrix, Task
from ballet.errors import BalletError
from ballet.evidence import Assessment, FeatureImportance, Gain, Removal
from ballet.runtime.threads import limit_to_one_thread
from ballet.selection.gfssf import GFSSF
from ballet.selection.heldout import DEFAULT_C, HeldOutEstimator
from ballet.selection.leaks.fitted_constants import FittedConstantDetector
from ballet.selection.leaks.inputs import FeatureInputs, select_tested_columns
from ballet.selection.leaks.row_order import RowOrderDetector
from ballet.selection.leaks.strength import detect_feature_leakage
from ballet.selection.messages import join_names
from ballet.selection.rule import Rule, import_class
from ballet.selection.sample import Sample
from ballet.selection.shapley import compute_shapley_values
lazy from ballet.selection.cross_validation import CrossValidator

# The other rules import scikit-learn or scipy.spatial, which the default rule does not need.
lazy from ballet.selection.knn import THESIS_C, NearestNeighborEstimator
lazy from ballet.selection.model_information import ModelEstimator
lazy from ballet.selection.model_score import ModelScoreRule
lazy from ballet.selection.rules import CompositeRule, MutualInformationRule, VarianceRule

MIN_REPORTED_SIMILARITY = 0.01
"""The squared correlation below which `compute_overlaps` omits a pair of features."""
MAX_UNREVIEWED_BASELINE_GAIN = 0.6
"""The fraction of a baseline's loss that an almost perfect predictor may remove. Chosen by judgment."""


class FeatureSelector:
    """Accepts, prunes and measures features.

    Every result depends only on the current set of accepted features, not on the order of their addition.

    Parameters
    ----------
    task : Task
        The target, the problem type and the folds.
    accepted : sequence of FeatureMatrix, default=()
        The initial accepted features.
    selection : SelectionConfig, optional
        The `selection` section of ballet.yml. The default rule is GFSSF.
    model : ModelConfig, optional
        The `model` section of ballet.yml: the estimator, the loss and the scorer.

    Examples
    --------
    >>> import numpy as np
    >>> from ballet.data.arrays import FeatureMatrix, Folds, Task
    >>> area, noise, error = np.random.default_rng(0).standard_normal((3, 300, 1))
    >>> task = Task((area + error).ravel(), "regression", Folds("random", np.arange(300) % 5))
    >>> selector = FeatureSelector(task)
    >>> selector.assess(FeatureMatrix("area", area)).accepted
    True
    >>> selector.add(FeatureMatrix("area", area))
    >>> selector.assess(FeatureMatrix("noise", noise)).accepted
    False
    >>> selector.add(FeatureMatrix("area_doubled", 2 * area))
    >>> [removal.summary for removal in selector.prune()]
    ['It duplicates area, and adds no information.']
    """

    def __init__(
        self,
        task: Task,
        accepted: Sequence[FeatureMatrix] = (),
        selection: SelectionConfig | None = None,
        model: ModelConfig | None = None,
    ) -> None:
        self.task = task
        self.selection = selection or SelectionConfig()
        self._model_config = model or ModelConfig()
        self._accepted = {feature.name: feature for feature in accepted}
        self._estimator = HeldOutEstimator(Sample(task, self.selection.max_rows))
        self._rule = self._build_rule(self.selection)
        self._row_order_detector = RowOrderDetector(self._estimator.sample)
        self._constant_detector = FittedConstantDetector(task)

    @property
    def accepted(self) -> list[FeatureMatrix]:
        """The accepted features, sorted by name."""
        return [self._accepted[name] for name in sorted(self._accepted)]

    @property
    def rule(self) -> Rule:
        """The rule that `selection` configures."""
        return self._rule

    def add(self, feature: FeatureMatrix) -> None:
        """Add `feature` to the accepted set without assessing it, replacing any feature with its name."""
        self._accepted[feature.name] = feature
        if feature.name == RAW_COLUMNS:
            self._rule = self._build_rule(self.selection)

    def remove(self, name: str) -> None:
        """Remove feature `name` from the accepted set."""
        del self._accepted[name]

    @limit_to_one_thread
    def assess(self, candidate: FeatureMatrix, inputs: FeatureInputs | None = None) -> Assessment:
        """Decide whether to accept `candidate`. The accepted set is not modified.

        Without the candidate's raw `inputs`, fewer kinds of target leakage are detected.
        """
        assessment = self._rule.assess(candidate, self._get_other_features(candidate))
        return self._add_score_change(
            self._finalize_assessment(candidate, assessment, inputs), candidate, None
        )

    @limit_to_one_thread
    def assess_edit(
        self, candidate: FeatureMatrix, old: FeatureMatrix | None, inputs: FeatureInputs | None = None
    ) -> Assessment:
        """Decide whether `candidate` is no worse than its `old` version, which is None if it fails to run."""
        assessment = self._rule.assess_edit(candidate, old, self._get_other_features(candidate))
        return self._add_score_change(
            self._finalize_assessment(candidate, assessment, inputs), candidate, old
        )

    @limit_to_one_thread
    def detect_leakage(self, feature: FeatureMatrix, inputs: FeatureInputs | None = None) -> list[str]:
        """Return review reasons if `feature` encodes the row order, or constants fitted to the target."""
        inputs = inputs or FeatureInputs()
        columns = select_tested_columns(feature, self.task.target)
        review_reasons = self._row_order_detector.detect_leakage(columns, inputs)
        # These values match the target's statistics by construction, and do not overstate the gain.
        if review_reasons or feature.out_of_fold:
            return review_reasons
        if feature.reads_outcomes:  # So does a running mean, which unlike a constant changes over time.
            columns = list(filter(inputs.is_constant_over_time, columns))
        return self._constant_detector.detect_leakage(columns, inputs)

    def is_row_number_column(self, column: pd.Series) -> bool:
        """Return whether the raw `column` numbers the rows of a table that was sorted by the target."""
        return self._row_order_detector.is_row_number_column(column)

    @limit_to_one_thread
    def prune(
        self, protected: Collection[str] = (), removable: Callable[[str, Collection[str]], bool] | None = None
    ) -> list[Removal]:
        """Remove redundant features from the accepted set, one at a time.

        Parameters
        ----------
        protected : collection of str, default=()
            The names of the features that must not be removed.
        removable : callable, optional
            A predicate `removable(name, remaining_names)`. If it returns False, the feature is retained.

        Returns
        -------
        list of Removal
            The removals, in the order in which they were applied.
        """
        removals: list[Removal] = []
        protected = {*protected, RAW_COLUMNS}
        while self.selection.prune and self._accepted:
            for removal in self._rule.removals(self.accepted, protected):
                remaining_names = [name for name in sorted(self._accepted) if name != removal.name]
                if removal.name not in protected and (
                    removable is None or removable(removal.name, remaining_names)
                ):
                    self.remove(removal.name)
                    removals.append(removal)
                    break
            else:
                break
        return removals

    @limit_to_one_thread
    def compute_information(self) -> float:
        """Return the mutual information between all accepted features and the target, in nats."""
        probe = self._estimator.fit_probe(self.accepted)
        return max(probe.compute_gain_over(self._estimator.null_probe).nats, 0.0)

    @limit_to_one_thread
    def compute_gain(self, candidate: FeatureMatrix) -> Gain:
        """Return the held-out gain of `candidate` given the accepted features, regardless of the rule."""
        features = self._get_other_features(candidate)
        if self._choose_estimator(self.selection) == "model":
            return self._model_estimator.compare_features(features, [*features, candidate]).gain
        return self._estimator.estimate_information(candidate, features).gain

    @limit_to_one_thread
    def compute_importance(self, name: str) -> FeatureImportance:
        """Return the marginal and the conditional gain of the accepted feature `name`."""
        feature = self._accepted[name]
        if self._choose_estimator(self.selection) == "model":
            marginal = self._model_estimator.compare_features((), [feature])
            return FeatureImportance(alone=marginal.gain, given_rest=self.compute_gain(feature))
        marginal = self._estimator.estimate_information(feature, ())
        conditional = self._estimator.fit_probe(self.accepted).estimate_ablation_loss(name)
        return FeatureImportance(alone=marginal.gain, given_rest=conditional.gain)

    @limit_to_one_thread
    def compute_shapley_values(self) -> dict[str, float]:
        """Return each accepted feature's Shapley value in nats. They sum to `compute_information()`."""
        return compute_shapley_values(self._estimator.fit_probe(self.accepted), self._estimator.null_probe)

    @limit_to_one_thread
    def compute_overlaps(self) -> dict[str, dict[str, float]]:
        """Return the squared correlation between the marginal predictions of each pair of accepted features.

        Pairs below `MIN_REPORTED_SIMILARITY` are omitted.
        """
        features = self.accepted
        similarity_matrix = self._estimator.compute_similarity_matrix(features, features)
        np.fill_diagonal(similarity_matrix, 0)
        return {
            feature.name: {
                features[index].name: float(similarities[index])
                for index in np.flatnonzero(similarities >= MIN_REPORTED_SIMILARITY)
            }
            for feature, similarities in zip(features, similarity_matrix, strict=True)
        }

    def _get_other_features(self, candidate: FeatureMatrix) -> list[FeatureMatrix]:
        return [feature for feature in self.accepted if feature.name != candidate.name]

    def _add_score_change(
        self, assessment: Assessment, candidate: FeatureMatrix, old: FeatureMatrix | None
    ) -> Assessment:
        if not self._model_config.is_configured:
            return assessment
        features = self._get_other_features(candidate)
        old_features = [*features, old] if old else features
        return self._validator.add_score_change(assessment, old_features, [*features, candidate])

    def _finalize_assessment(
        self, candidate: FeatureMatrix, assessment: Assessment, inputs: FeatureInputs | None
    ) -> Assessment:
        """Add leakage warnings and the note on replaced features to a rule's `assessment` of `candidate`."""
        if not isinstance(assessment, Assessment):
            raise BalletError(
                f"The selection rule returned {type(assessment).__name__}; expected an Assessment."
            )
        if not assessment.accepted:
            return assessment
        marginal = self._estimator.estimate_information(candidate, ())
        # A specific cause of leakage is more useful than the report that the candidate is too predictive.
        leakage_reasons = self.detect_leakage(candidate, inputs)
        # If the raw columns predict nearly as well as the candidate, its strength is not evidence of leakage.
        gain = assessment.gain if RAW_COLUMNS in self._accepted else None
        if not leakage_reasons and (gain is None or gain.share > MAX_UNREVIEWED_BASELINE_GAIN):
            leakage_reasons = detect_feature_leakage(candidate, marginal)
        review_reasons = assessment.review_reasons + leakage_reasons
        replaced_names = assessment.replaces if self.selection.prune else []
        if replaced_names:
            assessment.details.insert(
                0, f"It would replace {join_names(replaced_names)}, unless that is pinned."
            )
        return assessment.model_copy(update={"review_reasons": review_reasons, "replaces": replaced_names})

    @cached_property
    def _validator(self) -> CrossValidator:
        return CrossValidator(self.task, self._estimator.sample, self._model_config)

    @property
    def _model_estimator(self) -> ModelEstimator:
        return ModelEstimator(self._validator, self._estimator, RAW_COLUMNS in self._accepted)

    def _choose_estimator(self, config: RuleConfig) -> str:
        return config.choose_estimator(
            has_baseline=RAW_COLUMNS in self._accepted,
            has_weights=self.task.weights is not None,
            model=self._model_config,
        )

    def _build_rule(self, config: RuleConfig) -> Rule:
        estimator = self._choose_estimator(config)
        match config.rule:
            case "gfssf" if estimator == "model":
                return GFSSF(self.task, self._model_estimator, self._estimator, config.c or DEFAULT_C, config)
            case "gfssf" if estimator == "heldout":
                c = config.c or DEFAULT_C
                return GFSSF(self.task, self._estimator, self._estimator, c, config, self._model_config)
            case "gfssf":
                knn_estimator = NearestNeighborEstimator(self.task, self.selection.max_rows)
                return GFSSF(self.task, knn_estimator, self._estimator, config.c or THESIS_C, config)
            case "model":
                return ModelScoreRule(self.task, self._validator, config.threshold)
            case "mutual_information":
                return MutualInformationRule(self.task, self.selection.max_rows, config.threshold)
            case "variance":
                return VarianceRule(self.task, config.threshold)
            case "all" | "any":
                rules = [self._build_rule(rule_config) for rule_config in config.rules]
                return CompositeRule(self.task, rules, requires_all=config.rule == "all")
        rule_class = import_class(config.rule, "selection.rule")
        if not (isinstance(rule_class, type) and issubclass(rule_class, Rule)):
            raise BalletError(
                f"ballet.yml, at `selection.rule`: {config.rule} must extend ballet.selection.Rule."
            )
        try:
            return rule_class(self.task, **config.params)
        except TypeError as error:
            raise BalletError(f"ballet.yml, at `selection.params`: {error}") from error
