"""`ballet update-project-template`: merges the installed version's template."""

import click

from ballet.cli.locking import open_project
from ballet.errors import BalletError
from ballet.reporting.output import Output, json_option
lazy from ballet.template.updating import CONFLICT_BRANCH, update_template


@click.command("update-project-template")
@json_option
def update_project_template(as_json: bool) -> None:
    """Merge the installed Ballet's template into the project, and pin that version. Keeps your edits."""
    with open_project(lock=True) as project:
        update = update_template(project)
    if update.conflicted:
        raise BalletError(
            "The template's changes conflict with your edits, so no file was changed. "
            f"Run `git merge {CONFLICT_BRANCH}` and resolve the conflicts."
        )
    output = Output(as_json)
    for path in update.changed:
        output.print_message(f"changed  {path}")
    output.print_message(
        "Committed. Run `ballet check` before you push." if update.changed else "Already up to date."
    )
    output.print_document({"updated": update.changed})
