"""The SVG plot of the target against one feature, for that feature's card."""

from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from scipy import sparse

from ballet.analysis.distributions import MISSING_LABEL, TargetSeries
from ballet.analysis.models import create_sample_mask
from ballet.data.arrays import Matrix
from ballet.data.dataset import Dataset
from ballet.reporting.site.svg import (
    Scale,
    format_polyline,
    format_tick,
    render_element,
    render_gridlines,
    render_svg,
    render_text,
    shorten_labels,
)
from ballet.steps.values import to_dense

_WIDTH, _HEIGHT = 320, 140  # SVG user units.

# Display limits, which bound the build time and keep a plot of this size legible.
_MAX_SAMPLE_ROWS = 20_000
_MAX_SCATTER_POINTS = 220
_MIN_BIN_COUNT, _MAX_BIN_COUNT = 3, 12
_MIN_ROWS_PER_BIN = 25
_MAX_BAR_COUNT = 7
# The suffixes that OneHotEncoder gives its special categories.
_SPECIAL_CATEGORIES = {"nan": MISSING_LABEL, "infrequent_sklearn": "(infrequent)"}


@dataclass(frozen=True)
class Plot:
    svg: Markup
    caption: str
    legend: list[str]
    """The class label of each color, or an empty list if there is one series."""


