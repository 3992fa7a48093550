"""The reader's flags, shared by every command that takes a table."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

lazy from ballet.config.data import ReadOptions
lazy from ballet.tables.locations import Location, parse_location

COLUMN_TYPES = ("integer", "number", "boolean", "text", "code", "date", "timestamp", "duration")
SCALAR_SETTINGS = ("encoding", "delimiter", "header_row", "sheet", "decimal", "dates", "max_year")


class TableLocation(click.Path):
    """A parameter that names a table by its path or fsspec URL. The arguments apply only to a path."""

    def __init__(self, exists: bool = True, dir_okay: bool = True) -> None:
        super().__init__(exists=exists, dir_okay=dir_okay, path_type=Path)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Location:  # type: ignore[override]
        if isinstance(value, str) and "://" in value:
            return parse_location(value)
        return Path(str(super().convert(value, param, ctx)))


def _parse_delimiter(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    character = "\t" if value in ("tab", "\\t") else value
    if character is not None and len(character) != 1:
        raise click.BadParameter("specify one character, or `tab`.")
    return character


def _parse_column_types(
    context: click.Context, parameter: click.Parameter, values: tuple[str, ...]
) -> dict[str, str]:
    pairs = [value.rpartition("=") for value in values]
    if any(not column or column_type not in COLUMN_TYPES for column, _, column_type in pairs):
        raise click.BadParameter(f"write COLUMN=TYPE, with one of: {', '.join(COLUMN_TYPES)}.")
    return {column: column_type for column, _, column_type in pairs}


_FLAGS = (
    click.option("--encoding", metavar="NAME", help="The table's text encoding, such as windows-1252."),
    click.option(
        "--delimiter", metavar="CHAR", callback=_parse_delimiter, help="The character that separates cells."
    ),
    click.option("--header-row", type=click.IntRange(1), metavar="N", help="The row with the column names."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--dates", type=click.Choice(["day-first", "month-first"]), help="The order of 01/02/2024."),
    click.option(
        "--max-year",
        type=click.IntRange(1000, 9999),
        metavar="YEAR",
        help="The latest year that a two-digit year may denote.",
    ),
    click.option(
        "--missing", metavar="TEXT", multiple=True, help="A missing value; replaces the defaults, such as NA."
    ),
    click.option("--code", metavar="COLUMN", multiple=True, help="A column of codes: 01234 stays text."),
    click.option(
        "--type",
        "types",
        metavar="COLUMN=TYPE",
        multiple=True,
        callback=_parse_column_types,
        help="The type of a column.",
    ),
)


def declare_read_flags(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the reader's flags to `command` unparsed, so that only its worker imports pydantic (0.1 seconds)."""
    for flag in reversed(_FLAGS):
        command = flag(command)
    return command


def add_read_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the reader's flags to `command`, which receives them as one `read_options` argument."""

    @wraps(command)
    def invoke_command(*args: Any, **kwargs: Any) -> Any:
        settings = {name: kwargs.pop(name) for name in SCALAR_SETTINGS}
        settings["missing"] = list(kwargs.pop("missing")) or None
        settings["columns"] = dict.fromkeys(kwargs.pop("code"), "code") | kwargs.pop("types")
        return command(*args, read_options=ReadOptions.model_validate(settings), **kwargs)

    return declare_read_flags(invoke_command)
