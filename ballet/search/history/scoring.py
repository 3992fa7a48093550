"""Ranks a step's output by how much of the current model's residuals it explains, and writes the step as code."""

from typing import Any

import numpy as np
import pandas as pd

from ballet.data.context import use_fit_context
from ballet.search.codegen import format_literal
from ballet.search.source import Candidate, SearchContext

type ScoredCandidate = tuple[float, Candidate]

HISTORY_IMPUTER = "ExtremeImputer()"
"""A key's first row has no history. With the median, it would be confused with the rows of a typical key."""

# Chosen by judgment: enough bins for a curve, with many rows in each.
BIN_COUNT = 8
MAX_SCORED_ROW_COUNT = 20_000


def compute_output(context: SearchContext, step: Any, inputs: list[str]) -> pd.DataFrame:
    """Fit `step` to the columns `inputs`, and return its output for the rows that `score_column` expects."""
    dataset = context.dataset
    with use_fit_context(dataset.context):
        step.fit(dataset.table[inputs], dataset.target)
        return pd.DataFrame(step.transform(dataset.table[inputs].iloc[_select_rows(context)]))


def score_column(context: SearchContext, column: pd.Series) -> float:
    """Return the fraction of the residuals' variance that the bins of `column` explain beyond chance."""
    residuals = context.residuals[_select_rows(context)]
    residuals = residuals - residuals.mean(axis=0)
    if column.dtype.kind in "biuf" and column.nunique() > BIN_COUNT:
        column = np.ceil(column.rank(pct=True) * BIN_COUNT)
    codes = pd.factorize(column, use_na_sentinel=False)[0]
    counts = np.bincount(codes)
    explained = sum((np.bincount(codes, values) ** 2 / counts).sum() for values in residuals.T)
    return float(explained / ((residuals**2).sum() or 1) - (len(counts) - 1) / len(codes))


def score_output(context: SearchContext, output: pd.DataFrame) -> float:
    """Return the score of the best column of `output`."""
    return max(score_column(context, column) for _, column in output.items())


def format_call(name: str, *arguments: Any, **options: Any) -> str:
    """Return the code that calls `name`, without the `options` that are None."""
    texts = [
        *map(format_literal, arguments),
        *(f"{key}={format_literal(value)}" for key, value in options.items() if value is not None),
    ]
    return f"{name}({', '.join(texts)})"


def _select_rows(context: SearchContext) -> np.ndarray:
    rows = np.flatnonzero(context.residuals.any(axis=1))
    return rows[:: 1 + len(rows) // MAX_SCORED_ROW_COUNT] if len(rows) else np.arange(1)
