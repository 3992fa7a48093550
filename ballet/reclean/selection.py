"""Select detectors and repair tools by the downstream model's loss on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ballet.reclean.detection import ErrorType, needs_imputation
from ballet.reclean.downstream import DownstreamModel, FeatureEncoder, Samples
from ballet.reclean.parsed_table import ParsedTable
from ballet.reclean.policy import Policy, StateEncoder
from ballet.reclean.tools import BEST, Repairer
lazy from ballet.reclean.reinforce import TRAINING_CONFIGS, Environment, train_policy

POLICY_METHODS = ("policy", "faithful")
# The detectors that can flag valid values, and so may be dropped.
OPTIONAL_DETECTORS = (
    ErrorType.OUTLIER,
    ErrorType.CONFLICT,
    ErrorType.MISTYPED,
    ErrorType.DEPENDENCY,
    ErrorType.SPELLING,
    ErrorType.ABSURD,
    ErrorType.RECORD,
)

# Conventions.
FOLD_COUNT = 3
TEST_FRACTION = 0.25
MIN_VALIDATION_SPLIT_ROWS = 30
# A candidate is the best of many, so the margin, in standard errors, exceeds that of a single comparison.
MIN_STANDARD_ERRORS = 2.5
MIN_RELATIVE_IMPROVEMENT = 0.002


@dataclass
class Selection:
    """The selected tools and detectors, and the scores on which the selection is based."""

    tools: list[str] = field(default_factory=lambda: [BEST])
    policy: tuple[StateEncoder, Policy] | None = None
    """Selects one of `tools` for each row. Without a policy, `tools` has one element."""
    policy_trained: bool = False
    dropped_detectors: list[ErrorType] = field(default_factory=list)
    validation_scores: dict[str, float] = field(default_factory=dict)
    held_out_scores: dict[str, float | int | str] | None = None
    notes: list[str] = field(default_factory=list)

    def assign_tools(self, table: ParsedTable, error_types: np.ndarray) -> np.ndarray:
        """Return the name of the tool for each row of `table`."""
        if self.policy is None:
            return np.full(len(table), self.tools[0], object)
        state_encoder, policy = self.policy
        states = state_encoder.transform(table, needs_imputation(error_types))
        return np.array(self.tools, object)[policy.select_actions(states)]


@dataclass(frozen=True)
class LabeledTable:
    table: ParsedTable
    error_types: np.ndarray
    target: np.ndarray

    def __len__(self) -> int:
        return len(self.target)

    def take_rows(self, rows: np.ndarray) -> LabeledTable:
        return LabeledTable(self.table.take_rows(rows), self.error_types[rows], self.target[rows])

    def clear_flags(self, cleared_types: list[ErrorType]) -> LabeledTable:
        is_cleared = np.isin(self.error_types, cleared_types)
        return replace(self, error_types=np.where(is_cleared, ErrorType.NONE, self.error_types))


def _is_significantly_lower(
    losses: np.ndarray, baseline_losses: np.ndarray, min_standard_errors: float = MIN_STANDARD_ERRORS
) -> bool:
    """Return whether the paired per-row `losses` are lower by a statistically and practically significant margin."""
    improvements = baseline_losses - losses
    standard_error = improvements.std() / np.sqrt(len(improvements))
    margin = max(min_standard_errors * standard_error, MIN_RELATIVE_IMPROVEMENT * baseline_losses.mean())
    return bool(improvements.mean() > margin)


class Selector:
    """Builds `selection` step by step. `validation` holds the user's trusted rows, if there are any."""

    def __init__(
        self,
        training: LabeledTable,
        validation: LabeledTable | None,
        repairer: Repairer,
        model: DownstreamModel,
        rng: np.random.Generator,
    ) -> None:
        self.repairer, self.model, self.rng = repairer, model, rng
        # The test rows are excluded from selection, so that the reported score has no selection bias.
        source = training if validation is None else validation
        order = rng.permutation(len(source))
        test_count = max(1, round(TEST_FRACTION * len(source)))
        self.test, remainder = source.take_rows(order[:test_count]), source.take_rows(order[test_count:])
        self.training = remainder if validation is None else training
        self.validation = None if validation is None else remainder
        self.values_by_tool = repairer.repair_with_each_tool(self.training.table, self.training.error_types)
        self.encoder = FeatureEncoder(self.training.table, self.values_by_tool[BEST])
        self.folds = rng.permutation(len(self.training)) % FOLD_COUNT
        self.selection = Selection()

    def select_detectors(self, candidate_types: Sequence[ErrorType], has_numeric_errors: bool) -> None:
        """Drop each of `candidate_types` whose repairs increase the cross-validated loss."""
        original_values = self.training.table.values
        for error_type in candidate_types:
            if not (is_flagged := self.training.error_types == error_type).any():
                continue
            repaired_values = self.values_by_tool[BEST]
            losses_with = self._cross_validate(repaired_values)
            losses_without = self._cross_validate(np.where(is_flagged, original_values, repaired_values))
            is_dropped = _is_significantly_lower(losses_without, losses_with)
            # In a table without other errors an unusual number is probably valid, so its repair must help.
            if error_type == ErrorType.OUTLIER and not has_numeric_errors:
                is_dropped |= bool(losses_with.mean() > losses_without.mean())
            if error_type == ErrorType.CONFLICT and not has_numeric_errors:
                is_dropped |= not _is_significantly_lower(losses_with, losses_without, min_standard_errors=1)
            if is_dropped:
                self.selection.dropped_detectors.append(error_type)
                for values in self.values_by_tool.values():
                    values[is_flagged] = original_values[is_flagged]
        self.training = self.training.clear_flags(self.selection.dropped_detectors)

    def select_tools(self, method: str) -> None:
        """Select one tool for all rows, or train a policy if `method` is in `POLICY_METHODS`."""
        if not needs_imputation(self.training.error_types).any():
            return
        training_rows, validation = self._split_validation()
        # Tools whose repairs equal those of an earlier tool are not refitted, and have no entry.
        losses: dict[str, np.ndarray] = {}
        for name, values in self.values_by_tool.items():
            equal_names = (
                other for other in losses if np.array_equal(self.values_by_tool[other], values, True)
            )
            if (scored_name := next(equal_names, name)) == name:
                losses[name] = self.model.compute_losses(
                    self._encode_training(values)[training_rows], validation
                )
            self.selection.validation_scores[name] = self.model.aggregate_losses(losses[scored_name])

        if method in POLICY_METHODS:
            tool_names = list(self.repairer.tool_names if method == "faithful" else losses)
            self._train_policy(method, tool_names, training_rows, validation)
            return
        candidate = min(losses, key=lambda name: losses[name].mean())
        if _is_significantly_lower(losses[candidate], losses[BEST]):
            candidate_losses = self._cross_validate(self.values_by_tool[candidate])
            if candidate_losses.mean() <= self._cross_validate(self.values_by_tool[BEST]).mean():
                self.selection.tools = [candidate]

    def score_test_rows(self) -> None:
        """Record the loss before and after repair. Before repair, unparseable cells are mean-imputed."""
        encoder = FeatureEncoder(self.training.table, self.training.table.values)
        splits = (self.training, self.test)
        losses_before = self.model.compute_losses(
            *(Samples(encoder.transform(split.table.values), split.target) for split in splits)
        )
        losses_after = losses_before
        if any(split.error_types.any() for split in splits):
            losses_after = self.model.compute_losses(*map(self._repair_and_encode, splits))
        self.selection.held_out_scores = {
            "metric": self.model.metric_name,
            "rows": len(self.test),
            "before": self.model.aggregate_losses(losses_before),
            "after": self.model.aggregate_losses(losses_after),
        }

    def drop_harmful_detectors(self) -> None:
        """Drop all optional detectors if the held-out loss is higher than before repair, and they are the cause."""
        selection, scores = self.selection, self.selection.held_out_scores
        assert scores is not None
        loss_before, loss_after = float(scores["before"]), float(scores["after"])
        active_types = [
            member for member in OPTIONAL_DETECTORS if (self.training.error_types == member).any()
        ]
        if not active_types or loss_after <= (1 + MIN_RELATIVE_IMPROVEMENT) * loss_before:
            return
        self.selection = replace(selection, dropped_detectors=selection.dropped_detectors + active_types)
        loss_without = self.model.aggregate_losses(
            self.model.compute_losses(*map(self._repair_and_encode, (self.training, self.test)))
        )
        if loss_after <= (1 + MIN_RELATIVE_IMPROVEMENT) * loss_without:
            self.selection = selection
        else:
            scores["after"] = loss_without

    def _encode_training(self, values: np.ndarray) -> Samples:
        return Samples(self.encoder.transform(values), self.training.target)

    def _cross_validate(self, values: np.ndarray) -> np.ndarray:
        """Return out-of-fold losses. The test folds include repaired rows, as the data in production will."""
        return self.model.compute_out_of_fold_losses(self._encode_training(values), self.folds)

    def _split_validation(self) -> tuple[np.ndarray, Samples]:
        """Return the training row indices and the validation samples: the user's, or the least flagged rows."""
        row_count = len(self.training)
        if self.validation is not None:
            return np.arange(row_count), self._repair_and_encode(self.validation)
        flag_counts = needs_imputation(self.training.error_types).sum(axis=1)
        min_count, max_count = min(MIN_VALIDATION_SPLIT_ROWS, row_count // 4), row_count // 3
        validation_count = int(np.clip((flag_counts == 0).sum() // 2, min_count, max_count))
        order = np.lexsort((self.rng.random(row_count), flag_counts))
        return order[validation_count:], self._encode_training(self.values_by_tool[BEST])[
            order[:validation_count]
        ]

    def _train_policy(
        self, method: str, tool_names: list[str], rows: np.ndarray, validation: Samples
    ) -> None:
        table, error_mask = self.training.table, needs_imputation(self.training.error_types)
        state_encoder = StateEncoder(table, error_mask)
        environment = Environment(
            states=state_encoder.transform(table, error_mask)[rows],
            has_errors=error_mask[rows].any(axis=1),
            repaired_features=np.array(
                [self.encoder.transform(self.values_by_tool[name][rows]) for name in tool_names]
            ),
            target=self.training.target[rows],
            validation=validation,
            model=self.model,
        )
        self.selection.tools, self.selection.policy_trained = tool_names, True
        self.selection.policy = state_encoder, train_policy(environment, TRAINING_CONFIGS[method], self.rng)

    def _repair_and_encode(self, labeled: LabeledTable) -> Samples:
        """Repair `labeled` with the current selection, and encode the result."""
        table, error_types = (
            labeled.table,
            labeled.clear_flags(self.selection.dropped_detectors).error_types,
        )
        repairs = self.repairer.repair_table(
            table, error_types, self.selection.assign_tools(table, error_types)
        )
        return Samples(self.encoder.transform(repairs.values), labeled.target)
