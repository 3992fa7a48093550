"""The hyperparameters of policy training."""

from dataclasses import dataclass

# Hand-set to bound the run time of `ballet eda train --adversarial`.
ADVERSARIAL_ROUND_COUNT = 12


@dataclass(frozen=True)
class TrainingSettings:
    """Hyperparameters.

    The defaults of `weight_l2_penalty`, `log_size_exponent` and `nesting_weight` were chosen on the A-EDA
    network tables. `ppo_clip_range` is the PPO paper's, and the others are hand-set.
    """

    hidden_size: int = 24
    cloning_update_count: int = 600
    """0 disables behavioral cloning and the prior."""
    cloning_learning_rate: float = 0.01
    batch_size: int = 128
    weight_l2_penalty: float = 1e-2
    prior_l2_penalty: float = 3e-4
    log_size_exponent: float = 1.5
    """A step's weight is its log's step count to the negative of this power. 1 weights all logs equally."""
    nesting_weight: float = 1.5
    adversarial_round_count: int = 0
    """0 disables GAIL."""
    steps_per_round: int = 256
    policy_learning_rate: float = 3e-4
    discriminator_learning_rate: float = 3e-3
    ppo_clip_range: float = 0.2
    discount_factor: float = 0.9
    uses_coherence_penalty: bool = True
