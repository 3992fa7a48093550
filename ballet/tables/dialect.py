"""Detect the delimiter of a text file with `csv.Sniffer`."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from statistics import median_low

from ballet.errors import BalletError
from ballet.tables.layout import NOTE_PATTERN
from ballet.tables.text import MAX_QUOTED_CHARACTERS, format_setting_name

# In order of preference among equally consistent delimiters: the later ones occur more often inside cells.
DELIMITERS = ["\t", ";", "|", ","]
QUOTED_TEXT = re.compile(r'"[^"]*"')
# Round figures, not tuned.
DELIMITER_SAMPLE_CHARACTERS = 1 << 16
DELIMITER_SAMPLE_LINES = 100


def detect_delimiter(path: Path, encoding: str) -> str:
    """Return the most consistent of `DELIMITERS` in `path`, or a comma if none is, as in a one-column file."""
    with path.open(encoding=encoding) as file:
        lines = _select_table_lines(file.read(DELIMITER_SAMPLE_CHARACTERS))
    sniffer = csv.Sniffer()
    sniffer.preferred = DELIMITERS
    try:
        # Sniffer would treat a pair of apostrophes as quotes, and the adjacent character as the delimiter.
        return sniffer.sniff("\n".join(lines).replace("'", ""), "".join(DELIMITERS)).delimiter
    except csv.Error:
        return ","


def _select_table_lines(text: str) -> list[str]:
    """Return the lines of `text` without quoted cells, titles and notes: Sniffer needs 95% to be consistent."""
    paragraphs = re.split(r"\n *\n", QUOTED_TEXT.sub("_", text).strip("\n"))
    lines = max((paragraph.split("\n") for paragraph in paragraphs), key=len)[:DELIMITER_SAMPLE_LINES]
    delimiter_counts = [sum(map(line.count, DELIMITERS)) for line in lines]
    # A header has about half the count of a row whose every cell has a decimal comma.
    min_count = median_low(delimiter_counts) / 3
    lines = [line for line, count in zip(lines, delimiter_counts, strict=True) if count >= min_count]
    return [line for line in lines if not (NOTE_PATTERN.match(line) or line.startswith("sep="))] or lines


def require_unambiguous_delimiter(delimiter: str, rows: Sequence[str]) -> None:
    """Raise if another delimiter splits the header, `rows[0]`, and most data rows into equally many cells."""
    header, *data_rows = (QUOTED_TEXT.sub("_", row) for row in rows)
    data_rows = [row for row in data_rows if row.strip()]
    for alternative in DELIMITERS:
        count = header.count(alternative) if alternative != delimiter else 0
        if count and 2 * sum(row.count(alternative) == count for row in data_rows) > len(data_rows):
            raise BalletError(
                f"its delimiter is ambiguous: both {delimiter!r} and {alternative!r} fit the row "
                f"{rows[0].strip()[:MAX_QUOTED_CHARACTERS]!r} and those below it. "
                f"Specify one with {format_setting_name('delimiter')}."
            )
