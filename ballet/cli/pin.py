"""`ballet pin` and `ballet restore`: the maintainer's overrides of pruning."""

import click

from ballet.cli.locking import open_project
from ballet.cli.sandbox import no_sandbox_option
from ballet.contribution import resolve_contribution_name
from ballet.reporting.output import Output, json_option, show_progress
from ballet.reporting.terminal import show_branch_note
lazy from ballet.ci.merging import restore_contribution
lazy from ballet.lifecycle.local import LocalForge
lazy from ballet.workers.extractor import Extractor


@click.command()
@click.argument("name")
@click.option("--remove", is_flag=True, help="Unpin NAME, so that it can be pruned.")
@json_option
def pin(name: str, remove: bool, as_json: bool) -> None:
    """Exclude the contribution NAME from pruning, by committing it to `pinned` in ballet.yml."""
    with open_project(lock=True) as project:
        forge = LocalForge(project)
        if remove:
            name = resolve_contribution_name(name, project.config.pinned, "pinned contribution")
        else:
            name = resolve_contribution_name(
                name, list(project.read_sources(forge.get_tip())), "committed contribution"
            )
        forge.set_pinned(name, not remove)
        forge.publish_commits()
    output = Output(as_json)
    output.print_message(
        f"{name} {'is unpinned: it can be pruned' if remove else 'is pinned: it will not be pruned'}."
    )
    show_branch_note(output, project)
    output.print_document({"contribution": name, "pinned": not remove})


@click.command()
@click.argument("name")
@no_sandbox_option
@json_option
def restore(name: str, as_json: bool) -> None:
    """Restore the pruned contribution NAME from git history, and pin it."""
    with (
        open_project(lock=True) as project,
        show_progress("Running the features") as advance,
        Extractor(project, progress=advance) as extractor,
    ):
        name = restore_contribution(extractor, name)
    output = Output(as_json)
    output.print_message(f"Restored {name} and pinned it, so that it is not pruned again.")
    show_branch_note(output, project)
    output.print_document({"contribution": name, "pinned": True})
