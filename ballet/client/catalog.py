"""Converts discovery results to the DataFrames that `b.discover` returns."""

from typing import Any

import numpy as np
import pandas as pd

from ballet.analysis.dictionary import ColumnProfile
from ballet.analysis.discovery import Discovery, FeatureListing, format_gain
from ballet.analysis.snapshot import ProjectSnapshot
from ballet.column_names import create_column_names
from ballet.contribution import get_module_name
from ballet.data.arrays import FeatureMatrix
from ballet.evidence import Gain
from ballet.reporting.notebook import FeatureTable
from ballet.steps.values import to_dense

_COLUMNS = [
    "name", "description", "author", "source", "input", "transformer", "primitives", "output", "width", "alone",
    "given_rest", "mutual_information", "conditional_mutual_information", "ninputs", "nvalues",
]  # fmt: skip
_UNUSED_KEYS = ["kind", "distinct", "missing", "is_identifier", "may_leak"]
_PER_COLUMN_STATISTICS = ["mean", "std", "variance", "min", "median", "max", "nunique"]
_STATISTICS = ["ncontinuous", "ndiscrete", *_PER_COLUMN_STATISTICS]
_MAX_DISCRETE_VALUES = 20  # Distinct values in a column that counts toward `ndiscrete` (docs/notebook.md).


def create_feature_table(
    snapshot: ProjectSnapshot, discovery: Discovery, include_statistics: bool
) -> FeatureTable:
    """Tabulate `discovery`, with summary statistics of each feature's values if `include_statistics`."""
    column_names = create_column_names(
        {name: result.report.columns for name, result in snapshot.extraction.items()},
        snapshot.extractor.project.read_reserved_names(snapshot.extraction),
    )
    rows = [
        _create_row(snapshot, listing, column_names[listing.name])
        | (_compute_statistics(snapshot.matrices[listing.name]) if include_statistics else {})
        for listing in discovery.features
    ]
    table = FeatureTable(rows, columns=_COLUMNS + _STATISTICS * include_statistics)
    table.unused = pd.DataFrame(
        [
            (
                column.name,
                column.gain.share,
                column.gain.nats,
                column.alone.share,
                *(getattr(column, key) for key in _UNUSED_KEYS),
            )
            for column in discovery.unused_columns
        ],
        columns=["column", "would_add", "nats", "share_alone", *_UNUSED_KEYS],
    )
    table.dictionary = pd.DataFrame(
        [
            profile.model_dump() | {"alone": profile.alone.share, "gain": profile.gain and profile.gain.share}
            for profile in discovery.dictionary
        ],
        columns=list(ColumnProfile.model_fields),
    ).set_index("name")
    gains_by_name: dict[str, list[Gain | None]] = {
        "alone": [listing.alone for listing in discovery.features],
        "given_rest": [listing.given_rest for listing in discovery.features],
        "would_add": [column.gain for column in discovery.unused_columns],
    }
    table.percentages = {
        name: pd.Series(map(format_gain, gains), dtype="str") for name, gains in gains_by_name.items()
    }
    return table


def _create_row(
    snapshot: ProjectSnapshot, listing: FeatureListing, column_names: list[str]
) -> dict[str, Any]:
    importance = snapshot.selector.compute_importance(listing.name)
    return {
        "name": listing.title,
        "description": listing.description,
        "author": listing.author,
        "source": get_module_name(snapshot.extractor.project.config.package, listing.name),
        "input": listing.inputs,
        "transformer": " → ".join(listing.steps),
        "primitives": listing.steps,
        "output": column_names,
        "width": listing.width,
        "alone": importance.alone.share,
        "given_rest": importance.given_rest.share,
        "mutual_information": importance.alone.nats,
        "conditional_mutual_information": importance.given_rest.nats,
        "ninputs": len(listing.inputs),
        "nvalues": listing.width,
    }


def _compute_statistics(feature: FeatureMatrix) -> dict[str, float]:
    """Return each statistic averaged over the columns of `feature`, except `min` and `max`, which are global."""
    matrix = feature.matrix if isinstance(feature.matrix, np.ndarray) else feature.matrix.tocsc()
    columns = (to_dense(matrix[:, [index]]) for index in range(feature.width))
    statistics = pd.DataFrame(
        [(x.mean(), x.std(), x.var(), x.min(), np.median(x), x.max(), len(np.unique(x))) for x in columns],
        columns=_PER_COLUMN_STATISTICS,
    )
    discrete_count = int((statistics["nunique"] <= _MAX_DISCRETE_VALUES).sum())
    extrema = {"min": statistics["min"].min(), "max": statistics["max"].max()}
    return {
        "ncontinuous": feature.width - discrete_count,
        "ndiscrete": discrete_count,
        **statistics.mean(),
        **extrema,
    }
