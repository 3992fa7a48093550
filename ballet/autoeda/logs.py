"""Read exploration logs: JSON Lines files with one exploration per line."""

from codecs import BOM_UTF8
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from ballet.autoeda.actions import Back, Filter, Group
from ballet.errors import BalletError


class LoggedExploration(BaseModel):
    """The schema of one line of a log."""

    version: Literal[1] = 1
    table: str = Field(min_length=1)
    target: str | None = None
    actions: list[Annotated[Filter | Group | Back, Field(discriminator="op")]]


def read_log(path: Path) -> list[LoggedExploration]:
    """Parse the log at `path`. Raise `BalletError` if it is empty or has an invalid line."""
    explorations = []
    for line_number, line in enumerate(path.read_bytes().removeprefix(BOM_UTF8).splitlines(), start=1):
        if not line.strip():
            continue
        try:
            explorations.append(LoggedExploration.model_validate_json(line))
        except ValidationError as error:
            detail = error.errors()[0]
            key_path = ".".join(map(str, detail["loc"]))
            raise BalletError(
                f"{path}, line {line_number}: {f'{key_path}: ' if key_path else ''}{detail['msg']}. "
                'Expected one JSON object per line, such as {"table": "sales", "actions": [...]}.'
            ) from None
    if not explorations:
        raise BalletError(f"{path} is empty; expected at least one exploration.")
    return explorations
