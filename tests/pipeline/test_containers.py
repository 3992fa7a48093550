"""The tables and records that a pipeline accepts, and the matrices that it returns."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import (
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)

from ballet import Feature, Stage
from ballet.eng import NullFiller
from ballet.pipeline import FeaturePipeline, FilledValuesWarning, PipelineError

CONVERTERS = {
    "polars": pl.from_pandas,
    "lazy": lambda table: pl.from_pandas(table).lazy(),
    "arrow": pa.Table.from_pandas,
    "record batch": pa.RecordBatch.from_pandas,
    "records": lambda table: table.to_dict("records"),
    "records with None": lambda table: pl.from_pandas(table).to_dicts(),
}


@pytest.fixture
def table(houses):
    sold = pd.to_datetime("2020-01-01") + pd.to_timedelta(houses["area"], "h")
    return houses.assign(sold=sold, is_new=houses["year"] > 2005, grade=houses["quality"].astype("category"))


@pytest.fixture
def pipeline():
    return FeaturePipeline(
        [
            Feature(["area", "frontage"], [SimpleImputer(), StandardScaler()]),
            Feature("alley", [NullFiller("None"), OneHotEncoder()]),
            Feature("street", TargetEncoder()),
            Feature("grade", OneHotEncoder()),
            Feature("sold", lambda sold: sold.dt.month),
            Feature("is_new", lambda is_new: ~is_new),
            Feature("rooms", lambda rooms: rooms.astype(str).str.len()),
        ]
    )


@pytest.mark.parametrize("convert", CONVERTERS.values(), ids=CONVERTERS)
def test_every_container_gives_the_values_of_a_frame(pipeline, table, price, convert):
    training_values = pipeline.fit_transform(table, price)
    for rows in (table, table.head(1), table.head(0)):
        np.testing.assert_array_equal(pipeline.transform(convert(rows)), pipeline.transform(rows))
    refitted = clone(pipeline).fit_transform(convert(table), pl.Series(price["price"].to_numpy()))
    np.testing.assert_array_equal(refitted, training_values)


@pytest.mark.parametrize("stages", [[], [Stage(lambda rows: rows.clip(upper=1500), input=["area"])]])
def test_a_dict_gives_its_row_of_the_batch(pipeline, table, price, stages):
    expected = pipeline.set_params(stages=stages).fit(table, price).transform(table.head(20))
    actual = [pipeline.transform(record)[0] for record in pl.from_pandas(table.head(20)).to_dicts()]
    np.testing.assert_array_equal(actual, expected)


def test_a_dict_is_converted_by_the_schema_and_its_errors_name_the_column(pipeline, table, price):
    record = table.head(1).to_dict("records")[0]
    expected = pipeline.fit(table, price).transform(record)
    as_json = record | {"area": str(record["area"]), "sold": record["sold"].isoformat(), "unused": [1]}
    np.testing.assert_array_equal(pipeline.transform(as_json), expected)
    np.testing.assert_array_equal(pipeline.transform({k.upper(): v for k, v in record.items()}), expected)
    with pytest.warns(FilledValuesWarning):
        assert np.isfinite(pipeline.transform(record | {"is_new": None})).all()
    for invalid, message in [
        ({name: value for name, value in record.items() if name != "rooms"}, "no column 'rooms'"),
        (record | {"area": "large"}, "'area' has 'large'"),
        (table.to_dict("list"), "A dict is one row"),
    ]:
        with pytest.raises(PipelineError, match=message):
            pipeline.transform(invalid)


def test_output_is_float32_sparse_or_polars_on_request(pipeline, table, price):
    expected = pipeline.fit(table, price).transform(table)
    matrix = pipeline.set_params(dtype="float32", sparse_output=True).transform(table)
    assert isinstance(matrix, sparse.csr_array) and (matrix.dtype, matrix.indices.dtype) == (
        "float32",
        "int32",
    )
    np.testing.assert_array_equal(matrix.toarray(), expected.astype("float32"))
    pipeline.set_params(dtype=np.float64, sparse_output=False).set_output(transform="polars")
    frame = pipeline.transform(pl.from_pandas(table))
    assert frame.columns == pipeline.get_feature_names_out().tolist()
    np.testing.assert_array_equal(frame.to_numpy(), expected)
    with pytest.raises(PipelineError, match="expected 'float64' or 'float32'"):
        pipeline.set_params(dtype="int8").fit(table, price)


def test_a_step_that_sorts_and_assigns_in_place_changes_neither_the_input_nor_the_row_order(houses):
    def double_sorted(table):
        table.loc[:, "area"] *= 2
        return table.sort_values("area")

    pipeline = FeaturePipeline([Feature(["area"], double_sorted), Feature("area", None)]).fit(houses)
    expected = np.outer(houses["area"], [2, 1])
    for _ in range(2):
        np.testing.assert_array_equal(pipeline.transform(houses), expected)


def test_float32_output_stays_finite():
    matrix = FeaturePipeline([Feature("a", None)], dtype="float32").fit_transform([{"a": 1e300}])
    assert matrix.tolist() == [[np.finfo("float32").max]]


@pytest.mark.parametrize(
    "step",
    [
        *(StandardScaler(with_mean=mean, with_std=std) for mean in (True, False) for std in (True, False)),
        *(RobustScaler(), RobustScaler(with_centering=False), RobustScaler(with_scaling=False)),
        *(MinMaxScaler((-1, 3)), MinMaxScaler(clip=True)),
        *(SimpleImputer(), SimpleImputer(add_indicator=True), SimpleImputer(missing_values=4)),
    ],
    ids=str,
)
@pytest.mark.parametrize("names", [["area", "rooms"], ["frontage", "rooms"]])
def test_scalers_equal_scikit_learn_bitwise(houses, step, names):
    training = houses[names].head(50) if getattr(step, "missing_values", 0) != 4 else houses[names].dropna()
    rows = houses[names] if getattr(step, "missing_values", 0) != 4 else training
    expected = clone(step).fit(training.to_numpy()).transform(rows.to_numpy())
    np.testing.assert_array_equal(Feature(names, step).fit(training).transform(rows), expected)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([2**60 + 1, None, 2**60 + 2], [0, -2, 1]),
        ([2**63 + 1, 1, 2**63 + 2], [1, 0, 2]),
        ([Decimal("2.5"), None, Decimal("1.5")], [1, -2, 0]),
    ],
)
def test_records_keep_large_integers_and_decimals(cells, expected):
    records = [{"key": cell} for cell in cells]
    feature = Feature("key", OrdinalEncoder(encoded_missing_value=-2))
    pipeline = FeaturePipeline([feature]).fit(records)
    assert pipeline.schema_ == FeaturePipeline([feature]).fit(pl.DataFrame(records)).schema_
    assert [pipeline.transform(record).item() for record in records] == expected
