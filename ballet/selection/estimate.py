"""Estimates of conditional mutual information, and the interface that GFSSF requires of an estimator."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.special import stdtrit

from ballet.data.arrays import FeatureMatrix
from ballet.evidence import Gain, Overlap
from ballet.selection.sample import Sample

CONFIDENCE = 0.95
"""The conventional level of a one-sided confidence bound."""


@dataclass(eq=False)
class InformationEstimate:
    """Information in nats, estimated as the mean of `row_gains`, which has one value per test row."""

    sample: Sample
    row_gains: np.ndarray
    baseline_loss: float
    """The mean log-loss without the feature. In classification, it is the denominator of the relative gain."""
    p_value: float = 0.0
    """Under the null hypothesis of no effect, assuming independent rows. It is 0 if no test was run."""
    requires_margin: bool = False
    """`p_value` may be miscalibrated, so the lower confidence bound must also exceed the threshold."""
    unique_variance: float = 0.0
    """The fraction of the feature's predictive variance that the conditioning features do not explain."""
    gain_upper_bound: float = 0.0
    """The upper confidence bound on the gain, as a fraction of the null model's loss."""
    is_held_out: bool = True
    is_constant: bool = False
    duplicated_names: list[str] = field(default_factory=list)
    """If each column is a monotone transformation of a conditioning feature's column, those features."""
    interacting_names: list[str] = field(default_factory=list)
    within_clusters: InformationEstimate | None = None
    """Under a split by group or time, the gain on the differences within each group or time interval."""
    pooling_p_value: float | None = None
    """A p-value that is uniform for noise under the project's split, if `p_value` is not. Joint tests pool it."""

    def __post_init__(self) -> None:
        self.nats = float(self.row_gains.mean())

    @cached_property
    def _standard_errors(self) -> list[tuple[float, int]]:
        return self.sample.compute_standard_errors(self.row_gains)

    @property
    def standard_error(self) -> float:
        return max(standard_error for standard_error, _ in self._standard_errors)

    def compute_margin(self, confidence: float = CONFIDENCE) -> float:
        """Return the distance in nats from the estimate to its one-sided bound at level `confidence`."""
        return max(
            float(stdtrit(degrees_of_freedom, confidence)) * standard_error
            for standard_error, degrees_of_freedom in self._standard_errors
        )

    def compute_gain_over(self, baseline: InformationEstimate) -> InformationEstimate:
        """Return the paired difference from `baseline`, which must be conditional on the same features."""
        row_gains = self.row_gains - baseline.row_gains
        return InformationEstimate(self.sample, row_gains, self.baseline_loss - baseline.nats)

    def compute_loss_fraction(self, nats: float) -> float:
        """Return the fraction of the loss that a gain of `nats` removes: squared error, or log-loss."""
        if self.sample.is_classification:
            return min(nats / max(self.baseline_loss, 1e-9), 1.0)
        return float(-np.expm1(-2 * nats))

    def convert_to_gain(self, nats: float) -> Gain:
        """Return the threshold `nats` as a `Gain` relative to this estimate's baseline loss."""
        return Gain(nats=nats, share=self.compute_loss_fraction(nats))

    @property
    def gain(self) -> Gain:
        standard_error = self.standard_error
        fraction = self.compute_loss_fraction(self.nats)
        upper_fraction = self.compute_loss_fraction(self.nats + standard_error)
        lower_fraction = self.compute_loss_fraction(self.nats - standard_error)
        fraction_error = min((upper_fraction - lower_fraction) / 2, 1 - fraction)
        return Gain(nats=self.nats, error=standard_error, share=fraction, share_error=fraction_error)


@dataclass(frozen=True)
class CandidateStatistics:
    """The statistics on which GFSSF decides about one candidate."""

    conditional: InformationEstimate
    """The candidate's gain given the accepted features."""
    is_conditionally_significant: bool
    marginal: InformationEstimate
    """The candidate's gain given no features."""
    is_marginally_significant: bool
    overlaps: list[Overlap]
    threshold: float
    """The required conditional gain, in nats."""
    alpha: float
    width: int
    has_baseline: bool
    """Whether the accepted features include the raw columns."""


class InformationEstimator(Protocol):
    def estimate_information(
        self, candidate: FeatureMatrix, conditioning: Sequence[FeatureMatrix]
    ) -> InformationEstimate:
        """Estimate I(`candidate`; target | `conditioning`)."""

    def find_pruning_candidates(
        self,
        accepted: Sequence[FeatureMatrix],
        protected: Collection[str],
        get_threshold: Callable[[FeatureMatrix], float],
    ) -> list[FeatureMatrix]:
        """Return the unprotected features whose gain may be below `get_threshold(feature)`, weakest first."""
