"""Runs OpenFE or TabPrep in its own environment, on one core.

python run_peer.py {openfe,tabprep} PROBLEM DIRECTORY

Reads train.parquet, target.parquet and test.parquet in DIRECTORY, writes the added columns to
added_train.parquet and added_test.parquet, and prints the CPU seconds.
"""

import json
import os
import sys
from importlib import import_module

import pandas as pd

OPENFE_FEATURE_COUNT = 20
TABPREP_MAX_WIDTH = 2000


def run_openfe(train, target, test, problem):
    openfe = import_module("openfe")
    train, test = train.copy(), test.copy()
    # OpenFE raises on a missing category.
    for name in train.select_dtypes("category"):
        for frame in (train, test):
            frame[name] = frame[name].cat.add_categories("missing").fillna("missing")
    test.index += len(train)
    features = openfe.OpenFE().fit(data=train, label=target.to_frame(), task=problem, n_jobs=1, verbose=False)
    matrices = openfe.transform(train, test, features[:OPENFE_FEATURE_COUNT], n_jobs=1)
    return [matrix.drop(columns=train.columns) for matrix in matrices]


def run_tabprep(train, target, test, problem):
    generators = import_module("autogluon.features.generators")
    target_type = problem if problem == "regression" else "binary" if target.nunique() == 2 else "multiclass"
    settings = {"target_type": target_type, "verbosity": 0}

    def run_generator(generator, train, test):
        return generator.fit_transform(train.copy(), target), generator.transform(test.copy())

    def join_columns(pairs):
        frames = [pd.concat(frames, axis=1) for frames in zip(*pairs)]  # noqa: B905
        return [frame.loc[:, ~frame.columns.duplicated()] for frame in frames]

    outputs = [
        run_generator(generator(**settings), train, test)
        for generator in (
            generators.GroupByFeatureGenerator,
            generators.RandomSubsetFeatureCompressionGenerator,
            generators.ArithmeticFeatureGenerator,
        )
    ]
    if len(names := train.select_dtypes("category").columns):
        categories = [(train[names], test[names])]
        if len(names) > 1:
            crosses = generators.CategoricalInteractionFeatureGenerator(**settings)
            categories.append(run_generator(crosses, *categories[0]))
        encoder = generators.OOFTargetEncodingFeatureGenerator(**settings)
        outputs.append(run_generator(encoder, *join_columns(categories)))
    added = [frame.drop(columns=train.columns, errors="ignore") for frame in join_columns(outputs)]
    if added[0].shape[1] <= TABPREP_MAX_WIDTH:
        return added
    return run_generator(
        generators.SpearmanFeatureSelector(max_features=TABPREP_MAX_WIDTH, **settings), *added
    )


def main():
    peer, problem, directory = sys.argv[1:]
    os.chdir(directory)
    train, target, test = (pd.read_parquet(f"{name}.parquet") for name in ("train", "target", "test"))
    added = {"openfe": run_openfe, "tabprep": run_tabprep}[peer](train, target.iloc[:, 0], test, problem)
    cpu_seconds = sum(os.times()[:4])
    for name, frame in zip(("train", "test"), added):  # noqa: B905
        frame = frame.set_axis([f"added_{index}" for index in range(frame.shape[1])], axis=1)
        frame.reset_index(drop=True).to_parquet(f"added_{name}.parquet")
    print(json.dumps({"cpu_seconds": cpu_seconds}))


if __name__ == "__main__":
    main()
