"""Describes GFSSF's decisions as `Assessment` and `Removal` records. No message contains a row's value."""

from collections.abc import Iterable
from dataclasses import replace

from ballet.data.arrays import FeatureMatrix
from ballet.evidence import Assessment, Overlap, Removal
from ballet.runtime.formatting import format_count
from ballet.selection.estimate import CandidateStatistics, InformationEstimate

# These limits affect only the text, never a decision.
LOW_POWER_ROW_COUNT = 300
WIDE_FEATURE_COLUMN_COUNT = 10
MAX_LISTED_INTERACTIONS = 3
MIN_DISPLAYED_P_VALUE = 0.0001

HOLD_OUT_METHODS = {
    "random": "each predicted by a model fitted without it",
    "group": "each predicted by a model fitted without its group",
    "time": "with later rows predicted by models fitted on earlier rows",
    "holdout": "with the held-out file predicted by a model fitted on the training rows",
}


def format_percent(fraction: float) -> str:
    """Format the absolute value of `fraction` as a percentage with about two significant digits."""
    percent = abs(fraction) * 100
    if percent < 0.0005:
        return "0%"
    decimal_count = 0 if 10 <= percent < 99 else 1 if percent >= 1 else 2 if percent >= 0.02 else 3
    return f"{percent:.{decimal_count}f}%"


def join_names(names: Iterable[str]) -> str:
    """Join one or more `names` as "a, b and c"."""
    *leading_names, last_name = names
    return f"{', '.join(leading_names)} and {last_name}" if leading_names else last_name


def format_effect(
    estimate: InformationEstimate, *, is_conditional: bool = True, include_p_value: bool = False
) -> str:
    """Return a verb phrase for `estimate`, such as "reduces the held-out loss by 4.1% (standard error 0.8%)"."""
    gain = estimate.gain
    loss_name = "held-out loss" if estimate.is_held_out else "estimated loss"
    loss = f"the remaining {loss_name}" if is_conditional else f"the {loss_name}"
    if format_percent(gain.share) == "0%":
        return f"leaves {loss} unchanged"
    uncertainty = f"standard error {format_percent(gain.share_error)}"
    # The nearest-neighbor estimator runs no hypothesis test.
    if include_p_value and estimate.is_held_out:
        uncertainty += f", {_format_p_value(estimate.p_value)}"
    verb = "reduces" if gain.share > 0 else "increases"
    return f"{verb} {loss} by {format_percent(gain.share)} ({uncertainty})"


def format_method(estimate: InformationEstimate) -> str:
    """Return a sentence that defines the loss of `estimate`, with its row count and validation method."""
    sample = estimate.sample
    rows = f"{sample.row_count:,} rows"
    if sample.folds.duplicate_ids is not None:
        rows = (
            f"{sample.row_count:,} distinct rows of the {sample.total_row_count:,}, which include duplicates"
        )
    elif sample.row_count < sample.total_row_count:
        qualifier = " that retains rare classes" if sample.is_classification else ""
        rows = f"{sample.row_count:,} of the {sample.total_row_count:,} rows (a fixed sample{qualifier})"
    if not estimate.is_held_out:
        return f"The loss is estimated on {rows}, by comparing each with its nearest neighbors."
    return f"Held-out loss is the prediction error on {rows}, {HOLD_OUT_METHODS[sample.folds.by]}."


def describe_acceptance(statistics: CandidateStatistics, replaced_names: list[str]) -> Assessment:
    """Describe a significant gain, after which pruning would remove `replaced_names`."""
    assessment = _build_assessment(statistics, True, f"It {_format_test_result(statistics)}.")
    return assessment.model_copy(update={"replaces": replaced_names})


