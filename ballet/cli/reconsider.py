"""`ballet reconsider`: evaluates rejected proposals together."""

import click

from ballet.cli.locking import open_project
from ballet.cli.sandbox import no_sandbox_option
from ballet.reporting.output import Output, json_option, show_progress
from ballet.reporting.terminal import show_paragraph, show_pruning
lazy from ballet.ci.candidates import (
    create_pull_candidate,
    read_named_candidates,
    read_pruned_features,
    read_unmerged_branches,
)
lazy from ballet.ci.reconsideration import Reconsideration, commit_selection, reconsider_candidates
lazy from ballet.ci.validation import Validator
lazy from ballet.github_app.candidates import read_pull_requests
lazy from ballet.lifecycle.local import LocalForge
lazy from ballet.verdict import Pruning


@click.command()
@click.argument("sources", metavar="[FILE|DIR|BRANCH]...", nargs=-1)
@click.option("--pull-requests", "include_open", is_flag=True, help="Include the open pull requests.")
@click.option(
    "--pull-request",
    "numbers",
    metavar="NUMBER",
    type=click.IntRange(min=1),
    multiple=True,
    help="Include this pull request, open or closed. Repeatable.",
)
@click.option("--pruned", "include_pruned", is_flag=True, help="Include the features that were pruned.")
@click.option("--apply", is_flag=True, help="Commit the proposed subset to the default branch, and prune.")
@no_sandbox_option
@json_option
def reconsider(
    sources: tuple[str, ...],
    include_open: bool,
    numbers: tuple[int, ...],
    include_pruned: bool,
    apply: bool,
    as_json: bool,
) -> None:
    """Evaluate rejected features together, and propose the subset that helps.

    Without arguments or options that name candidates, they are the unmerged local branches.
    """
    with (
        open_project(lock=apply) as checkout,
        checkout.open_at_commit(checkout.repository.get_tip()) as project,
    ):
        branch = project.repository.default_branch
        forge = LocalForge(project, branch)
        tip = forge.get_tip()
        accepted = project.read_sources(tip)
        candidates = [
            candidate for source in sources for candidate in read_named_candidates(project, tip, source)
        ]
        if include_open or numbers:
            pulls = read_pull_requests(project, numbers, include_open=include_open)
            candidates += [create_pull_candidate(*pull) for pull in pulls]
        if include_pruned:
            candidates += read_pruned_features(project, accepted)
        if not (sources or include_open or numbers or include_pruned):
            candidates += read_unmerged_branches(project, tip)
        candidates = list({candidate.origin: candidate for candidate in candidates}.values())
        with (
            show_progress("Running the features") as advance,
            Validator(project, progress=advance) as validator,
        ):
            result = reconsider_candidates(validator, accepted, candidates)
        if apply:
            commit_selection(forge, candidates, result)

    output = Output(as_json)
    names = {candidate.origin: candidate.name for candidate in candidates}
    for origin in sorted(names, key=lambda origin: origin in result.selected):
        _show_candidate(output, origin, result)
    pruning = Pruning(removals=result.removals)
    show_pruning(output, pruning, "Pruned" if apply else "Redundant")
    output.print_message()
    show_paragraph(output, result.assessment.summary, indent=0)
    if not result.selected:
        output.print_message("Nothing is proposed.")
    elif apply:
        push_note = " Push it to close the pull requests." * bool(include_open or numbers)
        output.print_message(f"Committed to {branch}.{push_note}")
    else:
        output.print_message(f"Add --apply to commit the subset to {branch}.")
    output.print_document(
        {
            "accepted": [names[origin] for origin in result.selected],
            "candidates": [
                {
                    "origin": origin,
                    "contribution": name,
                    "selected": origin in result.selected,
                    "needs_review": origin in result.review_names,
                    "reason": result.reasons[origin],
                }
                for origin, name in names.items()
            ],
            "assessment": result.assessment.model_dump(mode="json"),
            **pruning.model_dump(mode="json", include={"pruned", "removals"}),
            "applied": apply,
        }
    )


def _show_candidate(output: Output, origin: str, result: Reconsideration) -> None:
    if origin in result.selected:
        output.print_message(f"selected  {origin}", fg="green")
    elif origin in result.review_names:
        output.print_message(f"review    {origin} (not merged)", fg="yellow")
    else:
        output.print_message(f"rejected  {origin}", fg="red")
    show_paragraph(output, result.reasons[origin], indent=10)
