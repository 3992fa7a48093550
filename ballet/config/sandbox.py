"""The `sandbox` section: the additional paths that contributions may access."""

from typing import Annotated

from pydantic import Field

from ballet.config.section import Section

# An empty entry would allow the entire project.
type PathEntry = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]+$")]


class SandboxConfig(Section):
    """Files and directories: absolute, relative to the project's root, or starting with `~`."""

    read: list[PathEntry] = []
    write: list[PathEntry] = []
    """These are also readable."""
