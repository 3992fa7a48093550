"""The data dictionary: a profile of each column that features may read."""

import numpy as np
import pandas as pd
from pydantic import BaseModel

from ballet.analysis.baseline import encode_baseline_column, get_column_kind
from ballet.analysis.distributions import TargetSeries, ValueBin, compute_distribution
from ballet.analysis.snapshot import ProjectSnapshot
from ballet.autoeda.report.codegen import quote_string
from ballet.data.arrays import FeatureMatrix
from ballet.evidence import Gain
from ballet.selection.leaks.strength import CLASSIFICATION_LEAK_FRACTION, REGRESSION_LEAK_FRACTION
from ballet.tables.identifiers import is_row_identifier

# Conventions for the starter feature and for text identifiers, not tuned.
_MAX_ONE_HOT_CATEGORY_COUNT = 20
_MIN_FREE_TEXT_SPACE_COUNT = 3
_TEXT_SAMPLE_SIZE = 1000


class ColumnProfile(BaseModel):
    """One entry of the data dictionary."""

    name: str
    description: str
    kind: str
    missing: float
    """The fraction of rows with a missing value."""
    distinct: int
    is_identifier: bool
    may_leak: bool
    """Whether it removes almost all of the held-out loss, or numbers rows sorted by the target."""
    features: list[str]
    """The features that read it, including those that fail."""
    alone: Gain
    """The gain of its baseline encoding without any feature."""
    gain: Gain | None
    """If no feature reads it, the gain of its baseline encoding given the features: 0 with `baseline: raw`."""
    is_histogram: bool
    bins: list[ValueBin]
    starter: str | None
    """The source of a feature that reads it, unless it is constant, is an identifier or may leak."""


class ColumnProfiler:
    """Profiles the columns of the table of `snapshot`."""

    def __init__(self, snapshot: ProjectSnapshot) -> None:
        self._snapshot = snapshot
        self._config = config = snapshot.extractor.project.config
        self._table = snapshot.extractor.dataset.table.rename(columns=str)
        self._empty_selector = snapshot.create_selector([])
        self.target_series = TargetSeries.from_dataset(snapshot.extractor.dataset, config)

    def create_profile(self, name: str) -> ColumnProfile:
        column, snapshot, config = self._table[name], self._snapshot, self._config
        kind = "duration" if column.dtype.kind == "m" else get_column_kind(column, config)
        encoded = FeatureMatrix(f"({name})", encode_baseline_column(column, config))
        features = snapshot.features_by_column.get(name, [])
        alone = self._empty_selector.compute_gain(encoded)
        gain = None
        if not features:  # With `baseline: raw`, the matrix already has this encoding.
            gain = Gain(nats=0) if snapshot.baseline else snapshot.selector.compute_gain(encoded)
        is_classification = config.problem == "classification"
        leak_fraction = CLASSIFICATION_LEAK_FRACTION if is_classification else REGRESSION_LEAK_FRACTION
        may_leak = max(alone.share, (gain or alone).share) >= leak_fraction
        may_leak = may_leak or snapshot.selector.is_row_number_column(column)
        if kind == "date":
            column = pd.to_datetime(column, format="ISO8601", errors="coerce", utc=True).dt.tz_localize(None)
        elif column.dtype == object:
            column = column.astype("str")  # Cells may be lists, which are unhashable.
        is_identifier = _is_identifier(column, kind)
        has_starter = not (is_identifier or may_leak) and column.nunique(dropna=False) > 1
        bins, is_histogram = compute_distribution(column, self.target_series)
        return ColumnProfile(
            name=name,
            description=config.columns.get(name, ""),
            kind=kind,
            missing=float(column.isna().mean()),
            distinct=column.nunique(),
            is_identifier=is_identifier,
            may_leak=may_leak,
            features=features,
            alone=alone,
            gain=gain,
            is_histogram=is_histogram,
            bins=bins,
            starter=generate_starter(column, kind) if has_starter else None,
        )


def generate_starter(column: pd.Series, kind: str) -> str:
    """Return the source of a feature file that encodes `column`, of type `kind`, as finite numbers."""
    imputer, imputer_import = (
        'SimpleImputer(strategy="median")',
        "from ballet.eng.external import SimpleImputer",
    )
    if kind == "date":
        steps, imports = f"[DaysSince(), {imputer}]", ["from ballet.eng import DaysSince", imputer_import]
    elif kind == "duration":
        steps, imports = f"[lambda values: values.dt.total_seconds(), {imputer}]", [imputer_import]
    elif kind == "number" and np.isinf(column).any():
        steps = f"[lambda values: values.mask(np.isinf(values)), {imputer}]"
        imports = ["import numpy as np", imputer_import]
    elif kind != "text":
        steps, imports = imputer, [imputer_import]
    elif _is_free_text(column):
        steps, imports = "TextVectors()", ["from ballet.eng import TextVectors"]
    else:
        encoder = "OneHotEncoder" if column.nunique() <= _MAX_ONE_HOT_CATEGORY_COUNT else "TargetEncoder"
        steps, imports = f"{encoder}()", [f"from ballet.eng.external import {encoder}"]
    name = quote_string(str(column.name))
    return "\n".join(["from ballet import Feature", *imports, "", f"feature = Feature({name}, {steps})", ""])


def _is_free_text(column: pd.Series) -> bool:
    sample = column.dropna().head(_TEXT_SAMPLE_SIZE).astype("str")
    has_sentences = sample.str.count(" ").mean() >= _MIN_FREE_TEXT_SPACE_COUNT
    return bool(has_sentences and sample.nunique() > max(len(sample) / 2, _MAX_ONE_HOT_CATEGORY_COUNT))


def _is_identifier(column: pd.Series, kind: str) -> bool:
    """Return whether `column` only labels rows: a key, or text other than sentences that never repeats."""
    if kind == "text":
        values = column.dropna()
        return len(values) > _MAX_ONE_HOT_CATEGORY_COUNT and values.is_unique and not _is_free_text(column)
    return kind == "number" and is_row_identifier(column.name, column)
