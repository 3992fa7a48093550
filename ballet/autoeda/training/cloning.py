"""Behavioral cloning. The network is trained before the prior, so that it also works on other schemas."""

import torch

from ballet.autoeda.training.batches import StepBatch
from ballet.autoeda.training.demonstrations import Demonstrations
from ballet.autoeda.training.network import PolicyNetwork
from ballet.autoeda.training.settings import TrainingSettings

# Hand-set to bound the run time.
MAX_PRIOR_ITERATIONS = 40


def compute_cloning_loss(
    network: PolicyNetwork, steps: StepBatch, step_weights: torch.Tensor, settings: TrainingSettings
) -> torch.Tensor:
    """Return the L2-regularized negative log-likelihood of a minibatch sampled with `step_weights`."""
    batch = steps[torch.multinomial(step_weights, settings.batch_size, replacement=True)]
    log_likelihood = batch.compute_log_probabilities(network(batch.features)).mean()
    return settings.weight_l2_penalty * network.compute_squared_norm() - log_likelihood


def fit_network(network: PolicyNetwork, demonstrations: Demonstrations, settings: TrainingSettings) -> None:
    """Train `network` in place, to maximize the likelihood of `demonstrations`."""
    optimizer = torch.optim.Adam(network.parameters(), lr=settings.cloning_learning_rate)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, settings.cloning_update_count)
    step_weights = demonstrations.compute_step_weights(settings.log_size_exponent)
    for _ in range(settings.cloning_update_count):
        optimizer.zero_grad()
        compute_cloning_loss(network, demonstrations.steps, step_weights, settings).backward()
        optimizer.step()
        scheduler.step()


def fit_prior(
    network: PolicyNetwork, demonstrations: Demonstrations, settings: TrainingSettings
) -> torch.Tensor:
    """Return a logit offset per entry of `prior_vocabulary`, with `network` frozen. Index 0 is always 0."""
    steps, step_weights = (
        demonstrations.steps,
        demonstrations.compute_step_weights(settings.log_size_exponent),
    )
    with torch.no_grad():
        logits = network(steps.features)
    parameters = torch.zeros(len(demonstrations.prior_vocabulary), requires_grad=True)
    optimizer = torch.optim.LBFGS([parameters], max_iter=MAX_PRIOR_ITERATIONS, line_search_fn="strong_wolfe")
    # The lower bound is equivalent to a standard normal prior on each parameter.
    l2_penalty = max(settings.prior_l2_penalty, 0.5 / len(logits))

    def compute_loss() -> torch.Tensor:
        optimizer.zero_grad()
        offsets = torch.nn.functional.pad(parameters, (1, 0))[demonstrations.prior_indices].sum(1)
        log_likelihood = steps.compute_log_probabilities(logits + offsets) @ step_weights
        loss = l2_penalty * parameters.square().sum() - log_likelihood
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    return torch.nn.functional.pad(parameters.detach(), (1, 0))
