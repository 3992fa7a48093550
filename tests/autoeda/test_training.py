import json
from dataclasses import replace

import pytest
import torch

from ballet.autoeda import Policy, explore
from ballet.autoeda.actions import Back
from ballet.autoeda.interestingness import compute_coherence_penalty
from ballet.autoeda.training.settings import TrainingSettings
from ballet.autoeda.training.trainer import build_demonstrations, train_policy
from ballet.errors import BalletError
from tests.autoeda.samples import LOGGED_ACTIONS, create_count_action, create_log, create_orders

FAST_SETTINGS = TrainingSettings(
    cloning_update_count=80, batch_size=32, adversarial_round_count=1, steps_per_round=48
)


@pytest.fixture(scope="module")
def demonstrations():
    return build_demonstrations(
        [create_log()], {"a": create_orders(200, seed=0), "b": create_orders(200, seed=1)}
    )


def compute_log_likelihood(policy, steps):
    activations = (
        steps.features @ torch.tensor(policy.hidden_weights) + torch.tensor(policy.hidden_bias)
    ).tanh()
    return float(steps.compute_log_probabilities(activations @ torch.tensor(policy.output_weights)).mean())


def test_saved_policy_reproduces_the_logged_actions_and_runs_on_another_schema(demonstrations, tmp_path):
    train_policy(demonstrations, FAST_SETTINGS).save(tmp_path / "policy.json")
    policy, unseen_frame = Policy.load(tmp_path / "policy.json"), create_orders(300, seed=9)
    assert explore(unseen_frame, policy=policy, steps=5).actions == LOGGED_ACTIONS
    assert explore(unseen_frame, steps=5).actions != LOGGED_ACTIONS
    assert len(explore(unseen_frame.add_prefix("other_"), policy=policy, steps=8).actions) == 8


@pytest.mark.parametrize(
    "overrides", [{"adversarial_round_count": 0}, {"cloning_update_count": 0, "adversarial_round_count": 8}]
)
def test_cloning_and_gail_each_increase_the_log_likelihood(demonstrations, overrides):
    untrained = train_policy(
        demonstrations, replace(FAST_SETTINGS, cloning_update_count=0, adversarial_round_count=0)
    )
    trained = train_policy(demonstrations, replace(FAST_SETTINGS, policy_learning_rate=0.01, **overrides))
    steps = demonstrations.steps
    assert compute_log_likelihood(trained, steps) > compute_log_likelihood(untrained, steps) + 0.3


def test_training_is_deterministic_for_a_seed(demonstrations):
    first, same_seed, other_seed = (
        train_policy(demonstrations, FAST_SETTINGS, seed).hidden_weights.tolist() for seed in (1, 1, 2)
    )
    assert first == same_seed != other_seed


@pytest.mark.parametrize(
    ("actions", "is_at_root", "expected"),
    [
        ([Back()], True, -1),
        ([create_count_action("a"), create_count_action("a")], False, -1),
        ([create_count_action("a"), create_count_action("b")], False, 0),
        ([create_count_action("a"), create_count_action("b"), Back(), Back()], False, 0),
        ([create_count_action("a"), Back()] * 2, False, 0),
        ([create_count_action("a"), Back()] * 3, False, -2),
        ([create_count_action("a"), Back()] * 4, False, -3),
    ],
)
def test_coherence_penalty_applies_to_back_at_root_repeats_and_repeated_undos(actions, is_at_root, expected):
    assert compute_coherence_penalty(actions, is_at_root) == expected


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [({"version": 2}, "newer Ballet"), ({"bias": [0.0]}, "corrupt"), ({"format": "other"}, "not a policy")],
)
def test_invalid_policy_file_raises_an_error(tmp_path, overrides, expected_message):
    path = tmp_path / "policy.json"
    Policy.load_default().save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | overrides))
    with pytest.raises(BalletError, match=expected_message):
        Policy.load(path)
