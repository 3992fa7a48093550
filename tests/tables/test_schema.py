import io
import pickle
import unicodedata
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from ballet.tables import ReadOptions, import_tables, read_table, write_table
from ballet.tables.schema import ColumnConversionError, Schema
from tests.tables.samples import format_csv, write_file

LARGE_ID = 1_790_000_000_000_000_037
# The cells that each generated column draws from.
CELLS = {
    "zip": ["01234", "02139", "94110", "00501"],
    "part": ["12E4", "7E2", "3101", "5"],
    "smoker": ["true", "false", "unknown"],
    "city": ["Köln", unicodedata.normalize("NFD", "Köln"), " Lyon ", "Oslo", "NA"],
    "grade": ["7", "8", "x", "1.50"],
    "count": ["1", "-20", "3000"],
    "price": ["1.5", "$12", "1,234.5", "(3)", "#DIV/0!", "7"],
    "paved": ["true", "FALSE", "True"],
    "account": [str(LARGE_ID), str(LARGE_ID + 1), str(LARGE_ID + 37)],
    "sold": ["31/01/2024", "01/02/2024", "2023-12-25", "5 Mar 2022"],
    "seen": ["2024-01-31 09:30:00", "31/01/2024 1:05 PM", "2024-03-01"],
    "sent": ["2024-01-31T09:30:00Z", "2024-06-30 23:00:00+02:00"],
    "wait": ["1 days 02:00:00", "0:30:00", "-1 days +23:00:00"],
}
OPTIONS = ReadOptions(columns={"zip": "code", "seen": "timestamp", "sent": "timestamp"})
PANDAS_READERS = {
    ".csv": [
        pd.read_csv,
        lambda path: pd.read_csv(path, dtype=str),
        lambda path: pd.read_csv(path, dtype=object, keep_default_na=False),
        lambda path: pd.read_csv(path, dtype="category"),
        lambda path: pd.read_csv(path, dtype_backend="numpy_nullable"),
        lambda path: pd.read_csv(path, dtype_backend="pyarrow"),
    ],
    ".parquet": [pd.read_parquet, lambda path: pd.read_parquet(path, dtype_backend="pyarrow")],
    ".xlsx": [
        lambda path: pd.read_excel(path, engine="openpyxl"),
        lambda path: pd.read_excel(path, engine="openpyxl", dtype=object),
    ],
}


def create_schema(training, options=None):
    frame = pd.DataFrame({"value": training})
    return Schema.from_training_table(frame, ["value"], options)


def convert_values(training, values, options=None):
    return create_schema(training, options).convert(pd.DataFrame({"value": values}))["value"]


@pytest.fixture(scope="module")
def schema(tmp_path_factory):
    rows = [[cells[index % len(cells)] for cells in CELLS.values()] for index in range(12)]
    path = write_file(tmp_path_factory.mktemp("training"), format_csv([list(CELLS), *rows]))
    imported = import_tables(str(path), OPTIONS)
    options = ReadOptions(**{key: value for key, value in imported.section.items() if key != "path"})
    schema = Schema.from_training_table(imported.table, CELLS, options)
    assert schema.convert(imported.table) is imported.table
    return Schema.model_validate_json(schema.model_dump_json())


@pytest.mark.parametrize("suffix", PANDAS_READERS)
@pytest.mark.parametrize("seed", range(8))
def test_pandas_frame_converts_to_what_the_reader_gives(tmp_path, schema, suffix, seed):
    rng = np.random.default_rng(seed)
    row_count, missing_fraction = [1, 2, 5, 70][seed % 4], rng.choice([0, 0.3, 0.8])
    columns = {
        name: np.where(rng.random(row_count) < missing_fraction, "", rng.choice(cells, row_count))
        for name, cells in CELLS.items()
    }
    rows = zip(range(row_count), *columns.values(), strict=True)
    path = write_file(tmp_path, format_csv([["row", *CELLS], *rows]))
    options = schema.get_read_options().derive_options(ReadOptions(header_row=1))
    if suffix != ".csv":
        write_table(read_table(path, options), path := tmp_path / f"table{suffix}")
    expected = read_table(path, options)[list(CELLS)]
    if expected["sent"].isna().all():  # A file with no values in a column does not show its time zone.
        expected["sent"] = expected["sent"].dt.tz_localize("UTC")
    for read_frame in PANDAS_READERS[suffix]:
        frame, names = read_frame(path)[list(CELLS)], list(CELLS)
        if frame["account"].dtype.kind == "f" and frame["account"].notna().any():
            with pytest.raises(ColumnConversionError, match="'account'.*rounded.*as text"):
                schema.convert(frame)
            frame = frame.drop(columns=names.pop(names.index("account")))
        original = frame.copy()
        converted = schema.convert(frame)
        assert_frame_equal(converted, expected[names], check_exact=True)
        assert_frame_equal(frame, original)
        assert_frame_equal(schema.convert(converted), converted, check_exact=True)
        for name, value in schema.convert(frame.iloc[[-1]]).items():
            assert value.dropna().tolist() == converted[name].iloc[[-1]].dropna().tolist()


