"""The version 1 classes of ReClean. The keys are stored names and never change."""

from ballet.migration.mapping import Entry, State

# The regular expressions of the format patterns that version 1 stored by name.
_FORMAT_PATTERNS = {
    "no point": r"^[^.eE]*$",
    "point": r"\.[0-9]*[1-9]",
    "bare point": r"^[+-]?\.|\.$",
    "leading zero": r"^[+-]?0[0-9]",
    "trailing zero": r"\.[0-9]+0$",
    "plus sign": r"^\+",
}


def _convert_grouping(state: State) -> State:
    separator = "," if state["decimal_mark"] == "." else "."
    state["thousands_separator"] = separator if state.pop("grouped") else ""
    return state


def _convert_pattern_names(state: State) -> State:
    names = state.pop("foreign") or ()
    state["rare_patterns"] = tuple(pattern for name, pattern in _FORMAT_PATTERNS.items() if name in names)
    return state


ENTRIES = {
    "reclean.estimator.ReClean": Entry(
        "ballet.reclean.estimator:ReClean",
        {"toolbox_": "repairer_", "choice_": "selection_"},
        # Version 1 repairs every finding, until it is refitted.
        added={"evidence_model_": None, "suspects": "report", "entity": (), "source": None},
    ),
    "reclean.columns.NumberColumn": Entry(
        "ballet.reclean.columns:NumberColumn", {"notation": "number_format", "own_units": "custom_units"}
    ),
    "reclean.columns.TextColumn": Entry(
        "ballet.reclean.columns:TextColumn", {"originals": "original_values"}
    ),
    "reclean.notation.Notation": Entry(
        "ballet.migration.reclean_behavior:Version1NumberFormat",
        {"decimal": "decimal_mark", "fewest_decimals": "min_decimals"},
        convert=_convert_grouping,
    ),
    "reclean.units.Unit": Entry("ballet.reclean.units:Unit", {"size": "factor", "zero": "offset"}),
    "reclean.gaussian.Gaussian": Entry(
        "ballet.reclean.gaussian:Gaussian", {"centre": "mean", "spread": "scale"}
    ),
    "reclean.selection.Choice": Entry(
        "ballet.reclean.selection:Selection", {"dropped": "dropped_detectors", "held_out": "held_out_scores"}
    ),
    "reclean.policy.Observer": Entry(
        "ballet.reclean.policy:StateEncoder",
        {"numbers": "numeric_indices", "centre": "mean", "spread": "scale"},
    ),
    "reclean.policy.Policy": Entry("ballet.reclean.policy:Policy"),
    "reclean.detection.detector.Detector": Entry(
        "ballet.reclean.detection.detector:ErrorDetector",
        {
            "ranges": "valid_ranges",
            "blanks": "missingness_model",
            "numbers_are_dirty": "has_numeric_errors",
            "habits": "format_profiles",
            "settings": "discrete_domains",
            "outliers": "outlier_detector",
            "disputes": "inconsistency_detector",
        },
        dropped=["accidents"],
        added={"code_indices": ()},
    ),
    "reclean.detection.detector.Finding": Entry("ballet.reclean.detection.detector:ErrorType"),
    "reclean.detection.disputes.Disputes": Entry(
        "ballet.reclean.detection.inconsistencies:InconsistencyDetector",
        {"dependencies": "dependency_model", "spellings": "spelling_indexes", "keen": "high_sensitivity"},
    ),
    "reclean.detection.blanks.Blanks": Entry(
        "ballet.reclean.detection.missing_values:MissingnessModel",
        {"always_meant": "informative_columns", "explanations": "conditions"},
    ),
    "reclean.detection.dependencies.Dependencies": Entry(
        "ballet.reclean.detection.dependencies:DependencyModel", {"by_dependent": "dependencies"}
    ),
    "reclean.detection.dependencies.Dependency": Entry(
        "ballet.reclean.detection.dependencies:Dependency",
        {
            "determinant": "determinant_index",
            "keys": "determinant_values",
            "majority": "majority_values",
            "majority_count": "majority_counts",
            "runner_up_count": "second_counts",
            "strict": "is_strict",
        },
    ),
    "reclean.detection.explanations.Explanation": Entry(
        "ballet.reclean.detection.associations:RowCondition", {"column": "column_index"}
    ),
    "reclean.detection.outliers.Outliers": Entry(
        "ballet.migration.reclean_behavior:Version1OutlierDetector",
        {
            "scales": "scalers",
            "model": "gaussian",
            "tails": "residual_scales",
            "outlier_bars": "outlier_thresholds",
            "conflict_bars": "conflict_thresholds",
        },
    ),
    "reclean.detection.outliers.Range": Entry(
        "ballet.reclean.detection.ranges:ValidRange",
        {"low": "lower_bound", "high": "upper_bound", "stand_ins": "sentinels"},
    ),
    "reclean.detection.outliers.Scale": Entry(
        "ballet.reclean.detection.outliers:RobustScaler",
        {
            "anchor": "log_origin",
            "shift": "log_offset",
            "middle": "median",
            "below": "lower_scale",
            "above": "upper_scale",
            "spikes": "frequent_values",
            "masses": "point_masses",
        },
    ),
    "reclean.detection.slips.Habits": Entry(
        "ballet.migration.reclean_behavior:Version1FormatProfile",
        {"notation": "number_format", "most_places": "max_decimals", "most_digits": "max_digits"},
        convert=_convert_pattern_names,
    ),
    "reclean.detection.slips.Settings": Entry("ballet.reclean.detection.typos:DiscreteDomain"),
    "reclean.detection.spelling.Spellings": Entry(
        "ballet.reclean.detection.spelling:SpellingIndex",
        {"frequent": "frequent_levels", "crowding": "neighbour_distances"},
    ),
    "reclean.tools.toolbox.Toolbox": Entry(
        "ballet.reclean.tools.repairer:Repairer",
        {
            "names": "tool_names",
            "labels": "tool_labels",
            "families": "tool_groups",
            "grids": "quantisers",
            "errors": "restoration_errors",
            "restorers": "rankings",
        },
        added={"evidence_model": None},
    ),
    "reclean.tools.toolbox._Grid": Entry(
        "ballet.reclean.tools.repairer:Quantiser", {"low": "minimum", "high": "maximum"}
    ),
    "reclean.tools.chained.Forests": Entry(
        "ballet.reclean.tools.chained:ForestImputer", {"numbers": "numeric_indices", "start": "gaussian"}
    ),
    "reclean.tools.chained.Ridge": Entry(
        "ballet.reclean.tools.chained:RidgeImputer",
        {"numbers": "numeric_indices", "start": "gaussian", "models": "coefficients"},
    ),
    "reclean.tools.statistical.Averages": Entry("ballet.reclean.tools.statistical:AverageImputer"),
    "reclean.tools.statistical.ExpectationMaximisation": Entry(
        "ballet.reclean.tools.statistical:GaussianImputer",
        {"numbers": "numeric_indices", "empty": "empty_indices", "models": "gaussians"},
    ),
    "reclean.tools.statistical.GroupMean": Entry(
        "ballet.reclean.tools.statistical:GroupMeanImputer", {"tables": "lookup_tables"}
    ),
    "reclean.tools.statistical.Imputer": Entry(
        "ballet.reclean.tools.statistical:ImputerAdapter", {"numbers": "numeric_indices"}
    ),
    "reclean.tools.statistical.Neighbours": Entry(
        "ballet.reclean.tools.statistical:NeighbourImputer",
        {
            "numbers": "numeric_indices",
            "centre": "mean",
            "spread": "scale",
            "known": "training_values",
            "answered": "imputed_indices",
        },
    ),
    "reclean.tools.evidence.DependencyVote": Entry(
        "ballet.reclean.tools.lookup:DependencyLookup", {"dependencies": "dependency_model"}
    ),
    "reclean.tools.evidence.Leave": Entry(
        "ballet.reclean.tools.lookup:IdentityLookup", {"ranges": "valid_ranges"}
    ),
    "reclean.tools.evidence.NearestSpelling": Entry(
        "ballet.reclean.tools.lookup:SpellingLookup", {"spellings": "spelling_indexes"}
    ),
    "reclean.tools.recovery.Recovery": Entry(
        "ballet.migration.reclean_behavior:Version1NumberRecovery",
        {
            "numbers": "numeric_indices",
            "model": "gaussian",
            "settings": "discrete_domains",
            "ranges": "valid_ranges",
            "limits": "observed_ranges",
            "rarity": "precision_costs",
        },
    ),
}
