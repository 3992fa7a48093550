"""The default estimator: information is the reduction in a linear probe's held-out log-loss."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import compress
from weakref import ref

import numpy as np
from scipy.special import chdtri, expit

from ballet.data.arrays import FeatureMatrix
from ballet.evidence import Overlap
from ballet.selection.estimate import InformationEstimate
from ballet.selection.probe.basis import Basis, build_basis
from ballet.selection.probe.evaluation import Probe
from ballet.selection.sample import Sample

DEFAULT_C = 512
"""GFSSF's constant for this estimator, chosen with `python -m benchmarks.real_tables --choose`."""

# The LRU cache holds as many probes as fit in PROBE_CACHE_BYTES, within these limits.
PROBE_CACHE_BYTES = 200e6
MIN_CACHED_PROBES = 2
MAX_CACHED_PROBES = 8

# Similarity is the squared correlation between two features' marginal predictions.
MIN_OVERLAP_SIMILARITY = 0.1
MAX_OVERLAP_COUNT = 3
SUBSTITUTE_SIMILARITY = 0.5
"""Above this similarity to a narrower protected feature, a feature is always a pruning candidate."""
MAX_UNSCREENED_CELL_COUNT = 500_000
"""Rows times accepted features. Above this size, a bound on similarity screens out unrelated features."""

PRUNING_SCREEN_ALPHA = 0.01
WALD_SAFETY_FACTOR = 2.5
"""A feature whose Wald statistic exceeds its pruning threshold by this factor is retained without ablation."""


@dataclass(eq=False)
class _FeatureCacheEntry:
    feature: ref[FeatureMatrix]
    """Its callback evicts this entry when the feature is garbage-collected, before its `id` can be reused."""
    basis: Basis
    marginal_fit: tuple[InformationEstimate, np.ndarray] | None = None


