"""Repair tools that look up an existing value: a frequent spelling, a dependent value, or the cell's own."""

import numpy as np

from ballet.reclean.columns import ParseStatus, TextColumn
from ballet.reclean.detection import ErrorDetector
from ballet.reclean.detection.spelling import is_misspelling
from ballet.reclean.tools.base import RepairRequest


class SpellingLookup:
    """Proposes the frequent level that a cell misspells."""

    def __init__(self, detector: ErrorDetector) -> None:
        self.spelling_indexes = detector.inconsistency_detector.spelling_indexes

    def propose_values(self, request: RepairRequest) -> list[np.ndarray]:
        proposal, table = request.create_empty_proposal(), request.table
        for j, spelling_index in self.spelling_indexes.items():
            if len(rows := np.flatnonzero(request.mask[:, j] & (table.statuses[:, j] == ParseStatus.VALUE))):
                texts, codes = np.unique(np.array(table.get_texts(j, rows), object), return_inverse=True)
                proposal[rows, j] = spelling_index.find_corrections(texts.tolist(), high_sensitivity=True)[
                    codes
                ]
        return [proposal]


class DependencyLookup:
    """Proposes the value that functional dependencies predict.

    A dependency that is not strict is used only for a text cell that is missing or misspells the prediction.
    """

    def __init__(self, detector: ErrorDetector) -> None:
        self.dependency_model = detector.inconsistency_detector.dependency_model

    def propose_values(self, request: RepairRequest) -> list[np.ndarray]:
        proposal, table = request.create_empty_proposal(), request.table
        for j in np.flatnonzero(request.mask.any(axis=0)).tolist():
            prediction = self.dependency_model.predict_column(request.trusted_values, j)
            is_accepted = prediction.is_strict.copy()
            if isinstance(column := table.columns[j], TextColumn):
                rows = np.flatnonzero(request.mask[:, j] & ~is_accepted & ~np.isnan(prediction.values))
                for row, text in zip(rows, table.get_texts(j, rows), strict=True):
                    is_missing = table.statuses[row, j] != ParseStatus.VALUE
                    level = column.format_value(prediction.values[row])
                    is_accepted[row] = is_missing or is_misspelling(text, level, high_sensitivity=True)
            proposal[:, j] = np.where(is_accepted, prediction.values, np.nan)
        return [proposal]


class IdentityLookup:
    """Proposes the cell's own value, unless it is a sentinel or out of bounds. This is the tool `leave`."""

    def __init__(self, detector: ErrorDetector) -> None:
        self.valid_ranges = detector.valid_ranges

    def propose_values(self, request: RepairRequest) -> list[np.ndarray]:
        proposal = request.table.values.copy()
        for j, valid_range in self.valid_ranges.items():
            values = proposal[:, j]
            values[valid_range.is_out_of_bounds(values) | valid_range.is_sentinel(values)] = np.nan
        return [proposal]
