"""Result types that render themselves in a notebook. User text is HTML-escaped and excluded from MathJax."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from html import escape
from typing import Any

import pandas as pd

from ballet.analysis.record import Metrics
from ballet.evidence import Gain
from ballet.reporting.metrics import show_metrics
from ballet.reporting.output import Output, escape_controls
from ballet.reporting.terminal import CHECK_GROUP_TITLES, show_verdict
from ballet.selection.messages import format_percent
from ballet.verdict import Verdict

_STATUS_COLORS = {"accepted": "#1a8a4a", "review": "#c27c0e", "rejected": "#d1344b"}
_MAX_DISPLAYED_FEATURES = 60
_MAX_DISPLAYED_UNUSED_COLUMNS = 10
_HIDDEN_COLUMNS = [
    "description", "source", "primitives", "output", "ninputs", "nvalues", "mutual_information",
    "conditional_mutual_information",
]  # fmt: skip


class _BufferedOutput(Output):
    """Collects messages in `lines` instead of printing them."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []

    def print_message(self, text: str = "", **style: Any) -> None:
        self.lines.append(escape_controls(text))


class VerdictResult(Verdict):
    """The verdict that `b.validate` returns. It is truthy if the feature is accepted."""

    title: str = ""
    source: str = ""
    """The source of the validated module."""

    @property
    def failing_line(self) -> str:
        """The line of `source` at which the failed check raised an error, or an empty string."""
        number = self.failure.line if self.failure else None
        return "".join(self.source.split("\n")[number - 1 : number]).strip() if number else ""

    def __bool__(self) -> bool:
        return self.accepted

    def __repr__(self) -> str:
        # The module exists only in memory, so the failing line is printed instead of a path.
        checks = [check.model_copy(update={"place": ""}) for check in self.checks]
        output = _BufferedOutput()
        show_verdict(output, self.model_copy(update={"contribution": self.title, "checks": checks}))
        lines = output.lines
        if self.failing_line:
            advice_indices = (index for index, line in enumerate(lines) if line.startswith("  Next:"))
            lines.insert(next(advice_indices, len(lines)), escape_controls(f"  Where: {self.failing_line}"))
        return "\n".join(lines)

    __str__ = __repr__

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        status = "review" if self.needs_review else self.verdict
        outcome = "Accepted, but needs review" if self.needs_review else self.verdict.capitalize()
        return _render_panel(
            _STATUS_COLORS[status], f"{outcome}: {self.title}", self._iterate_html_elements()
        )

    def _iterate_html_elements(self) -> Iterator[str]:
        yield _render_paragraph(
            "   ".join(self._iterate_group_results()), style="opacity:.75;white-space:pre-wrap"
        )
        if assessment := self.assessment:
            yield _render_paragraph(assessment.summary)
            yield _render_bar_chart(
                {"Alone": assessment.alone, "Adds": assessment.gain, "Needed": assessment.needed}
            )
            yield from map(_render_paragraph, assessment.details)
        elif failure := self.failure:
            yield _render_paragraph(failure.cause)
            if self.failing_line:
                yield _render_code(self.failing_line)
        if explanation := self.assessment or self.failure:
            yield _render_paragraph(explanation.advice, "Next")
        yield from (_render_paragraph(reason, "Review") for reason in self.review_reasons)
        yield from (_render_paragraph(note, "Note") for note in self.notes)
        if self.printed.strip():
            yield _render_collapsed_code("Captured output", self.printed)
        if self.source:
            yield _render_collapsed_code("Validated source", self.source)

    def _iterate_group_results(self) -> Iterator[str]:
        for group, title in CHECK_GROUP_TITLES.items():
            checks = [check for check in self.checks if check.group == group]
            if failed_names := [check.name for check in checks if not check.passed]:
                yield f"✗ {title}: {failed_names[0]}"
            elif checks:
                yield f"✓ {title}: {f'{len(checks)} checks' if len(checks) > 1 else checks[0].name}"


@dataclass(frozen=True, repr=False)
class SubmissionResult:
    """The result of `b.submit`. It is truthy if the feature was submitted."""

    result: VerdictResult
    url: str | None = None
    branch: str | None = None

    def __bool__(self) -> bool:
        return bool(self.url or self.branch)

    @property
    def source(self) -> str:
        return self.result.source

    @property
    def message(self) -> str:
        if self.url:
            return f"Pull request: {self.url}"
        if self.branch:
            return f"Committed on the branch {self.branch}. The maintainer merges it with: ballet merge {self.branch}"
        return "Nothing was submitted."

    def __repr__(self) -> str:
        return f"{self.result!r}\n\n{escape_controls(self.message)}"

    def _repr_html_(self) -> str:
        if not self:
            return self.result._repr_html_() + _render_panel(_STATUS_COLORS["rejected"], self.message, [])
        body = _render_paragraph(self.message)
        if self.url and self.url.startswith("https://"):
            body = (
                f'<p><a href="{escape(self.url)}" target="_blank" rel="noopener">{escape(self.url)}</a></p>'
            )
        heading = f"Submitted {self.result.contribution}"
        return self.result._repr_html_() + _render_panel(_STATUS_COLORS["accepted"], heading, [body])


