"""`ballet prune`: lists or removes redundant contributions."""

import click

from ballet.cli.locking import open_project
from ballet.cli.sandbox import no_sandbox_option
from ballet.reporting.output import Output, json_option, show_progress
from ballet.reporting.terminal import show_branch_note, show_pruning
lazy from ballet.ci.validation import Validator
lazy from ballet.lifecycle.local import LocalForge


@click.command()
@click.option("--apply", is_flag=True, help="Commit the removal of the redundant contributions.")
@no_sandbox_option
@json_option
def prune(apply: bool, as_json: bool) -> None:
    """List the committed contributions that the others have made redundant."""
    with open_project(lock=apply) as project:
        forge = LocalForge(project)
        with (
            show_progress("Running the features") as advance,
            Validator(project, progress=advance) as validator,
        ):
            pruning = validator.prune(project.read_sources(forge.get_tip()), tip=forge.get_tip())
        if apply:
            forge.remove_contributions(pruning)
            forge.publish_commits()
    output = Output(as_json)
    show_pruning(output, pruning, "Pruned" if apply else "Redundant")
    if not pruning.removals:
        output.print_message("Nothing is redundant.")
    elif apply:
        output.print_message("`ballet restore NAME` restores a pruned contribution.")
    else:
        output.print_message("`ballet prune --apply` removes these; `ballet pin NAME` keeps one.")
    show_branch_note(output, project)
    output.print_document(pruning.model_dump(mode="json") | {"applied": apply})
