"""Writing the site's files, and never anybody else's."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from ballet.errors import BalletError
from ballet.runtime.filesystem import write_atomically

INDEX = "index.html"
FEATURES_BADGE = "badges/features.svg"
SCORE_BADGE = "badges/score.svg"

_SEAL = b"\n<!-- Written by ballet site, v1 "


def require_ours(folder: Path) -> None:
    """Each of our files ends with its own checksum, so that one that somebody has edited is theirs too."""
    for name in (INDEX, FEATURES_BADGE, SCORE_BADGE):
        file = folder / name
        if obstacle := next((each for each in file.parents if each.exists() and not each.is_dir()), None):
            raise BalletError(
                f"{obstacle} is a file, and the site needs a folder there. Choose another --output."
            )
        if file.is_symlink() or (file.exists() and not _is_sealed(file)):
            raise BalletError(
                f"{file} was not written by `ballet site`, or has been edited since, so nothing was changed. "
                "Move it away, or choose another --output."
            )


def write(folder: Path, files: Mapping[str, str]) -> None:
    require_ours(folder)
    for name, text in files.items():
        with write_atomically(folder / name) as scratch:
            scratch.write_bytes(_sealed(text.replace("\r", "").encode(errors="replace")))


def _sealed(content: bytes) -> bytes:
    return content + _SEAL + hashlib.sha256(content).hexdigest()[:16].encode() + b" -->\n"


def _is_sealed(file: Path) -> bool:
    content = file.read_bytes().replace(b"\r", b"") if file.is_file() else b""  # git may change line endings.
    return content == _sealed(content.rpartition(_SEAL)[0])