def describe_within_cluster_acceptance(
    statistics: CandidateStatistics, within: InformationEstimate, replaced_names: list[str]
) -> Assessment:
    """Describe a gain that is significant only `within` the groups or time intervals."""
    clusters = "groups" if within.sample.folds.by == "group" else "time intervals"
    summary = (
        f"It predicts the differences within {clusters}, where it "
        f"{_format_test_result(replace(statistics, conditional=within))}, less one standard error. "
        f"Including the differences between {clusters}, it {format_effect(statistics.conditional)}."
    )
    return _build_assessment(statistics, True, summary).model_copy(
        update={"replaces": replaced_names, "gain": within.gain, "chance": within.p_value}
    )


def describe_replacement(
    statistics: CandidateStatistics,
    existing: FeatureMatrix,
    candidate_estimate: InformationEstimate,
    existing_estimate: InformationEstimate,
) -> Assessment:
    """Describe a candidate that replaces `existing`. Both estimates are conditional on the other features."""
    columns = format_count(statistics.width, "column")
    summary = (
        f"It provides the information of {existing.name} in {columns}, where that feature has {existing.width}. "
        f"As a replacement, it {format_effect(candidate_estimate, include_p_value=True)}, "
        f"compared with {format_percent(max(existing_estimate.gain.share, 0))} for that feature."
    )
    return _build_assessment(statistics, True, summary).model_copy(
        update={
            "replaces": [existing.name],
            "gain": candidate_estimate.gain,
            "needed": candidate_estimate.convert_to_gain(statistics.threshold),
            "chance": candidate_estimate.p_value,
        }
    )


def describe_inconclusive_acceptance(statistics: CandidateStatistics) -> Assessment:
    """Describe a candidate that is accepted under the `benefit_of_doubt` setting."""
    conditional = statistics.conditional
    summary = (
        "It is accepted although its gain is inconclusive: by itself it is a significant predictor of the "
        f"target, and {min(conditional.unique_variance, 1):.0%} of its variance is new to the project. "
        f"Given the accepted features, it {format_effect(conditional, include_p_value=True)}, "
        "but there are too few rows to rule out a useful gain."
    )
    return _build_assessment(statistics, True, summary)


def describe_rejection(statistics: CandidateStatistics) -> Assessment:
    return _build_assessment(statistics, False, *_explain_rejection(statistics))


def describe_repair(statistics: CandidateStatistics, *, is_accepted: bool) -> Assessment:
    """Describe the edit of a feature whose old version fails to run."""
    if not is_accepted:
        reason, advice = _explain_rejection(statistics)
        summary = f"The old version no longer runs, and the edit is rejected. {reason}"
        return _build_assessment(statistics, False, summary, advice)
    if statistics.is_conditionally_significant:
        subject, estimate = "It", statistics.conditional
    else:
        subject, estimate = "By itself it", statistics.marginal
    effect = format_effect(estimate, is_conditional=False, include_p_value=True)
    summary = f"The old version no longer runs, and this version does. {subject} {effect}."
    return _build_assessment(statistics, True, summary)


def describe_edit(
    statistics: CandidateStatistics, difference: InformationEstimate, threshold: float, *, is_accepted: bool
) -> Assessment:
    """Describe an edit that was decided by comparing its `difference` from the old version with `threshold`."""
    percent = format_percent(difference.compute_loss_fraction(threshold))
    if threshold < 0:
        requirement = f"an increase of up to {percent} is allowed"
    else:
        requirement = f"its additional columns require a reduction of {percent}"
    summary = (
        f"The edit is {'no worse' if is_accepted else 'worse'}. "
        f"Compared with the old version, it {format_effect(difference)}; {requirement}."
    )
    return _build_edit_assessment(statistics, is_accepted, summary, difference, threshold)


def describe_insignificant_edit(
    statistics: CandidateStatistics, difference: InformationEstimate, threshold: float
) -> Assessment:
    """Describe an edit whose `difference` meets `threshold`, but which lost the old version's significance."""
    summary = (
        "The old version had a statistically significant gain, and the edit does not. "
        f"Compared with the old version, it {format_effect(difference)}."
    )
    return _build_edit_assessment(statistics, False, summary, difference, threshold)


