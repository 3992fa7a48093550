"""Fit the repair tools, rank them by their error on masked cells, and apply the selected tool to each row."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ballet.reclean.arrays import drop_nan, sample_indices
from ballet.reclean.columns import NumberColumn, ParseStatus
from ballet.reclean.detection import ErrorDetector, ErrorType, needs_imputation
from ballet.reclean.evidence import EvidenceModel, Findings
from ballet.reclean.parsed_table import ParsedTable
from ballet.reclean.tools.base import EM_ITERATIONS, RepairRequest, ToolGroup, TrainingData
from ballet.reclean.tools.chained import MAX_CLASSES, TREE_COUNTS, ForestImputer, RidgeImputer
from ballet.reclean.tools.lookup import DependencyLookup, IdentityLookup, SpellingLookup
from ballet.reclean.tools.recovery import NumberRecovery
from ballet.reclean.tools.statistical import (
    NEIGHBOR_COUNTS,
    AverageImputer,
    GaussianImputer,
    GroupMeanImputer,
    ImputerAdapter,
    NeighbourImputer,
)

KNN_TOOLS = tuple(f"knn-{count}" for count in NEIGHBOR_COUNTS)
EM_TOOLS = tuple(f"em-{count}" for count in EM_ITERATIONS)
FOREST_TOOLS = tuple(f"forest-{count}" for count in TREE_COUNTS)
CORRECTION_TOOLS = ("dependency", "spelling", "number")
"""The tools that derive the exact value, as opposed to the imputers, which estimate it."""
SLIDE_TOOLS = ("mean", "median", *KNN_TOOLS, *EM_TOOLS, "bayesian-ridge", *FOREST_TOOLS)
"""The eleven imputers of the published method."""
TOOLS = (*SLIDE_TOOLS, "mode", "group-mean", *CORRECTION_TOOLS, "leave")
BEST = "best"
"""The default selection: the correction tools first, then the imputers in the order of the column's ranking."""

# These bound the time and memory of fitting, ranking and applying the tools.
MAX_TRAINING_ROWS = 5000
MAX_HOLDOUT_ROWS = 200
MAX_HOLDOUT_CELLS = 4000
BLOCK_ROWS = 20_000
# Imputed values have at most this many significant digits, so that rounding errors between batches vanish.
MAX_SIGNIFICANT_DIGITS = 9

# The thresholds below were chosen on the development tables (docs/figures.md).
# A column is modeled if its count of flagged cells exceeds this fraction of the largest count.
MIN_RELATIVE_FLAG_COUNT = 0.02
MIN_ROWS_FOR_RANKING = 50
MAX_HOLDOUT_FRACTION = 1 / 8
MIN_HOLDOUT_CELLS = 5
# An imputer is ranked only if it proposes a value for more than this fraction of the masked cells.
MIN_COVERAGE = 0.5
MIN_ROWS_FOR_EM = 20
# A column with more than `MAX_CLASSES` levels is imputed only by a tool with a lower error rate than this.
MAX_HIGH_CARDINALITY_ERROR_RATE = 0.3

type ProposalFunction = Callable[[str, np.ndarray], np.ndarray]
"""Takes a tool name and a cell mask, and returns the tool's proposals for those cells in row-major order."""


@dataclass(frozen=True)
class Repairs:
    values: np.ndarray
    """The values of the entire table after repair."""
    tool_indices: np.ndarray
    """The index in `Repairer.tool_labels` of the tool that repaired each cell, or -1."""


@dataclass(frozen=True)
class Quantiser:
    """Rounds imputed values to one column's precision, and clips them to its observed range."""

    minimum: float
    maximum: float
    decimals: int

    @classmethod
    def fit(cls, values: np.ndarray, decimals: int) -> Quantiser:
        if not len(values := drop_nan(values)):
            return cls(np.nan, np.nan, 0)
        max_decimals = MAX_SIGNIFICANT_DIGITS - int(np.ceil(np.log10(np.abs(values).max() or 1)))
        return cls(values.min(), values.max(), max(0, min(decimals, max_decimals)))

    def transform(self, values: np.ndarray) -> np.ndarray:
        # Adding 0.0 converts -0.0 to 0.0.
        return values.round(self.decimals).clip(self.minimum, self.maximum) + 0.0


