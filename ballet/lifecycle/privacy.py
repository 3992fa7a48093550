"""Redacts results for private data: outcomes and source locations are kept, values and statistics are not."""

from ballet.config import Config
from ballet.evidence import Assessment, Removal
from ballet.verdict import Check, Pruning, Verdict

REDACTED = "The details are withheld, because the project's data is private."
_LOCAL_ADVICE = "Run `ballet validate` locally, with the data, for details."
# These checks read only the contribution's source, never data values.
_STATIC_CHECKS = ("allowed imports", "text encoding")


def is_site_published(config: Config, private_repository: bool) -> bool:
    """Whether to publish the site. A private repository must opt in, because Pages is usually public."""
    return config.data.publish if private_repository else config.data.publishable


def redact_verdict(verdict: Verdict, config: Config, structure_reasons: list[str]) -> Verdict:
    """Copy the allowlisted fields of `verdict` if the data is private, so new fields are redacted by
    default.

    `structure_reasons` are the review reasons that do not depend on the data; they are kept.
    """
    if config.data.publishable:
        return verdict
    assessment = None
    if verdict.assessment is not None:
        outcome = (
            "It passed the acceptance test."
            if verdict.assessment.accepted
            else "It failed the acceptance test."
        )
        assessment = Assessment(accepted=verdict.assessment.accepted, summary=f"{outcome} {REDACTED}")
    has_data_reasons = any(reason not in structure_reasons for reason in verdict.review_reasons)
    return Verdict(
        contribution=verdict.contribution,
        edit=verdict.edit,
        base=verdict.base,
        head=verdict.head,
        checks=[_redact_check(check) for check in verdict.checks],
        review_reasons=structure_reasons
        + [f"The acceptance test requested a review. {REDACTED}"] * has_data_reasons,
        assessment=assessment,
    )


def redact_pruning(pruning: Pruning, config: Config) -> Pruning:
    """Remove the statistics and notes from `pruning` if the data is private."""
    if config.data.publishable:
        return pruning
    removals = [
        Removal(
            name=removal.name,
            redundant_with=removal.redundant_with,
            summary=f"It is redundant. {REDACTED}",
            name_digests=removal.name_digests,
        )
        for removal in pruning.removals
    ]
    return Pruning(tip=pruning.tip, removals=removals)


def _redact_check(check: Check) -> Check:
    if check.group == "structure" or check.name in _STATIC_CHECKS:
        return check
    redacted_fields = {"cause": f"It failed the check `{check.name}`. {REDACTED}", "advice": _LOCAL_ADVICE}
    return check.model_copy(update={"cause": "", "advice": ""} if check.passed else redacted_fields)
