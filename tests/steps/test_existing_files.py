"""Feature files in the style of those written for the original Ballet."""

import io
import pickle
import subprocess
import sys
import traceback
import warnings

import numpy as np
import pandas as pd
import pytest
from pandas.errors import ChainedAssignmentError

from ballet import Feature

PREAMBLE = """
import ballet.eng
import numpy as np
import pandas as pd
import sklearn.impute
import sklearn.preprocessing
from ballet import Feature
"""
GRADES = {"Ex": 5, "Gd": 4, "TA": 3}


def encode_one_hot(column):
    return pd.get_dummies(column, dtype=float)


FILES = {
    "text filled and encoded": (
        """
input = ['alley']
transformer = [ballet.eng.missing.NullFiller(isnull=pd.isnull, replacement='None'),
               sklearn.preprocessing.OneHotEncoder()]
""",
        lambda table: encode_one_hot(table["alley"].fillna("None")),
    ),
    "an all-missing column filled with text": (
        "input = 'pool'\n"
        "transformer = [ballet.eng.NullFiller(replacement='None'), ballet.eng.external.OneHotEncoder()]",
        lambda table: np.ones(len(table)),
    ),
    "numbers filled with text": (
        "input = ['frontage']\n"
        "transformer = [ballet.eng.NullFiller(replacement='None'), sklearn.preprocessing.OneHotEncoder()]",
        lambda table: encode_one_hot(
            table["frontage"].map(lambda feet: "None" if np.isnan(feet) else str(int(feet)))
        ),
    ),
    "text filled with a number": (
        "input = ['alley']\ntransformer = [ballet.eng.NullFiller(), sklearn.preprocessing.OneHotEncoder()]",
        lambda table: encode_one_hot(table["alley"].fillna("0")),
    ),
    "numbers as categories": (
        """
input = ['rooms']
transformer = [ballet.eng.SimpleFunctionTransformer(lambda df: df.astype(str)),
               sklearn.preprocessing.OneHotEncoder()]
""",
        lambda table: encode_one_hot(table["rooms"]),
    ),
    "unskewed": (
        """
input = 'area'
transformer = [ballet.eng.ConditionalTransformer(lambda ser: ser.skew() > 0.75, lambda ser: np.log1p(ser)),
               ballet.eng.misc.NamedFramer('area'), sklearn.impute.SimpleImputer(strategy='mean')]
""",
        lambda table: np.log1p(table["area"]),
    ),
    "imputed by group": (
        """
input = ['frontage', 'town']
transformer = [
    ballet.eng.SimpleFunctionTransformer(lambda df: df.set_index('town', append=True)),
    ballet.eng.GroupwiseTransformer(sklearn.impute.SimpleImputer(strategy='median'),
                                    groupby_kwargs={'level': 'town'}, handle_error='ignore'),
    sklearn.impute.SimpleImputer(),
]
""",
        lambda table: table["frontage"].fillna(table.groupby("town")["frontage"].transform("median")),
    ),
    "imputed by a group that replaces the index": (
        """
input = ['frontage', 'town']
transformer = [lambda df: df.set_index('town')['frontage'],
               ballet.eng.GroupwiseTransformer(sklearn.impute.SimpleImputer(), groupby_kwargs={'level': 0})]
""",
        lambda table: table["frontage"].fillna(table.groupby("town")["frontage"].transform("mean")),
    ),
    "a ratio that may be infinite": (
        """
input = ['area', 'rooms']
transformer = [ballet.eng.SimpleFunctionTransformer(func=lambda df: df['area'] / (df['rooms'] - 2)),
               ballet.eng.NullFiller(isnull=np.isinf, replacement=0.0)]
""",
        lambda table: (table["area"] / (table["rooms"] - 2)).replace(np.inf, 0),
    ),
    "grades replaced and then logged": (
        f"input = ['quality']\ntransformer = [lambda df: df.replace({GRADES}), np.log1p]",
        lambda table: np.log1p(table["quality"].map(GRADES)),
    ),
    "values replaced one by one": (
        """
input = 'alley'
transformer = [ballet.eng.ValueReplacer('Grvl', 1), ballet.eng.ValueReplacer('Pave', 2), ballet.eng.NullFiller()]
""",
        lambda table: table["alley"].map({"Grvl": 1, "Pave": 2}).fillna(0),
    ),
    "text filled with a number by pandas": (
        "input = 'alley'\ntransformer = lambda ser: ser.fillna(0).replace({'Grvl': 1, 'Pave': 2})",
        lambda table: table["alley"].map({"Grvl": 1, "Pave": 2}).fillna(0),
    ),
    "the most frequent text": (
        "input = 'alley'\n"
        "transformer = [sklearn.impute.SimpleImputer(strategy='most_frequent'), "
        "sklearn.preprocessing.OneHotEncoder()]",
        lambda table: encode_one_hot(table["alley"].fillna(table["alley"].mode()[0])),
    ),
    "applied row by row": (
        "input = ['area', 'town']\ntransformer = lambda df: df.apply(lambda r: r.area * (r.town == 'Ames'), axis=1)",
        lambda table: table["area"] * (table["town"] == "Ames"),
    ),
    "the target joined by index": (
        """
class MeanPrice(ballet.eng.base.BaseTransformer):
    def __init__(self, column):
        self.key = column

    def fit(self, X, y=None, **fit_kwargs):
        self.means = X.join(y).groupby(self.key)['price'].mean()
        return self

    def transform(self, X):
        return X[self.key].map(self.means)
input, transformer = ['town'], MeanPrice('town')
""",
        lambda table: table.groupby("town")["price"].transform("mean"),
    ),
}