class HeldOutEstimator:
    """Estimates information on `sample`. Its caches of features and probes do not affect any result."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self._feature_cache: dict[int, _FeatureCacheEntry] = {}
        self._probe_cache: dict[tuple[Basis, ...], Probe] = {}
        self.null_probe = Probe(sample, ())

    def _get_cache_entry(self, feature: FeatureMatrix) -> _FeatureCacheEntry:
        cache, key = self._feature_cache, id(feature)
        if key not in cache:
            reference = ref(feature, lambda _: cache.pop(key, None))
            cache[key] = _FeatureCacheEntry(reference, build_basis(feature, self.sample))
        return cache[key]

    def get_basis(self, feature: FeatureMatrix) -> Basis:
        return self._get_cache_entry(feature).basis

    def fit_probe(self, features: Sequence[FeatureMatrix]) -> Probe:
        """Return the probe of `features`, from the cache if possible."""
        if not features:
            return self.null_probe
        sorted_features = sorted(features, key=lambda feature: feature.name)
        bases = tuple(self.get_basis(feature) for feature in sorted_features)
        probe = self._probe_cache.pop(bases, None) or Probe(self.sample, bases)
        self._probe_cache[bases] = probe
        byte_count = sum(model.fit.design.nbytes for model in probe.models)
        capacity = int(np.clip(PROBE_CACHE_BYTES // byte_count, MIN_CACHED_PROBES, MAX_CACHED_PROBES))
        for stale_key in list(self._probe_cache)[:-capacity]:
            del self._probe_cache[stale_key]
        return probe

    def estimate_information(
        self, candidate: FeatureMatrix, conditioning: Sequence[FeatureMatrix]
    ) -> InformationEstimate:
        """Estimate I(`candidate`; target | `conditioning`)."""
        if not conditioning:
            return self._fit_marginal(candidate)[0]
        return self.fit_probe(conditioning).estimate_candidate_gain(self.get_basis(candidate))

    def _fit_marginal(self, feature: FeatureMatrix) -> tuple[InformationEstimate, np.ndarray]:
        """Return the information in `feature` alone, and its centered predictions as a unit vector."""
        entry = self._get_cache_entry(feature)
        if entry.marginal_fit is None:
            estimate, predictions = self.null_probe.evaluate_candidate(entry.basis)
            if self.sample.is_classification:
                predictions = [
                    expit(model.fit.linear_predictor + delta)
                    for model, delta in zip(self.null_probe.models, predictions, strict=True)
                ]
            centered = np.concatenate([values - values.mean() for values in predictions])
            entry.marginal_fit = estimate, (centered / max(np.linalg.norm(centered), 1e-6)).astype(np.float32)
        return entry.marginal_fit

    def compute_similarity_matrix(
        self, row_features: Sequence[FeatureMatrix], column_features: Sequence[FeatureMatrix]
    ) -> np.ndarray:
        """Return the similarity of each of `row_features` to each of `column_features`."""
        if not row_features or not column_features:
            return np.zeros((len(row_features), len(column_features)))
        left, right = (
            np.array([self._fit_marginal(feature)[1] for feature in features])
            for features in (row_features, column_features)
        )
        return np.minimum((left @ right.T).astype(float) ** 2, 1)

    def _compute_similarities(
        self, candidate: FeatureMatrix, accepted: Sequence[FeatureMatrix]
    ) -> np.ndarray:
        """Return the similarity of `candidate` to each of `accepted`; 0 for a feature that is screened out."""
        is_related = np.ones(len(accepted), dtype=bool)
        if self.sample.row_count * len(accepted) > MAX_UNSCREENED_CELL_COUNT:
            subproblems = [model.subproblem for model in self.null_probe.models]
            row_counts = [len(subproblem.response) for subproblem in subproblems]
            responses = np.zeros((len(subproblems), self.sample.row_count), dtype=np.float32)
            predictions = np.split(self._fit_marginal(candidate)[1], np.cumsum(row_counts)[:-1])
            for response, subproblem, values in zip(responses, subproblems, predictions, strict=True):
                response[subproblem.rows] = values
            # The bound is approximate, so it is compared with a quarter of the reporting threshold.
            is_related[:] = [
                self.get_basis(feature).estimate_max_explained(responses) > MIN_OVERLAP_SIMILARITY / 4
                for feature in accepted
            ]
        similarities = np.zeros(len(accepted))
        related_features = list(compress(accepted, is_related))
        similarities[is_related] = self.compute_similarity_matrix([candidate], related_features)[0]
        return similarities

    def find_overlaps(self, candidate: FeatureMatrix, accepted: Sequence[FeatureMatrix]) -> list[Overlap]:
        """Return the features in `accepted` that are most similar to `candidate`, in descending order."""
        similarities = self._compute_similarities(candidate, accepted).round(3)
        min_similarity = max(MIN_OVERLAP_SIMILARITY, similarities.max(initial=0) / 2)
        overlaps = [
            Overlap(name=feature.name, share=similarity)
            for feature, similarity in zip(accepted, similarities, strict=True)
            if similarity >= min_similarity
        ]
        return sorted(overlaps, key=lambda overlap: (-overlap.share, overlap.name))[:MAX_OVERLAP_COUNT]

    def find_pruning_candidates(
        self,
        accepted: Sequence[FeatureMatrix],
        protected: Collection[str],
        get_threshold: Callable[[FeatureMatrix], float],
    ) -> list[FeatureMatrix]:
        """Return the unprotected features whose gain may be below `get_threshold(feature)`, weakest first."""
        sample, probe = self.sample, self.fit_probe(accepted)
        substitutable_names = self._find_substitutable_names(accepted, protected)
        candidates = []
        for feature in accepted:
            if feature.name in protected:
                continue
            statistic, degrees_of_freedom = probe.wald_tests[feature.name]
            critical_value = chdtri(max(degrees_of_freedom, 1), PRUNING_SCREEN_ALPHA)
            basis = self.get_basis(feature)
            if basis.out_of_fold or basis.wide_matrix is not None:
                # Out-of-fold values count each pair of rows twice, which doubles the statistic.
                critical_value *= 2
            is_substitutable = feature.name in substitutable_names
            threshold = get_threshold(feature)
            is_strong = statistic > WALD_SAFETY_FACTOR * (critical_value + sample.row_count * threshold)
            if is_strong and not (is_substitutable or sample.has_structured_split):
                continue
            ablation = probe.estimate_ablation_loss(feature.name)
            if sample.has_structured_split:
                critical_nats = ablation.compute_margin()
            else:
                critical_nats = (critical_value / 2 - degrees_of_freedom) / sample.row_count
            if ablation.nats < max(threshold, critical_nats) or is_substitutable:
                candidates.append((round(ablation.nats - threshold, 9), feature))
        # Among equal gains, such as those of duplicates, the last name in sort order is pruned first.
        candidates.sort(key=lambda entry: entry[1].name, reverse=True)
        return [feature for _, feature in sorted(candidates, key=lambda entry: entry[0])]

    def _find_substitutable_names(
        self, accepted: Sequence[FeatureMatrix], protected: Collection[str]
    ) -> set[str]:
        """Return the features in `accepted` that are similar to a narrower `protected` feature.

        The probe may give such a feature large coefficients even though the narrower one could replace it.
        """
        names: set[str] = set()
        for substitute in (feature for feature in accepted if feature.name in protected):
            wider_features = [feature for feature in accepted if feature.width > substitute.width]
            is_similar = self._compute_similarities(substitute, wider_features) > SUBSTITUTE_SIMILARITY
            names |= {feature.name for feature in compress(wider_features, is_similar)}
        return names
