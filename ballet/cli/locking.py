"""Opens the project for a command that commits or moves the checkout."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import click

lazy from ballet.project import Project

_WAIT_MESSAGE = "Waiting for another Ballet command that is changing this repository."


@contextmanager
def open_project(*, lock: bool) -> Iterator[Project]:
    """Yield the working directory's project, holding its repository's lock if `lock` is true."""
    project = Project.find()
    if not lock:
        yield project
        return
    with project.repository.hold_lock(on_wait=partial(click.echo, _WAIT_MESSAGE, err=True)):
        yield Project(project.root)  # The previous holder may have changed ballet.yml.
