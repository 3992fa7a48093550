"""SVG charts of the score, information and matrix width over a project's history."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from ballet.analysis.discovery import get_default_title
from ballet.analysis.models import LINEAR_MODEL
from ballet.analysis.record import Metrics, format_score
from ballet.analysis.replay import ChangeMetrics
from ballet.lifecycle.lineage import Change
from ballet.reporting.site.svg import (
    Scale,
    format_polyline,
    render_element,
    render_gridlines,
    render_svg,
    render_text,
)

_WIDTH, _HEIGHT = 340, 170  # SVG user units.

# Display limits, which keep markers from overlapping and tooltips short.
_MAX_MARKER_COUNT = 60
_MAX_TITLES_PER_TOOLTIP_LINE = 3


@dataclass
class Series:
    title: str
    values: Sequence[float | None]
    """One value for each change, or None for a change that was not measured."""
    format_value: Callable[[float], str]
    caption: str
    baseline: float | None = None
    is_integer: bool = False


@dataclass(frozen=True)
class Chart:
    """One series, rendered once for each choice of horizontal axis."""

    title: str
    caption: str
    by_change: Markup
    by_date: Markup
    values: list[str]
    """The formatted value after each change, or an empty string if it was not measured."""


def create_charts(
    changes: Sequence[Change],
    replayed_metrics: Sequence[ChangeMetrics],
    metrics: Metrics | None,
    recorded_metrics: Mapping[int, Metrics],
) -> list[Chart]:
    """Chart the history of `changes`. If `replayed_metrics` is empty, only the contribution count is charted."""
    if not changes:
        return []
    if replayed_metrics:
        information = [result.information for result in replayed_metrics]
        widths = [result.width for result in replayed_metrics]
        all_series = [
            Series(
                "Information",
                information,
                "{:.2f} nats".format,
                "Mutual information with the target. One nat is 1.44 bits, and zero is a constant guess.",
            ),
            Series(
                "Width", widths, "{:,.0f} columns".format, "Columns of the feature matrix.", is_integer=True
            ),
        ]
    else:
        counts = [len(change.names) for change in changes]
        all_series = [Series("Contributions", counts, "{:,.0f}".format, "", is_integer=True)]
    if metrics:
        all_series = _create_score_series(replayed_metrics, metrics, recorded_metrics) + all_series
    return [
        Chart(
            series.title,
            series.caption,
            _render_series(series, changes, by_date=False),
            _render_series(series, changes, by_date=True),
            ["" if value is None else series.format_value(value) for value in series.values],
        )
        for series in all_series
    ]


def _create_score_series(
    replayed_metrics: Sequence[ChangeMetrics], metrics: Metrics, recorded_metrics: Mapping[int, Metrics]
) -> list[Series]:
    """Return the replayed scores, and the recorded ones if there are any. Each has its own model's baseline."""
    title, all_series = f"Score ({metrics.scorer_title})", []
    if any(result.score is not None for result in replayed_metrics):
        baselines = [score.baseline.mean for score in metrics.scores if score.model == LINEAR_MODEL]
        caption = "A linear model, recomputed for each change."
        caption += " The dashed line is the same model on the raw columns." * bool(baselines)
        scores = [result.score for result in replayed_metrics]
        all_series.append(Series(title, scores, format_score, caption, next(iter(baselines), None)))
    best_score = metrics.best_score
    recorded_scores = {
        change_index: score.features.mean
        for change_index, record in recorded_metrics.items()
        for score in record.scores
        if score.model == best_score.model and record.is_comparable_to(metrics)
    }
    if recorded_scores:
        caption = f"The {best_score.model} model, as recorded. The dashed line is the same model on the raw columns."
        scores = [recorded_scores.get(index) for index in range(len(replayed_metrics))]
        all_series.append(
            Series(
                f"Recorded {title[0].lower()}{title[1:]}",
                scores,
                format_score,
                caption,
                best_score.baseline.mean,
            )
        )
    return all_series


def _render_series(series: Series, changes: Sequence[Change], *, by_date: bool) -> Markup:
    """Render `series` against the commit times of `changes` if `by_date`, else against their sequence numbers."""
    x_values = [change.time.timestamp() if by_date else number for number, change in enumerate(changes, 1)]
    measurements = [(index, value) for index, value in enumerate(series.values) if value is not None]
    y_values = [value for _, value in measurements]
    y_values += [0] if series.baseline is None else [series.baseline]
    margin = (max(y_values) - min(y_values)) * 0.1
    x_scale = Scale(min(x_values), max(x_values), 38, _WIDTH - 10)
    y_scale = Scale(
        min(y_values) - margin * (series.baseline is not None), max(y_values) + margin, _HEIGHT - 24, 6
    )
    elements = render_gridlines(x_scale, y_scale, y_scale.compute_ticks(5, min_step=float(series.is_integer)))
    if by_date:
        elements += _render_date_labels(changes, x_scale)
    else:
        x_ticks = x_scale.compute_ticks(5, min_step=1)
        elements += [render_text(label, x_scale(value), _HEIGHT - 6, "middle") for value, label in x_ticks]
    points = [(x_scale(x_values[index]), y_scale(value)) for index, value in measurements]
    area_outline = [(points[0][0], y_scale.range_start), *points, (points[-1][0], y_scale.range_start)]
    elements += [
        render_element("path", d=format_polyline(area_outline), class_="area"),
        render_element("path", d=format_polyline(points), class_="line c0"),
    ]
    if series.baseline is not None:
        y, label = y_scale(series.baseline), f"raw columns: {format_score(series.baseline)}"
        endpoints = [(x_scale.range_start, y), (x_scale.range_end, y)]
        elements.append(render_element("path", d=format_polyline(endpoints), class_="baseline"))
        elements.append(render_text(label, x_scale.range_start + 4, y - 4, class_="outlined"))
    if len(measurements) <= _MAX_MARKER_COUNT:
        for (index, value), (x, y) in zip(measurements, points, strict=True):
            tooltip = _render_tooltip(changes[index], series.format_value(value))
            css_class = "marker removed" if changes[index].removed else "marker"
            elements.append(render_element("circle", tooltip, cx=x, cy=y, r=3, class_=css_class))
    first_label, last_label = (series.format_value(measurements[index][1]) for index in (0, -1))
    description = f"{series.title}: from {first_label} to {last_label}"
    return render_svg(
        _WIDTH, _HEIGHT, description, elements, "chart by-date" if by_date else "chart by-change"
    )


def _render_date_labels(changes: Sequence[Change], x_scale: Scale) -> list[Markup]:
    start_time, end_time = min(change.time for change in changes), max(change.time for change in changes)
    time_format = "%d %b, %H:%M:%S" if (end_time - start_time).days < 1 else "%d %b %Y"
    return [
        render_text(f"{start_time:{time_format}}", x_scale.range_start, _HEIGHT - 6),
        render_text(f"{end_time:{time_format}}", x_scale.range_end, _HEIGHT - 6, "end"),
    ]


def _render_tooltip(change: Change, formatted_value: str) -> Markup:
    lines = [formatted_value]
    for operation, names in (("Added", change.added), ("Edited", change.edited), ("Removed", change.removed)):
        if len(names) > _MAX_TITLES_PER_TOOLTIP_LINE:
            lines.append(f"{operation}: {len(names)} contributions")
        elif names:
            lines.append(f"{operation}: {', '.join(map(get_default_title, names))}")
    return render_element("title", "\n".join([*lines, f"{change.time:%d %b %Y}"]))
