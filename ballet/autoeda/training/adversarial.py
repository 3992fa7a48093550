"""Generative adversarial imitation learning (GAIL): PPO maximizes a reward computed by a discriminator."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import nn
from torch.nn.functional import softplus

from ballet.autoeda.actions import Stop
from ballet.autoeda.environment import CONTEXT_FEATURES, FEATURES, Episode
from ballet.autoeda.interestingness import compute_coherence_penalty
from ballet.autoeda.policy import Policy
from ballet.autoeda.sampling import sample_action
from ballet.autoeda.training.batches import StepBatch, StepCollector
from ballet.autoeda.training.cloning import compute_cloning_loss
from ballet.autoeda.training.demonstrations import Demonstrations
from ballet.autoeda.training.network import PolicyNetwork
from ballet.autoeda.training.settings import TrainingSettings

# Hand-set to bound the run time.
MAX_EPISODE_LENGTH = 30
UPDATES_PER_ROUND = 6
HIDDEN_SIZE = 32


def run_gail(
    network: PolicyNetwork,
    base_policy: Policy,
    expert_steps: StepBatch,
    demonstrations: Demonstrations,
    settings: TrainingSettings,
    rng: np.random.Generator,
    on_round_end: Callable[[], None],
) -> None:
    """Train `network` in place. The logit offsets of `expert_steps` include the prior of `base_policy`."""
    discriminator = nn.Sequential(
        nn.Linear(len(FEATURES), HIDDEN_SIZE),
        nn.ReLU(),
        nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE),
        nn.ReLU(),
        nn.Linear(HIDDEN_SIZE, 1),
        nn.Flatten(0),
    )
    critic = nn.Sequential(
        nn.Linear(len(CONTEXT_FEATURES), HIDDEN_SIZE), nn.Tanh(), nn.Linear(HIDDEN_SIZE, 1), nn.Flatten(0)
    )
    auxiliary_optimizer = torch.optim.Adam(
        [*discriminator.parameters(), *critic.parameters()], settings.discriminator_learning_rate
    )
    policy_optimizer = torch.optim.Adam(network.parameters(), settings.policy_learning_rate)
    step_weights = demonstrations.compute_step_weights(settings.log_size_exponent)

    for _ in range(settings.adversarial_round_count):
        policy = network.export_policy(base_policy)
        steps, penalties, is_terminal = _collect_rollouts(policy, demonstrations, settings, rng)
        policy_features = steps.taken_features
        for _ in range(UPDATES_PER_ROUND):
            expert_indices = torch.multinomial(step_weights, len(policy_features), replacement=True)
            expert_loss = softplus(-discriminator(expert_steps.taken_features[expert_indices])).mean()
            _apply_gradient_step(
                auxiliary_optimizer, expert_loss + softplus(discriminator(policy_features)).mean()
            )

        context_features = policy_features[:, -len(CONTEXT_FEATURES) :]
        with torch.no_grad():
            # -log(1 - D) minus its value at D = 1/2. An always positive reward would penalize stopping.
            rewards = softplus(discriminator(policy_features)) - math.log(2)
            rewards += penalties * settings.uses_coherence_penalty
            returns = _compute_discounted_returns(rewards, is_terminal, settings.discount_factor)
            advantages = returns - critic(context_features)
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-6)
            old_log_probabilities = steps.compute_log_probabilities(network(steps.features))

        for _ in range(UPDATES_PER_ROUND):
            ratios = (steps.compute_log_probabilities(network(steps.features)) - old_log_probabilities).exp()
            clipped_ratios = ratios.clamp(1 - settings.ppo_clip_range, 1 + settings.ppo_clip_range)
            loss = -torch.minimum(ratios * advantages, clipped_ratios * advantages).mean()
            if settings.cloning_update_count:
                loss = loss + compute_cloning_loss(network, expert_steps, step_weights, settings)
            _apply_gradient_step(policy_optimizer, loss)
            _apply_gradient_step(auxiliary_optimizer, (critic(context_features) - returns).square().mean())
        on_round_end()


def _collect_rollouts(
    policy: Policy, demonstrations: Demonstrations, settings: TrainingSettings, rng: np.random.Generator
) -> tuple[StepBatch, torch.Tensor, list[bool]]:
    """Sample episodes. Return their steps, each step's coherence penalty, and whether it ends an episode."""
    collector = StepCollector(policy, rng)
    penalties: list[float] = []
    is_terminal: list[bool] = []
    environments = demonstrations.episode_environments
    while len(collector) < settings.steps_per_round:
        episode = Episode(environments[rng.choice(len(environments), p=demonstrations.episode_weights)])
        for _ in range(MAX_EPISODE_LENGTH):
            observation = episode.compute_observation()
            if (sample := sample_action(policy, episode, observation, rng)) is None:
                break
            index = sample[0]
            collector.add_step(observation, [index])
            is_terminal.append(False)
            action, is_at_root = observation.get_action(index), len(episode.stack) == 1
            if isinstance(action, Stop):
                penalties.append(0.0)
                break
            episode.apply_action(action, index)
            penalties.append(compute_coherence_penalty(episode.actions, is_at_root))
        if is_terminal:
            is_terminal[-1] = True
    return collector.build_batch(), torch.tensor(penalties), is_terminal


def _compute_discounted_returns(
    rewards: torch.Tensor, is_terminal: list[bool], discount_factor: float
) -> torch.Tensor:
    returns, step_return = [], 0.0
    for reward, ends_episode in zip(reversed(rewards.tolist()), reversed(is_terminal), strict=True):
        step_return = reward + (0.0 if ends_episode else discount_factor * step_return)
        returns.append(step_return)
    return torch.tensor(returns[::-1])


def _apply_gradient_step(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
