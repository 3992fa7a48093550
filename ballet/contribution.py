"""Contribution names. A name is a path relative to the contrib directory: user_ada/feature_lot_ratio.py."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Literal

from ballet.errors import BalletError, suggest_closest_match

type Kind = Literal["feature", "stage"]
type Sources = Mapping[str, str]
"""Source text by contribution name."""

RAW_COLUMNS = "(raw columns)"
"""The name of the built-in feature that encodes the whole table. It has no file, and is never pruned.

A project with `baseline: raw` has it. In other projects, a stage is evaluated on it while there are no features.
"""

_NAME_PATTERN = re.compile(r"user_(?P<user>\w+)/(?P<kind>feature|stage)_(?P<slug>\w+)\.py", re.ASCII)


@dataclass(frozen=True)
class Contribution:
    """The components of a contribution's name."""

    user: str
    kind: Kind
    slug: str

    @classmethod
    def parse(cls, name: str) -> Contribution | None:
        """Return the components of `name`, or None if it is not a valid contribution name."""
        match = _NAME_PATTERN.fullmatch(name)
        if match is None:
            return None
        return cls(match["user"], "stage" if match["kind"] == "stage" else "feature", match["slug"])

    @property
    def name(self) -> str:
        return f"user_{self.user}/{self.kind}_{self.slug}.py"

    @property
    def branch(self) -> str:
        """The name of the branch that Ballet creates to propose it."""
        return f"{self.user}/{self.kind}-{self.slug}"


def normalize_login(login: str) -> str:
    """Return the user for the GitHub `login`: logins are case-insensitive, and module names have no hyphens."""
    return login.lower().replace("-", "_")


def get_contrib_path(package: str) -> str:
    """Return the contrib directory of `package`, relative to the project's root."""
    return f"src/{package}/features/contrib"


def get_module_name(package: str, name: str) -> str:
    return f"{package}.features.contrib.{name.removesuffix('.py').replace('/', '.')}"


def is_stage(name: str) -> bool:
    return name.rpartition("/")[2].startswith("stage_")


def select_features(names: Iterable[str]) -> list[str]:
    """Return the features among `names`, in the order of the pipeline's columns."""
    return sorted(name for name in names if not is_stage(name))


def select_stages(names: Iterable[str]) -> list[str]:
    """Return the stages among `names` in execution order: by file name, then by user."""
    return sorted((name for name in names if is_stage(name)), key=lambda name: name.split("/")[::-1])


def resolve_contribution_name(query: str, names: Collection[str], description: str) -> str:
    """Return the one element of `names` that `query` identifies: by name, path, file name or slug.

    `description` is the noun for `names` in error messages, such as "pinned contribution".
    """
    query_path = PurePath(query).as_posix().removesuffix(".py") + ".py"
    suffixes = (f"/{query_path}", f"/feature_{query_path}", f"/stage_{query_path}")
    matches = [name for name in names if f"/{query_path}".endswith(f"/{name}") or name.endswith(suffixes)]
    if len(matches) > 1:
        raise BalletError(f"{query!r} could mean {' or '.join(matches)}. Include the user's directory.")
    if not matches:
        available_names = f" These are: {', '.join(sorted(names)[:20])}." if names else " There are none."
        raise BalletError(
            f"There is no {description} named {query!r}.{suggest_closest_match(query_path, names) or available_names}"
        )
    return matches[0]