def describe_removal(name: str, statistics: CandidateStatistics) -> Removal:
    """Describe the pruning of feature `name`."""
    conditional = statistics.conditional
    redundant_with = conditional.duplicated_names or [overlap.name for overlap in statistics.overlaps]
    if conditional.duplicated_names:
        summary = f"It duplicates {join_names(redundant_with)}, and adds no information."
    else:
        if redundant_with:
            cause = f"It is now redundant with {join_names(redundant_with)}."
        elif statistics.is_marginally_significant:
            cause = "It is redundant with the other features combined."
        else:
            cause = "It has no reliable association with the target."
        summary = f"{cause} Given the other features, it {_format_test_result(statistics)}."
        if conditional.nats > statistics.threshold:
            summary += f" {_explain_uncertainty(statistics)}"
    return Removal(
        name=name,
        redundant_with=redundant_with,
        summary=summary,
        gain=conditional.gain,
        needed=conditional.convert_to_gain(statistics.threshold),
    )


def _format_p_value(p_value: float) -> str:
    return (
        f"p-value < {MIN_DISPLAYED_P_VALUE}" if p_value < MIN_DISPLAYED_P_VALUE else f"p-value {p_value:.2g}"
    )


def _format_test_result(statistics: CandidateStatistics) -> str:
    """Return a verb phrase with the conditional gain, its p-value and the threshold."""
    conditional = statistics.conditional
    required_percent = format_percent(conditional.compute_loss_fraction(statistics.threshold))
    return f"{format_effect(conditional, include_p_value=True)}; the required reduction is {required_percent}"


def _explain_uncertainty(statistics: CandidateStatistics) -> str:
    """Return a sentence that says why a gain above the threshold fails the test."""
    conditional = statistics.conditional
    if conditional.p_value > statistics.alpha:
        return (
            "The p-value is the probability that random noise does as well, and this project requires "
            f"at most {statistics.alpha:g}."
        )
    dimension = {"group": "between groups", "time": "over time"}.get(
        conditional.sample.folds.by, "between rows"
    )
    return f"The standard error is too large: the gain varies too much {dimension}."


def _explain_rejection(statistics: CandidateStatistics) -> tuple[str, str]:
    """Return the summary and the advice for a rejected candidate."""
    conditional = statistics.conditional
    if conditional.is_constant:
        return (
            "It adds no information: its values are the same in all rows, or in all but one.",
            "Check the input columns and any condition in the code. A target encoding of an identifier is "
            "also constant, because each held-out row has an unseen category.",
        )
    if conditional.duplicated_names:
        return (
            f"It adds no information: it duplicates {join_names(conditional.duplicated_names)}, "
            "ranking the rows in the same order.",
            "A monotone transformation, such as rescaling or a logarithm, adds no information. Combine the "
            "column with another as a ratio or a difference, or use columns that no feature uses yet.",
        )
    test_result = _format_test_result(statistics)
    exceeds_threshold = conditional.nats > statistics.threshold
    if statistics.is_conditionally_significant and not exceeds_threshold:
        advice = "Combine it with related columns into one stronger feature."
        if statistics.width > 1:
            advice = f"Use fewer columns: each column increases the required reduction. {advice}"
        return f"Its gain is statistically significant, but too small: it {test_result}.", advice
    summary = f"It {test_result}."
    if exceeds_threshold:
        finding = (
            "not statistically significant" if conditional.p_value > statistics.alpha else "too uncertain"
        )
        summary = f"Its gain is {finding}: it {test_result}. {_explain_uncertainty(statistics)}"
    if statistics.overlaps:
        names = join_names(overlap.name for overlap in statistics.overlaps)
        return (
            f"It is mostly redundant with {names}. {summary}",
            "Add information that those features lack: a ratio or a difference with them, or columns that no "
            "feature uses yet (see `ballet features`).",
        )
    if statistics.is_marginally_significant and not statistics.is_conditionally_significant:
        if statistics.has_baseline:
            return (
                f"It predicts the target, but is redundant with the raw columns and any accepted features. {summary}",
                "The model already has every column. Add what it cannot learn from them, such as a combination "
                "of several columns, an aggregate of a side table, or a history.",
            )
        return (
            f"It predicts the target, but is redundant with the accepted features combined. {summary}",
            "Use columns that no feature uses yet (see `ballet features`).",
        )
    if not exceeds_threshold:
        summary = f"No reliable association with the target was found. {summary}"
    return summary, _get_weak_feature_advice(statistics)


