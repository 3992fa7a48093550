"""`ballet merge`: validates a branch, merges it, and prunes."""

import click

from ballet.cli.locking import open_project
from ballet.cli.sandbox import no_sandbox_option
from ballet.reporting.output import Output, json_option, show_progress
lazy from ballet.ci.merging import merge_branch
lazy from ballet.ci.validation import Validator
lazy from ballet.reporting.terminal import show_pruning, show_verdict


@click.command()
@click.argument("branch")
@click.option("--force", is_flag=True, help="Merge a contribution that is rejected or needs review.")
@click.option("--no-prune", is_flag=True, help="Do not prune the contributions that become redundant.")
@no_sandbox_option
@json_option
def merge(branch: str, force: bool, no_prune: bool, as_json: bool) -> None:
    """Validate BRANCH against the default branch's tip, merge it there, and prune.

    A rejected contribution merged with --force is pinned, so that pruning does not remove it.
    """
    with (
        open_project(lock=True) as checkout,
        checkout.open_at_commit(checkout.repository.get_tip()) as project,
        show_progress("Running the features") as advance,
        Validator(project, progress=advance) as validator,
    ):
        result = merge_branch(validator, branch, force=force, prune=not no_prune)
    output = Output(as_json)
    show_verdict(output, result.verdict)
    output.print_message()
    if result.merged:
        is_pinned = not result.verdict.accepted and result.verdict.contribution
        output.print_message(
            f"Merged {branch} into {checkout.repository.default_branch}{', and pinned it' * bool(is_pinned)}."
        )
    else:
        condition = "After reviewing it" if result.verdict.needs_review else "To override the verdict"
        output.print_message(f"Not merged. {condition}, repeat this command with --force.")
    show_pruning(output, result.pruning)
    pruning = result.pruning.model_dump(mode="json", include={"pruned", "removals"})
    output.print_document(result.verdict.model_dump(mode="json") | {"merged": result.merged} | pruning)
    raise SystemExit(0 if result.merged else 1)
