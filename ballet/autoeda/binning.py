"""Discretization: bins with rounded edges for numeric columns, and calendar periods for dates."""

import math

import numpy as np
import pandas as pd

from ballet.autoeda.actions import Bins, Period

PERIOD_ALIASES: dict[Period, str] = {
    "year": "Y",
    "quarter": "Q",
    "month": "M",
    "week": "W",
    "day": "D",
    "hour": "h",
    "minute": "min",
    "second": "s",
}

# Hand-set heuristics for legible charts.
MIN_BIN_COUNT = 3
MAX_BIN_COUNT = 8
MIN_PERIOD_COUNT = 6
# If one equal-width bin holds more than this fraction of the values, the edges are set at the quantiles.
MAX_BIN_FRACTION = 0.6
SKEWED_EDGE_QUANTILES = (0, 0.2, 0.4, 0.6, 0.8, 0.95)
# Convention: the lowest and highest 1% of the values do not affect the bin width.
TRIM_FRACTION = 0.01


def compute_bin_edges(values: np.ndarray, minimum: float, maximum: float) -> tuple[float, ...]:
    """Return edges that cover `[minimum, maximum]`: equal-width, or at quantiles if `values` are skewed."""
    bin_count = int(np.clip(np.sqrt(len(values)) / 1.5, MIN_BIN_COUNT, MAX_BIN_COUNT))
    is_integer = bool((values == np.round(values)).all())
    start, end = np.quantile(values, [TRIM_FRACTION, 1 - TRIM_FRACTION])
    # A smaller width would not be representable in the 15 significant digits of an edge.
    min_width = max(abs(minimum) * 1e-12, abs(maximum) * 1e-12, 1.0 if is_integer else 1e-290)
    width = _round_width(max((end - start or maximum - minimum) / bin_count, min_width))
    inner_edges = np.arange(math.floor(start / width) + 1, math.floor(end / width) + 1) * width
    max_bin_size = np.bincount(np.searchsorted(inner_edges, values, side="right")).max()
    if max_bin_size > MAX_BIN_FRACTION * len(values) and (values > minimum).any():
        quantiles = np.quantile(values[values > minimum], SKEWED_EDGE_QUANTILES, method="lower")
        spacings = np.diff(quantiles, prepend=minimum)
        widths = [_round_width(max(spacing / 4, min_width)) for spacing in spacings if spacing > 0]
        inner_edges = np.unique(quantiles) // widths * widths
        width = widths[0]
        if (values == minimum).sum() < TRIM_FRACTION * len(values) and len(inner_edges) > 1:
            inner_edges = inner_edges[1:]  # Only a frequent minimum, such as 0, has a separate bin.
    inner_edges = inner_edges[(inner_edges > minimum) & (inner_edges <= maximum)]
    first_edge, last_edge = math.floor(minimum / width) * width, (math.floor(maximum / width) + 1) * width
    edges = {float(f"{edge:.15g}") for edge in (first_edge, *inner_edges, last_edge)}
    # Rounding can move an outer edge past `minimum` or `maximum`.
    if min(edges) > minimum:
        edges = (edges - {min(edges)}) | {float(f"{first_edge - width:.15g}")}
    if max(edges) <= maximum:
        edges.add(float(np.nextafter(maximum + width, np.inf)))
    return tuple(int(edge) if edge.is_integer() and abs(edge) < 1e15 else edge for edge in sorted(edges))


def _round_width(width: float) -> float:
    """Round `width` to 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(width))
    return min((1, 2, 5, 10), key=lambda multiple: abs(math.log(multiple * power / width))) * power


def select_date_period(sorted_dates: pd.DatetimeIndex) -> Period:
    """Return the longest period that splits the trimmed `sorted_dates` into `MIN_PERIOD_COUNT` groups."""
    trim_count = int(len(sorted_dates) * TRIM_FRACTION)
    trimmed_dates = sorted_dates[trim_count : len(sorted_dates) - trim_count]
    for period, alias in PERIOD_ALIASES.items():
        if trimmed_dates.to_period(alias).nunique() >= min(MIN_PERIOD_COUNT, len(trimmed_dates)):
            return period
    return "second"


def assign_bins(values: pd.Series, bins: Bins) -> pd.Series:
    """Map `values` to the start of their interval or period. Out-of-range values get the nearest interval."""
    if isinstance(bins, str):
        return values.dt.to_period(PERIOD_ALIASES[bins]).dt.start_time
    lower_edges = np.asarray(bins[:-1], dtype=float)
    bin_indices = np.searchsorted(lower_edges[1:], values.to_numpy(float), side="right")
    return pd.Series(lower_edges[bin_indices], index=values.index).where(values.notna())
