"""Assigns output column names, so that a name never passes from one feature to another. Imports no numpy.

A pruning reserves the names of the features that it removes. They are stored as digests, because a name
can contain a category of private data.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Literal

from pydantic import BaseModel, ValidationError

from ballet.contribution import Contribution
from ballet.errors import BalletError
from ballet.evidence import Removal

RESERVED_NAMES_FILE = "features/reserved_names.json"
"""The path of the reserved names, relative to a project's package."""

# LightGBM rejects ",:[]{} and control characters. XGBoost rejects []<.
_FORBIDDEN_CHARACTERS = re.compile(r'[",:\[\]{}<\x00-\x1f]')
# Hexadecimal digits. A collision adds an unnecessary suffix; for 1e4 names and 1e4 digests, its probability is 1e-4.
_DIGEST_LENGTH = 10
# A feature with more columns reserves their common prefix, which limits its digests to 3 kB in a job's log.
_MAX_DIGEST_COUNT = 200
# Marks a prefix in a digest's input. No escaped name contains it.
_PREFIX_MARKER = "\0"


class _ReservedNames(BaseModel):
    """The content of `RESERVED_NAMES_FILE`."""

    version: Literal[1] = 1
    pruned: dict[str, str] = {}
    """The space-separated digests of each pruned feature's column names."""


def create_column_names(
    feature_names: Mapping[str, Iterable[str]], reserved_names: Collection[str]
) -> dict[str, list[str]]:
    """Return the pipeline's column names for each feature in `feature_names`, which holds their own names.

    If a feature shares a name with another feature or with `reserved_names` (names or their digests), all its
    names get its key as a suffix. The result does not depend on the order of the features.
    """
    names = {key: list(map(_escape_name, group)) for key, group in feature_names.items()}
    feature_counts = Counter(name for group in names.values() for name in set(map(_normalize_name, group)))
    digests = {*reserved_names, *(_compute_digest(_escape_name(name)) for name in reserved_names)}
    for key, group in names.items():
        if any(feature_counts[_normalize_name(name)] > 1 for name in group) or _is_reserved(group, digests):
            contribution = Contribution.parse(key)
            suffix = f"{contribution.user}_{contribution.slug}" if contribution else _escape_name(key)
            names[key] = [f"{name}__{suffix}" for name in group]
    unique_names = iter(
        number_duplicates([name for group in names.values() for name in group], _normalize_name)
    )
    return {key: [next(unique_names) for _ in group] for key, group in names.items()}


def number_duplicates(names: Sequence[str], normalize: Callable[[str], str] = str) -> list[str]:
    """Append _2, _3 and so on to each name that equals an earlier one after `normalize`."""
    requested_keys, used_keys, unique_names = set(map(normalize, names)), set(), []
    for name in names:
        candidate, number = name, 1
        while normalize(candidate) in used_keys or (number > 1 and normalize(candidate) in requested_keys):
            number += 1
            candidate = f"{name}_{number}"
        used_keys.add(normalize(candidate))
        unique_names.append(candidate)
    return unique_names


def compute_name_digests(feature_names: Iterable[str]) -> list[str]:
    """Return the digests that reserve `feature_names`, the column names of one feature."""
    names = [_normalize_name(_escape_name(name)) for name in feature_names]
    if len(names) > _MAX_DIGEST_COUNT:
        common_prefixes = set(_list_prefixes(min(names))).intersection(_list_prefixes(max(names)))
        names = [max(common_prefixes, key=len)] if common_prefixes else names
    return sorted(set(map(_compute_digest, names)))


def get_reserved_names_path(package: str) -> str:
    """Return the path of the reserved names of `package`, relative to the project's root."""
    return f"src/{package}/{RESERVED_NAMES_FILE}"


def parse_reserved_names(content: bytes | None, present_features: Collection[str]) -> list[str]:
    """Return the digests in the file `content`, except those of `present_features`, which were restored."""
    entries = _parse_file(content).pruned
    return sorted({digest for name in entries.keys() - present_features for digest in entries[name].split()})


def add_reserved_names(content: bytes | None, removals: Iterable[Removal]) -> str | None:
    """Return the file `content` with the digests of `removals` added, or None if it already has them all."""
    previous_entries = _parse_file(content).pruned
    entries = previous_entries | {
        removal.name: " ".join(
            sorted({*previous_entries.get(removal.name, "").split(), *removal.name_digests})
        )
        for removal in removals
        if removal.name_digests
    }
    if entries == previous_entries:
        return None
    return _ReservedNames(pruned=dict(sorted(entries.items()))).model_dump_json(indent=2) + "\n"


def _parse_file(content: bytes | None) -> _ReservedNames:
    try:
        return _ReservedNames() if content is None else _ReservedNames.model_validate_json(content)
    except ValidationError as error:
        raise BalletError(
            f"{RESERVED_NAMES_FILE} is malformed, or is from a newer Ballet: {error.errors()[0]['msg']}. "
            "Restore it from git history, or upgrade Ballet."
        ) from error


def _is_reserved(names: Collection[str], digests: set[str]) -> bool:
    """Whether `digests` contains the digest of one of the escaped `names`, or of one of their prefixes."""
    if not digests:
        return False
    prefixes = {prefix for name in names for prefix in _list_prefixes(_normalize_name(name))}
    return not digests.isdisjoint(map(_compute_digest, {*names, *prefixes}))


def _list_prefixes(name: str) -> list[str]:
    """Return the marked prefixes of `name` that end with an underscore."""
    return [name[: match.end()] + _PREFIX_MARKER for match in re.finditer("_", name)]


def _compute_digest(name: str) -> str:
    return hashlib.sha256(_normalize_name(name).encode(errors="replace")).hexdigest()[:_DIGEST_LENGTH]


def _escape_name(name: str) -> str:
    """Percent-encode the characters that LightGBM or XGBoost reject."""
    return _FORBIDDEN_CHARACTERS.sub(lambda match: f"%{ord(match[0]):02X}", name)


def _normalize_name(name: str) -> str:
    """LightGBM replaces spaces by underscores before it checks for duplicates."""
    return name.replace(" ", "_")
