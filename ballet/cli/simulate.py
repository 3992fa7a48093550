"""`ballet simulate`: runs a directory of feature files through the life cycle."""

from pathlib import Path

import click

from ballet.cli.locking import open_project
from ballet.cli.sandbox import no_sandbox_option
from ballet.reporting.output import Output, json_option, show_progress
from ballet.reporting.terminal import show_branch_note, show_paragraph
lazy from ballet.ci.simulation import (
    SimulationStep,
    commit_kept_features,
    get_kept_features,
    list_proposals,
    read_proposals,
    reconsider_proposals,
    simulate_proposals,
)
lazy from ballet.ci.validation import Validator
lazy from ballet.lifecycle.local import LocalForge


@click.command()
@click.argument("directory", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--order",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A file that lists the proposals in order, one relative path per line.",
)
@click.option("--apply", is_flag=True, help="Commit the features that are accepted and not pruned.")
@no_sandbox_option
@json_option
def simulate(directory: Path, order: Path | None, apply: bool, as_json: bool) -> None:
    """Run DIR's user_*/feature_*.py through the API checks, acceptance and pruning, in sequence.

    The rejected and the pruned features are then evaluated together, as by `ballet reconsider`.
    """
    with open_project(lock=apply) as project:
        forge = LocalForge(project)
        accepted_sources = project.read_sources(forge.get_tip())
        with show_progress("Simulating") as advance, Validator(project, progress=advance) as validator:
            names = list_proposals(directory, order)
            proposals, steps = read_proposals(project, directory, names)
            for step in simulate_proposals(validator, accepted_sources, proposals):
                steps.append(step)
                advance(len(steps), len(names))
            steps += reconsider_proposals(validator, accepted_sources, proposals, steps)
        kept_names = get_kept_features(steps)
        if apply:
            commit_kept_features(forge, steps, directory)

    output = Output(as_json)
    for step in steps:
        _show_step(output, step)
    last_steps = {step.name: step for step in steps}.values()
    removed_names = dict.fromkeys(removal.name for step in steps for removal in step.removals)
    pruned_names = [name for name in removed_names if name not in kept_names]
    failed_checks = {step.name: step.verdict.failed_check for step in last_steps if not step.verdict.accepted}
    output.print_message(
        f"\n{len(names)} proposed: {len(names) - len(failed_checks)} accepted, {len(failed_checks)} rejected, "
        f"{len(pruned_names)} pruned, {len(kept_names)} kept. "
        f"{'Committed.' if apply else 'Add --apply to commit them.'}"
    )
    show_branch_note(output, project)
    output.print_document(
        {
            "accepted": [step.name for step in last_steps if step.verdict.accepted],
            "reconsidered": [step.name for step in steps if step.is_reconsidered],
            "pruned": pruned_names,
            "kept": kept_names,
            "rejected": failed_checks,
            "needs_review": [step.name for step in steps if step.verdict.needs_review],
            "reasons": {step.name: _format_reason(step) for step in steps},
        }
    )


def _format_reason(step: SimulationStep) -> str:
    check = step.verdict.failure or step.verdict.checks[-1]
    return " ".join(
        [*([f"Line {check.line}:"] if check.line else []), check.cause, *step.verdict.review_reasons]
    )


def _show_step(output: Output, step: SimulationStep) -> None:
    verdict = step.verdict
    if verdict.needs_review:
        output.print_message(f"review    {step.name} (not merged)", fg="yellow")
    elif verdict.accepted:
        output.print_message(f"accepted  {step.name}{' (reconsidered)' * step.is_reconsidered}", fg="green")
    else:
        output.print_message(f"rejected  {step.name} ({verdict.failed_check})", fg="red")
    show_paragraph(output, _format_reason(step), indent=10)
    for removal in step.removals:
        output.print_message(f"pruned    {removal.name}", fg="magenta")
        show_paragraph(output, removal.summary, indent=10)
