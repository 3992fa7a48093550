import numpy as np
import pytest
from pydantic import ValidationError

from ballet.config.selection import ModelConfig, SelectionConfig
from ballet.data.arrays import FeatureMatrix
from ballet.errors import BalletError
from ballet.evidence import Assessment
from ballet.selection import FeatureSelector, Rule
from tests.selection.synthetic import create_features, create_generator


class MaxWidth(Rule):
    def __init__(self, task, max_width):
        super().__init__(task)
        self.max_width = max_width

    def assess(self, candidate, accepted):
        return Assessment(
            accepted=candidate.width <= self.max_width, summary=f"It has {candidate.width} columns."
        )


def create_selector_and_candidates(target_type="regression", model=None, **settings):
    generator = create_generator(target_type, 800)
    x, z = generator.draw_normal(), generator.draw_normal()
    selector = FeatureSelector(
        generator.create_task(x + z, 0.5), [FeatureMatrix("x", x)], SelectionConfig(**settings), model
    )
    matrices = {
        "informative": z,
        "duplicate": 2 * x,
        "noise": generator.draw_normal(2),
        "constant": np.ones((800, 1)),
    }
    return selector, create_features(**matrices)


def get_accepted_names(selector, candidates):
    return {candidate.name for candidate in candidates if selector.assess(candidate).accepted}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {"informative"}),
        ({"estimator": "knn"}, {"informative"}),
        ({"rule": "mutual_information"}, {"informative", "duplicate"}),
        ({"rule": "variance"}, {"informative", "duplicate", "noise"}),
        ({"rule": "variance", "threshold": 2}, {"duplicate"}),
        ({"rule": "all", "rules": [{"rule": "variance", "threshold": 2}, {"rule": "gfssf"}]}, set()),
        ({"rule": "any", "rules": [{"rule": "variance", "threshold": 2}, {}]}, {"informative", "duplicate"}),
        (
            {"rule": "tests.selection.test_rules.MaxWidth", "params": {"max_width": 1}},
            {"informative", "duplicate", "constant"},
        ),
    ],
)
@pytest.mark.parametrize("target_type", ["regression", "five classes"])
def test_each_rule_accepts_the_expected_candidates(target_type, settings, expected):
    assert get_accepted_names(*create_selector_and_candidates(target_type, **settings)) == expected


@pytest.mark.parametrize(
    ("target_type", "model"),
    [
        ("regression", ModelConfig(estimator="sklearn.linear_model.LinearRegression")),
        (
            "five classes",
            ModelConfig(estimator="sklearn.linear_model.LogisticRegression", params={"alpha": 0.01}),
        ),
        ("two classes", ModelConfig(params={"max_iter": 10}, scorer="roc_auc")),
    ],
)
def test_model_rule_assesses_features_and_edits_and_prunes(target_type, model):
    selector, (informative, duplicate, noise, _) = create_selector_and_candidates(
        target_type, model, rule="model"
    )
    assert get_accepted_names(selector, [informative, duplicate, noise]) == {"informative"}
    assert (
        selector.assess_edit(informative, informative).accepted
        and not selector.assess_edit(noise, informative).accepted
    )
    selector.add(informative)
    selector.add(duplicate)
    assert [removal.name for removal in selector.prune(["x"])] == ["duplicate"]


@pytest.mark.parametrize(
    ("settings", "expected_names"),
    [
        ({"estimator": "knn"}, ["duplicate"]),
        ({"rule": "all", "rules": [{}, {"rule": "variance"}]}, ["duplicate"]),
        ({"rule": "any", "rules": [{}, {"rule": "variance"}]}, []),
    ],
)
def test_pruning_follows_the_rule(settings, expected_names):
    selector, (_, duplicate, *_) = create_selector_and_candidates(**settings)
    selector.add(duplicate)
    assert [removal.name for removal in selector.prune(["x"])] == expected_names


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rule": "varience"}, "Did you mean 'variance'"),
        ({"threshold": 1}, "no effect with `rule: gfssf`"),
        ({"rule": "all"}, "needs `rules`"),
    ],
)
def test_invalid_settings_raise_an_error_that_names_them(settings, message):
    with pytest.raises(ValidationError, match=message):
        SelectionConfig(**settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rule": "no.such.Rule"}, "cannot import 'no.such.Rule'"),
        ({"rule": "pathlib.Path"}, "must extend"),
        ({"rule": "tests.selection.test_rules.MaxWidth"}, "selection.params"),
        ({"rule": "model", "model": ModelConfig(scorer="r3")}, "model.scorer"),
        ({"rule": "model", "model": ModelConfig(params={"trees": 3})}, "model.params"),
    ],
)
def test_rule_that_cannot_be_built_raises_ballet_error(settings, message):
    with pytest.raises(BalletError, match=message):
        create_selector_and_candidates(**settings)
