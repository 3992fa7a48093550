"""The policy network as a torch module."""

from dataclasses import replace

import torch
from torch import nn

from ballet.autoeda.environment import FEATURES
from ballet.autoeda.policy import Policy


class PolicyNetwork(nn.Module):
    """A perceptron with one hidden layer that maps an action's features to its logit."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(len(FEATURES), hidden_size)
        self.output = nn.Linear(hidden_size, 1, bias=False)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.output(torch.tanh(self.hidden(features))).squeeze(-1)

    def compute_squared_norm(self) -> torch.Tensor:
        """Return the sum of the squared weights, excluding the bias."""
        return self.hidden.weight.square().sum() + self.output.weight.square().sum()

    def export_policy(self, base_policy: Policy | None = None) -> Policy:
        """Return a policy with a copy of these weights, and all other fields from `base_policy`."""
        hidden_weights, hidden_bias, output_weights = (
            tensor.detach().numpy().copy()
            for tensor in (self.hidden.weight.T, self.hidden.bias, self.output.weight[0])
        )
        if base_policy is None:
            return Policy(hidden_weights, hidden_bias, output_weights)
        return replace(
            base_policy, hidden_weights=hidden_weights, hidden_bias=hidden_bias, output_weights=output_weights
        )