@pytest.mark.parametrize(
    ("training", "values", "expected"),
    [
        (["01234", "94110"], [501, 99999], ["00501", "99999"]),
        (["01234", "94110"], ["501", "A1"], ["00501", "A1"]),
        (["007", "12", "0450"], [450.0, 12.0], ["0450", "12"]),
        (["yes", "TRUE", "FALSE"], [True, False], ["TRUE", "FALSE"]),
        (["true", "unknown"], ["TRUE", "x"], ["true", "x"]),
        (["7", "x", "1.50"], [1.5, 9.0, 2.25], ["1.50", "9", "2.25"]),
        (["None", "Stone"], [np.nan, "Stone"], ["None", "Stone"]),
        (["NA", "ZA"], ["NA"], ["NA"]),
        (["", "text"], ["", None], ["", ""]),
        (["-Nx8", "a"], ["'-Nx8", "'a"], ["-Nx8", "'a"]),
        (["2024-01-31"], ["25/12/2023", "2024-01-02 09:30"], ["2023-12-25", "2024-01-02 09:30"]),
        (
            ["2024-01-31T09:30:00"],
            [date(2024, 1, 2), datetime(2024, 1, 2, 5)],
            ["2024-01-02T00:00:00", "2024-01-02T05:00:00"],
        ),
        (["2024-01-31T09:30:00.250Z"], pd.to_datetime(["2024-01-02 00:00Z"]), ["2024-01-02T00:00:00.000Z"]),
        ([1, 2], [Decimal(3), "4", 5.0, True], [3, 4, 5, 1]),
        ([1, 2], [2.5, "1,200"], [2.5, 1200]),
        ([1.5], ["0,5", "1.234,5"], [0.5, 1234.5]),
        (pd.to_timedelta(["1h"]), ["90 min"], [pd.Timedelta(minutes=90)]),
    ],
)
def test_values_get_their_training_spelling(training, values, expected):
    assert convert_values(training, values).tolist() == expected


@pytest.mark.parametrize(
    ("training", "values", "cause"),
    [
        ([1.5], [2, "about 3"], "'about 3'.*not a number"),
        ([1.5], ["2", "1,234"], "'1,234'.*decimals or thousands"),
        ([True], ["true", "maybe"], "'maybe'.*neither true nor false"),
        ([1], [1.0, float(LARGE_ID)], "rounded.*as text"),
        (["007", "12"], [7, 8], "'8'.*as text"),
        (["12E4", "120E3", "5"], [5, 120_000], "'120000'.*as text"),
        (["x", "true"], [True, False], "'false'.*as text"),
        (["2024-01-31"], ["25/12/2023", "01/02/2024"], "'01/02/2024'.*day or the month"),
        (["2024-01-31"], ["2024-02-28", "2024-02-30"], "'2024-02-30'.*not a date"),
        (["2024-01-31 09:30"], [None, "2024-01-31 09:30Z"], "has a time zone"),
        (pd.to_datetime(["2024-01-31 09:30Z"]), [None, datetime(2024, 1, 2)], "has no time zone"),
        (
            pd.to_datetime(["2024-01-31"]).as_unit("ns"),
            ["2024-01-01", "9999-12-31"],
            "'9999-12-31.*outside the range",
        ),
        (pd.to_timedelta(["1h"]), [None, 5], "'5'.*not a duration"),
    ],
)
def test_invalid_cell_is_an_error_or_text_when_not_strict(training, values, cause):
    schema, frame = create_schema(training), pd.DataFrame({"value": values}, index=[10, 11])
    with pytest.raises(ColumnConversionError, match=f"Column 'value' has (?=.* index 11,).*{cause}"):
        schema.convert(frame)
    if "as text" in cause or "day or the month" in cause:
        with pytest.raises(ColumnConversionError, match=f"Column 'value' has (?=.* index 11,).*{cause}"):
            schema.convert(frame, strict=False)
    else:
        assert_frame_equal(schema.convert(frame, strict=False), frame.astype("str"))


def test_invalid_date_does_not_change_the_other_rows_when_not_strict():
    frame = pd.DataFrame({"value": ["31.01.2024", "soon", None, "Feb 3, 2024", "31.01.2024"]})
    converted = create_schema(["2024-01-31"]).convert(frame, strict=False)
    assert converted["value"].fillna("").tolist() == ["2024-01-31", "soon", "", "2024-02-03", "2024-01-31"]


