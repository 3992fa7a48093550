"""Each repair tool against its scikit-learn counterpart, on cells masked at random in real tables."""

import warnings

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer

from ballet.reclean import ReClean
from benchmarks.reclean.real_tables import load_table

TABLE_NAMES = ("MASS/Boston", "modeldata/concrete", "datasets/quakes")
COUNTERPARTS = {
    "mean": SimpleImputer(),
    "median": SimpleImputer(strategy="median"),
    "knn-5": KNNImputer(),
    "em-50": IterativeImputer(random_state=0),
    "bayesian-ridge": IterativeImputer(random_state=0),
    "forest-60": IterativeImputer(RandomForestRegressor(60, random_state=0), max_iter=3, random_state=0),
}


def report_relative_errors() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    ratios: dict[str, dict[str, float]] = {table_name: {} for table_name in TABLE_NAMES}
    for table_name in TABLE_NAMES:
        table = load_table(table_name)
        table = (table - table.mean()) / table.std()
        mask = np.random.default_rng(0).random(table.shape) < 0.1
        for tool_name, counterpart in COUNTERPARTS.items():
            result = ReClean(tools=[tool_name]).fit_transform(table.mask(mask), mask=mask)
            reference = counterpart.fit_transform(table.mask(mask))
            ratios[table_name][tool_name] = np.linalg.norm(result - table) / np.linalg.norm(reference - table)
    print(
        "RMSE of each tool relative to its counterpart, with 10% of the cells masked (target: about 1 or less)"
    )
    print(pd.DataFrame(ratios).round(3).to_string())