def _get_weak_feature_advice(statistics: CandidateStatistics) -> str:
    """Return the advice for a rejected candidate that is neither constant nor redundant."""
    conditional, marginal, sample = statistics.conditional, statistics.marginal, statistics.conditional.sample
    is_overfitted = marginal.p_value <= statistics.alpha and marginal.nats < marginal.standard_error
    advice = "Plot it against the target to check for a relationship, or try other columns."
    if conditional.nats > max(statistics.threshold, conditional.standard_error):
        advice = (
            "The effect may be real, but these rows cannot confirm it. "
            "Combine it with related columns, or add rows."
        )
    elif sample.has_structured_split and is_overfitted:
        advice = (
            "It predicts the target in training rows, but not in held-out rows. Encode properties that groups "
            "or time periods have in common, instead of their identity."
        )
    elif statistics.width >= WIDE_FEATURE_COLUMN_COUNT:
        advice += " A weak effect is easier to detect in fewer columns: merge rare categories, or aggregate."
    if sample.row_count < LOW_POWER_ROW_COUNT:
        advice += f" With only {sample.row_count} rows, only a strong effect is statistically significant."
    return advice


def _build_assessment(
    statistics: CandidateStatistics, is_accepted: bool, summary: str, advice: str = ""
) -> Assessment:
    """Return the assessment with the given decision and text, and the details derived from `statistics`."""
    conditional = statistics.conditional
    details = []
    if statistics.is_marginally_significant and conditional is not statistics.marginal:
        details.append(f"By itself it {format_effect(statistics.marginal, is_conditional=False)}.")
    if statistics.overlaps and not conditional.duplicated_names:
        labels = (f"{overlap.name} (similarity {overlap.share:.0%})" for overlap in statistics.overlaps)
        details.append(f"Its predictions overlap with those of {join_names(labels)}.")
    interacting_names = []
    if statistics.is_conditionally_significant and conditional.interacting_names:
        interacting_names = conditional.interacting_names[:MAX_LISTED_INTERACTIONS]
        details.append(f"Its gain includes an interaction with {join_names(interacting_names)}.")
    duplicates = [Overlap(name=name, share=1) for name in conditional.duplicated_names]
    return Assessment(
        accepted=is_accepted,
        summary=summary,
        details=[*details, format_method(conditional)],
        advice=advice,
        gain=conditional.gain,
        needed=conditional.convert_to_gain(statistics.threshold),
        alone=statistics.marginal.gain,
        chance=conditional.p_value if conditional.is_held_out else None,
        overlaps=duplicates or statistics.overlaps,
        partners=interacting_names,
        rows=conditional.sample.row_count,
    )


def _build_edit_assessment(
    statistics: CandidateStatistics,
    is_accepted: bool,
    summary: str,
    difference: InformationEstimate,
    threshold: float,
) -> Assessment:
    advice = "Preserve the old version's information, or propose the change as a separate feature."
    assessment = _build_assessment(statistics, is_accepted, summary, "" if is_accepted else advice)
    return assessment.model_copy(
        update={"gain": difference.gain, "needed": difference.convert_to_gain(threshold)}
    )
