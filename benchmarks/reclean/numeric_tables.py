"""The four numeric tables of the ReClean paper, at five error rates."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sklearn.preprocessing import StandardScaler

from ballet.reclean import SLIDE_TOOLS, ReClean
from benchmarks.reclean.corruption import compute_f1, find_differences

TARGETS = {"ccpp": "PE", "nasa": "sound_pressure_level", "wdbc": "diagnosis", "wine": "alcohol"}
CLASSIFICATION_TABLES = ("wdbc",)
ERROR_RATES = (10, 20, 40, 60, 80)
DATA_SUBDIRECTORY = Path("data", "dirty-numbers")


def read_as_text(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype="str", keep_default_na=False)


def split_target(table: pd.DataFrame, table_name: str) -> tuple[pd.DataFrame, pd.Series]:
    return table.drop(columns=TARGETS[table_name]), table[TARGETS[table_name]]


def score_model(
    table_name: str, X: pd.DataFrame, y: pd.Series, validation: pd.DataFrame, *, refit_scaler: bool = False
) -> float:
    """Return the AUC or RMSE on `validation`. `refit_scaler` standardizes it separately, as the paper does."""
    X_validation, y_validation = split_target(validation, table_name)
    scaler = StandardScaler().fit(X)
    validation_features = (StandardScaler().fit(X_validation) if refit_scaler else scaler).transform(
        X_validation
    )
    if table_name in CLASSIFICATION_TABLES:
        model = LogisticRegression().fit(scaler.transform(X), y.astype(float))
        return roc_auc_score(y_validation, model.decision_function(validation_features))
    model = LinearRegression().fit(scaler.transform(X), y.astype(float))
    return root_mean_squared_error(y_validation, model.predict(validation_features))


def evaluate_file(directory: Path, table_name: str, error_rate: int) -> dict[str, object]:
    """Return the detection counts, and the score gaps to training on clean.csv. A positive gap is worse."""
    clean, dirty = read_as_text(directory / "clean.csv"), read_as_text(directory / f"dirty_{error_rate}.csv")
    validation = pd.read_csv(directory / "valid.csv")
    X, y = split_target(dirty, table_name)
    cleaner = ReClean(blanks="fill").fit(X, y)
    # Suspects do not count as detected.
    feature_flags = pd.DataFrame(cleaner.repair(X).error_types > 0, columns=X.columns)
    has_valid_target = ~cleaner.damaged_targets_
    is_flagged = feature_flags.assign(**{TARGETS[table_name]: ~has_valid_target})[dirty.columns].to_numpy()
    is_error = find_differences(dirty, clean)
    counts = {
        "true positives": (is_flagged & is_error).sum(),
        "flagged": is_flagged.sum(),
        "errors": is_error.sum(),
    }

    repaired, parsed = (
        cleaner.transform(X),
        X.apply(pd.to_numeric, errors="coerce").replace([np.inf, -np.inf], np.nan),
    )
    methods = {
        "ReClean": (
            repaired,
            has_valid_target,
            validation.assign(**cleaner.transform(validation[X.columns])),
        ),
        "rows dropped": (repaired, has_valid_target & ~feature_flags.any(axis=1), validation),
        "mean imputed": (parsed.fillna(parsed.mean()), has_valid_target, validation),
    }
    clean_score = score_model(table_name, *split_target(clean.astype(float), table_name), validation)
    sign = -1 if table_name in CLASSIFICATION_TABLES else 1
    gaps = {
        f"gap % {method}": 100
        * sign
        * (score_model(table_name, features[rows], y[rows], test) / clean_score - 1)
        for method, (features, rows, test) in methods.items()
    }
    return {**counts, "F1": compute_f1(*counts.values()), **gaps, "selected": cleaner.summary_["selected"]}


def report_held_out_scores(shared_directory: Path) -> None:
    """Score the default settings, with missing values filled, on valid.csv, which is not used for selection."""
    results = pd.DataFrame(
        {
            "table": name,
            "rate": rate,
            **evaluate_file(shared_directory / DATA_SUBDIRECTORY / name, name, rate),
        }
        for name in TARGETS
        for rate in ERROR_RATES
    )
    print(results.round(3).to_string(index=False))
    for name, group in results.groupby("table"):
        pooled_f1 = compute_f1(*group[["true positives", "flagged", "errors"]].sum())
        print(
            f"{name}: detection F1 {pooled_f1:.3f} over five files, minimum {group['F1'].min():.3f} (target 0.96); "
            f"maximum gap {group['gap % ReClean'].max():+.2f}% (target 1%)"
        )


def report_published_protocol(shared_directory: Path, error_rates: Sequence[int]) -> None:
    print(
        "Optimistically biased: the reward uses the scored rows. One run, against the published mean of ten."
    )
    published = pd.read_csv(shared_directory / DATA_SUBDIRECTORY / "published.csv")
    for row in published[published["rate"].isin(error_rates)].itertuples(index=False):
        name, rate, metric, single_tool_score, published_score, clean_score = row
        directory = shared_directory / DATA_SUBDIRECTORY / name
        X, y = split_target(read_as_text(directory / f"dirty_{rate}.csv"), name)
        validation = pd.read_csv(directory / "valid.csv")
        predictor = LogisticRegression() if name in CLASSIFICATION_TABLES else LinearRegression()
        cleaner = ReClean(predictor, selection="faithful", tools=SLIDE_TOOLS)
        repaired = cleaner.fit_transform(X, y, validation=split_target(validation, name))
        rows = ~cleaner.damaged_targets_
        score = score_model(name, repaired[rows], y[rows], validation, refit_scaler=True)
        print(
            f"{name} {rate} {metric}: Ballet {score:.4f}; published {published_score:.4f}, "
            f"published best single tool {single_tool_score:.4f}; clean table {clean_score:.4f}",
            flush=True,
        )
