"""SVG primitives for the site's charts. `render_element` is the only function that escapes text and attributes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from markupsafe import Markup

# An integer tick in this range is probably a year, so it is not abbreviated.
_MIN_YEAR, _MAX_YEAR = 1500, 2100
_SI_PREFIXES = ((1e15, None), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"))


def render_element(tag: str, *children: str, **attributes: object) -> Markup:
    """Render the element `tag`. The `attributes` `class_` and `text_anchor` become `class` and `text-anchor`."""
    attribute_markup = Markup().join(
        Markup(' {}="{}"').format(
            name.rstrip("_").replace("_", "-"), f"{value:.1f}" if isinstance(value, float) else value
        )
        for name, value in attributes.items()
    )
    return Markup("<{0}{1}>{2}</{0}>").format(tag, attribute_markup, Markup().join(children))


def render_svg(
    width: int, height: int, description: str, elements: Iterable[Markup], css_class: str = "chart"
) -> Markup:
    """Render a scalable root element around `elements`, with `description` as its accessible name."""
    view_box = f"0 0 {width} {height}"
    return render_element(
        "svg", *elements, viewBox=view_box, role="img", aria_label=description, class_=css_class
    )


def render_text(text: str, x: float, y: float, anchor: str = "start", **attributes: object) -> Markup:
    return render_element("text", text, x=float(x), y=float(y), text_anchor=anchor, **attributes)


def format_polyline(points: Iterable[tuple[float, float]]) -> str:
    """Return the `d` attribute of a path that connects `points` with straight lines."""
    return "M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in points)


def truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"{text[: max_length - 1].rstrip()}…"


def shorten_labels(labels: Sequence[str], max_length: int) -> list[str]:
    """Truncate `labels`. Those that would become equal lose their common prefix instead, so that they differ."""
    groups: dict[str, set[str]] = {}
    for label in labels:
        groups.setdefault(truncate_text(label, max_length), set()).add(label)
    short_labels = {}
    for truncated, group in groups.items():
        if len(members := sorted(group)) == 1:
            short_labels[members[0]] = truncated
            continue
        head, prefix_length = members[0][: max_length // 3], _count_shared_characters(members[0], members[-1])
        tails = shorten_labels(
            [member[prefix_length:] for member in members], max(max_length - len(head) - 1, 4)
        )
        short_labels |= {member: f"{head}…{tail}" for member, tail in zip(members, tails, strict=True)}
    return [short_labels[label] for label in labels]


def _count_shared_characters(first: str, last: str) -> int:
    pairs = enumerate(zip(first, last, strict=False))
    return next((index for index, (left, right) in pairs if left != right), len(first))


def format_tick(value: float, step: float = 0.0) -> str:
    """Format `value` for an axis, with enough significant digits to distinguish it from `value + step`."""
    if _MIN_YEAR <= value <= _MAX_YEAR and 0 < step <= 100 and value == round(value):
        return f"{value:.0f}"
    precision = max(3, math.floor(math.log10(abs(value) / step)) + 2) if value and step else 3
    for magnitude, prefix in _SI_PREFIXES:
        if abs(value) >= magnitude:
            return f"{value / magnitude:.{precision}g}{prefix}" if prefix else f"{value:.{precision}g}"
    return f"{value:.{precision}g}"


@dataclass(frozen=True)
class Scale:
    """A linear map from a domain of data values to a range of SVG coordinates, clamped to that range."""

    domain_min: float
    domain_max: float
    range_start: float
    range_end: float

    def __call__(self, value: float) -> float:
        span = self.domain_max - self.domain_min
        fraction = (value - self.domain_min) / span if span > 0 else 0.5
        return float(self.range_start + min(max(fraction, 0), 1) * (self.range_end - self.range_start))

    def __contains__(self, value: float) -> bool:
        return self.domain_min <= value <= self.domain_max

    def compute_ticks(self, max_intervals: int = 4, min_step: float = 0.0) -> list[tuple[float, str]]:
        """Return (value, label) pairs at a step of 1, 2 or 5 times a power of ten, and at least `min_step`."""
        span = self.domain_max - self.domain_min
        if not 0 < span < math.inf:
            return [(self.domain_min, format_tick(self.domain_min))]
        power = 10.0 ** math.floor(math.log10(span / max_intervals))
        steps = (power * multiplier for multiplier in (1, 2, 5, 10))
        step = max(next(step for step in steps if span / step <= max_intervals), min_step)
        first, last = math.ceil(self.domain_min / step - 1e-9), math.floor(self.domain_max / step + 1e-9)
        return [(index * step, format_tick(index * step, step)) for index in range(first, last + 1)]


def render_gridlines(x_scale: Scale, y_scale: Scale, y_ticks: Iterable[tuple[float, str]]) -> list[Markup]:
    """Render a horizontal line across `x_scale` at each of `y_ticks`, with its label on the left."""
    elements = []
    for value, label in y_ticks:
        y = y_scale(value)
        endpoints = [(x_scale.range_start, y), (x_scale.range_end, y)]
        elements.append(render_element("path", d=format_polyline(endpoints), class_="grid"))
        elements.append(render_text(label, x_scale.range_start - 6, y + 3.5, "end"))
    return elements
