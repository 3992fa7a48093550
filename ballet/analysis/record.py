"""The schema of printed and stored metrics. Field names are stored keys. Does not import NumPy."""

import hashlib
import math
from typing import Annotated, Literal

from pydantic import BaseModel, Field, FiniteFloat, NonNegativeInt, computed_field

MAX_LABEL_LENGTH = 200  # Characters. A record can come from a job that ran contributed code.

Label = Annotated[str, Field(max_length=MAX_LABEL_LENGTH)]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]

_MAX_DECIMAL_COUNT = 6  # A smaller score is written with an exponent.
_SCORER_TITLES = {"r2": "R²", "roc_auc": "ROC AUC"}


class Estimate(BaseModel):
    """The mean of a score over cross-validation folds."""

    mean: FiniteFloat
    error: FiniteFloat | None = None
    """The standard error over the folds, or None for a single fold."""


class Score(BaseModel):
    """One model's held-out score. Higher is better."""

    model: Label
    features: Estimate
    baseline: Estimate
    """The score of the same model on the raw columns."""


class Compactness(BaseModel):
    """The size of the feature matrix, compared with the baseline."""

    features: NonNegativeInt
    """The feature count."""
    width: NonNegativeInt
    """The column count of the feature matrix."""
    baseline_width: NonNegativeInt
    """The column count of the baseline matrix."""
    inputs: NonNegativeInt
    """The count of table columns that features read."""
    columns: NonNegativeInt
    """The count of table columns that features may read."""


class ScoringConditions(BaseModel):
    """What a score depends on, besides the features. The digests are None in a record that predates them."""

    scorer: Label
    split: Label
    split_column: Label | None = None
    data_digest: Digest | None = None
    """The digest of the labeled rows, the target and the side tables."""
    split_digest: Digest | None = None
    """The digest of each row's fold, and of the sample of rows that is scored."""
    model_digest: Digest | None = None
    """The digest of the problem type, the estimator and its parameters."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def comparison_key(self) -> str | None:
        """A key that is equal for comparable scores, or None if the conditions are unknown."""
        parts = [self.data_digest, self.split_digest, self.model_digest, self.scorer]
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16] if all(parts) else None

    def is_comparable_to(self, other: ScoringConditions) -> bool:
        """Whether these conditions are known to equal those of `other`."""
        return self.comparison_key is not None and self.comparison_key == other.comparison_key


class Metrics(ScoringConditions):
    """The cross-validation results of one set of features."""

    version: Literal[1] = 1
    folds: NonNegativeInt
    rows: NonNegativeInt
    scores: list[Score] = Field(min_length=1, max_length=10)
    information: FiniteFloat
    """The mutual information between the features and the target, in nats."""
    compactness: Compactness

    @property
    def best_score(self) -> Score:
        """The score of the model with the highest mean on the features."""
        return max(self.scores, key=lambda score: score.features.mean)

    @property
    def scorer_title(self) -> str:
        return _SCORER_TITLES.get(self.scorer, self.scorer)


class Record(Metrics):
    """The metrics of one commit."""

    commit: str = Field(pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?$")


def format_score(score: float, digit_count: int = 3) -> str:
    """Format `score` with three decimals, or more to show `digit_count` significant digits. From 100, with none."""
    if abs(score) >= 100:
        return f"{score:,.0f}"
    decimal_count = max(3, digit_count - 1 - math.floor(math.log10(abs(score)))) if score else 3
    return (
        f"{score + 0.0:.{decimal_count}f}"
        if decimal_count <= _MAX_DECIMAL_COUNT
        else f"{score:.{digit_count - 1}e}"
    )


def format_error(error: float) -> str:
    """Format the standard error of a score."""
    return format_score(error, digit_count=1)
