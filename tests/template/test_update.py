"""The `ballet update-project-template` command."""

import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

from ballet.runtime.version import __version__
from ballet.template import rendering
from tests.conftest import Checkout

VERSION_1_BUNDLE = Path(__file__).parents[1] / "fixtures/version_1/project.bundle"


@pytest.fixture
def template(tmp_path, monkeypatch):
    """A copy of the project template that tests modify to simulate a later release."""
    copy = shutil.copytree(Path(rendering.__file__).parent, tmp_path / "template")
    monkeypatch.setattr(rendering, "__file__", str(copy / "rendering.py"))
    return copy / "project/{{cookiecutter.directory}}"


def replace_in_file(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


def test_update_changes_nothing_when_the_template_is_current(checkout):
    initial_state = checkout.get_state()
    assert checkout.ballet("update-project-template", "--json").json == {"updated": []}
    assert checkout.get_state() == initial_state


def test_newer_template_is_merged_and_keeps_the_maintainers_edits(checkout, template):
    replace_in_file(checkout.root / "CONTRIBUTING.md", "# Contributing a feature", "# Welcome")
    checkout.configure(exclude=["id"])
    for old, new in [("pruned later", "removed later"), ("removed later", "dropped later")]:
        replace_in_file(template / "CONTRIBUTING.md", old, new)
        assert checkout.ballet("update-project-template", "--json").json == {"updated": ["CONTRIBUTING.md"]}
        text = (checkout.root / "CONTRIBUTING.md").read_text()
        assert text.startswith("# Welcome") and new in text
    assert "- id" in (checkout.root / "ballet.yml").read_text()
    assert (checkout.root / "data/table.csv").exists()
    assert checkout.ballet("update-project-template", "--json").json == {"updated": []}


def test_a_newer_framework_replaces_the_pinned_one(checkout, monkeypatch):
    monkeypatch.setattr("ballet.runtime.distribution.__version__", "9.0.0")
    assert checkout.ballet("update-project-template").status == 0
    (wheel,) = (checkout.root / "vendor").iterdir()
    assert "9.0.0" in wheel.name and wheel.name in (checkout.root / "requirements.txt").read_text()


def test_conflict_changes_no_file_and_creates_a_branch(checkout, template):
    replace_in_file(checkout.root / "CONTRIBUTING.md", "# Contributing a feature", "# Welcome")
    checkout.commit()
    replace_in_file(template / "CONTRIBUTING.md", "# Contributing a feature", "# Join in")
    files = checkout.get_state()[1:]
    result = checkout.ballet("update-project-template")
    assert (result.status, "git merge ballet/template-update" in result.text) == (2, True)
    assert checkout.get_state()[1:] == files
    assert checkout.git("show", "ballet/template-update:CONTRIBUTING.md").startswith("# Join in")


def test_project_rendered_by_version_1_is_upgraded_to_this_release(tmp_path):
    subprocess.run(["git", "clone", "--quiet", VERSION_1_BUNDLE, tmp_path / "project"], check=True)
    project = Checkout(tmp_path / "project")
    user_paths = ("ballet.yml", "data", str(project.contrib))
    user_files = project.git("ls-files", "--stage", *user_paths)
    assert "clevercsv" in (project.root / "constraints.txt").read_text()

    result = project.ballet("update-project-template")
    assert result.status == 0, result.text
    assert project.git("ls-files", "--stage", *user_paths) == user_files
    assert (project.root / ".python-version").read_text().strip() == "{}.{}".format(*sys.version_info)
    assert 'requires-python = ">=3.15"' in (project.root / "pyproject.toml").read_text()
    pins = (project.root / "constraints.txt").read_text().splitlines()
    assert f"numpy=={metadata.version('numpy')}" in pins and "clevercsv" not in str(pins)
    (wheel,) = (project.root / "vendor").iterdir()
    assert __version__ in wheel.name and wheel.name in (project.root / "requirements.txt").read_text()
    assert "schedule" not in (project.root / ".github/workflows/settle.yml").read_text()
    new_paths = (".github/workflows/timer.yml", ".github/pull_request_template.md", ".devcontainer")
    assert all((project.root / path).exists() for path in new_paths)
    assert project.ballet("check").status == 0
