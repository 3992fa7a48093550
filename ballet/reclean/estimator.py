"""The `ReClean` scikit-learn transformer."""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ballet.reclean.arrays import sample_indices
from ballet.reclean.column_inference import infer_column
from ballet.reclean.detection import ErrorDetector, ErrorType
from ballet.reclean.downstream import DownstreamModel, TargetEncoder
from ballet.reclean.evidence import EvidenceModel, Findings, summarize_evidence
from ballet.reclean.outcome import Outcome
from ballet.reclean.parsed_table import ParsedTable
from ballet.reclean.selection import OPTIONAL_DETECTORS, POLICY_METHODS, LabeledTable, Selection, Selector
from ballet.reclean.tools import TOOLS, Repairer, Repairs
from ballet.reclean.validation import (
    check_choices,
    check_extra_tools,
    convert_features,
    convert_mask,
    convert_target,
)
from ballet.runtime.extras import require_extra
from ballet.runtime.threads import limit_to_one_thread

DETECTORS = tuple(
    member.name.lower() for member in ErrorType if member not in (ErrorType.NONE, ErrorType.MASK)
)
SELECTION_METHODS = ("auto", "restoration", *POLICY_METHODS)
MISSING_STRATEGIES = ("auto", "fill", "infer", "keep")
SUSPECT_STRATEGIES = ("report", "repair")
# These bound the time of `fit`.
MAX_SELECTION_ROWS = 5000
MAX_COLUMNS = 1000
# Conventions: the fewest rows with a valid target on which losses are compared.
MIN_SELECTION_ROWS = 40
MIN_VALIDATION_ROWS = 8


