"""Renders index.html. User text is always escaped, by Jinja, `svg.render_element` or Pygments."""

import hashlib
from base64 import b64encode
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.python import PythonLexer

from ballet.analysis.discovery import format_gain, get_author
from ballet.analysis.record import format_error, format_score
from ballet.lifecycle.lineage import is_shallow_clone
from ballet.reporting.site.content import SiteContent
from ballet.reporting.site.setup import Hosting
from ballet.reporting.site.svg import format_tick

_ASSETS_DIRECTORY = Path(__file__).parent / "assets"


def render_page(content: SiteContent) -> str:
    """Render `content` as one HTML document with its style sheet and script inlined."""
    environment = Environment(
        loader=FileSystemLoader(_ASSETS_DIRECTORY),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    lexer, formatter = PythonLexer(), HtmlFormatter(nowrap=True)
    environment.filters |= {
        "format_count": "{:,}".format,
        "format_date": lambda time: f"{time.day} {time:%b %Y}",
        "format_fraction": _format_fraction,
        "format_gain": format_gain,
        "format_score": format_score,
        "format_error": format_error,
        "format_number": format_tick,
        "format_code": _format_code,
        "get_author": get_author,
        "get_element_id": lambda name: name.removesuffix(".py").replace("/", "-"),
        "highlight_source": lambda source: Markup(highlight(source, lexer, formatter)),
    }
    style, script = (
        (_ASSETS_DIRECTORY / name).read_text(encoding="utf-8") for name in ("site.css", "site.js")
    )
    return environment.get_template("page.html").render(
        site=content,
        config=content.project.config,
        linked_names=content.current_names | {pruned.name for pruned in content.prunings},
        current_names=content.current_names,
        hosting=Hosting.from_project(content.project),
        is_shallow=is_shallow_clone(content.project),
        style=Markup(style),
        script=Markup(script),
        script_digest=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _format_code(text: str) -> Markup:
    """Escape `text`, and mark its spans between backticks as code."""
    spans = enumerate(text.split("`"))
    return Markup().join(
        Markup("<code>{}</code>").format(span) if index % 2 else span for index, span in spans
    )


def _format_fraction(fraction: float) -> str:
    """Format `fraction` as a percentage, with one decimal below 10%."""
    if 0 < fraction < 0.001:
        return "<0.1%"
    return f"{fraction:.1%}" if 0 < fraction < 0.0995 else f"{fraction:.0%}"
