import numpy as np
import pandas as pd
import pytest

from ballet.tables.identifiers import is_code, is_row_identifier

SMALL_INTEGERS = np.array([3.0, 17.0, 3.0, 250.0, 17.0])
FIVE_DIGIT_INTEGERS = np.array([10027.0, 94110.0, 60614.0, 10027.0, 73301.0])


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("store_id", SMALL_INTEGERS, True),
        ("storeID", SMALL_INTEGERS, True),
        ("id_store", SMALL_INTEGERS, True),
        ("Postal Code", FIVE_DIGIT_INTEGERS, True),
        ("account_number", FIVE_DIGIT_INTEGERS, True),
        ("visit_number", SMALL_INTEGERS, False),
        ("phone_calls", SMALL_INTEGERS, False),
        ("price_index", SMALL_INTEGERS, False),
        ("bid", SMALL_INTEGERS, False),
        ("salary", FIVE_DIGIT_INTEGERS, False),
        ("store_id", SMALL_INTEGERS + 0.5, False),
        ("store_id", np.array([]), False),
        (7, SMALL_INTEGERS, False),
    ],
)
def test_code_is_inferred_from_name_and_values(name, values, expected):
    assert is_code(name, values) is expected


def test_zero_padded_integers_are_codes_under_any_name():
    text = pd.Series(["02139", "94110", "00501"])
    assert is_code("location", text.astype(float).to_numpy(), text)
    assert not is_code("location", text.astype(float).to_numpy(), text.str.lstrip("0"))


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("Unnamed: 0", [7, 2, 40], True),
        ("order_id", ["b7", "a1", None, "c3"], True),
        ("x", [3, 1, 2], True),
        ("x", [10, 25, 70], True),
        ("x", [25, 10, 70], False),
        ("x", [0.5, 1.5, 2.5], False),
        ("year", [2001, 2002, 2003], False),
        ("order_id", [1, 2, 2], False),
        ("comment", ["b7", "a1", "c3"], False),
    ],
)
def test_row_identifier_is_distinct_and_named_as_a_key_or_sequential(name, values, expected):
    assert is_row_identifier(name, pd.Series(values)) is expected
