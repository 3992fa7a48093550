"""Detect the encoding of a text file with chardet."""

import codecs
import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

lazy import chardet

from ballet.errors import BalletError
from ballet.tables.text import format_setting_name

# Unicode and every Windows code page. gb18030 and big5hkscs are supersets of code pages 936 and 950.
ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp1258"),
    *("cp874", "cp932", "cp949", "gb18030", "big5hkscs"),
)
NON_ASCII_WORD = re.compile(r"[A-Za-z]{0,20}[^\x00-\x7f](?:[A-Za-z]|[^\x00-\x7f]){0,20}")
BLOCK_BYTES = 1 << 16


class DetectedEncodingWarning(UserWarning):
    """A file is not Unicode and no encoding was specified, so the detected code page may be wrong.

    Examples
    --------
    >>> import warnings
    >>> from pathlib import Path
    >>> from ballet.tables import read_table
    >>> _ = Path("cities.csv").write_text("city\\nМосква\\n", encoding="cp1251")
    >>> with warnings.catch_warnings(record=True, action="always") as records:
    ...     table = read_table("cities.csv")
    >>> records[0].category.__name__
    'DetectedEncodingWarning'
    """


class TextEncoding(NamedTuple):
    name: str
    sample_word: str | None = None
    """A decoded non-ASCII word, if `name` is a detected code page."""

    def format_warnings(self, show_values: bool = True) -> list[str]:
        """Return the warning for a detected code page, if any. `show_values` includes `sample_word`."""
        if self.sample_word is None:
            return []
        example = f", which gives {self.sample_word!r}" if show_values else ""
        return [
            f"Read its text as {self.name}{example}. If that is wrong, set {format_setting_name('encoding')}."
        ]


def detect_encoding(path: Path, requested_encoding: str | None) -> TextEncoding:
    """Return `requested_encoding` if it is set, or else the encoding that chardet detects in `path`."""
    if requested_encoding:
        try:
            "".encode(requested_encoding)
        except LookupError:
            raise BalletError(
                f"there is no text encoding named {requested_encoding!r}. Try windows-1252."
            ) from None
        return TextEncoding(codecs.lookup(requested_encoding).name)
    if not (content := _read_non_ascii_lines(path)):
        return TextEncoding("utf-8")
    # For binary data chardet returns None, and decoding then fails with an error that names --encoding.
    name = chardet.detect(content, include_encodings=ENCODINGS, compat_names=False)["encoding"] or "utf-8"
    word = None if name.startswith("utf") else NON_ASCII_WORD.search(content.decode(name, "replace"))
    return TextEncoding(name, word[0] if word else None)


def _read_non_ascii_lines(path: Path) -> bytes:
    """Read the first lines of `path` that are not ASCII, which is the same in UTF-8 and every code page.

    UTF-16 and UTF-32, which have NUL bytes, cannot be split into lines before they are decoded.
    """
    with path.open("rb") as file:
        blocks = iter(partial(file.read, BLOCK_BYTES), b"")
        content = next((block for block in blocks if not block.isascii() or b"\0" in block), b"")
        if b"\0" in content:
            return content
        content += file.read(BLOCK_BYTES) + file.readline(BLOCK_BYTES)
    return b"".join(line for line in content.splitlines(keepends=True) if not line.isascii())
