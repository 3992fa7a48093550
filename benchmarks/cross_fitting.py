"""A model trained on `fit_transform` and scored on `transform`, against the same steps in scikit-learn.

On one column, extra trees with large leaves underfit. In-sample values exaggerate the slope and offset that, so
nearest neighbors score lower after Ballet with this forest, and higher with a linear model.

It also counts how often a selection among noise columns is accepted.
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import LogisticRegression, Ridge

from ballet import Feature
from ballet.data.arrays import FeatureMatrix, Task
from ballet.data.splitting import create_random_folds
from ballet.pipeline.cross_fitting import fit_contribution
from ballet.pipeline.evaluation import compute_evaluation_values
from ballet.selection import FeatureSelector
from tests.pipeline.supervised_features import compare_with_sklearn, create_features, create_sales

FOREST_SETTINGS = {"n_estimators": 30, "min_samples_leaf": 20, "random_state": 0}
MODELS = {
    "linear": (Ridge(), LogisticRegression()),
    "forest": (ExtraTreesRegressor(**FOREST_SETTINGS), ExtraTreesClassifier(**FOREST_SETTINGS)),
}


def print_score_differences(seeds: range) -> None:
    tables = [create_sales(6000, seed) for seed in seeds]
    differences = {
        name: {
            model_name: np.mean(
                [
                    np.subtract(*compare_with_sklearn(name, table[:2000], table[2000:], *models))
                    for table in tables
                ]
            )
            for model_name, models in MODELS.items()
        }
        for name in create_features()
    }
    frame = pd.DataFrame(differences).T
    print("Test score after Ballet minus after scikit-learn (R² or AUC)")
    print(pd.concat([frame, frame.agg(["min", "median", "mean", "max"])]).round(4).to_string())


def is_selection_accepted(seed: int, effect: float) -> bool:
    """Evaluate the best 5 of 200 columns, of which 5 have the coefficient `effect`."""
    generator = np.random.default_rng(seed)
    X = pd.DataFrame(generator.normal(size=(500, 200))).add_prefix("x")
    y = (effect * X.iloc[:, :5].sum(axis=1) + generator.normal(size=len(X))).to_frame("y")
    folds = create_random_folds(len(X))
    result = fit_contribution(Feature(list(X), SelectKBest(f_regression, k=5)), X, y, lambda: folds, None)
    values = FeatureMatrix("best", compute_evaluation_values(result, X, y, folds, None), out_of_fold=True)
    return FeatureSelector(Task(y["y"].to_numpy(), "regression", folds)).assess(values).accepted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--selections", type=int, default=100)
    arguments = parser.parse_args()
    if arguments.seeds:
        print_score_differences(range(10, 10 + arguments.seeds))
    for effect, count in ((0, arguments.selections), (0.3, arguments.selections // 5)):
        accepted_count = sum(is_selection_accepted(seed, effect) for seed in range(count))
        print(f"Selections with coefficient {effect}: {accepted_count} of {count} accepted")


if __name__ == "__main__":
    main()
