"""Disable each numeric detection and recovery rule in turn, on tables that were not used to design it.

The first `SELECTION_TABLE_COUNT` tables were used to decide which rules to keep, so only the others are reported.
"""

from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
import pandas as pd

from ballet.reclean.column_inference import infer_column
from ballet.reclean.detection import ErrorDetector, needs_imputation, outliers, ranges, typos
from ballet.reclean.parsed_table import ParsedTable
from ballet.reclean.tools import recovery
from ballet.reclean.tools.base import RepairRequest, TrainingData
from benchmarks.real_tables import EVALUATION_TABLES
from benchmarks.reclean.corruption import compute_f1
from benchmarks.reclean.published_errors import ERROR_PROFILES, corrupt_numeric_table
from benchmarks.reclean.real_tables import (
    CLEAN_TABLE_COUNT,
    list_evaluation_tables,
    load_table,
    sample_complete_tables,
)

SELECTION_TABLE_COUNT = 60
MAX_ROWS = 600
MAX_COLUMNS = 12
ERROR_RATE = 0.05

# The module attribute, and the value for it, that disables each rule.
DETECTION_ABLATIONS = {
    "format patterns": (typos, "FORMAT_PATTERNS", ()),
    "discrete domains": (typos, "MIN_MEDIAN_COUNT", np.inf),
    "consecutive-value exemption": (typos, "MAX_CONSECUTIVE_FRACTION", 1),
    "domain extrapolation": (typos, "EXTRAPOLATED_STEPS", 0),
    "sentinels": (ranges, "SENTINELS", np.empty(0)),
    "negative sentinels": (ranges, "_is_nonnegative_quantity", lambda *_: False),
    "sentinel neighbor check": (ranges, "SENTINEL_NEIGHBORHOOD", 0),
    "frequent-value bound": (ranges, "FREQUENT_VALUE_FRACTION", 1),
    "log transform": (outliers, "LOG_OFFSET_FACTORS", ()),
    "point masses": (outliers, "POINT_MASS_FRACTION", 1),
    "frequent-value exemption": (outliers, "FREQUENT_FRACTION_OF_ROWS", 1),
    "minimum scale ratio": (outliers, "MIN_SCALE_RATIO", 0),
    "robust refit": (outliers, "MAX_REFIT_RESIDUAL", np.inf),
    "continuous-tail threshold": (outliers, "TAIL_GAP_RATIO", 1),
    "threshold lowering": (outliers, "MAX_EXCEEDANCES_PER_ERROR", 0),
    "conflict-to-score ratio": (outliers, "CONFLICT_SCORE_FACTOR", 0),
    "explained-score exemption": (outliers, "MIN_UNEXPLAINED_FRACTION", 0),
}
RECOVERY_ABLATIONS = {
    "decimal shifts": (recovery, "DECIMAL_SHIFTS", ()),
    "repeated characters": (recovery, "_delete_repeated_characters", lambda _: []),
    "deletion cost": (recovery, "DELETION_COST", 0),
    "character substitution": (recovery, "NUMERIC_CHARACTERS", ""),
}


@dataclass(frozen=True)
class Case:
    table: ParsedTable
    true_values: np.ndarray
    is_error: np.ndarray

    def run_detector(self) -> tuple[ErrorDetector, np.ndarray]:
        detector = ErrorDetector(self.table, None, "fill", np.random.default_rng(0))
        return detector, detector.detect_errors(self.table)


def load_unseen_tables() -> list[pd.DataFrame]:
    """Return the complete numeric parts of the tables that neither development nor another benchmark used."""
    used_names = [
        *dict(sample_complete_tables(CLEAN_TABLE_COUNT)),
        *(spec.source for spec in EVALUATION_TABLES),
    ]
    index = list_evaluation_tables()
    # Several packages have copies of the same table, so items are excluded by name in any package.
    index = index[~index["Item"].str.lower().isin([name.partition("/")[2].lower() for name in used_names])]
    names = index.sample(frac=1, random_state=1).groupby("Package").head(8)["name"]
    tables = (
        load_table(name).select_dtypes("number").iloc[:, :MAX_COLUMNS].dropna().head(MAX_ROWS)
        for name in names
    )
    return [
        table
        for table in tables
        if table.shape[1] >= 3 and len(table) >= 100 and np.isfinite(table).all(axis=None)
    ]


def build_case(table: pd.DataFrame, profile: str, seed: int) -> Case:
    dirty, is_error = table, np.zeros(table.shape, bool)
    if profile != "clean":
        _, dirty, is_error = corrupt_numeric_table(table, profile, ERROR_RATE, np.random.default_rng(seed))
    parsed = ParsedTable.from_frame(dirty, [infer_column(series) for _, series in dirty.items()])
    return Case(parsed, table.to_numpy(float), is_error)


def score_detection(cases_by_profile: dict[str, list[Case]]) -> dict[str, float]:
    scores = {}
    for profile, cases in cases_by_profile.items():
        is_flagged = np.concatenate([case.run_detector()[1].ravel() > 0 for case in cases])
        is_error = np.concatenate([case.is_error.ravel() for case in cases])
        scores[f"{profile} false positives"] = (is_flagged & ~is_error).sum()
        if is_error.any():
            scores[f"{profile} F1"] = compute_f1(
                (is_flagged & is_error).sum(), is_flagged.sum(), is_error.sum()
            )
    return scores


def count_recovered_cells(case: Case, detector: ErrorDetector, error_types: np.ndarray) -> np.ndarray:
    """Return the counts of exactly recovered errors and of incorrect proposals."""
    mask, numeric_indices = needs_imputation(error_types), case.table.numeric_indices
    trusted_values = case.table.mask_values(mask)
    tool = recovery.NumberRecovery(
        TrainingData(trusted_values, numeric_indices, [], numeric_indices, 0), detector
    )
    (proposal,) = tool.propose_values(RepairRequest(case.table, trusted_values, mask))
    is_exact = np.isclose(proposal, case.true_values, rtol=1e-9, atol=0)
    return np.array([(is_exact & case.is_error).sum(), (~is_exact & ~np.isnan(proposal)).sum()])


def report_ablations() -> None:
    tables = load_unseen_tables()[SELECTION_TABLE_COUNT:]
    cases_by_profile = {
        profile: [build_case(table, profile, seed) for seed, table in enumerate(tables)]
        for profile in ("clean", *ERROR_PROFILES)
    }
    print(f"{len(tables)} test tables with {sum(table.size for table in tables):,} cells. Detection without:")
    detection_scores = {"nothing": score_detection(cases_by_profile)}
    for rule, replacement in DETECTION_ABLATIONS.items():
        with patch.object(*replacement):
            detection_scores[rule] = score_detection(cases_by_profile)
    print(pd.DataFrame.from_dict(detection_scores, orient="index").round(3).to_string(), flush=True)

    detections = [
        (case, *case.run_detector()) for profile in ERROR_PROFILES for case in cases_by_profile[profile]
    ]
    counts = {"nothing": sum(count_recovered_cells(*detection) for detection in detections)}
    for rule, replacement in RECOVERY_ABLATIONS.items():
        with patch.object(*replacement):
            counts[rule] = sum(count_recovered_cells(*detection) for detection in detections)
    print(f"Recovery of {sum(case.is_error.sum() for case, *_ in detections):,} errors without:")
    print(pd.DataFrame.from_dict(counts, orient="index", columns=["exact", "inexact"]).to_string())
