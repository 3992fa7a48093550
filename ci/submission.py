"""The input of the validators."""

from dataclasses import dataclass

from ballet.contribution import Sources, is_stage
from ballet.verdict import Check


@dataclass(frozen=True)
class Submission:
    """The `source` of the contribution `name`, and the `accepted` sources that it is evaluated against."""

    name: str
    source: str
    accepted: Sources
    base: str | None = None
    head: str | None = None
    checks: tuple[Check, ...] = ()
    """The checks that have already passed, such as the structure check."""
    review_reasons: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    path: str | None = None
    """The file's path, if it is outside the contrib directory."""

    @property
    def is_stage(self) -> bool:
        return is_stage(self.name)

    @property
    def edit(self) -> bool:
        return self.accepted.get(self.name, self.source) != self.source

    @property
    def before(self) -> dict[str, str]:
        """The project's sources without this submission. An identical committed file is evaluated
        as new.
        """
        return {name: source for name, source in self.accepted.items() if self.edit or name != self.name}

    @property
    def after(self) -> dict[str, str]:
        """The project's sources with this submission."""
        return {**self.accepted, self.name: self.source}
