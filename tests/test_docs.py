"""The documentation's examples run, and its links, anchors, commands and options exist."""

import re
import shlex
import subprocess
import sys
from collections import Counter
from pathlib import Path

import click
import pytest

from ballet.cli import COMMANDS, main
from ballet.config import Config
from ballet.demo import AMES_PATH, DEMO_DIRECTORY
from tests.conftest import Checkout

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"
CODE_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)


def read_code_blocks(page, language):
    blocks = CODE_BLOCK.findall(page.read_text(encoding="utf-8"))
    return [code for block_language, code in blocks if block_language == language]


def read_prose(page):
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def list_command_lines(page):
    """Return the arguments of each `ballet` command in the shell blocks and inline code of `page`."""
    shell_code = "".join(read_code_blocks(page, "sh")).replace("\\\n", " ")
    return [
        *re.findall(r"(?:^|&&) *ballet ([^#|&;\n]+)", shell_code, re.MULTILINE),
        *re.findall(r"`ballet ([a-z][^`]*)`", read_prose(page)),
    ]


def find_unknown_arguments(command_line):
    """Return the subcommands and options in `command_line` that the command does not declare."""
    arguments = [argument.strip("[]") for argument in shlex.split(command_line)]
    context = main.make_context("ballet", [], resilient_parsing=True)
    while isinstance(context.command, click.Group) and arguments and not arguments[0].startswith("-"):
        name = arguments.pop(0)
        if (command := context.command.get_command(context, name)) is None:
            return [name]
        context = click.Context(command, parent=context)
    parameters = context.command.get_params(context)
    declared = {option for parameter in parameters for option in parameter.opts + parameter.secondary_opts}
    options = [argument.partition("=")[0] for argument in arguments if re.match(r"--?[a-zA-Z]", argument)]
    return [option for option in options if option not in declared]


def list_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"^#+ (.+)$", read_prose(page), re.MULTILINE)
    slugs = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{slug}-{index}" if index else slug for slug, count in slugs.items() for index in range(count)}


def find_broken_links(page):
    broken_links = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)", read_prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append(link)
    return broken_links


@pytest.fixture(scope="module")
def ames_project(ballet, tmp_path_factory, isolated_environment):
    root = tmp_path_factory.mktemp("docs") / "ames"
    assert ballet("quickstart", root, "--data", AMES_PATH, "--target", "price").status == 0
    names = ("user_surveyor/feature_living_area.py", "user_appraiser/feature_building_type.py")
    Checkout(root).accept({name: (DEMO_DIRECTORY / "proposals" / name).read_text() for name in names})
    return root


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if read_code_blocks(page, "python") and page != TUTORIAL],
    ids=lambda page: page.name,
)
def test_python_examples_run(ames_project, tmp_path, page):
    script = tmp_path / "examples.py"
    script.write_text(
        "\n".join(["import sys; sys.path.append('src')", *read_code_blocks(page, "python")]), encoding="utf-8"
    )
    completed = subprocess.run([sys.executable, script], cwd=ames_project, capture_output=True, text=True)
    assert completed.returncode == 0, completed.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_exist(page):
    assert find_broken_links(page) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_options_exist(page):
    assert {
        line: unknown for line in list_command_lines(page) if (unknown := find_unknown_arguments(line))
    } == {}


def test_command_reference_lists_every_command_with_valid_options():
    command_tables = read_prose(ROOT / "docs/commands.md").partition("## A verdict")[0]
    first_cells = re.findall(r"^\|([^|]+)", command_tables, re.MULTILINE)
    command_lines = re.findall(r"`([^`]+)`", "".join(first_cells))
    assert {line.split()[0] for line in command_lines} == {
        name for group in COMMANDS.values() for name in group
    }
    assert [line for line in command_lines if find_unknown_arguments(line)] == []


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("site --output public", []),
        ("site --out public", ["--out"]),
        ("site --out=public", ["--out"]),
        ("eda run table.csv [--out notebook.ipynb]", ["--out"]),
        ("eda explore table.csv", ["explore"]),
        ("merge BRANCH --base main", ["--base"]),
        ("valid", ["valid"]),
    ],
)
def test_unknown_command_or_option_is_detected(tmp_path, command_line, expected):
    page = tmp_path / "page.md"
    page.write_text(f"Run `ballet {command_line}`:\n\n```sh\nballet \\\n  {command_line}  # --comment\n```\n")
    assert [find_unknown_arguments(line) for line in list_command_lines(page)] == [expected, expected]


def test_missing_file_or_anchor_is_detected(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `fit` command\n[a](#the-fit-command) [b](page.md#the-fit-command) [c](#the-fit) [d](absent.md)\n"
        "[e](#comment)\n```sh\n# comment\n```\n"
    )
    assert find_broken_links(page) == ["#the-fit", "absent.md", "#comment"]


def test_every_configuration_key_is_documented():
    schemas = Config.model_json_schema()
    keys = {key for schema in [schemas, *schemas["$defs"].values()] for key in schema.get("properties", {})}
    pages = [ROOT / "docs" / f"{name}.md" for name in ("configuration", "judging", "objective", "github")]
    code = re.findall(
        r"`([^`]+)`", "".join(page.read_text(encoding="utf-8").replace("```", "`") for page in pages)
    )
    assert keys - set(re.findall(r"\w+", " ".join(code))) == set()


def test_every_page_is_in_the_navigation_of_the_documentation_site():
    navigation = (ROOT / "docs/zensical.toml").read_text(encoding="utf-8")
    assert [page.name for page in PAGES if f'"{page.relative_to(ROOT).as_posix()}"' not in navigation] == []
