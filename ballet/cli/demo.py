"""`ballet demo`: the full life cycle on the bundled Ames housing table."""

from pathlib import Path
from typing import Any

import click

from ballet.cli.sandbox import no_sandbox_option
from ballet.reporting.output import Output, json_option
lazy from ballet.analysis.metrics import compute_metrics
lazy from ballet.ci.merging import MergeResult, merge_branch
lazy from ballet.ci.validation import Validator
lazy from ballet.demo import AMES_PATH, TARGET, create_proposal_branches
lazy from ballet.project import Project
lazy from ballet.reporting.metrics import show_metrics
lazy from ballet.reporting.site import build_site
lazy from ballet.reporting.terminal import show_paragraph, show_pruning
lazy from ballet.tables import import_tables, write_table
lazy from ballet.template.creation import ProjectOptions, create_project, require_empty_directory


@click.command()
@click.argument("directory", metavar="[DIR]", default="ballet-demo", type=click.Path(path_type=Path))
@no_sandbox_option
@json_option
def demo(directory: Path, as_json: bool) -> None:
    """Create a project on the Ames housing table in DIR, and run its full life cycle on git branches."""
    require_empty_directory(directory)
    output = Output(as_json)
    project, dataset = create_project(
        directory, import_tables(str(AMES_PATH), package="ames"), ProjectOptions(TARGET, "ames")
    )
    output.print_message(
        f"Created {directory}: {len(dataset.table):,} house sales in Ames, Iowa (data by Dean De Cock).",
        bold=True,
    )
    output.print_message(
        "Each feature is now proposed on a branch, validated, and merged if it improves price prediction."
    )
    merge_results = {}
    with Validator(project) as validator:
        for name, branch in create_proposal_branches(project):
            merge_results[name] = merge_branch(validator, branch)
            _show_merge_result(output, name, merge_results[name])
        summary = _show_summary(output, project, merge_results)
        output.print_document(summary | _show_results(output, validator, directory))


def _show_summary(output: Output, project: Project, merge_results: dict[str, MergeResult]) -> dict[str, Any]:
    """Print the counts in `merge_results`, and return the contribution names by outcome."""
    summary = {
        "accepted": [name for name, merge_result in merge_results.items() if merge_result.merged],
        "rejected": {
            name: merge_result.verdict.failed_check
            for name, merge_result in merge_results.items()
            if not merge_result.merged
        },
        "pruned": [name for merge_result in merge_results.values() for name in merge_result.pruning.pruned],
        "kept": list(project.read_sources()),
    }
    counts = ", ".join(f"{len(names)} {category}" for category, names in summary.items())
    output.print_message(f"\n{len(merge_results)} proposed: {counts}.\n", bold=True)
    return summary


def _show_merge_result(output: Output, name: str, merge_result: MergeResult) -> None:
    verdict = merge_result.verdict
    output.print_message()
    if merge_result.merged:
        replaced_names = verdict.assessment.replaces if verdict.assessment else []
        output.print_message(
            f"Merged: {name}{''.join(f', replacing {replaced_name}' for replaced_name in replaced_names)}",
            fg="green",
            bold=True,
        )
    else:
        output.print_message(f"Rejected ({verdict.failed_check}): {name}", fg="red", bold=True)
    deciding_check = verdict.failure or verdict.checks[-1]
    show_paragraph(
        output,
        deciding_check.cause if verdict.assessment else f"{deciding_check.cause} {deciding_check.advice}",
    )
    show_pruning(output, merge_result.pruning)


def _show_results(output: Output, validator: Validator, directory: Path) -> dict[str, Any]:
    """Print the metrics, write the feature matrix and the site to `directory`, and return their JSON
    keys.
    """
    metrics = compute_metrics(validator.extractor)
    show_metrics(output, metrics)
    dataset, matrix_path = validator.dataset, directory / "features.csv"
    pipeline = validator.project.pipeline().set_output(transform="pandas")
    matrix = pipeline.fit_transform(dataset.full_table, dataset.target)
    write_table(matrix, matrix_path)
    index_path = build_site(validator.extractor, directory / "site", metrics).resolve()
    output.print_message(
        f"\nFeature matrix: {matrix.shape[0]:,} rows by {matrix.shape[1]} columns, in {matrix_path}"
    )
    output.print_message(f"The project's site: {index_path.as_uri()}")
    return {"matrix": str(matrix_path), "score": metrics.best_score.features.mean, "site": str(index_path)}
