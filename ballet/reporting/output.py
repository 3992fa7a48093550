"""Command output: text on the terminal, one JSON document with --json, and progress bars."""

import json
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from typing import Any

import click
lazy from rich.console import Console
lazy from rich.progress import Progress

_STDOUT_META_KEY = "ballet.stdout"
_CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _reserve_stdout(ctx: click.Context, param: click.Parameter, as_json: bool) -> bool:
    """If `as_json`, redirect stdout to stderr, so that prints in a project's code cannot corrupt the document."""
    if as_json:
        ctx.meta[_STDOUT_META_KEY] = sys.stdout
        ctx.with_resource(redirect_stdout(sys.stderr))
    return as_json


json_option = click.option(
    "--json",
    "as_json",
    is_flag=True,
    callback=_reserve_stdout,
    help="Print one JSON document on standard output.",
)


def print_document(content: Mapping[str, Any]) -> None:
    """Print `content` as JSON if the command has --json. Only the first call in a command prints."""
    if stdout := click.get_current_context().meta.pop(_STDOUT_META_KEY, None):
        click.echo(json.dumps(content, indent=2, allow_nan=False), file=stdout)


def print_json_line(content: Mapping[str, Any]) -> None:
    """Print `content` as one line of JSON if the command has --json, for a command with several results."""
    if stdout := click.get_current_context().meta.get(_STDOUT_META_KEY):
        click.echo(json.dumps(content, allow_nan=False), file=stdout)


def escape_controls(text: str) -> str:
    """Replace each terminal control character in `text`, except tab and newline, with its hexadecimal escape."""
    return _CONTROL_CHARACTER_PATTERN.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


class Output:
    """A command's output streams. If `as_json`, messages go to stderr and stdout has only the JSON document."""

    def __init__(self, as_json: bool = False) -> None:
        self.as_json = as_json

    def print_message(self, text: str = "", **style: Any) -> None:
        """Print `text` with its control characters escaped. `style` is passed to `click.secho`."""
        click.secho(escape_controls(text), err=self.as_json, **style)

    def print_document(self, content: Mapping[str, Any]) -> None:
        """Print `content` as the command's JSON document, if the command has --json."""
        print_document(content)


@contextmanager
def show_progress(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a callback of (completed, total) that updates a progress bar if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield lambda completed, total: None
        return
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress_bar:
        task_id = progress_bar.add_task(description, total=None)
        yield lambda completed, total: progress_bar.update(task_id, completed=completed, total=total)
