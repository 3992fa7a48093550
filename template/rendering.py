"""Renders a template to files in memory."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path

from cookiecutter.generate import generate_files

from ballet.runtime.temporary import create_temporary_directory


def render_template(template: str, variables: Mapping[str, str]) -> dict[str, bytes]:
    """Render `template` with `variables`, and return the file contents by relative path."""
    with create_temporary_directory() as temporary_path:
        # Installers byte-compile the template's Python files, and cookiecutter would copy the .pyc files.
        source = shutil.copytree(
            Path(__file__).parent / template,
            Path(temporary_path, "template"),
            ignore=shutil.ignore_patterns("__pycache__"),
        )
        defaults = json.loads((source / "cookiecutter.json").read_bytes())
        # cookiecutter() would evaluate `variables` as templates, but a column name must stay literal text.
        context = {"cookiecutter": {**defaults, **variables, "_new_lines": "\n"}}
        output_directory = Path(
            generate_files(str(source), context, output_dir=str(Path(temporary_path, "rendered")))
        )
        files = (file for file in sorted(output_directory.rglob("*")) if file.is_file())
        return {file.relative_to(output_directory).as_posix(): file.read_bytes() for file in files}