class MetricsResult(Metrics):
    """The metrics that `b.metrics` returns, displayed in the format of `ballet metrics`."""

    def __repr__(self) -> str:
        output = _BufferedOutput()
        show_metrics(output, self)
        return "\n".join(output.lines)

    __str__ = __repr__

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


class SourceResult(str):
    """The module source that `b.source` returns, which a notebook displays without quotes."""

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(escape_controls(self))


class FeatureTable(pd.DataFrame):
    """The DataFrame that `b.discover` returns, with one row for each feature."""

    _metadata = ["unused", "dictionary", "percentages"]
    unused: pd.DataFrame
    """One row for each column that no feature reads, in descending order of gain."""
    dictionary: pd.DataFrame
    """The data dictionary, indexed by column name."""
    percentages: dict[str, pd.Series]
    """The columns `alone`, `given_rest` and `would_add`, formatted as in `ballet features`."""

    def __repr__(self) -> str:
        text = self._format_features().to_string(index=False) if len(self) else "No features."
        if len(self.unused):
            text += f"\n\n{self._format_unused_heading()}\n{self._format_unused().to_string(index=False)}"
        return escape_controls(text)

    def _repr_html_(self) -> str:
        html = (
            self._format_features().to_html(index=False, max_rows=_MAX_DISPLAYED_FEATURES)
            if len(self)
            else _render_paragraph("No features.")
        )
        if len(self.unused):
            html += _render_paragraph(self._format_unused_heading()) + self._format_unused().to_html(
                index=False
            )
        return _disable_mathjax(html)

    def _format_features(self) -> pd.DataFrame:
        table = self._format_percentages(pd.DataFrame(self).drop(columns=_HIDDEN_COLUMNS, errors="ignore"))
        return table.map(lambda cell: ", ".join(cell) if isinstance(cell, list) else cell).round(3)

    def _format_unused(self) -> pd.DataFrame:
        return self._format_percentages(self.unused.head(_MAX_DISPLAYED_UNUSED_COLUMNS)).round(3)

    def _format_percentages(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(**{name: column for name, column in self.percentages.items() if name in table})

    def _format_unused_heading(self) -> str:
        return f"Unused columns: {len(self.unused)}, all in `.unused`; see also `.dictionary`. The highest gains:"


def _disable_mathjax(html: str, style: str = "") -> str:
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{html}</div>'


def _render_panel(color: str, heading: str, elements: Iterable[str]) -> str:
    heading_html = f'<div style="color:{color};font-weight:600;font-size:1.1em">{escape(heading)}</div>'
    style = (
        f"border-left:4px solid {color};background:{color}10;padding:.7em 1em;margin:.4em 0;max-width:52em"
    )
    return _disable_mathjax(heading_html + "".join(elements), style)


def _render_paragraph(text: str, label: str = "", style: str = "") -> str:
    if not text:
        return ""
    prefix = f"<b>{label}:</b> " if label else ""
    return f'<p style="margin:.45em 0;{style}">{prefix}{escape(text)}</p>'


def _render_code(text: str) -> str:
    return (
        f'<pre style="margin:.45em 0;padding:.6em;background:#8881;white-space:pre-wrap">{escape(text)}</pre>'
    )


def _render_collapsed_code(summary: str, text: str) -> str:
    summary_html = f'<summary style="cursor:pointer;opacity:.75">{summary}</summary>'
    return f"<details>{summary_html}{_render_code(text)}</details>"


def _render_bar_chart(gains: dict[str, Gain | None]) -> str:
    """Render one labeled bar for each of `gains`, proportional to the fraction of held-out loss removed."""
    fractions = {label: gain.share for label, gain in gains.items() if gain}
    axis_max = max([*fractions.values(), 0.01])
    return "".join(
        f'<div style="display:flex;align-items:center;gap:.6em"><span style="width:4.5em">{label}</span>'
        f'<span style="height:.7em;min-width:2px;width:{18 * max(fraction, 0) / axis_max:.2f}em;background:#888a">'
        f"</span>{'−' * (fraction < 0)}{format_percent(fraction)}</div>"
        for label, fraction in fractions.items()
    )
