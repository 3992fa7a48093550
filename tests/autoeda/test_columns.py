from typing import get_args

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ballet.autoeda.actions import Filter, Operator
from ballet.autoeda.binning import compute_bin_edges
from ballet.autoeda.report.codegen import execute_code, generate_row_mask
from ballet.autoeda.table import EncodedTable
from tests.autoeda.samples import create_orders


def test_measurements_and_dates_are_binned_but_codes_and_identifiers_are_not():
    table = EncodedTable(create_orders())
    assert {name: column.kind for name, column in table.columns_by_name.items()} == {
        "order_id": "identifier",
        "channel": "category",
        "region": "category",
        "amount": "measurement",
        "store_id": "code",
        "note": "text",
        "order_date": "date",
        "weight": "measurement",
    }
    assert {column.name for column in table.columns if column.bins} == {"amount", "order_date", "weight"}
    assert table.columns_by_name["order_date"].bins == "month"
    assert table.count_column == "order_id"


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.floats(-1e15, 1e15) | st.integers(0, 3).map(float), min_size=4, max_size=40, unique=True))
def test_bin_edges_are_bounded_in_count_and_cover_every_value(numbers):
    values = np.array(numbers)
    edges = compute_bin_edges(values, values.min(), values.max())
    assert 2 <= len(edges) <= 20
    assert pd.cut(values, list(edges), right=False).codes.min() >= 0


@pytest.mark.parametrize("operator", get_args(Operator))
def test_generated_filter_code_selects_the_same_rows_as_the_encoded_filter(operator):
    frame = create_orders(80)
    table = EncodedTable(frame.assign(channel=frame["channel"].mask(frame.index % 7 == 0)))
    for name, term in [
        ("channel", "shop"),
        ("store_id", "443"),
        ("weight", "1"),
        ("order_date", "2024-06-01"),
    ]:
        condition = Filter(name, operator, term)
        mask = execute_code(f"mask = {generate_row_mask([condition], table)}", df=table.frame)["mask"]
        assert mask.tolist() == table.columns_by_name[name].values.compute_mask(condition).tolist()


def test_frequent_substrings_become_prefix_suffix_and_infix_filters():
    rng = np.random.default_rng(0)
    paddings = ["".join(rng.choice(list("abcdefghijklmnopqrstuvwxyz"), 6)) for _ in range(300)]
    texts = [
        [f"ALPHA{padding}", f"{padding}OMEGA", f"{padding[:3]}INFIX{padding[3:]}"][index % 3]
        for index, padding in enumerate(paddings)
    ]
    filters = EncodedTable(pd.DataFrame({"text": texts})).indicator_filters
    expected = {("starts_with", "ALPHA"), ("ends_with", "OMEGA"), ("contains", "INFIX")}
    assert {(condition.operator, condition.term) for condition in filters} >= expected
