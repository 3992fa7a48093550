"""Prints verdicts and prunings on a terminal."""

import shutil
import textwrap
from contextlib import suppress

from ballet.errors import BalletError
from ballet.reporting.output import Output
lazy from ballet.project import Project
lazy from ballet.verdict import Check, Pruning, Verdict

CHECK_GROUP_TITLES = {"structure": "Structure", "api": "API", "acceptance": "Acceptance"}

# Display limits, in characters and lines.
_MIN_PARAGRAPH_WIDTH, _MAX_PARAGRAPH_WIDTH = 50, 100
_MAX_CAPTURED_LINE_COUNT, _MAX_CAPTURED_LINE_LENGTH = 8, 160


def show_paragraph(output: Output, text: str, indent: int = 2, label: str = "", **style: object) -> None:
    """Print `text` after `label`, indented by `indent` spaces and wrapped to the terminal's width."""
    terminal_width = shutil.get_terminal_size((_MAX_PARAGRAPH_WIDTH, 24)).columns
    margin = " " * indent
    wrapped_text = textwrap.fill(
        text,
        min(_MAX_PARAGRAPH_WIDTH, max(_MIN_PARAGRAPH_WIDTH, terminal_width)),
        initial_indent=margin + label,
        subsequent_indent=margin + " " * len(label),
        break_long_words=False,
        break_on_hyphens=False,
    )
    output.print_message(wrapped_text, **style)


def show_failed_check(output: Output, check: Check) -> None:
    """Print the cause, source location and advice of `check`."""
    show_paragraph(output, check.cause)
    if check.place:
        show_paragraph(output, f"{check.place}{f':{check.line}' if check.line else ''}", label="Where: ")
    if check.advice:
        show_paragraph(output, check.advice, label="Next:  ")


def show_verdict(output: Output, verdict: Verdict) -> None:
    """Print the outcome of `verdict`, the result of each check group, and the explanation."""
    _show_outcome(output, verdict)
    output.print_message()
    for group, title in CHECK_GROUP_TITLES.items():
        checks = [check for check in verdict.checks if check.group == group]
        if failed_checks := [check for check in checks if not check.passed]:
            output.print_message(f"  {title:<11} failed the check `{failed_checks[0].name}`", fg="red")
        elif checks:
            output.print_message(f"  {title:<11} passed{f' {len(checks)} checks' if len(checks) > 1 else ''}")
    output.print_message()
    if assessment := verdict.assessment:
        show_paragraph(output, assessment.summary)
        for detail in assessment.details:
            show_paragraph(output, detail)
        if assessment.advice:
            show_paragraph(output, assessment.advice, label="Next:  ")
    elif verdict.failure:
        show_failed_check(output, verdict.failure)
    for reason in verdict.review_reasons:
        show_paragraph(output, reason, label="Review: ", fg="yellow")
    for note in verdict.notes:
        show_paragraph(output, note, label="Note:  ")
    if verdict.printed.strip() and verdict.failed_check == "api":
        output.print_message("  Captured output (last lines):")
        for line in verdict.printed.strip().splitlines()[-_MAX_CAPTURED_LINE_COUNT:]:
            output.print_message(f"    | {line[:_MAX_CAPTURED_LINE_LENGTH]}")


def _show_outcome(output: Output, verdict: Verdict) -> None:
    name, path = verdict.contribution, (verdict.failure or verdict.checks[-1]).place
    subject = "this change" if name is None else name if path.endswith(name) else path or name
    subject = f"the edit of {subject}" if verdict.edit else subject
    if verdict.needs_review:
        output.print_message(f"Accepted, but needs review: {subject}", fg="yellow", bold=True)
    elif verdict.accepted:
        output.print_message(f"Accepted: {subject}", fg="green", bold=True)
    else:
        output.print_message(f"Rejected: {subject}", fg="red", bold=True)


def show_pruning(output: Output, pruning: Pruning, label: str = "Pruned") -> None:
    """Print each removal of `pruning` after `label`, followed by the notes."""
    for removal in pruning.removals:
        output.print_message(f"{label}: {removal.name}", fg="magenta", bold=True)
        show_paragraph(output, removal.summary)
    for note in pruning.notes:
        show_paragraph(output, note, indent=0, label="Note: ")


def show_branch_note(output: Output, project: Project) -> None:
    """Warn if `project` is not on its default branch, since a merged feature branch is often still checked out."""
    with suppress(BalletError):
        branch, default_branch = project.repository.get_current_branch(), project.repository.default_branch
        if branch != default_branch:
            head_description = f"the branch {branch}" if branch else "a detached HEAD"
            message = f"This command ran on {head_description}, not on {default_branch}."
            show_paragraph(output, message, indent=0, label="Note: ", fg="yellow")
