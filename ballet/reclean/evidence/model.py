"""Divide the findings into errors, which are repaired, and suspects, which are only reported."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ballet.reclean.arrays import MIN_RECURRING_COUNT, sample_indices
from ballet.reclean.columns import ParseStatus
from ballet.reclean.detection import ErrorDetector, ErrorType, needs_imputation
from ballet.reclean.evidence.numbers import fit_number_evidence
from ballet.reclean.evidence.records import RecordModel
from ballet.reclean.evidence.relations import RelationModel
from ballet.reclean.evidence.text import TextEvidence
from ballet.reclean.parsed_table import ParsedTable

# This bounds the time to estimate the rates of errors.
MAX_TRAINING_ROWS = 50_000
# Conventions: the probability of the cell that breaks a relation, and of the value that wins a vote.
MIN_RELATION_PROBABILITY = 0.9
MIN_RECORD_PROBABILITY = 0.55
# With typos in this many columns, they are a property of the table. Chosen on the text benchmarks.
MIN_COLUMNS_WITH_TYPOS = 3


@dataclass(frozen=True)
class Findings:
    """The `ErrorType` of each cell. No cell has one in both arrays."""

    error_types: np.ndarray
    suspect_types: np.ndarray

    def demote_types(self, demoted_types: Collection[ErrorType]) -> Findings:
        """Return the findings with the errors of `demoted_types` as suspects. A missing value is not one."""
        is_demoted = np.isin(self.error_types, list(demoted_types))
        is_suspect = is_demoted & (self.error_types != ErrorType.MISSING)
        return Findings(
            self.error_types * ~is_demoted, np.where(is_suspect, self.error_types, self.suspect_types)
        )


class EvidenceModel:
    """Fitted on construction, to the `error_types` that `detector` found in `table`.

    `missing_strategy` is "keep" unless missing values are imputed. With `repairs_suspects`, every finding is an error.
    """

    def __init__(
        self,
        table: ParsedTable,
        error_types: np.ndarray,
        detector: ErrorDetector,
        rng: np.random.Generator,
        *,
        missing_strategy: str,
        enabled_types: Collection[ErrorType] = (),
        repairs_suspects: bool = False,
        entity_indices: Sequence[int] = (),
        source_index: int | None = None,
    ) -> None:
        self.detector, self.missing_strategy, self.repairs_suspects = (
            detector,
            missing_strategy,
            repairs_suspects,
        )
        rows = sample_indices(len(table), MAX_TRAINING_ROWS, rng)
        sample = table.take_rows(rows)
        self.relation_model, self.record_model = RelationModel([], {}), None
        if ErrorType.RELATION in enabled_types:
            self.relation_model = RelationModel.fit(sample, rng)
        if ErrorType.RECORD in enabled_types:
            values = table.mask_values(error_types == ErrorType.PLACEHOLDER)
            self.record_model = RecordModel.fit(table, values, entity_indices, source_index)
        error_types = error_types[rows]
        self.number_evidence = fit_number_evidence(sample, error_types, detector)
        self.text_evidence = {
            j: TextEvidence.fit(sample, j, error_types[:, j], detector)
            for j in range(len(table.columns))
            if j not in self.number_evidence
        }
        if sum(evidence.has_typos for evidence in self.text_evidence.values()) >= MIN_COLUMNS_WITH_TYPOS:
            self.text_evidence = {
                j: replace(value, has_typos=True) for j, value in self.text_evidence.items()
            }
        # In a column that has missing values, a placeholder is one more. In a complete column it is an error.
        is_missing = np.isin(sample.statuses, [ParseStatus.EMPTY, ParseStatus.PLACEHOLDER])
        missing_counts = (is_missing | (error_types == ErrorType.PLACEHOLDER)).sum(axis=0)
        self.nullable_indices = [
            j
            for j in self.number_evidence
            if missing_strategy == "keep" and missing_counts[j] >= MIN_RECURRING_COUNT
        ]

    @property
    def has_wrong_numbers(self) -> bool:
        """Whether the table has errors that parse as numbers."""
        return any(evidence.has_wrong_numbers for evidence in self.number_evidence.values())

    def review_findings(self, table: ParsedTable, error_types: np.ndarray) -> Findings:
        """Add the findings of the relations and the records to `error_types`, and test each finding."""
        error_types, is_confirmed = error_types.copy(), np.zeros(error_types.shape, bool)
        for j in np.flatnonzero(error_types.any(axis=0)).tolist():
            if j in self.number_evidence:
                is_confirmed[:, j] = self.number_evidence[j].confirm_findings(table, j, error_types[:, j])
            else:
                is_confirmed[:, j] = self.text_evidence[j].confirm_findings(
                    table, j, error_types[:, j], self.detector
                )
        is_missing = np.isnan(table.values) & (table.statuses != ParseStatus.UNPARSEABLE)
        has_value = table.statuses == ParseStatus.VALUE
        if self.relation_model.relations:
            check = self.relation_model.check_rows(table)
            is_cause = check.probabilities > 0
            is_certain = check.is_corrupted & (check.probabilities >= MIN_RELATION_PROBABILITY)
            # An uncertain cause clears nothing, and does not replace a finding that has evidence of its own.
            is_uncertain_row = (is_cause & ~is_certain).any(axis=1, keepdims=True)
            is_evident = is_confirmed & (error_types != ErrorType.NONE)
            error_types[check.is_cleared & has_value & ~(is_uncertain_row & is_evident)] = ErrorType.NONE
            is_replaced = (
                is_cause & has_value & ~(is_evident & (~is_certain | (error_types == ErrorType.PLACEHOLDER)))
            )
            error_types[is_replaced], is_confirmed[is_replaced] = ErrorType.RELATION, is_certain[is_replaced]
        if self.record_model:
            values, probabilities = self.record_model.look_up_rows(table)
            is_voted = ~np.isnan(values) & ~np.isnan(table.values) & (error_types != ErrorType.PLACEHOLDER)
            error_types[is_voted & has_value] = ErrorType.NONE
            is_outvoted = is_voted & (values != table.values)
            error_types[is_outvoted] = ErrorType.RECORD
            is_confirmed[is_outvoted] = probabilities[is_outvoted] >= MIN_RECORD_PROBABILITY

        if self.repairs_suspects:
            is_confirmed |= ~is_missing
        if self.missing_strategy == "fill":
            is_confirmed |= table.statuses == ParseStatus.UNPARSEABLE
        if self.missing_strategy == "keep":
            error_types[is_missing & ~is_confirmed] = ErrorType.NONE
        else:
            is_confirmed |= is_missing
        return Findings(error_types * is_confirmed, error_types * ~is_confirmed)

    def derive_values(self, table: ParsedTable, error_types: np.ndarray) -> dict[str, np.ndarray]:
        """Return, by tool name, the values that the records and the relations determine, with NaN elsewhere."""
        derived = {}
        if self.record_model:
            derived["record"] = self.record_model.look_up_rows(table)[0]
        if self.relation_model.relations:
            derived["relation"] = self.relation_model.derive_values(
                table.mask_values(needs_imputation(error_types))
            )
        return derived


def summarize_evidence(model: EvidenceModel | None, column_names: Sequence[str]) -> dict[str, Any]:
    """Return the columns of each relation, and the layout of the conflicting records, as JSON values."""
    relations, record_model = (model.relation_model.relations, model.record_model) if model else ([], None)
    records = record_model and {
        "entity": [column_names[j] for j in record_model.entity_indices],
        "source": None if record_model.source_index is None else column_names[record_model.source_index],
        "source_accuracies": record_model.source_accuracies,
    }
    relation_names = [[column_names[j] for j in relation.column_indices] for relation in relations]
    return {"relations": relation_names, "records": records}
