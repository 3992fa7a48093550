import pytest

from ballet.analysis.discovery import format_gain
from ballet.client import Client
from ballet.errors import BalletError
from ballet.evidence import Gain
from tests.analysis.conftest import AGE, LOG_SIZE, SIZE, TOWN
from tests.conftest import create_feature_source, create_houses, create_project


def test_empty_project_ranks_every_column(pristine):
    result = pristine.ballet("features", "--json")
    ranked_names = [column["name"] for column in result.json["unused_columns"]]
    assert result.status == 0 and result.json["features"] == []
    assert set(ranked_names[:4]) == {"size", "size_with_missing", "age", "town"}
    assert set(ranked_names[4:]) == {"id", "noise"}
    assert "no features yet" in result.text and all(name in result.stderr for name in ranked_names)


def test_leaking_column_is_flagged_and_columns_are_sorted_by_displayed_gain(tmp_path):
    table = create_houses().assign(tax=lambda table: table["price"] // 50)
    result = create_project(tmp_path, table, "price").ballet("features", "--json")
    columns = result.json["unused_columns"]
    assert [column["name"] for column in columns if column["may_leak"]] == ["tax"]
    assert "Possible target leakage: tax would remove" in result.text
    percentages = [float(format_gain(Gain(**column["gain"])).removesuffix("%")) for column in columns]
    assert percentages[:-2] == sorted(percentages[:-2], reverse=True)
    assert [column["name"] for column in columns[-2:]] == ["tax", "id"]


def test_marginal_and_conditional_gains_are_reported_despite_failing_contributions(populated_checkout):
    populated_checkout.write("user_dee/feature_stub.py", create_feature_source("None, None"))
    populated_checkout.write("user_dee/stage_stub.py", "raise ValueError('not \\x1b[2Jyet')")
    populated_checkout.write("user_dee/feature_noise.py", create_feature_source('"noise", None'))
    result = populated_checkout.ballet("features", "--json")
    listings = {feature["name"]: feature for feature in result.json["features"]}
    assert listings[SIZE]["alone"]["share"] > 0.4 and listings[SIZE]["given_rest"]["share"] < 0.1
    assert listings[AGE]["given_rest"]["share"] > listings[AGE]["alone"]["share"] > 0.05
    town_listing = {key: listings[TOWN][key] for key in ("author", "inputs", "steps", "width", "merged")}
    assert town_listing == {
        "author": "cy",
        "inputs": ["town"],
        "steps": ["OneHotEncoder"],
        "width": 4,
        "merged": True,
    }
    assert "feature_noise.py (not merged)" in result.text and "\x1b" not in result.stderr
    assert set(result.json["broken"]) == {"user_dee/feature_stub.py", "user_dee/stage_stub.py"}
    unused_gains = {column["name"]: column["gain"]["share"] for column in result.json["unused_columns"]}
    assert (
        unused_gains.keys() == {"id", "size_with_missing"} and unused_gains["size_with_missing"] < 0.02
    )  # It is redundant with `size`.


@pytest.mark.parametrize("terminal_width", [70, 80])
def test_no_row_is_wider_than_the_terminal(populated_project, terminal_width):
    lines = populated_project.ballet("features", env={"COLUMNS": str(terminal_width)}).stdout.splitlines()
    assert max(map(len, lines)) <= terminal_width and any(LOG_SIZE in line and "%" in line for line in lines)


def test_discover_filters_by_input_step_author_and_search_terms(populated_project):
    b = Client(populated_project.root)

    def discover_names(**filters):
        return {f"{name.split('.', 3)[3].replace('.', '/')}.py" for name in b.discover(**filters)["source"]}

    assert discover_names(input="size") == {SIZE, LOG_SIZE}
    assert discover_names(primitive="onehotencoder") == {TOWN}
    assert discover_names(author="Cy") == {AGE, TOWN}
    assert discover_names(search="floor SPACE") == {SIZE}
    assert discover_names(input="size", author="cy") == set()
    with pytest.raises(BalletError, match="Did you mean 'size'"):
        b.discover(input="sise")
    table = b.discover(input="town", expensive_stats=True)
    assert table.loc[0, ["nvalues", "ndiscrete", "mean", "max"]].tolist() == [4, 4, 0.25, 1]
    assert "<img" not in b.discover()._repr_html_() and "&lt;img" in b.discover()._repr_html_()
    b.close()
