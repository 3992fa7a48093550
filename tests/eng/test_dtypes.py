import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from ballet import eng
from ballet.feature import FeatureError
from tests.eng.examples import TABLE, create_examples, get_step_name

ARROW_TABLE = TABLE.convert_dtypes(dtype_backend="pyarrow")
TABLES = {
    "nullable": TABLE.convert_dtypes(),
    "arrow": ARROW_TABLE,
    "arrow dates and dictionaries": ARROW_TABLE.astype(
        {"day": "date32[pyarrow]", "shop": pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string()))}
    ),
    "categorical": TABLE.astype(dict.fromkeys(["shop", "note", "opened"], "category")),
}


def list_values(output):
    frame = pd.DataFrame(output).astype(object)
    return frame.where(frame.notna(), None).to_numpy().tolist()


@pytest.mark.parametrize("dtypes", TABLES)
@pytest.mark.parametrize(
    "index", range(len(create_examples())), ids=list(map(get_step_name, create_examples()))
)
def test_extension_dtypes_give_the_values_of_numpy_dtypes(index, dtypes):
    table = TABLES[dtypes]
    (numpy_step, names, _), (step, _, _) = create_examples()[index], create_examples(table)[index]
    assert list_values(step.fit_transform(table[names])) == list_values(
        numpy_step.fit_transform(TABLE[names])
    )


@pytest.mark.parametrize("step", [eng.BoxCoxTransformer(0), eng.Cyclical(7), eng.Rolling(2)], ids=repr)
@pytest.mark.parametrize("name", ["day", "delay"])
def test_numeric_step_rejects_times_instead_of_casting_nat(step, name):
    for times in (TABLE[name], TABLE[name].to_numpy(), ARROW_TABLE[[name]], TABLE[name].astype("category")):
        with pytest.raises(FeatureError, match="numbers"):
            step.fit_transform(times)


def test_null_filler_keeps_the_times_of_an_array():
    times = np.array(["2024-01-01", "NaT"], dtype="datetime64[ns]")
    assert eng.NullFiller(-1).transform(times).tolist() == [pd.Timestamp("2024-01-01"), -1]
