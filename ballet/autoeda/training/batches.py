"""Collect observations into fixed-size tensors, for a sampled softmax over each step's actions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ballet.autoeda.environment import FEATURES, Observation
from ballet.autoeda.policy import Policy
from ballet.autoeda.sampling import compute_logit_offsets

# Hand-set to bound run time and memory.
ACTIONS_PER_STEP = 48
MAX_TAKEN_ACTIONS = 12
RESERVED_FILTER_COUNT = 12


@dataclass(frozen=True)
class StepBatch:
    """Tensors with a row per step, and a column for each of `ACTIONS_PER_STEP` sampled actions."""

    features: torch.Tensor
    logit_offsets: torch.Tensor
    """The policy's offsets plus the log of each action's inverse sampling probability; -inf for padding."""
    is_taken: torch.Tensor
    """True for the action taken, or for all that match a logged action only in type and column."""

    def __getitem__(self, indices: torch.Tensor) -> StepBatch:
        return StepBatch(self.features[indices], self.logit_offsets[indices], self.is_taken[indices])

    def compute_log_probabilities(self, logits: torch.Tensor) -> torch.Tensor:
        """Return the log-probability of each step's taken actions under the network's `logits`."""
        logits = logits + self.logit_offsets
        return logits.masked_fill(~self.is_taken, -torch.inf).logsumexp(1) - logits.logsumexp(1)

    @property
    def taken_features(self) -> torch.Tensor:
        """The features of each step's taken action, which is stored first."""
        return self.features[:, 0]


class StepCollector:
    """Accumulates the rows of a `StepBatch`, with the logit offsets of `policy`."""

    def __init__(self, policy: Policy, rng: np.random.Generator) -> None:
        self._policy, self._rng = policy, rng
        self._rows: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def __len__(self) -> int:
        return len(self._rows)

    def add_step(self, observation: Observation, taken_indices: Sequence[int]) -> np.ndarray:
        """Store the taken actions, `Back`, `Stop` and a sample of the others. Return the stored indices."""
        candidate_count = len(observation.candidates.actions)
        taken_indices = taken_indices[:MAX_TAKEN_ACTIONS]
        other_indices = np.setdiff1d(np.flatnonzero(observation.action_mask), taken_indices)
        indices = [*taken_indices, *other_indices[other_indices >= candidate_count]]
        log_weights = [0.0] * len(indices)
        candidate_indices = other_indices[other_indices < candidate_count]
        is_filter = observation.candidates.is_filter[candidate_indices]
        strata = ((candidate_indices[~is_filter], RESERVED_FILTER_COUNT), (candidate_indices[is_filter], 0))
        for stratum, reserved_count in strata:
            sample = self._rng.permutation(stratum)[: ACTIONS_PER_STEP - reserved_count - len(indices)]
            indices += list(sample)
            log_weights += [np.log(len(stratum) / len(sample)) for _ in sample]
        features = np.zeros((ACTIONS_PER_STEP, len(FEATURES)), dtype=np.float32)
        features[: len(indices)] = observation.features[indices]
        offsets = np.full(ACTIONS_PER_STEP, -np.inf, dtype=np.float32)
        offsets[: len(indices)] = log_weights + compute_logit_offsets(self._policy, observation)[indices]
        self._rows.append((features, offsets, np.arange(ACTIONS_PER_STEP) < len(taken_indices)))
        return np.array(indices)

    def build_batch(self) -> StepBatch:
        return StepBatch(*(torch.from_numpy(np.stack(arrays)) for arrays in zip(*self._rows, strict=True)))
