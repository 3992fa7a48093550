import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

from ballet.autoeda import explore
from ballet.autoeda.actions import Back, Group, replay_actions
from ballet.autoeda.metrics import Scorer
from ballet.autoeda.report.messages import format_number, format_percentage, render_text
from ballet.autoeda.synthetic import TableSpec, generate_table
from ballet.errors import BalletError
from benchmarks.eda_planted import generate_non_normal_noise, is_detected
from tests.autoeda.samples import create_orders


@pytest.mark.parametrize("steps", [1, 2, 12, 41])
def test_exploration_has_the_requested_length_and_no_empty_or_repeated_view(steps):
    frame = create_orders()
    actions = explore(frame, steps=steps).actions
    views = [view for view in Scorer(frame).compute_tokens(actions) if view]
    depths = [len(stack) for _, stack in replay_actions(actions)]
    assert len(actions) == steps
    assert len(set(views)) == len(views) == steps // 2 + 2
    assert not any(view.is_empty for view in views)
    assert 0 not in np.diff([1, *depths]), "BACK at the root"
    assert not {action.column for action in actions if isinstance(action, Group)} & {"order_id", "note"}


def test_known_associations_are_significant_and_reported_with_correct_values():
    frame = create_orders()
    exploration = explore(frame)
    sentences = {
        frozenset(step.comparison.column_names): render_text(step.finding.sentence)
        for step in exploration.steps
        if step.finding.is_significant
    }
    assert frozenset({"note", "region"}) in sentences
    means = frame.groupby("channel")["amount"].mean()
    highest, lowest = format_number(means["web"]), format_number(means.min())
    expected = f"highest ({highest}) where channel is “web” and lowest ({lowest})"
    assert expected in sentences[frozenset({"channel", "amount"})]
    assert all(0 <= value <= 1 for step in exploration.steps for value in asdict(step.measures).values())
    assert explore(frame).actions == exploration.actions


def test_findings_use_all_rows_of_a_table_that_is_sampled_for_decoding():
    rng = np.random.default_rng(0)
    sex = rng.choice(["f", "m"], 60_000)
    frame = pd.DataFrame({"noise": rng.normal(size=60_000), "sex": sex})
    frame["outcome"] = np.where(rng.random(60_000) < np.where(sex == "f", 0.8, 0.3), "survived", "died")
    step = explore(frame, "outcome", steps=1).steps[0]
    assert step.view.to_dict() == pd.crosstab(frame["sex"], frame["outcome"]).to_dict()
    male_rows = frame[sex == "m"]
    percentage = format_percentage((male_rows["outcome"] == "died").sum(), len(male_rows))
    expected = f"sex is “m”, outcome is “died” in {percentage} of {len(male_rows):,} rows"
    assert expected in render_text(step.finding.sentence)


def test_target_is_the_outcome_of_every_step_and_the_largest_effect_is_first():
    exploration = explore(create_orders().drop(columns="store_id"), "amount")
    assert {step.comparison.outcome.name for step in exploration.steps} == {"amount"}
    assert exploration.steps[0].comparison.column_names == ("channel", "amount")
    significant_steps = [step for step in exploration.steps if step.finding.is_significant]
    assert all("channel" in step.comparison.column_names for step in significant_steps)


def test_recall_of_planted_associations_is_at_least_80_percent():
    rng = np.random.default_rng(7)
    tables = [generate_table(TableSpec(), rng) for _ in range(4)]
    runs = [(table, explore(table.frame)) for table in tables]
    detections = [
        is_detected(association, table, exploration)
        for table, exploration in runs
        for association in table.associations
    ]
    assert np.mean(detections) >= 0.8


@pytest.mark.parametrize(("target", "seed"), [(None, 0), ("lognormal", 5), ("color", 6)])
def test_no_finding_is_significant_on_independent_columns(target, seed):
    exploration = explore(generate_non_normal_noise(np.random.default_rng(seed)), target, steps=16)
    assert exploration.findings == []
    sentences = [render_text(step.finding.sentence) for step in exploration.steps]
    assert any(sentence.endswith("the difference could be chance.") for sentence in sentences)


@pytest.mark.parametrize(
    ("frame", "options", "expected_message"),
    [
        (create_orders(), {"target": "amuont"}, "Did you mean 'amount'"),
        (create_orders(), {"target": "note"}, "neither numeric nor categorical"),
        (create_orders().head(0), {}, "0 rows"),
        (create_orders()[["order_id"]].assign(constant=1), {}, "constant or an identifier"),
        (create_orders()[["region"]], {"steps": 12}, "only 3 distinct views.*at most 6"),
    ],
)
def test_invalid_input_raises_an_error_that_names_the_cause(frame, options, expected_message):
    with pytest.raises(BalletError, match=expected_message):
        explore(frame, **options)


def test_exploration_of_default_length_does_not_end_with_back():
    assert not isinstance(explore(create_orders(100)).actions[-1], Back)


def test_percentages_are_not_rounded_to_0_or_100():
    percentages = [format_percentage(count, 10_000) for count in (0, 1, 420, 5000, 9996, 10_000)]
    assert percentages == ["0%", "0.010%", "4.2%", "50%", "99.96%", "100%"]


def test_explore_imports_no_torch_scikit_learn_or_matplotlib():
    script = (
        "import sys, pandas; from ballet.autoeda import explore;"
        "explore(pandas.DataFrame({'a': list('xy') * 9}), steps=1);"
        "print({'torch', 'sklearn', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