class ReClean(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Detect erroneous cells without labels, and repair them with the tools that minimize a model's loss.

    A cell is overwritten only on positive evidence of an error. Other findings are suspects, which `repair`
    reports. The output has the rows and columns of the input. The target is used only in `fit`.

    Parameters
    ----------
    predictor : scikit-learn regressor or classifier, optional
        The downstream model for which repairs are selected. The default is ridge or logistic regression.
    selection : {"auto", "restoration", "policy", "faithful"}, default="auto"
        "restoration" uses each column's most accurate imputer on masked cells, as `fit` does without a target.
        "auto" replaces those with one tool for all rows if that lowers the validation loss significantly.
        "policy" trains a network that selects a tool for each row. "faithful" trains it with plain
        REINFORCE and repairs every finding, as published. These last two need torch, from the `learn` extra.
    detectors : sequence of str, optional
        The names from `DETECTORS` to use. The default is all, except those that increase the predictor's loss.
    tools : sequence of str, optional
        The names from `TOOLS` to select from. The default is all.
    extra_tools : mapping of str to imputer, optional
        Additional tools by name. Each has `fit` and `transform`, and receives the numeric columns.
    blanks : {"auto", "fill", "infer", "keep"}, default="auto"
        "fill" imputes all missing values, "infer" those that are not informative, and "keep" none.
        "auto" is "infer" with a target, unless that increases the loss, and "keep" without one.
    suspects : {"report", "repair"}, default="report"
        "repair" also overwrites the findings that lack positive evidence.
    entity : sequence of column names, default=()
        The columns that identify the entity that several rows describe. By default they are inferred.
    source : column name, optional
        The column that names the source of each of those rows. By default it is inferred.
    numeric : sequence of column names, default=()
        The columns to parse as numbers, whatever their inferred type.
    random_state : int or None, default=0
        The seed for row sampling, the forests and policy training.

    Attributes
    ----------
    damaged_targets_ : numpy.ndarray of bool
        True for each training row whose target is missing or flagged as an error.
    summary_ : dict
        The selected tool and detectors, with their scores.

    Examples
    --------
    >>> table = pd.DataFrame({"weight": ["61.5", "70.0 kg", "N/A", "64.0", "66.5"]})
    >>> ReClean().fit_transform(table)["weight"].tolist()
    [61.5, 70.0, 65.2, 64.0, 66.5]
    """

    def __init__(
        self,
        predictor: Any = None,
        *,
        selection: str = "auto",
        detectors: Sequence[str] | None = None,
        tools: Sequence[str] | None = None,
        extra_tools: Mapping[str, Any] | None = None,
        blanks: str = "auto",
        suspects: str = "report",
        entity: Sequence[Hashable] = (),
        source: Hashable | None = None,
        numeric: Sequence[Hashable] = (),
        random_state: int | None = 0,
    ) -> None:
        self.predictor = predictor
        self.selection = selection
        self.detectors = detectors
        self.tools = tools
        self.extra_tools = extra_tools
        self.blanks = blanks
        self.suspects = suspects
        self.entity = entity
        self.source = source
        self.numeric = numeric
        self.random_state = random_state

    @limit_to_one_thread
    def fit(
        self, X: Any, y: Any = None, *, mask: Any = None, validation: tuple[Any, Any] | None = None
    ) -> Self:
        """Fit the detectors and the repair tools, and select among them.

        Parameters
        ----------
        X : DataFrame, Series or array-like
            The training table, which may contain errors.
        y : array-like of shape (n_rows,), optional
            The target of the downstream model. It is never modified.
        mask : array-like of bool with the shape of `X`, optional
            The erroneous cells. If it is given, detection is skipped.
        validation : tuple of (X, y), optional
            Trusted rows on which the repairs are scored. It requires `y`.

        Returns
        -------
        ReClean
            The fitted transformer.

        Examples
        --------
        >>> table = pd.DataFrame({"size": np.arange(60.0)})
        >>> cleaner = ReClean().fit(table, [np.nan, *range(1, 60)])
        >>> np.flatnonzero(cleaner.damaged_targets_).tolist()
        [0]
        """
        frame = self._validate_features(X, reset=True)
        self._check_parameters(frame, has_target=y is not None, has_validation=validation is not None)
        rng = np.random.default_rng(self.random_state)
        self.columns_ = [infer_column(series, numeric=name in self.numeric) for name, series in frame.items()]
        table = ParsedTable.from_frame(frame, self.columns_)
        y = None if y is None else convert_target(y, len(frame))
        target_encoder = None if y is None else TargetEncoder(y, self.predictor, rng)
        target = None if target_encoder is None else target_encoder.transform(y)
        detector_strategy = "auto" if self.blanks == "infer" else self.blanks
        self.detector_, self.selection_ = ErrorDetector(table, target, detector_strategy, rng), Selection()
        self.evidence_model_: EvidenceModel | None = None
        findings = self._find_errors(frame, table, mask)
        if self.selection != "faithful" and mask is None:
            self.evidence_model_ = self._fit_evidence_model(
                frame, table, findings, rng, has_target=y is not None
            )
            findings = self.evidence_model_.review_findings(table, findings.error_types)
        tool_names, extra_tools = TOOLS if self.tools is None else self.tools, self.extra_tools or {}
        self.repairer_ = Repairer(
            table, findings, self.detector_, self.evidence_model_, tool_names, extra_tools, rng
        )
        self.damaged_targets_ = np.zeros(len(frame), bool)
        if target_encoder is not None:
            model, feature_error_types = self.evidence_model_, findings.error_types + findings.suspect_types
            is_dirty = model is None or model.has_wrong_numbers or model.repairs_suspects
            target = target_encoder.transform(y, feature_error_types, masks_suspects=is_dirty)
            self.damaged_targets_ = np.isnan(target)
            training = LabeledTable(table, findings.error_types, target)
            self._run_selection(training, target_encoder, validation, rng, has_mask=mask is not None)
        self.repairer_.discard_unused_tools(self.selection_.tools)
        return self

    def fit_transform(self, X: Any, y: Any = None, *, mask: Any = None, validation: Any = None) -> Any:
        """Fit to `X`, and return `X` repaired.

        Parameters
        ----------
        X : DataFrame, Series or array-like
            The training table, which may contain errors.
        y : array-like of shape (n_rows,), optional
            The target of the downstream model.
        mask : array-like of bool with the shape of `X`, optional
            The erroneous cells, for both fitting and repair. If it is given, detection is skipped.
        validation : tuple of (X, y), optional
            Trusted rows on which the repairs are scored. It requires `y`.

        Returns
        -------
        DataFrame or numpy.ndarray
            The result of `transform`.

        Examples
        --------
        >>> ReClean().fit_transform([[1.0], [50.0], [3.0]], mask=[[False], [True], [False]]).tolist()
        [[1.0], [2.0], [3.0]]
        """
        return self.fit(X, y, mask=mask, validation=validation).transform(X, mask=mask)

    def transform(self, X: Any, *, mask: Any = None) -> Any:
        """Return `X` repaired, with numeric columns as numbers. A row's result does not depend on other rows.

        Parameters
        ----------
        X : DataFrame, Series or array-like
            A table with the columns of the training table.
        mask : array-like of bool with the shape of `X`, optional
            The erroneous cells. If it is given, detection is skipped.

        Returns
        -------
        DataFrame or numpy.ndarray
            A DataFrame if `X` is a DataFrame or a Series.

        Examples
        --------
        >>> cleaner = ReClean().fit(pd.DataFrame({"balance": [-15, 0, 20]}))
        >>> cleaner.transform(pd.DataFrame({"balance": ["(12)", "N/A"]}))["balance"].tolist()
        [-12.0, 0.0]
        """
        repaired = self.repair(X, mask=mask).table
        return repaired if isinstance(X, pd.DataFrame | pd.Series) else repaired.to_numpy()

    def repair(self, X: Any, *, mask: Any = None) -> Outcome:
        """Repair `X` as `transform` does, and return the result with a record of every change.

        Parameters
        ----------
        X : DataFrame, Series or array-like
            A table with the columns of the training table.
        mask : array-like of bool with the shape of `X`, optional
            The erroneous cells. If it is given, detection is skipped.

        Returns
        -------
        Outcome
            The repaired `table`, its `text`, the `changes` and the `suspects`.

        Examples
        --------
        >>> table = pd.DataFrame({"weight": ["61.5", "70.0 kg", "N/A", "64.0"]})
        >>> ReClean().fit(table).repair(table).changes["reason"].tolist()
        ['unit', 'placeholder']
        """
        frame, table = self._parse_features(X)
        findings = self._find_errors(frame, table, mask)
        repair_cells = partial(self._repair_cells, table)
        return Outcome(frame, table, findings, repair_cells, self.repairer_.tool_labels)

    def detect(self, X: Any) -> pd.DataFrame:
        """Return the mask of the cells that the detectors flag, as errors or as suspects.

        Parameters
        ----------
        X : DataFrame, Series or array-like
            A table with the columns of the training table.

        Returns
        -------
        DataFrame of bool
            It has the index and the columns of `X`.

        Examples
        --------
        >>> table = pd.DataFrame({"weight": ["61.5", "-999", "64.0", "66.5"]})
        >>> ReClean().fit(table).detect(table)["weight"].tolist()
        [False, True, False, False]
        """
        frame, table = self._parse_features(X)
        findings = self._find_errors(frame, table, None)
        is_flagged = findings.error_types + findings.suspect_types != ErrorType.NONE
        return pd.DataFrame(is_flagged, index=frame.index, columns=frame.columns)

    @property
    def summary_(self) -> dict[str, Any]:
        """The tool and the detectors that `fit` selected, with their scores, as JSON-serializable values.

        Examples
        --------
        >>> summary = ReClean().fit(pd.DataFrame({"pool": ["good", None, None]})).summary_
        >>> summary["selected"], summary["meaningful_blanks"]
        ('best', ['pool'])
        """
        check_is_fitted(self)
        selection, missingness = self.selection_, self.detector_.missingness_model
        names = [str(column.name) for column in self.columns_]
        informative_indices = sorted({*missingness.informative_columns, *missingness.conditions})
        restoration_errors = self.repairer_.restoration_errors
        return {
            "selected": "policy" if selection.policy else selection.tools[0],
            "policy_trained": selection.policy_trained,
            "dropped_detectors": [error_type.name.lower() for error_type in selection.dropped_detectors],
            "meaningful_blanks": [names[j] for j in informative_indices],
            "restoration_errors": {names[j]: errors for j, errors in restoration_errors.items() if errors},
            "validation_scores": selection.validation_scores,
            "held_out": selection.held_out_scores,
            "notes": selection.notes,
            **summarize_evidence(self.evidence_model_, names),
        }

    def _fit_evidence_model(
        self,
        frame: pd.DataFrame,
        table: ParsedTable,
        findings: Findings,
        rng: np.random.Generator,
        *,
        has_target: bool,
    ) -> EvidenceModel:
        default_strategy = "infer" if has_target else "keep"
        return EvidenceModel(
            table,
            findings.error_types,
            self.detector_,
            rng,
            missing_strategy=default_strategy if self.blanks == "auto" else self.blanks,
            enabled_types=self._list_enabled_types(),
            repairs_suspects=self.suspects == "repair",
            entity_indices=[frame.columns.get_loc(name) for name in self.entity],
            source_index=None if self.source is None else frame.columns.get_loc(self.source),
        )

    def _repair_cells(self, table: ParsedTable, rows: np.ndarray | None, error_types: np.ndarray) -> Repairs:
        """Repair the cells of `error_types`, which has one entry for each of `rows`, by default all rows."""
        table = table if rows is None else table.take_rows(rows)
        return self.repairer_.repair_table(
            table, error_types, self.selection_.assign_tools(table, error_types)
        )

    def _run_selection(
        self,
        training: LabeledTable,
        target_encoder: TargetEncoder,
        validation: tuple[Any, Any] | None,
        rng: np.random.Generator,
        *,
        has_mask: bool,
    ) -> None:
        training = _sample_labeled_rows(training, rng)
        if reason := _explain_unusable_training_rows(training):
            if self.selection in POLICY_METHODS:
                raise ValueError(f"selection={self.selection!r} cannot train a policy: {reason}.")
            self.selection_.notes.append(f"The target was not used: {reason}.")
            return
        validation_rows = (
            None if validation is None else self._parse_validation(*validation, target_encoder, rng)
        )
        class_count = None if target_encoder.classes is None else len(target_encoder.classes)
        model = DownstreamModel(self.predictor, class_count, int(rng.integers(2**31)))
        selector = Selector(training, validation_rows, self.repairer_, model, rng)
        selects_detectors = self.detectors is None and not has_mask
        if selects_detectors:
            missing_types = [ErrorType.MISSING] if self.blanks == "auto" and self.evidence_model_ else []
            selector.select_detectors(
                [*OPTIONAL_DETECTORS, *missing_types], self.detector_.has_numeric_errors
            )
        if self.selection != "restoration":
            selector.select_tools(self.selection)
        selector.score_test_rows()
        if selects_detectors and self.evidence_model_:
            selector.drop_harmful_detectors()
        self.selection_ = selector.selection

    def _parse_validation(
        self, X: Any, y: Any, target_encoder: TargetEncoder, rng: np.random.Generator
    ) -> LabeledTable:
        frame, table = self._parse_features(X)
        target = target_encoder.transform(convert_target(y, len(frame)))
        error_types = self._find_errors(frame, table, None).error_types
        rows = _sample_labeled_rows(LabeledTable(table, error_types, target), rng)
        if len(rows) < MIN_VALIDATION_ROWS:
            raise ValueError(
                f"validation has {len(rows)} rows with a valid target; expected at least {MIN_VALIDATION_ROWS}."
            )
        return rows

    def _find_errors(self, frame: pd.DataFrame, table: ParsedTable, mask: Any) -> Findings:
        """Return the errors in `mask` if it is given, and otherwise the findings of the detectors."""
        no_findings = np.zeros(frame.shape, np.int8)
        if mask is not None:
            return Findings(np.where(convert_mask(mask, frame), ErrorType.MASK, no_findings), no_findings)
        error_types, dropped_types = self.detector_.detect_errors(table), self.selection_.dropped_detectors
        error_types *= np.isin(error_types, self._list_enabled_types())
        if self.evidence_model_ is None:
            return Findings(error_types * ~np.isin(error_types, dropped_types), no_findings)
        return self.evidence_model_.review_findings(table, error_types).demote_types(dropped_types)

    def _list_enabled_types(self) -> list[ErrorType]:
        return [ErrorType[name.upper()] for name in (DETECTORS if self.detectors is None else self.detectors)]

    def _parse_features(self, X: Any) -> tuple[pd.DataFrame, ParsedTable]:
        check_is_fitted(self)
        frame = self._validate_features(X, reset=False)
        return frame, ParsedTable.from_frame(frame, self.columns_)

    def _validate_features(self, X: Any, *, reset: bool) -> pd.DataFrame:
        frame = convert_features(X, allow_no_rows=not reset)
        validate_data(self, frame, reset=reset, skip_check_array=True)
        return frame

    def _check_parameters(self, frame: pd.DataFrame, *, has_target: bool, has_validation: bool) -> None:
        if frame.shape[1] > MAX_COLUMNS:
            raise ValueError(f"X has {frame.shape[1]} columns; expected at most {MAX_COLUMNS}.")
        check_choices("selection", [self.selection], SELECTION_METHODS)
        check_choices("blanks", [self.blanks], MISSING_STRATEGIES)
        check_choices("suspects", [self.suspects], SUSPECT_STRATEGIES)
        check_choices("entity", self.entity, list(frame.columns))
        check_choices("source", [] if self.source is None else [self.source], list(frame.columns))
        check_choices("detectors", self.detectors or (), DETECTORS)
        check_choices("tools", self.tools or (), TOOLS)
        check_choices("numeric", self.numeric, list(frame.columns))
        check_extra_tools(self.extra_tools or {})
        if has_validation and not has_target:
            raise ValueError("validation requires the target y, because it is used to score the predictor.")
        if self.selection in POLICY_METHODS:
            if not has_target:
                raise ValueError(f"selection={self.selection!r} requires the target y to compute its reward.")
            require_extra("learn")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def _sample_labeled_rows(labeled: LabeledTable, rng: np.random.Generator) -> LabeledTable:
    """Return at most `MAX_SELECTION_ROWS` of the rows that have a valid target."""
    rows = np.flatnonzero(~np.isnan(labeled.target))
    return labeled.take_rows(rows[sample_indices(len(rows), MAX_SELECTION_ROWS, rng)])


def _explain_unusable_training_rows(training: LabeledTable) -> str | None:
    """Return the reason why no model can be fitted on `training`, or None if one can."""
    if len(training) < MIN_SELECTION_ROWS:
        return f"{len(training)} rows have a valid target; expected at least {MIN_SELECTION_ROWS}"
    if not np.ptp(training.target):
        return "the target is constant"
    if not (training.table.numeric_indices or training.table.categorical_indices):
        return "no column is numeric or categorical"
    return None
