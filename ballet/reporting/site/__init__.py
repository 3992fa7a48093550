"""Builds a project's static site: two badges, and one HTML page that needs no server and no network access."""

from collections.abc import Callable
from pathlib import Path

from ballet.analysis.record import Metrics
from ballet.lifecycle.privacy import is_site_published
from ballet.reporting.site.writing import (
    FEATURES_BADGE_PATH,
    INDEX_PATH,
    SCORE_BADGE_PATH,
    require_overwritable,
    write_site_files,
)
from ballet.runtime.extras import require_extra
from ballet.workers.extractor import Extractor

# These need the `site` extra, which build_site checks for first.
lazy from ballet.reporting.site.badges import render_features_badge, render_score_badge
lazy from ballet.reporting.site.content import collect_content
lazy from ballet.reporting.site.page import render_page

__all__ = ["build_site"]


def build_site(
    extractor: Extractor,
    output_directory: Path,
    metrics: Metrics | None = None,
    *,
    private_repository: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Path:
    """Write the working tree's site to `output_directory`, and return the path of its index page.

    If `metrics` is None, the record of HEAD is used if it has the current data and split, or else the metrics
    are computed.
    """
    require_extra("site")
    require_overwritable(output_directory)
    is_published = is_site_published(extractor.project.config, private_repository)
    content = collect_content(extractor, metrics, is_published, progress)
    files = {
        INDEX_PATH: render_page(content),
        FEATURES_BADGE_PATH: render_features_badge(content),
        SCORE_BADGE_PATH: render_score_badge(content),
    }
    write_site_files(output_directory, files)
    return output_directory / INDEX_PATH
