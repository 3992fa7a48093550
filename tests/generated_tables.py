"""Random tables whose columns are spelled differently in each file format, and features that read them."""

from dataclasses import dataclass

import numpy as np
import openpyxl
import pandas as pd

TRAINING_ROW_COUNT, NEW_ROW_COUNT = 80, 16
# The first new rows are copies of the first training rows.
COPIED_ROW_COUNT = 5
FIRST_ACCOUNT = 1_790_000_000_000_000_001

CATEGORY_STEPS = [
    "OneHotEncoder()",
    "[OrdinalEncoder(), NullFiller(-2)]",
    "TargetEncoder()",
    "[lambda x: x.astype('str').fillna(''), TextStats(('characters', 'capitals'))]",
]
NUMBER_STEPS = ["SimpleImputer()", "NullIndicator()", "[lambda x: x % 7, NullFiller(-1)]", *CATEGORY_STEPS]
DATE_STEPS = [
    "[DateParts(('year', 'month', 'day', 'hour')), NullFiller(-1)]",
    "[DaysSince(), SimpleImputer()]",
    "[lambda x: pd.to_datetime(x).dt.day_of_year, NullFiller(-1)]",
    "[lambda x: x.map(str), OrdinalEncoder()]",
]
DURATION_STEPS = [
    "[lambda x: x.dt.total_seconds(), NullFiller(-1)]",
    "SimpleImputer()",
    "[lambda x: x.map(str), OrdinalEncoder()]",
]
TEXT_STEPS = ["TextVectors(2)", "Contains(['garden', 'café'])", "TextStats()"]
LOOKUP_STEP = "[Lookup({name!r}, 'score'), NullFiller(-1)]"


@dataclass
class GeneratedColumn:
    """The training values and then the new values of one column."""

    values: pd.Series
    """As a Parquet file or a workbook stores them."""
    cells: pd.Series
    """As a CSV file spells them."""
    steps: list[str]
    """The source code of transformers that accept the column."""
    declared_type: str | None = None
    is_key: bool = False
    """Whether a side table has a row for each of its values."""
    is_lossy: bool = False
    """Whether pandas' default parsing can lose information that the pipeline cannot restore."""


def draw_values(rng, training_values, unseen_values=(), dtype=None):
    """Draw rows from `training_values`. Only new rows have `unseen_values`."""
    pool = [*training_values, *unseen_values]
    indices = np.concatenate(
        [
            rng.permutation(np.arange(TRAINING_ROW_COUNT) % len(training_values)),
            rng.integers(len(pool), size=NEW_ROW_COUNT),
        ]
    )
    return pd.Series([pool[index] for index in indices], dtype=dtype)


def choose_value(rng, values):
    return values[rng.integers(len(values))]


def create_zip_codes(rng):
    values = draw_values(rng, ["01234", "02139", "94110", "00007"], ["00501", "60601"], "str")
    return GeneratedColumn(values, values, CATEGORY_STEPS, "code", is_key=True)


def create_exponent_codes(rng):
    values = draw_values(rng, ["12E4", "121E3", "3101", "7E2"], ["13E4", "4400"], "str")
    return GeneratedColumn(values, values, CATEGORY_STEPS, is_key=True, is_lossy=True)


def create_boolean_text(rng):
    spellings = choose_value(rng, [["true", "false"], ["TRUE", "FALSE"], ["True", "False"], ["1", "0"]])
    values = draw_values(rng, [*spellings, "unknown"], dtype="str")
    return GeneratedColumn(values, values, CATEGORY_STEPS)


def create_booleans(rng):
    values = draw_values(rng, [True, False], dtype="boolean")
    case = choose_value(rng, [str.lower, str.upper, str.title])
    return GeneratedColumn(values, values.map(str).map(case), ["NullFiller(0)", *CATEGORY_STEPS])


def create_padded_text(rng):
    values = draw_values(rng, ["low ", " high", "mid", "low", "tre\u0300s bas"], ["top ", "très bas"], "str")
    dtype = choose_value(rng, ["str", "string", "category"])
    return GeneratedColumn(values.astype(dtype), values, CATEGORY_STEPS, is_key=True)


def create_sentences(rng):
    words = ["garden", "café", "quiet", "street,", '"large"', "1200", "किताब", "roof"]
    sentences = [" ".join(rng.choice(words, 4)) for _ in range(20)]
    values = draw_values(rng, sentences, ["1200", "new words"], "str")
    return GeneratedColumn(values, values, TEXT_STEPS)


def create_integers(rng):
    dtype = choose_value(rng, ["Int8", "Int64", "UInt16", "int64[pyarrow]"])
    values = draw_values(rng, [0, 1, 2, 3, 12], [4, 100], dtype)
    return GeneratedColumn(values, values.astype("str"), NUMBER_STEPS, is_key=True)


