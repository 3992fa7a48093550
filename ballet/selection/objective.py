"""The project's loss function, on the scale of its link: identity, logarithm, or log-probabilities."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import log_softmax, xlogy

from ballet.config.selection import Loss, ModelConfig

MIN_PROBABILITY = 1e-4
"""Bounds the log-loss of one row, for a model that predicts a probability of 0."""
MIN_MEAN_FRACTION = 1e-3
"""Of the target's mean. It bounds the deviance of one row, for a model that predicts 0 or less."""


@dataclass(frozen=True)
class Objective:
    """A loss. Its *margins* are predictions on the link scale: one column per class, or one for regression."""

    loss: Loss | Literal["log_loss"]
    quantile: float = 0.5
    power: float = 1.5

    @classmethod
    def from_config(cls, config: ModelConfig, problem: str) -> Objective:
        if problem == "classification":
            return cls("log_loss")
        return cls(config.loss or "squared_error", config.quantile, config.power)

    @property
    def variance_power(self) -> float | None:
        """The power of the Tweedie family, if the link is logarithmic."""
        return {"poisson": 1.0, "tweedie": self.power, "gamma": 2.0}.get(self.loss)

    @property
    def title(self) -> str:
        return {
            "log_loss": "log-loss",
            "squared_error": "squared error",
            "poisson": "Poisson deviance",
            "gamma": "gamma deviance",
            "tweedie": f"Tweedie deviance (power {self.power:g})",
            "quantile": f"pinball loss (quantile {self.quantile:g})",
        }[self.loss]

    def compute_losses(self, target: np.ndarray, margins: np.ndarray) -> np.ndarray:
        """Return each row's loss, which is 0 for a perfect prediction."""
        if self.loss == "log_loss":
            log_probabilities = log_softmax(margins, axis=1)[np.arange(len(target)), target]
            return -np.maximum(log_probabilities, np.log(MIN_PROBABILITY))
        margin, power = margins[:, 0], self.variance_power
        if power is None:
            errors = target - margin
            return errors * (self.quantile - (errors < 0)) if self.loss == "quantile" else errors**2
        mean = np.exp(margin)
        if power == 1:
            return 2 * (xlogy(target, target / mean) - target + mean)
        if power == 2:
            return 2 * (margin - np.log(target) + target / mean - 1)
        return 2 * (
            target ** (2 - power) / ((1 - power) * (2 - power))
            - target * mean ** (1 - power) / (1 - power)
            + mean ** (2 - power) / (2 - power)
        )

    def fit_constant(self, target: np.ndarray, weights: np.ndarray, class_count: int) -> np.ndarray:
        """Return the margins of the constant prediction with the lowest weighted loss."""
        if self.loss == "log_loss":
            constant = np.bincount(target, weights, class_count) / weights.sum()
        elif self.loss == "quantile":
            constant = np.quantile(target, [self.quantile], weights=weights, method="inverted_cdf")
        else:
            constant = np.array([np.average(target, weights=weights)])
        return self.convert_to_margins(constant[None], target)[0]

    def fit_cluster_offsets(
        self, target: np.ndarray, weights: np.ndarray, class_count: int, cluster_ids: np.ndarray
    ) -> np.ndarray:
        """Return for each row the margins of its cluster's mean, minus those of the overall mean.

        `weights` has a mean of 1. Each cluster also gets one row of the overall mean, so its margins are finite.
        """
        responses = np.eye(class_count)[target] if class_count else target[:, None]
        mean = np.average(responses, axis=0, weights=weights)
        sums = np.column_stack([np.bincount(cluster_ids, weights * response) for response in responses.T])
        cluster_means = (sums + mean) / (np.bincount(cluster_ids, weights)[:, None] + 1)
        offsets = self.convert_to_margins(cluster_means, target) - self.convert_to_margins(mean[None], target)
        return offsets[cluster_ids]

    def convert_to_margins(self, predictions: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Apply the link to `predictions` of `target`: class probabilities, or one column of values."""
        if self.loss == "log_loss":
            return np.log(np.maximum(predictions, MIN_PROBABILITY))
        if self.variance_power:
            return np.log(np.maximum(predictions, MIN_MEAN_FRACTION * (target.mean() or 1)))
        return predictions

    def convert_to_predictions(self, margins: np.ndarray) -> np.ndarray:
        """Invert `convert_to_margins`."""
        if self.loss == "log_loss":
            return np.exp(log_softmax(margins, axis=1))
        return np.exp(margins) if self.variance_power else margins

    def get_lightgbm_parameters(self) -> dict[str, Any]:
        """Return the parameters with which LightGBM minimizes this regression loss."""
        parameters: dict[str, dict[str, Any]] = {
            "squared_error": {"objective": "regression"},
            "quantile": {"alpha": self.quantile},
            "tweedie": {"tweedie_variance_power": self.power},
        }
        return {"objective": self.loss} | parameters.get(self.loss, {})
