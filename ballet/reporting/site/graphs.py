"""SVG graphs with one node for each feature: the pruning graph and the cluster map."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from ballet.analysis.clusters import MIN_CLUSTER_SIMILARITY, compute_layout
from ballet.reporting.site.svg import (
    format_polyline,
    render_element,
    render_svg,
    render_text,
    shorten_labels,
    truncate_text,
)

# Layout dimensions, in SVG user units.
_WIDTH = 440
_MAP_HEIGHT = 360
_ROW_HEIGHT = 32
_NODE_X = 120
_CHARACTER_WIDTH, _LABEL_HEIGHT = 5.7, 13

_COLOR_COUNT = 6  # site.css defines the classes c0 to c5.
_MAX_NEIGHBORS_PER_NODE = 3


@dataclass(frozen=True)
class Node:
    name: str
    title: str
    author: str
    is_pruned: bool
    weight: float
    """The feature's marginal information, as a fraction of the maximum over all features."""


def render_pruning_graph(nodes: Sequence[Node], edges: Sequence[tuple[str, str]]) -> Markup:
    """Render `nodes` from top to bottom. Each of `edges` names a feature and one that it made redundant."""
    row_indices = {node.name: index for index, node in enumerate(nodes)}
    radii = [4 + 7 * float(np.sqrt(node.weight)) for node in nodes]
    elements = []
    for source, target in edges:
        start_y, end_y = ((row_indices[name] + 0.5) * _ROW_HEIGHT for name in (source, target))
        control_x = _NODE_X - 30 - 110 * (abs(row_indices[source] - row_indices[target]) / len(nodes)) ** 0.7
        end_x = _NODE_X - radii[row_indices[target]] - 2
        curve = (
            f"M{_NODE_X} {start_y}C{control_x:.0f} {start_y} {control_x:.0f} {end_y} {end_x - 6:.1f} {end_y}"
        )
        elements += [
            render_element("path", d=curve, class_="arrow"),
            render_element("path", d=f"M{end_x:.1f} {end_y}l-8 -4v8z", class_="arrowhead"),
        ]
    titles = shorten_labels([node.title for node in nodes], 28)
    for node, radius, title in zip(nodes, radii, titles, strict=True):
        y = (row_indices[node.name] + 0.5) * _ROW_HEIGHT
        author = render_element("tspan", truncate_text(node.author, 44 - len(title)), dx=7, class_="muted")
        css_class = "node removed" if node.is_pruned else "node c0"
        elements.append(render_element("circle", cx=_NODE_X, cy=y, r=radius, class_=css_class))
        elements.append(render_element("text", title, author, x=_NODE_X + 20, y=y + 4, class_="name"))
    description = "Arrows from each feature to the features that it made redundant"
    return render_svg(_WIDTH, len(nodes) * _ROW_HEIGHT, description, elements, "chart graph")


def get_color_class(cluster_index: int) -> str:
    return f"c{cluster_index % _COLOR_COUNT}"


def render_cluster_map(
    nodes: Sequence[Node],
    similarity: np.ndarray,
    clusters: Sequence[Sequence[int]],
    visible_indices: list[int],
) -> Markup:
    """Render the `nodes` at `visible_indices`, positioned by `similarity` and colored by `clusters`."""
    nodes = [nodes[index] for index in visible_indices]
    similarity = similarity[np.ix_(visible_indices, visible_indices)]
    points = compute_layout(similarity) * (_WIDTH - 100, _MAP_HEIGHT - 56) + (50, 24)
    max_radius = min(55 / len(nodes) ** 0.5, 14)
    radii = [max_radius * (0.3 + 0.7 * node.weight**0.5) for node in nodes]
    color_classes = {
        member: get_color_class(index) for index, cluster in enumerate(clusters) for member in cluster
    }
    edges = {
        (min(index, neighbor), max(index, neighbor))
        for index, row in enumerate(similarity)
        for neighbor in np.argsort(-row)[:_MAX_NEIGHBORS_PER_NODE].tolist()
        if row[neighbor] >= MIN_CLUSTER_SIMILARITY
    }
    elements = [
        render_element(
            "path",
            d=format_polyline(points[list(edge)]),
            stroke_width=float(0.3 + 3 * similarity[edge] ** 2),
            class_="edge",
        )
        for edge in sorted(edges)
    ]
    for index, node, (x, y), radius in zip(visible_indices, nodes, points.tolist(), radii, strict=True):
        css_class = f"node {color_classes.get(index, 'unclustered')}{' hollow' * node.is_pruned}"
        tooltip = render_element("title", f"{node.title}, by {node.author}{' (pruned)' * node.is_pruned}")
        elements.append(render_element("circle", tooltip, cx=x, cy=y, r=radius, class_=css_class))
    elements += _render_labels(nodes, points, radii)
    description = "A map in which features with similar predictions are close together"
    return render_svg(_WIDTH, _MAP_HEIGHT, description, elements, "chart graph")


def _render_labels(nodes: Sequence[Node], points: np.ndarray, radii: Sequence[float]) -> list[Markup]:
    """Label `nodes` by descending weight, each at its first collision-free position, if it has one."""
    bounding_boxes = [(x, y, 2 * radius, 2 * radius) for (x, y), radius in zip(points, radii, strict=True)]
    labels, titles = [], shorten_labels([node.title for node in nodes], 26)
    for index in sorted(range(len(nodes)), key=lambda index: -nodes[index].weight):
        text, (x, y), y_offset = titles[index], points[index], radii[index] + 8
        width = len(text) * _CHARACTER_WIDTH
        x_offset = y_offset + width / 2 - 4
        candidates = [(x, y + y_offset), (x, y - y_offset), (x + x_offset, y), (x - x_offset, y)]
        candidates += [
            (x + x_sign * width / 2, y + y_sign * y_offset) for x_sign in (1, -1) for y_sign in (1, -1)
        ]
        for label_x, label_y in candidates:
            label_x = min(max(label_x, width / 2), _WIDTH - width / 2)
            has_collision = any(
                abs(label_x - box_x) < (width + box_width) / 2
                and abs(label_y - box_y) < (_LABEL_HEIGHT + box_height) / 2
                for box_x, box_y, box_width, box_height in bounding_boxes
            )
            if not has_collision:
                bounding_boxes.append((label_x, label_y, width, _LABEL_HEIGHT))
                labels.append(render_text(text, label_x, label_y + 4, "middle", class_="outlined label"))
                break
    return labels
