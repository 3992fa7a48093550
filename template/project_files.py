"""Renders a project's files, and stores the template variables in a commit trailer for later updates."""

import json
import re
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

from ballet.runtime.distribution import create_requirement, get_installed_pins
from ballet.template.rendering import render_template

TRAILER_PREFIX = "Ballet-Template: v1 "


@dataclass(frozen=True)
class TemplateVariables:
    name: str
    package: str
    target: str
    branch: str
    repository: str = ""

    def format_trailer(self) -> str:
        return TRAILER_PREFIX + json.dumps(asdict(self))

    @classmethod
    def from_message(cls, message: str) -> TemplateVariables:
        return cls(**json.loads(message.rpartition(TRAILER_PREFIX)[2].splitlines()[0]))


def render_project_files(
    variables: TemplateVariables, settings: str = "", data: str = ""
) -> dict[str, bytes]:
    """Render the project for `variables`, by path. `settings` and `data` are sections of ballet.yml."""
    framework_requirement, vendored_files = create_requirement()
    context = asdict(variables) | {
        "name": _escape_markdown(variables.name),
        "target": _escape_markdown(variables.target),
        "settings": settings,
        "data": data.rstrip(),
        "framework": framework_requirement,
        "constraints": "\n".join(get_installed_pins(Path(__file__).with_name("constraints.txt").read_text())),
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
    }
    return render_template("project", context) | vendored_files


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>&#|~]|\b_|_\b", lambda match: f"\\{match[0]}", " ".join(text.split()))
