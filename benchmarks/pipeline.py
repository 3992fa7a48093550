"""The pipeline's transform against a ColumnTransformer of the same steps, on many rows and on one.

python -m benchmarks.pipeline
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
    TargetEncoder,
)

from ballet import Feature
from ballet.eng import NullFiller
from ballet.pipeline import FeaturePipeline

SPEEDUP_TARGETS = {100_000: 1.0, 1: 8.0}
MIN_SECONDS_PER_CALL = 1.5

type Steps = list[tuple[list[str], list[Any]]]

SCALED: Steps = [
    (["area"], [StandardScaler()]),
    (["Lot.Frontage"], [SimpleImputer(strategy="median"), StandardScaler()]),
    (["Year.Built", "Year.Remod.Add"], [MinMaxScaler()]),
    (["Garage.Area", "Garage.Cars"], [SimpleImputer()]),
]
ENCODED: Steps = [
    (["Neighborhood"], [OneHotEncoder(handle_unknown="ignore")]),
    (["Garage.Type"], [NullFiller("None"), OneHotEncoder(handle_unknown="ignore")]),
    (["Kitchen.Qual"], [OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)]),
    (["Exterior.1st"], [TargetEncoder(target_type="continuous")]),
]
COMPUTED: Steps = [
    (["Lot.Area"], [np.log1p]),
    (["Yr.Sold", "Year.Built"], [lambda houses: (houses["Yr.Sold"] - houses["Year.Built"]).to_frame()]),
    (["Total.Bsmt.SF"], [NullFiller(), np.sqrt]),
    (["Central.Air"], [lambda houses: houses == "Y"]),
]
WORKLOADS = {
    "all twelve": SCALED + ENCODED + COMPUTED,
    "scalers": SCALED,
    "encoders": ENCODED,
    "functions": COMPUTED,
}


def create_column_transformer(steps: Steps, sparse_threshold: float) -> ColumnTransformer:
    transformers = []
    for index, (columns, chain) in enumerate(steps):
        wrapped = [step if hasattr(step, "fit") else FunctionTransformer(step) for step in chain]
        transformers.append(
            (str(index), wrapped[0] if len(wrapped) == 1 else make_pipeline(*wrapped), columns)
        )
    return ColumnTransformer(transformers, sparse_threshold=sparse_threshold)


def measure_median_seconds(calls: list[Callable[[], Any]]) -> list[float]:
    """Return the median CPU time of each of `calls`, interleaved so that load affects all equally."""
    times: list[list[float]] = [[] for _ in calls]
    while len(times[0]) < 5 or sum(map(sum, times)) < MIN_SECONDS_PER_CALL * len(calls):
        for call, call_times in zip(calls, times, strict=True):
            start = time.process_time()
            call()
            call_times.append(time.process_time() - start)
    return [float(np.median(call_times)) for call_times in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", help="not needed: the bundled Ames table is used")
    parser.parse_args()
    with (files("ballet.demo") / "ames.csv").open("rb") as file:
        houses = pd.read_csv(file)
    price = houses.pop("price")
    print("| Features | Rows | Ballet (ms) | ColumnTransformer (ms) | Speed-up | Target | Dict (ms) |")
    print("|---|---|---|---|---|---|---|")
    for name, steps in WORKLOADS.items():
        pipeline = FeaturePipeline([Feature(columns, chain) for columns, chain in steps]).fit(houses, price)
        peers = [create_column_transformer(steps, threshold).fit(houses, price) for threshold in (0.0, 0.3)]
        for row_count, target in SPEEDUP_TARGETS.items():
            batch = houses.sample(row_count, replace=True, random_state=0).reset_index(drop=True)
            expected = peers[0].transform(batch)
            np.testing.assert_allclose(
                pipeline.transform(batch), expected.toarray() if sparse.issparse(expected) else expected
            )
            record = batch.head(1).to_dict("records")[0]
            np.testing.assert_array_equal(pipeline.transform(record), pipeline.transform(batch.head(1)))
            # Each of Ballet's calls follows a peer's, so that neither finds the processor's caches warm.
            ballet_seconds, dense_seconds, dict_seconds, sparse_seconds = measure_median_seconds(
                [
                    partial(pipeline.transform, batch),
                    partial(peers[0].transform, batch),
                    partial(pipeline.transform, record),
                    partial(peers[1].transform, batch),
                ]
            )
            fastest_peer_seconds = min(dense_seconds, sparse_seconds)
            dict_time = f"{dict_seconds * 1e3:.2f}" if row_count == 1 else ""
            print(
                f"| {name} | {row_count:,} | {ballet_seconds * 1e3:.2f} | {fastest_peer_seconds * 1e3:.2f} "
                f"| {fastest_peer_seconds / ballet_seconds:.1f}x | {target:g}x | {dict_time} |"
            )


if __name__ == "__main__":
    main()