class Plotter:
    """Plots features against `series`, the target of `dataset`, on one sample of its rows."""

    def __init__(self, dataset: Dataset, series: TargetSeries) -> None:
        self._row_indices = np.flatnonzero(create_sample_mask(dataset.task, _MAX_SAMPLE_ROWS))
        self._weights = series.weights[self._row_indices]
        self._response = series.values[self._row_indices].astype(float)
        self._is_regression, self._legend = not series.is_fraction, series.labels
        self._response_label = series.description

    def create_plot(self, matrix: Matrix, columns: list[str]) -> Plot:
        """Plot `matrix`, whose column names are `columns`: as bars if it has indicator columns, else as a line."""
        matrix = matrix[self._row_indices]
        stored_values = matrix.data if sparse.issparse(matrix) else matrix
        if len(columns) > 1 and np.isin(stored_values, (0, 1)).all() and np.any(stored_values):
            elements, x_description = self._render_bar_chart(matrix, columns)
        else:
            column_index = self._find_most_correlated_column(matrix)
            elements = self._render_line_chart(to_dense(matrix[:, [column_index]])[:, 0])
            column_name = _name_special_category(columns[column_index])
            x_description = (
                "by the feature's value"
                if len(columns) == 1
                else f"by {column_name}, the most correlated of {len(columns):,} columns"
            )
        caption = f"{self._response_label} {x_description}"
        return Plot(render_svg(_WIDTH, _HEIGHT, caption, elements), caption, self._legend)

    def _find_most_correlated_column(self, matrix: Matrix) -> int:
        with np.errstate(all="ignore"):
            standard_deviation = np.sqrt((matrix * matrix).mean(axis=0) - matrix.mean(axis=0) ** 2)
            covariance = np.abs(matrix.T @ (self._response - self._response.mean(axis=0))).max(axis=1)
            return int(np.argmax(np.nan_to_num(covariance / standard_deviation, posinf=0)))

    def _format_response(self, value: float) -> str:
        return format_tick(value) if self._is_regression else f"{value:.0%}"

    def _render_line_chart(self, values: np.ndarray) -> list[Markup]:
        """Render the mean response at each distinct value of `values`, or in quantile bins if there are many."""
        unique_values, bin_indices = np.unique(values, return_inverse=True)
        is_discrete = len(unique_values) <= _MAX_BIN_COUNT
        if not is_discrete:
            bin_count = int(np.clip(len(values) // _MIN_ROWS_PER_BIN, _MIN_BIN_COUNT, _MAX_BIN_COUNT))
            bin_edges = np.unique(np.quantile(values, np.arange(1, bin_count) / bin_count))
            bin_indices = np.unique(np.searchsorted(bin_edges, values), return_inverse=True)[1]
        bin_masks = [bin_indices == index for index in range(bin_indices.max() + 1)]
        centers = [float(np.median(values[mask])) for mask in bin_masks]
        means = np.array([np.average(self._response[mask], 0, self._weights[mask]) for mask in bin_masks])
        x_min, x_max = unique_values[[0, -1]] if is_discrete else np.quantile(values, [0.005, 0.995])
        x_min, x_max = min(x_min, centers[0]), max(x_max, centers[-1])
        margin = (x_max - x_min) * (0.5 / len(unique_values) if is_discrete else 0.02)
        x_scale = Scale(x_min - margin, x_max + margin, 42, _WIDTH - 8)
        y_min, y_max = (
            np.quantile(self._response, [0.005, 0.99])
            if self._is_regression
            else (0, min(1, means.max() * 1.2))
        )
        y_scale = Scale(min(y_min, means.min()), max(y_max, means.max()), _HEIGHT - 22, 8)
        y_ticks = [
            (value, label if self._is_regression else f"{value * 100:g}%")
            for value, label in y_scale.compute_ticks(4)
        ]
        elements = render_gridlines(x_scale, y_scale, y_ticks)
        x_ticks = x_scale.compute_ticks(
            5, min_step=1.0 if is_discrete and not (unique_values % 1).any() else 0.0
        )
        elements += [render_text(label, x_scale(value), _HEIGHT - 6, "middle") for value, label in x_ticks]
        if self._is_regression:
            jitter = 0.6 * margin if is_discrete else 0.0
            elements.append(self._render_scatter(values, x_scale, y_scale, jitter))
        for series_index, series in enumerate(means.T):
            points = [(x_scale(center), y_scale(mean)) for center, mean in zip(centers, series, strict=True)]
            markers = "".join(f"M{x:.1f} {y:.1f}h0" for x, y in points)
            elements.append(render_element("path", d=format_polyline(points), class_=f"line c{series_index}"))
            elements.append(render_element("path", d=markers, class_=f"bin-means c{series_index}"))
        return elements

    def _render_scatter(self, values: np.ndarray, x_scale: Scale, y_scale: Scale, jitter: float) -> Markup:
        """Render a sample of the rows as points, each shifted horizontally by at most `jitter`."""
        rng = np.random.default_rng(0)
        row_indices = rng.permutation(len(values))[:_MAX_SCATTER_POINTS]
        x_values = values[row_indices] + rng.uniform(-1, 1, len(row_indices)) * jitter
        path_data = "".join(
            f"M{x_scale(x):.0f} {y_scale(y):.0f}h0"
            for x, y in zip(x_values, self._response[row_indices, 0], strict=True)
            if x in x_scale and y in y_scale
        )
        return render_element("path", d=path_data, class_="scatter")

    def _render_bar_chart(self, matrix: Matrix, columns: list[str]) -> tuple[list[Markup], str]:
        """Return bars of the mean response for the most frequent indicator `columns`, and a caption fragment."""
        counts = np.asarray(matrix.sum(axis=0))
        column_indices = np.argsort(-counts, kind="stable")[: min(_MAX_BAR_COUNT, np.count_nonzero(counts))]
        bar_count = len(column_indices)
        indicators, weights = matrix[:, column_indices].T, self._weights[:, None]
        means = (indicators @ (self._response * weights)) / (indicators @ weights)
        segment_ends = means.cumsum(axis=1)
        x_scale = Scale(min(0, segment_ends.min()), max(0, segment_ends.max()), 104, _WIDTH - 40)
        row_height = min(24, (_HEIGHT - 4) / bar_count)
        names = _remove_common_prefix(list(map(_name_special_category, columns)))
        labels = shorten_labels([names[index] for index in column_indices], 15)
        elements = []
        for row_index, bar_index in enumerate(np.argsort(-means[:, 0], kind="stable")):
            y = _HEIGHT / 2 + (row_index - (bar_count - 1) / 2) * row_height
            elements.append(render_text(labels[bar_index], x_scale.range_start - 8, y + 3.5, "end"))
            for series_index, (mean, end) in enumerate(
                zip(means[bar_index], segment_ends[bar_index], strict=True)
            ):
                left, right = sorted((x_scale(end - mean), x_scale(end)))
                geometry = {"x": left, "y": y - 6, "width": right - left, "height": 12, "rx": 2}
                elements.append(render_element("rect", **geometry, class_=f"bar c{series_index}"))
            if not self._legend:
                value_x = x_scale(max(segment_ends[bar_index, 0], 0)) + 6
                elements.append(render_text(self._format_response(means[bar_index, 0]), value_x, y + 3.5))
        suffix = (
            "" if bar_count == len(columns) else f", for the {bar_count} most frequent of {len(columns):,}"
        )
        return elements, f"by category{suffix}"


def _name_special_category(column: str) -> str:
    for suffix, label in _SPECIAL_CATEGORIES.items():
        if column.endswith(f"_{suffix}"):
            return column.removesuffix(suffix) + label
    return column


def _remove_common_prefix(names: list[str]) -> list[str]:
    """Remove the leading underscore-separated tokens that all `names` have in common."""
    token_lists = [name.split("_") for name in names]
    while all(len(tokens) > 1 and tokens[0] == token_lists[0][0] for tokens in token_lists):
        token_lists = [tokens[1:] for tokens in token_lists]
    return ["_".join(tokens) for tokens in token_lists]