def test_shorter_number_in_a_fixed_width_code_without_zeros_is_an_error():
    with pytest.raises(ColumnConversionError, match="'1234'.*as text"):
        convert_values(["94110", "10001"], [94111, 1234], ReadOptions(columns={"value": "code"}))


@pytest.mark.parametrize(
    ("training", "options", "ambiguous", "expected", "contradiction"),
    [
        ([1.5], {"decimal": ","}, "1.250", 1250, "0.5"),
        (["2024-01-31"], {"dates": "day-first"}, "01/02/2024", "2024-02-01", "12/25/2023"),
    ],
)
def test_other_rows_never_change_an_ambiguous_cell(training, options, ambiguous, expected, contradiction):
    assert convert_values(training, [ambiguous], ReadOptions(**options)).tolist() == [expected]
    with pytest.raises(ColumnConversionError, match=ambiguous):
        convert_values(training, [ambiguous, contradiction], ReadOptions(**options))


def test_timestamps_get_the_training_zone_and_unit():
    training = pd.to_datetime(["2024-01-31"]).tz_localize("Europe/Paris").as_unit("ns")
    converted = convert_values(training, ["2024-01-31T23:30:00Z", None])
    assert converted.dtype == training.dtype and converted.dt.day[0] == 1 and converted[1] is pd.NaT


@pytest.mark.parametrize(
    ("categories", "values", "unseen"), [(["b", "a"], ["new", " a", None], "new"), ([2, 1], [7, 1, None], 7)]
)
def test_known_categories_keep_their_codes_and_unseen_ones_follow(categories, values, unseen):
    training = pd.Categorical(categories, categories, ordered=True)
    for serving in (values, pd.Categorical(values)):
        converted = convert_values(training, serving)
        assert converted.cat.codes.tolist() == [2, 1, -1] and converted.cat.ordered
        assert converted.cat.categories.equals(pd.Index([*categories, unseen]))


def test_object_column_stays_object_with_nan_for_missing_values():
    for training in (["a", "b"], [True, None], ["a", 1]):
        converted = convert_values(
            pd.Series(training, dtype=object), pd.Series([training[0], None], dtype=object)
        )
        assert converted.dtype == object and converted[0] == training[0] and converted[1] is np.nan


def test_nullable_and_narrow_dtypes_become_the_dtypes_of_the_reader():
    expected = pd.read_csv(io.StringIO("roof,lift,rooms,area,floor\ntile,True,1,1.5,1\n,,,2,2\n"))
    frame = expected.convert_dtypes().astype({"area": "float32", "floor": "uint8"})
    assert_frame_equal(Schema.from_training_table(frame, frame.columns).convert(frame), expected)


def test_arbitrary_dtypes_and_column_names_pass_through():
    frame = pd.DataFrame(
        {
            0: [1.5, 2.5],
            ("a", 1): ["x", "y"],
            "lists": [[1], [2, 3]],
            "period": pd.period_range("2024", periods=2, freq="M"),
            "bins": pd.cut([1, 5], 2),
            "complex": [1j, 2j],
            "sparse": pd.arrays.SparseArray([0.0, 1.0]),
            "dates": pd.array([date(2024, 1, 2), None], pd.ArrowDtype(pa.date32())),
            "mixed categories": pd.Categorical(["a", 1]),
            "time categories": pd.Categorical(pd.to_datetime(["2024-01-02", "2024-01-01"])),
            "boolean categories": pd.Categorical([True, False]),
            "zone": pd.date_range("2024", periods=2, tz="Asia/Tokyo"),
        },
    ).set_axis([3, 3])
    schema = Schema.from_training_table(frame, frame.columns)
    assert_frame_equal(Schema.model_validate_json(schema.model_dump_json()).convert(frame), frame)
    assert_frame_equal(schema.convert(frame.iloc[:0]), frame.iloc[:0])


def test_other_columns_are_unchanged_and_names_match_as_in_a_file():
    converted = create_schema([1.5]).convert(pd.DataFrame({" VALUE": ["2"], "note": [" NA "]}))
    assert converted.to_dict("list") == {"value": [2.0], "note": [" NA "]}


def test_dtype_from_load_data_overrides_the_declared_type():
    assert convert_values(["20", "60"], [70], ReadOptions(columns={"value": "integer"})).tolist() == ["70"]


def test_converted_values_are_not_saved_with_the_schema():
    schema = create_schema(["a"])
    schema.convert(pd.DataFrame({"value": ["confidential"]}))
    assert b"confidential" not in pickle.dumps(schema) and pickle.loads(pickle.dumps(schema)) == schema
