"""Repair a table file: compute the cell edits for its writer, and the report of the changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ballet.errors import BalletError, suggest_closest_match
from ballet.reclean.columns import EMPTY_TEXTS, ParseStatus
from ballet.reclean.estimator import ReClean
from ballet.reclean.outcome import Outcome
from ballet.reclean.units import parse_unit
from ballet.tables import OpenTable

REPORT_VERSION = 1

type CellEdits = dict[tuple[int, str], Any]
"""The new value, or None for an empty cell, by 0-based row index and column name."""


@dataclass(frozen=True)
class FileRepair:
    edits: CellEdits
    changes: pd.DataFrame
    """One row per error. `row` is 1-based and excludes the header."""
    suspects: pd.DataFrame
    """One row per suspect. Its `after` equals its `before`, and its `apply` is for the reviewer."""
    summary: dict[str, Any]

    @property
    def report(self) -> dict[str, Any]:
        return {
            **self.summary,
            "changes": self.changes.to_dict("records"),
            "suspects": self.suspects.to_dict("records"),
        }


def repair_file(
    source: OpenTable,
    cleaner: ReClean,
    target: str | None = None,
    validation_source: OpenTable | None = None,
    mask: pd.DataFrame | None = None,
    excluded_names: Sequence[str] = (),
) -> FileRepair:
    """Fit `cleaner` on `source`, and return the repairs of every column except `target` and `excluded_names`."""
    frame = source.values
    if target is not None:
        _require_columns(frame, [target], str(source.path))
    feature_names = [name for name in frame if name != target and name not in excluded_names]
    validation = None
    if validation_source is not None:
        validation_frame = validation_source.values
        required_names = [name for name in frame if name not in excluded_names]
        _require_columns(validation_frame, required_names, str(validation_source.path))
        validation = validation_frame[feature_names], validation_frame[target]
    if mask is not None:
        _require_columns(mask, feature_names, "The mask")
        mask = mask[feature_names].fillna(False)
    try:
        y = None if target is None else frame[target]
        cleaner.fit(frame[feature_names], y, mask=mask, validation=validation)
    except ValueError as error:
        raise BalletError(str(error)) from error
    outcome = cleaner.repair(frame[feature_names], mask=mask)

    if mask is None:
        _reject_units_row(outcome, source)

    changes = outcome.changes if mask is not None else _add_placeholder_changes(outcome, source)
    suspects = outcome.suspects
    if source.formula_cells:
        # A formula is never overwritten. One without a stored result is read as a missing value, but is none.
        locations = list(zip(changes["row"], changes["column"], strict=True))
        is_formula = np.array([location in source.formula_cells for location in locations], bool)
        has_result = np.array([source.formula_cells.get(location, False) for location in locations], bool)
        suspects = pd.concat(
            [suspects, changes[has_result].rename(columns={"after": "proposed"})], ignore_index=True
        )
        changes = changes[~is_formula]
    changes = _insert_source_text(changes, source, "after")
    suspects = _insert_source_text(suspects, source, "proposed").sort_values("row", kind="stable")
    suspects = suspects.assign(row=suspects["row"] + 1, after=suspects["before"], apply=None)
    suspects = suspects[["row", "column", "before", "after", "reason", "tool", "proposed", "apply"]]
    edits = _build_edits(changes, outcome.table, source) if len(changes) else {}
    summary = {
        "version": REPORT_VERSION,
        "rows": len(frame),
        "columns": frame.shape[1],
        "flagged": len(changes),
        "changed": len(edits),
        "reasons": {reason: int(count) for reason, count in changes["reason"].value_counts().items()},
        "damaged_targets": (np.flatnonzero(cleaner.damaged_targets_) + 1).tolist(),
        **cleaner.summary_,
    }
    return FileRepair(edits, changes.assign(row=changes["row"] + 1), suspects, summary)


def _require_columns(frame: pd.DataFrame, names: Sequence[str], description: str) -> None:
    for name in names:
        if name not in frame:
            raise BalletError(
                f"{description} has no column {name!r}.{suggest_closest_match(name, frame.columns)}"
            )


def _reject_units_row(outcome: Outcome, source: OpenTable) -> None:
    """Raise if the first row has units, and no number, in the numeric columns. A repair would invent a row."""
    table = outcome.parsed_table
    statuses = table.statuses[0, table.numeric_indices]
    if np.isin(statuses, [ParseStatus.VALUE, ParseStatus.HAS_UNIT]).any():
        return
    indices = np.array(table.numeric_indices, int)[statuses == ParseStatus.UNPARSEABLE]
    texts = [table.get_texts(j, np.array([0]))[0] for j in indices]
    if len(texts) > 1 or any(parse_unit(text.strip("([])")) or text.startswith(("(", "[")) for text in texts):
        raise BalletError(
            f"Cannot read {source.path}: the row under the header has words, such as {texts[0]!r}, where the "
            "others have numbers. If it gives units, delete it; otherwise enter one of its numbers."
        )


def _add_placeholder_changes(outcome: Outcome, source: OpenTable) -> pd.DataFrame:
    """Return the changes, with the reason `placeholder` for cells such as `N/A` that the reader parsed as null.

    In a numeric column, a placeholder that was not imputed because it is informative becomes an empty cell.
    """
    changes, frames = outcome.changes, []
    numeric_indices = outcome.parsed_table.numeric_indices
    for j, name in enumerate(outcome.source):
        is_placeholder = source.values[name].isna().to_numpy(copy=True)
        is_placeholder[is_placeholder] = ~source.cells[name][is_placeholder].str.strip().isin(EMPTY_TEXTS)
        column_changes = changes[changes["column"] == name]
        column_changes.loc[is_placeholder[column_changes["row"]], "reason"] = "placeholder"
        frames.append(column_changes)
        if j in numeric_indices and len(
            rows := np.flatnonzero(is_placeholder & (outcome.error_types[:, j] == 0))
        ):
            fields = {"column": name, "before": "", "after": "", "reason": "placeholder", "tool": "blank"}
            frames.append(pd.DataFrame({"row": rows, **fields}))
    return pd.concat(frames).sort_values("row", kind="stable", ignore_index=True)


def _insert_source_text(changes: pd.DataFrame, source: OpenTable, value_field: str) -> pd.DataFrame:
    """Return `changes` with the file's text in `before`, and also in `value_field` if no tool has a value."""
    before = np.empty(len(changes), object)
    for name, indices in changes.groupby("column").indices.items():
        before[indices] = source.cells[name].to_numpy(object)[changes["row"].iloc[indices]]
    return changes.assign(
        before=before, **{value_field: changes[value_field].where(changes["tool"] != "leave", before)}
    )


def _build_edits(changes: pd.DataFrame, repaired: pd.DataFrame, source: OpenTable) -> CellEdits:
    """Return text for the text columns, and typed values, which the writer formats, for the others."""
    edits: CellEdits = {}
    for name, column_changes in changes[changes["tool"] != "leave"].groupby("column"):
        rows, texts = column_changes["row"], column_changes["after"]
        values = texts if isinstance(source.table[name].dtype, pd.StringDtype) else repaired[name].iloc[rows]
        for row, text, value in zip(rows, texts, values, strict=True):
            edits[row, name] = None if text == "" else value
    return edits