class Repairer:
    """The built-in tools in `tool_names` and the imputers in `extra_tools`, fitted on construction."""

    def __init__(
        self,
        table: ParsedTable,
        findings: Findings,
        detector: ErrorDetector,
        evidence_model: EvidenceModel | None,
        tool_names: Sequence[str],
        extra_tools: Mapping[str, Any],
        rng: np.random.Generator,
    ) -> None:
        self.tool_names, self.detector = [*tool_names, *extra_tools], detector
        self.tool_labels = [*self.tool_names, "unit", "blank", "record", "relation"]
        self.evidence_model = evidence_model
        modeled_indices = table.numeric_indices + table.categorical_indices
        flag_counts = self._find_cells_to_repair(table, findings.error_types).sum(axis=0)
        flagged_indices = [
            j
            for j in sorted(modeled_indices, key=lambda j: -flag_counts[j])
            if flag_counts[j] > MIN_RELATIVE_FLAG_COUNT * flag_counts.max()
        ]
        rows = sample_indices(len(table), MAX_TRAINING_ROWS, rng)
        table = table.take_rows(rows)
        values = table.mask_values(
            needs_imputation(findings.error_types[rows] + findings.suspect_types[rows])
        )
        is_holdout = _sample_holdout_rows(len(table), len(flagged_indices), rng)
        seed = int(rng.integers(2**31))
        training_data = TrainingData(
            values[~is_holdout], table.numeric_indices, table.categorical_indices, flagged_indices, seed
        )
        self.tool_groups = self._fit_tools(training_data, table, extra_tools)
        self.quantisers = {
            j: Quantiser.fit(values[:, j], column.number_format.decimals)
            for j, column in enumerate(table.columns)
            if isinstance(column, NumberColumn)
        }
        no_texts = [None] * len(table.columns)
        holdout = ParsedTable(table.columns, values[is_holdout], table.statuses[is_holdout], no_texts)
        self.restoration_errors = {j: self._measure_restoration_errors(holdout, j) for j in flagged_indices}
        self.rankings = {j: self._rank_imputers(table, j) for j in modeled_indices}

    @property
    def imputer_names(self) -> list[str]:
        return [name for name in self.tool_names if name not in (*CORRECTION_TOOLS, "leave")]

    def repair_table(self, table: ParsedTable, error_types: np.ndarray, row_tools: np.ndarray) -> Repairs:
        """Repair each row with the tool that `row_tools` names. Each tool runs only on its own rows."""
        trusted_values = table.mask_values(needs_imputation(error_types))

        def run_tool(name: str, mask: np.ndarray) -> np.ndarray:
            rows = np.flatnonzero(mask.any(axis=1))
            blocks = np.array_split(rows, 1 + len(rows) // BLOCK_ROWS)
            requests = (RepairRequest(table.take_rows(i), trusted_values[i], mask[i]) for i in blocks)
            return np.concatenate([self._run_tools(request, [name])[name] for request in requests])

        return self._merge_proposals(table, error_types, row_tools, run_tool)

    def repair_with_each_tool(self, table: ParsedTable, error_types: np.ndarray) -> dict[str, np.ndarray]:
        """Return the repaired values for `BEST` and for each tool, running every tool only once."""
        is_requested = self._find_cells_to_repair(table, error_types)
        request = RepairRequest(table, table.mask_values(needs_imputation(error_types)), is_requested)
        proposals = self._run_tools(request, self.tool_names) if is_requested.any() else {}

        def get_proposals(name: str, mask: np.ndarray) -> np.ndarray:
            return proposals[name][mask[is_requested]]

        return {
            name: self._merge_proposals(
                table, error_types, np.full(len(table), name, object), get_proposals
            ).values
            for name in (BEST, *self.tool_names)
        }

    def discard_unused_tools(self, selected_tools: Collection[str]) -> None:
        """Delete the fitted tools that neither `selected_tools` nor `BEST` can call."""
        used_names = {*selected_tools, *CORRECTION_TOOLS}.union(*self.rankings.values())
        self.tool_groups = {
            names: group for names, group in self.tool_groups.items() if used_names & set(names)
        }
        forests, forest_names = self.tool_groups.get(FOREST_TOOLS), set(FOREST_TOOLS)
        if isinstance(forests, ForestImputer) and forest_names.isdisjoint(selected_tools):
            forests.retain_columns([j for j, ranking in self.rankings.items() if forest_names & set(ranking)])

    def _fit_tools(
        self, training_data: TrainingData, table: ParsedTable, extra_tools: Mapping[str, Any]
    ) -> dict[tuple[str, ...], ToolGroup]:
        factories: dict[tuple[str, ...], Callable[[], ToolGroup]] = {
            ("mean", "median", "mode"): lambda: AverageImputer(training_data),
            KNN_TOOLS: lambda: NeighbourImputer(training_data),
            EM_TOOLS: lambda: GaussianImputer(training_data),
            FOREST_TOOLS: lambda: ForestImputer(training_data),
            ("bayesian-ridge",): lambda: RidgeImputer(training_data),
            ("group-mean",): lambda: GroupMeanImputer(training_data),
            ("number",): lambda: NumberRecovery(training_data, self.detector),
            ("spelling",): lambda: SpellingLookup(self.detector),
            ("dependency",): lambda: DependencyLookup(self.detector),
            ("leave",): lambda: IdentityLookup(self.detector),
        }
        groups = {
            names: factory() for names, factory in factories.items() if set(names) & set(self.tool_names)
        }
        column_names = [str(column.name) for column in table.columns]
        for name, imputer in extra_tools.items():
            groups[(name,)] = ImputerAdapter(training_data, name, imputer, column_names)
        return groups

    def _measure_restoration_errors(self, holdout: ParsedTable, column_index: int) -> dict[str, float]:
        """Return each imputer's RMSE, or error rate for a categorical column, with the column masked."""
        holdout = holdout.take_rows(np.flatnonzero(~np.isnan(holdout.values[:, column_index])))
        if len(holdout) < MIN_HOLDOUT_CELLS:
            return {}
        mask = np.zeros(holdout.values.shape, bool)
        mask[:, column_index] = True
        request, errors = RepairRequest(holdout, holdout.mask_values(mask), mask), {}
        for name, proposed in self._run_tools(request, self.imputer_names).items():
            differences = drop_nan(proposed - holdout.values[:, column_index])
            if len(differences) > MIN_COVERAGE * len(holdout):
                is_numeric = column_index in self.quantisers
                errors[name] = float(
                    np.sqrt(np.mean(differences**2)) if is_numeric else np.mean(differences != 0)
                )
        return errors

    def _rank_imputers(self, table: ParsedTable, column_index: int) -> list[str]:
        """Return the imputer with the lowest restoration error, then fallbacks that always propose a value."""
        errors, column = self.restoration_errors.get(column_index, {}), table.columns[column_index]
        ranking = sorted(errors, key=errors.__getitem__)[:1]
        if isinstance(column, NumberColumn):
            ranking += [EM_TOOLS[-1]] if len(table) >= MIN_ROWS_FOR_EM else []
            ranking += ["median", "mean", *self.imputer_names[:1]]
        elif len(column.levels) <= MAX_CLASSES:
            ranking += ["group-mean", "mode"]
        else:
            ranking = [name for name in ranking if errors[name] < MAX_HIGH_CARDINALITY_ERROR_RATE]
        return [name for name in dict.fromkeys(ranking) if name in self.tool_names]

    def _merge_proposals(
        self, table: ParsedTable, error_types: np.ndarray, row_tools: np.ndarray, propose: ProposalFunction
    ) -> Repairs:
        """Apply each row's tool, and fall back to `BEST` for the cells for which it proposes no value."""
        values, tool_indices = table.values.copy(), np.full(error_types.shape, -1, np.int16)
        is_pending = self._find_cells_to_repair(table, error_types)
        is_emptied = needs_imputation(error_types) & ~is_pending
        values[is_emptied], tool_indices[is_emptied] = np.nan, self.tool_labels.index("blank")
        tool_indices[error_types == ErrorType.UNIT] = self.tool_labels.index("unit")
        if self.evidence_model and is_pending.any():
            # A derived value is exact, so it precedes every selected tool.
            for name, derived in self.evidence_model.derive_values(table, error_types).items():
                is_derived = is_pending & ~np.isnan(derived)
                values[is_derived], tool_indices[is_derived] = (
                    derived[is_derived],
                    self.tool_labels.index(name),
                )
                is_pending &= ~is_derived

        def apply_tool(name: str, mask: np.ndarray) -> None:
            if (is_requested := is_pending & mask).any():
                proposed = propose(name, is_requested)
                cells = tuple(indices[~np.isnan(proposed)] for indices in np.nonzero(is_requested))
                values[cells], is_pending[cells] = drop_nan(proposed), False
                tool_indices[cells] = -1 if name == "leave" else self.tool_labels.index(name)

        for name in sorted(set(row_tools) - {BEST}):
            apply_tool(name, (row_tools == name)[:, None])
        for name in CORRECTION_TOOLS:
            if name in self.tool_names:
                apply_tool(name, is_pending)
        for rank in range(max(map(len, self.rankings.values()), default=0)):
            column_tools = {j: ranking[rank] for j, ranking in self.rankings.items() if rank < len(ranking)}
            for name in sorted(set(column_tools.values())):
                apply_tool(name, np.array([column_tools.get(j) == name for j in range(len(table.columns))]))
        return Repairs(values, tool_indices)

    def _run_tools(self, request: RepairRequest, tool_names: Collection[str]) -> dict[str, np.ndarray]:
        """Return each tool's proposals for the requested cells, in row-major order."""
        proposals = {}
        for group_names, group in self.tool_groups.items():
            if set(group_names).isdisjoint(tool_names):
                continue
            for name, proposal in zip(group_names, group.propose_values(request), strict=True):
                if name not in tool_names:
                    continue
                if name in self.imputer_names:
                    proposal = proposal.copy()
                    for j, quantizer in self.quantisers.items():
                        if request.mask[:, j].any():
                            proposal[:, j] = quantizer.transform(proposal[:, j])
                proposals[name] = proposal[request.mask]
        return proposals

    def _find_cells_to_repair(self, table: ParsedTable, error_types: np.ndarray) -> np.ndarray:
        """Return a mask of the flagged cells, without converted units and the placeholders that become empty."""
        is_emptied = (table.statuses == ParseStatus.PLACEHOLDER) & self.detector.find_informative_missing(
            table
        )
        if self.evidence_model:
            is_emptied[:, self.evidence_model.nullable_indices] = True
        return needs_imputation(error_types) & ~(is_emptied & (error_types == ErrorType.PLACEHOLDER))


def _sample_holdout_rows(row_count: int, column_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return a mask of the rows on which the imputers of `column_count` columns are ranked."""
    is_holdout = np.zeros(row_count, bool)
    if column_count and row_count >= MIN_ROWS_FOR_RANKING:
        holdout_count = np.clip(MAX_HOLDOUT_CELLS // column_count, MIN_ROWS_FOR_RANKING, MAX_HOLDOUT_ROWS)
        holdout_count = min(holdout_count, int(MAX_HOLDOUT_FRACTION * row_count))
        is_holdout[sample_indices(row_count, holdout_count, rng)] = True
    return is_holdout
