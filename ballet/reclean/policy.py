"""The trained tool-selection policy. It is stored as NumPy arrays, so inference does not need torch."""

from dataclasses import dataclass

import numpy as np

from ballet.reclean.arrays import compute_mean_and_scale
from ballet.reclean.parsed_table import ParsedTable

# Convention: limits the influence of an undetected outlier on the network.
MAX_Z_SCORE = 5


class StateEncoder:
    """Encodes a row as the z-scores of its unflagged numbers and its error mask. The target is not included."""

    def __init__(self, table: ParsedTable, error_mask: np.ndarray) -> None:
        self.numeric_indices = table.numeric_indices
        self.mean, self.scale = compute_mean_and_scale(table.mask_values(error_mask)[:, self.numeric_indices])

    def transform(self, table: ParsedTable, error_mask: np.ndarray) -> np.ndarray:
        z_scores = (table.mask_values(error_mask)[:, self.numeric_indices] - self.mean) / self.scale
        return np.hstack([np.nan_to_num(z_scores).clip(-MAX_Z_SCORE, MAX_Z_SCORE), error_mask])


@dataclass(frozen=True)
class Policy:
    layers: list[tuple[np.ndarray, np.ndarray]]
    """The weights and bias of each layer of a ReLU network."""

    def select_actions(self, states: np.ndarray) -> np.ndarray:
        """Return the index of the tool with the largest logit for each row of `states`."""
        activations = states
        for weights, bias in self.layers[:-1]:
            activations = np.maximum(activations @ weights.T + bias, 0)
        weights, bias = self.layers[-1]
        # Rounding makes ties independent of the batch.
        return (activations @ weights.T + bias).round(9).argmax(axis=1)
