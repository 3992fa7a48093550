"""SVG badges for a project's README."""

from ballet.analysis.record import format_score
from ballet.reporting.site.content import SiteContent
from ballet.reporting.site.svg import render_element, render_text

_CHARACTER_WIDTH = 6.6  # Approximate mean, in pixels, at the badge's font size.
_ACCENT_COLOR, _NEUTRAL_COLOR = "#b0275f", "#77707a"


def render_features_badge(content: SiteContent) -> str:
    """Render the feature count of `content`."""
    return _render_badge("features", f"{content.feature_count:,}", _ACCENT_COLOR)


def render_score_badge(content: SiteContent) -> str:
    """Render the best score of `content`, or why it has none."""
    if content.is_published and not content.has_model_inputs:
        return _render_badge("score", "none yet", _NEUTRAL_COLOR)
    if metrics := content.metrics:
        return _render_badge(
            metrics.scorer_title, format_score(metrics.best_score.features.mean), _ACCENT_COLOR
        )
    return _render_badge("score", "unknown" if content.is_published else "private", _NEUTRAL_COLOR)


def _render_badge(label: str, value: str, color: str) -> str:
    label_width, value_width = (round(len(text) * _CHARACTER_WIDTH) + 14 for text in (label, value))
    value_outline = f"M{label_width} 0h{value_width - 3}q3 0 3 3v14q0 3 -3 3h-{value_width - 3}z"
    return render_element(
        "svg",
        render_element("title", f"{label}: {value}"),
        render_element("rect", width=label_width + value_width, height=20, rx=3, fill="#3d3540"),
        render_element("path", d=value_outline, fill=color),
        render_text(label, label_width / 2, 14, "middle"),
        render_text(value, label_width + value_width / 2, 14, "middle"),
        xmlns="http://www.w3.org/2000/svg",
        width=label_width + value_width,
        height=20,
        role="img",
        fill="#fff",
        font_family="Verdana,DejaVu Sans,sans-serif",
        font_size=11,
    )