def load_feature(source):
    namespace = {"__name__": "user_ada.feature_old"}
    exec(PREAMBLE + source, namespace)
    return Feature(namespace["input"], namespace["transformer"])


@pytest.mark.filterwarnings("ignore:.*not supported as a fill value")
@pytest.mark.parametrize(("source", "expected"), FILES.values(), ids=FILES)
def test_file_returns_expected_values_for_the_table_and_for_single_rows(houses, price, source, expected):
    table = houses.copy()
    feature = load_feature(source).fit(table, price)
    values = pickle.loads(pickle.dumps(feature)).transform(table)
    assert table.equals(houses)
    np.testing.assert_allclose(values, pd.DataFrame(expected(houses.join(price))).astype(float))
    for position in range(4):
        row = pd.read_csv(io.StringIO(houses.iloc[[position]].to_csv(index=False, float_format="%g")))
        np.testing.assert_allclose(feature.transform(row), values[[position]])


@pytest.mark.parametrize(
    ("statement", "error_type"),
    [
        ("table['frontage'].fillna(0, inplace=True)", ChainedAssignmentError),
        ("table['frontage'][table['frontage'] > 100] = 100", ChainedAssignmentError),
        ("table.frontage.loc[table['rooms'] == 2] = -1", ChainedAssignmentError),
        ("table['rooms'].values[0] = 6", ValueError),
        ("table.loc[table['rooms'] > 6, 'rooms'] = 6.5", TypeError),
    ],
)
def test_assignment_that_pandas_discards_or_rejects_raises_at_its_line(houses, statement, error_type):
    source = f"def assign(table):\n    {statement}\n    return table\n"
    feature = load_feature(f"{source}input, transformer = ['frontage', 'rooms'], assign")
    with warnings.catch_warnings(action="ignore"), pytest.raises(error_type) as error_info:
        feature.fit(houses)
    frames = [frame for frame in traceback.extract_tb(error_info.tb) if frame.name == "assign"]
    assert [frame.lineno for frame in frames] == [PREAMBLE.count("\n") + 2]


def test_chained_assignment_in_a_branch_that_training_never_took_raises(houses):
    def fill_missing(table):
        if table["rooms"].hasnans:
            table["rooms"].fillna(0, inplace=True)
        return table

    feature = Feature(["rooms"], fill_missing).fit(houses)
    with pytest.raises(ChainedAssignmentError):
        feature.transform(pd.DataFrame({"rooms": [np.nan]}))


def test_importing_eng_reaches_every_submodule_without_loading_every_transformer():
    script = (
        "import sys, ballet.eng as eng\n"
        "eng.missing.LagImputer, eng.misc.IdentityTransformer, eng.base.NoFitMixin, eng.ts.SingleLagger\n"
        "assert not {'sklearn.impute', 'pydantic'} & set(sys.modules)\n"
        "assert not hasattr(eng, 'sklearn')\n"
        "from ballet.eng.external import *\n"
        "SimpleImputer, MinMaxScaler, StandardScaler"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
