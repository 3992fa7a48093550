"""Prints tables on a terminal."""

import shutil
from collections.abc import Collection, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ballet.reporting.output import Output, escape_controls

_DEFAULT_TERMINAL_SIZE = (140, 24)  # Columns and lines, when standard output is not a terminal.
_COLUMN_PADDING = 2  # Terminal cells.


def show_table(
    output: Output,
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    numeric_indices: Collection[int] = (),
) -> None:
    """Print `rows` under `header`, with the columns at `numeric_indices` right-aligned.

    Text columns are truncated to fit the terminal. Numeric columns are never truncated, nor is the first column,
    which holds names that users pass to other commands.
    """
    lines = [[_create_cell(text) for text in row] for row in (header, *rows)]
    table = Table(box=None, show_header=False, padding=(0, 0, 0, _COLUMN_PADDING))
    min_width = 0
    for index, cells in enumerate(zip(*lines, strict=True)):
        is_fixed = index == 0 or index in numeric_indices
        table.add_column(justify="right" if index in numeric_indices else "left", no_wrap=is_fixed)
        # A text column can shrink to one cell, for the ellipsis.
        min_width += _COLUMN_PADDING + (max(1, *(cell.cell_len for cell in cells)) if is_fixed else 1)
    for line in lines:
        table.add_row(*line)
    console = Console(width=max(min_width, shutil.get_terminal_size(_DEFAULT_TERMINAL_SIZE).columns))
    for index, segments in enumerate(console.render_lines(table, pad=False)):
        output.print_message("".join(segment.text for segment in segments).rstrip(), dim=index == 0 or None)


def _create_cell(text: str) -> Text:
    """Return `text` as a single-line `Text`, in which Rich interprets neither markup nor emoji codes."""
    return Text(" ".join(escape_controls(text).split()), no_wrap=True, overflow="ellipsis")
