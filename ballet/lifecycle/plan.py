"""The structure job's output, which later jobs read. It is computed before any contributed code runs."""

from typing import Literal

from pydantic import BaseModel

from ballet.errors import BalletError
from ballet.verdict import Verdict


class Plan(BaseModel):
    kind: Literal["contribution", "removal", "ordinary"]
    pull: int
    verdict: Verdict
    """The partial verdict: the commits, the contribution's name, and the static checks."""
    blob: str | None = None
    """The git blob ID of the contribution's source."""

    @property
    def contribution(self) -> str:
        if self.verdict.contribution is None:
            raise BalletError(f"Pull request {self.pull} does not contain exactly one contribution.")
        return self.verdict.contribution
