import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ballet.autoeda.actions import Back, Filter, Group, replay_actions, serialize_action
from ballet.autoeda.logs import read_log
from ballet.errors import BalletError

seeded_settings = settings(derandomize=True, max_examples=100, deadline=None, database=None)
NAMES = st.text(max_size=8)
BIN_EDGES = st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=4).map(tuple)
ACTIONS = st.one_of(
    st.just(Back()),
    st.builds(Filter, NAMES, st.sampled_from(["eq", "neq", "contains", "starts_with", "ge", "lt"]), NAMES),
    st.builds(
        Group, NAMES, NAMES, st.sampled_from(["count", "mean"]), st.none() | st.just("month") | BIN_EDGES
    ),
)
JSON_KEYS = st.sampled_from(
    ["table", "actions", "op", "column", "operator", "term", "agg", "bins", "version"]
)
JSON_VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(["filter", "group", "back", "eq", "1", ""]),
    lambda children: st.lists(children, max_size=3) | st.dictionaries(JSON_KEYS, children, max_size=5),
    max_leaves=12,
)


@pytest.fixture(scope="module")
def log_path(tmp_path_factory):
    return tmp_path_factory.mktemp("logs") / "log.jsonl"


@seeded_settings
@given(st.lists(st.lists(ACTIONS, max_size=6), min_size=1, max_size=3), st.sampled_from(["\n", "\r\n\r\n"]))
def test_serialized_explorations_round_trip(log_path, explorations, newline):
    lines = [
        {"table": "t", "actions": [serialize_action(action) for action in actions]}
        for actions in explorations
    ]
    log_path.write_bytes(
        newline.join(json.dumps(line, ensure_ascii=False) for line in lines).encode("utf-8-sig")
    )
    assert [exploration.actions for exploration in read_log(log_path)] == explorations


@seeded_settings
@given(
    st.binary(max_size=40)
    | JSON_VALUES.map(lambda value: json.dumps(value).encode())
    | JSON_VALUES.map(lambda value: json.dumps({"table": "t", "actions": [value]}).encode())
)
def test_arbitrary_content_parses_or_raises_an_error_with_the_path(log_path, content):
    log_path.write_bytes(content)
    try:
        explorations = read_log(log_path)
    except BalletError as error:
        assert str(log_path) in str(error)
    else:
        assert all(stack for exploration in explorations for _, stack in replay_actions(exploration.actions))


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        ('{"table": "t", "actions": [{"op": "sort"}]}', "actions.0"),
        (
            '{"table": "t", "actions": [{"op": "filter", "column": "a", "operator": "like", "term": "x"}]}',
            "operator",
        ),
        ('{"table": "t", "version": 2, "actions": []}', "version"),
        ("{", "Invalid JSON"),
    ],
)
def test_error_for_an_invalid_line_names_the_line_number_and_cause(log_path, line, expected_message):
    log_path.write_text('{"table": "t", "actions": [], "solved": true}\n\n' + line)
    with pytest.raises(BalletError, match=f"line 3: .*{expected_message}"):
        read_log(log_path)
