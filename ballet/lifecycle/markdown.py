"""Formats verdicts and prunings as GitHub Markdown, for comments and job summaries.

Untrusted text is placed in a code block, where it cannot create links, embeds or mentions.
"""

import re
import textwrap
from collections.abc import Iterable

from ballet.verdict import Check, Pruning, Verdict

# Chosen limits that keep comments readable. GitHub rejects a comment above 65,536 characters.
MAX_BLOCK_CHARACTERS = 6000
MAX_ITEMS = 100
MAX_ITEM_CHARACTERS = 500
CODE_BLOCK_WIDTH = 100
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MARKUP = re.compile(r"([\\`*_\[\]<>|~&$!])")
_AUTOLINK = re.compile(r"(@|#|:(?=//)|www(?=\.))", re.IGNORECASE)
_HEADLINES = {
    "structure": "The change is not one contribution",
    "api": "The contribution failed an API check",
    "acceptance": "Not accepted",
}


def escape_markdown(text: str) -> str:
    """Escape `text` as one literal line. A word joiner (U+2060) disables mentions and automatic links."""
    line = _CONTROL.sub("\ufffd", " ".join(text.split()))[:MAX_BLOCK_CHARACTERS]
    return _AUTOLINK.sub("\\1\u2060", _MARKUP.sub(r"\\\1", line))


def _format_code_block(text: str) -> str:
    lines = _CONTROL.sub("\ufffd", text[:MAX_BLOCK_CHARACTERS]).split("\n")
    wrapped = "\n".join(textwrap.fill(line, CODE_BLOCK_WIDTH, break_on_hyphens=False) for line in lines)
    # An indented block has no closing fence that `text` could inject.
    return textwrap.indent(wrapped.strip("\n"), "    ", lambda line: True)


def format_verdict_markdown(verdict: Verdict) -> str:
    failure, assessment = verdict.failure, verdict.assessment
    headline = _HEADLINES[failure.group] if failure else "Accepted"
    if verdict.needs_review:
        headline = "Accepted, and needs a maintainer's review"
    parts = [
        f"### {headline}" + (f": {escape_markdown(verdict.contribution)}" if verdict.contribution else "")
    ]
    if assessment is not None:
        parts += [escape_markdown(assessment.summary), _format_list(assessment.details)]
        parts.append(escape_markdown(assessment.advice))
    elif failure is not None:
        parts.append(_format_code_block(format_failed_check(failure)))
    if verdict.needs_review:
        parts += ["**Why it needs review**", _format_code_block("\n".join(verdict.review_reasons))]
    if verdict.notes:
        parts += ["**Notes**", _format_code_block("\n".join(verdict.notes))]
    parts.append(_format_checks_table(verdict))
    if verdict.printed.strip():
        parts += [
            "<details><summary>What it printed</summary>",
            _format_code_block(verdict.printed),
            "</details>",
        ]
    return "\n\n".join(part for part in parts if part)


def format_failed_check(check: Check) -> str:
    location = f"{check.place}, line {check.line}" if check.place and check.line else check.place
    return "\n".join(part for part in (location, check.cause, check.advice) if part)


def format_pruning_markdown(pruning: Pruning) -> str:
    if not pruning.removals:
        return "### Nothing is redundant"
    reasons = _format_list(f"{removal.name}: {removal.summary}" for removal in pruning.removals)
    return f"### Redundant contributions: {len(pruning.removals)}\n\n{reasons}"


def _format_list(items: Iterable[str]) -> str:
    lines = [f"- {escape_markdown(item[:MAX_ITEM_CHARACTERS])}" for item in items]
    overflow = [f"- and {len(lines) - MAX_ITEMS} more"] if len(lines) > MAX_ITEMS else []
    return "\n".join(lines[:MAX_ITEMS] + overflow)


def _format_checks_table(verdict: Verdict) -> str:
    groups = ("structure", "api", "acceptance")
    passed_count = groups.index(verdict.failed_check) if verdict.failed_check else len(groups)
    outcomes = (["passed"] * passed_count + ["**failed**"] + ["not run"] * 2)[: len(groups)]
    return f"| Structure | API | Acceptance |\n|---|---|---|\n| {' | '.join(outcomes)} |"