def create_large_integers(rng):
    accounts = [FIRST_ACCOUNT + 37 * index for index in range(8)]
    values = draw_values(rng, accounts[:6], accounts[6:], "Int64")
    cells = pd.Series([str(value) for value in values.tolist()])
    return GeneratedColumn(values, cells, NUMBER_STEPS[1:], is_key=True, is_lossy=True)


def create_numbers(rng):
    dtype = choose_value(rng, ["float64", "Float64", "double[pyarrow]"])
    values = draw_values(rng, [0.5, 2.0, 1250.25, -3.0, 7.125], [4.0, 10500.75], dtype)
    layout = choose_value(rng, ["{}", "{:,}", "${:,.3f}", " {} "])
    cells = pd.Series([layout.format(value).replace("$-", "-$") for value in values.tolist()])
    return GeneratedColumn(values, cells, NUMBER_STEPS)


def draw_times(rng, unit):
    """Draw times in `unit` steps. Some days are above 12, which determines the order of day and month."""
    offsets = rng.integers(500, size=12) * pd.Timedelta(unit)
    times = [pd.Timestamp("2021-03-25") + offset for offset in [pd.Timedelta(0), *offsets]]
    return draw_values(rng, times[:8], times[8:], "datetime64[us]")


def create_dates(rng):
    times = draw_times(rng, "1D")
    layout = choose_value(rng, ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%b %d, %Y", "%d %B %Y", "%Y/%m/%d"])
    return GeneratedColumn(times.dt.date, times.dt.strftime(layout), DATE_STEPS)


def create_timestamps(rng):
    times = draw_times(rng, "6h")
    layout = choose_value(rng, ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%d.%m.%Y %H:%M"])
    values = times.dt.as_unit(choose_value(rng, ["ms", "us", "ns"]))
    return GeneratedColumn(
        values, times.dt.strftime(layout), DATE_STEPS, choose_value(rng, [None, "timestamp"])
    )


def create_zoned_timestamps(rng):
    times = draw_times(rng, "6h").dt.tz_localize("UTC")
    layout = choose_value(rng, ["%Y-%m-%d %H:%M:%S+00:00", "%Y-%m-%dT%H:%M:%SZ"])
    return GeneratedColumn(
        times, times.dt.strftime(layout), DATE_STEPS, choose_value(rng, [None, "timestamp"])
    )


def create_durations(rng):
    durations = [pd.Timedelta(minutes=minutes) for minutes in rng.integers(3000, size=9).tolist()]
    values = draw_values(rng, durations[:6], durations[6:], "timedelta64[us]")
    return GeneratedColumn(
        values, values.map(choose_value(rng, [str, pd.Timedelta.isoformat])), DURATION_STEPS
    )


COLUMN_FACTORIES = {
    "zip": create_zip_codes,
    "part": create_exponent_codes,
    "smoker": create_boolean_text,
    "is_new": create_booleans,
    "band": create_padded_text,
    "notes": create_sentences,
    "rooms": create_integers,
    "account": create_large_integers,
    "amount": create_numbers,
    "sold": create_dates,
    "listed": create_timestamps,
    "updated": create_zoned_timestamps,
    "wait": create_durations,
}


def create_columns(rng):
    """Return one column of each kind. Each has missing values in no rows, in new rows only, or in any rows."""
    columns = {name: create_column(rng) for name, create_column in COLUMN_FACTORIES.items()}
    row_indices = np.arange(TRAINING_ROW_COUNT + NEW_ROW_COUNT)
    source_indices = row_indices.copy()
    source_indices[TRAINING_ROW_COUNT:][:COPIED_ROW_COUNT] = row_indices[:COPIED_ROW_COUNT]
    for column in columns.values():
        first_missing_index = choose_value(rng, [len(row_indices), TRAINING_ROW_COUNT, 0])
        is_missing = (rng.random(len(row_indices)) < 0.2) & (row_indices >= first_missing_index)
        column.values, column.cells = (
            series.mask(is_missing).take(source_indices).reset_index(drop=True)
            for series in (column.values, column.cells)
        )
    return columns


def save_rows(columns, row_indices, path, **other_columns):
    """Write the rows `row_indices` of `columns` in the format of `path`, and return `path`."""
    series = {
        name: column.cells if path.suffix == ".csv" else column.values for name, column in columns.items()
    }
    if path.suffix == ".xlsx":  # A workbook can store neither a time zone nor 19 digits as a number.
        series |= {name: columns[name].cells for name in ("account", "updated") if name in columns}
    frame = pd.DataFrame(series).take(row_indices).assign(**other_columns)
    if path.suffix == ".xlsx":
        save_workbook(frame, path)
    else:
        (frame.to_csv if path.suffix == ".csv" else frame.to_parquet)(path, index=False)
    return path


def save_workbook(frame, path):
    """Write `frame` with typed cells. `to_excel` would store durations as plain numbers."""
    workbook = openpyxl.Workbook()
    workbook.active.append(list(frame))
    for row in frame.astype(object).itertuples(index=False):
        workbook.active.append([None if pd.isna(value) else value for value in row])
    workbook.save(path)
