"""Train the tool-selection policy with REINFORCE. No other ReClean module imports torch."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch

from ballet.reclean.downstream import DownstreamModel, Samples
from ballet.reclean.policy import Policy

type Network = list[tuple[torch.Tensor, torch.Tensor]]

# The published network has four layers. The hidden width is a convention.
HIDDEN_LAYER_COUNT = 3
HIDDEN_UNITS_PER_INPUT = 4
HIDDEN_WIDTH_RANGE = (32, 128)


@dataclass(frozen=True)
class TrainingConfig:
    iterations: int
    learning_rate: float
    batch_size: int
    use_critic: bool
    baseline_window: int = 20
    """The span of the moving average of the loss, in iterations."""
    entropy_weight: float = 0.02


# By the `selection` parameter of `ReClean`.
TRAINING_CONFIGS = {
    "faithful": TrainingConfig(iterations=2000, learning_rate=0.001, batch_size=512, use_critic=False),
    "policy": TrainingConfig(iterations=40, learning_rate=0.02, batch_size=4096, use_critic=True),
}


@dataclass(frozen=True)
class Environment:
    """An action is a tool index for one training row. The reward is the negative validation loss."""

    states: np.ndarray
    has_errors: np.ndarray
    """Whether each row has a flagged cell. The other rows need no action."""
    repaired_features: np.ndarray
    """Shape (tools, rows, features): each row as repaired by each tool."""
    target: np.ndarray
    validation: Samples
    model: DownstreamModel

    def apply_actions(self, rows: np.ndarray, actions: np.ndarray) -> Samples:
        return Samples(self.repaired_features[actions, rows], self.target[rows])


def train_policy(environment: Environment, config: TrainingConfig, rng: np.random.Generator) -> Policy:
    network = _initialize_network(environment.states.shape[1], len(environment.repaired_features), rng)
    parameters = [parameter for layer in network for parameter in layer]
    optimizer = _Adam(parameters, config.learning_rate)
    states = torch.from_numpy(environment.states)
    baseline, variance = None, 0.0
    for _ in range(config.iterations):
        rows = rng.permutation(len(states))[: config.batch_size]
        has_errors = environment.has_errors[rows]
        if not (action_count := has_errors.sum()):
            continue
        log_probabilities = torch.log_softmax(_compute_logits(network, states[rows[has_errors]]), dim=1)
        probabilities = log_probabilities.exp()
        # Gumbel-max sampling.
        noisy_logits = log_probabilities.detach().numpy() + rng.gumbel(size=probabilities.shape)
        actions = np.zeros(len(rows), int)
        actions[has_errors] = noisy_logits.argmax(axis=1)
        sampled = np.arange(action_count), actions[has_errors]

        batch = environment.apply_actions(rows, actions)
        loss = environment.model.compute_losses(batch, environment.validation).mean()
        baseline = loss if baseline is None else baseline
        excess_loss = loss - baseline
        baseline += excess_loss / config.baseline_window

        # The critic's estimate is differentiated exactly, and REINFORCE is applied only to its residual.
        # All rows share that residual, so it is mostly noise from other rows and is down-weighted.
        influences, residual_weight = np.zeros(probabilities.shape), 1.0
        if config.use_critic:
            influences = _estimate_influences(environment, batch, rows[has_errors])
            influences -= (influences * probabilities.detach().numpy()).sum(axis=1, keepdims=True)
            residual_weight = 1 / np.sqrt(action_count)
        residual = excess_loss - influences[sampled].sum()
        squared_signal = residual**2 + (influences[sampled] ** 2).sum()
        variance += (squared_signal - variance) / (config.baseline_window if variance else 1)
        critic_term = (probabilities * torch.from_numpy(influences)).sum()
        surrogate_loss = critic_term + residual_weight * residual * log_probabilities[sampled].sum()
        entropy = -(probabilities * log_probabilities).sum(dim=1).mean()
        objective = (
            surrogate_loss / np.sqrt((variance or 1.0) * action_count) - config.entropy_weight * entropy
        )
        optimizer.apply_gradients(torch.autograd.grad(objective, parameters))
    return Policy([(weights.detach().numpy(), bias.detach().numpy()) for weights, bias in network])


def _estimate_influences(environment: Environment, batch: Samples, rows: np.ndarray) -> np.ndarray:
    """Return each repair's first-order effect on the validation loss of a ridge surrogate, as (rows, tools).

    With weights w and H = X'X + I, a row (x, y) changes w by H⁻¹x(y - xw). The effect is the inner product
    of that change with the gradient of the validation loss.
    """
    class_count, validation = environment.model.class_count, environment.validation

    def encode_target(target: np.ndarray) -> np.ndarray:
        return target[:, None] if class_count is None else np.eye(class_count)[target.astype(int)]

    feature_mean, intercept = batch.features.mean(axis=0), encode_target(batch.target).mean(axis=0)
    features, validation_features = batch.features - feature_mean, validation.features - feature_mean
    inverse_hessian = np.linalg.inv(features.T @ features + np.eye(features.shape[1]))
    weights = inverse_hessian @ features.T @ (encode_target(batch.target) - intercept)
    validation_errors = validation_features @ weights + intercept - encode_target(validation.target)
    scaled_gradient = inverse_hessian @ (2 * validation_features.T @ validation_errors / len(validation))
    projection = np.hstack([scaled_gradient, weights])
    projected = (environment.repaired_features @ projection)[:, rows] - feature_mean @ projection
    sensitivities, predictions = np.split(projected, 2, axis=2)
    return (sensitivities * (encode_target(environment.target[rows]) - intercept - predictions)).sum(axis=2).T


def _initialize_network(input_count: int, tool_count: int, rng: np.random.Generator) -> Network:
    """Use He initialization, with a zero output layer so that the initial policy is uniform."""
    width = int(np.clip(HIDDEN_UNITS_PER_INPUT * input_count, *HIDDEN_WIDTH_RANGE))
    layers = []
    for depth, (fan_in, fan_out) in enumerate(
        pairwise([input_count, *[width] * HIDDEN_LAYER_COUNT, tool_count])
    ):
        weights = rng.normal(0, np.sqrt(2 / fan_in), (fan_out, fan_in)) * (depth < HIDDEN_LAYER_COUNT)
        layers.append(
            (torch.tensor(weights, requires_grad=True), torch.tensor(np.zeros(fan_out), requires_grad=True))
        )
    return layers


def _compute_logits(network: Network, states: torch.Tensor) -> torch.Tensor:
    activations = states
    for weights, bias in network[:-1]:
        activations = torch.relu(torch.nn.functional.linear(activations, weights, bias))
    return torch.nn.functional.linear(activations, *network[-1])


class _Adam:
    """Adam with its default decay rates. `torch.optim` imports the compiler, which takes longer than training."""

    def __init__(self, parameters: list[torch.Tensor], learning_rate: float) -> None:
        self.parameters, self.learning_rate, self.step_count = parameters, learning_rate, 0
        self.moments = [
            (torch.zeros_like(parameter), torch.zeros_like(parameter)) for parameter in parameters
        ]

    @torch.no_grad()
    def apply_gradients(self, gradients: tuple[torch.Tensor, ...]) -> None:
        self.step_count += 1
        step_size = self.learning_rate * np.sqrt(1 - 0.999**self.step_count) / (1 - 0.9**self.step_count)
        for parameter, gradient, moments in zip(self.parameters, gradients, self.moments, strict=True):
            first_moment, second_moment = moments
            first_moment.lerp_(gradient, 0.1)
            second_moment.lerp_(gradient**2, 0.001)
            parameter -= step_size * first_moment / (second_moment.sqrt() + 1e-12)
