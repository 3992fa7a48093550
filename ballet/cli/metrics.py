"""The `ballet metrics` command."""

import click

from ballet.cli.sandbox import no_sandbox_option
from ballet.reporting.output import Output, json_option, show_progress
lazy from ballet.analysis import history
lazy from ballet.analysis.metrics import compute_metrics
lazy from ballet.analysis.record import Metrics
lazy from ballet.project import Project
lazy from ballet.reporting.metrics import show_history, show_metrics, show_recent_history
lazy from ballet.workers.extractor import Extractor


@click.command()
@click.option("--no-record", is_flag=True, help="Do not add the result to the history.")
@click.option(
    "--history", "history_only", is_flag=True, help="Show the full history without computing scores."
)
@no_sandbox_option
@json_option
def metrics(no_record: bool, history_only: bool, as_json: bool) -> None:
    """Cross-validate models on the working tree's features and on a baseline of the raw columns.

    The scores of a commit of the default branch are recorded on the branch ballet/metrics, or only in this
    clone if the data is private. Scores are compared only on the same data and split.
    """
    project, output = Project.find(), Output(as_json)
    document = {}
    if not history_only:
        initial_commit = None if no_record else history.get_clean_commit(project)
        with show_progress("Scoring") as progress, Extractor(project, progress=progress) as extractor:
            current_metrics = compute_metrics(extractor, progress)
        show_metrics(output, current_metrics)
        recorded_commit = (
            None if no_record else _record_metrics(output, project, current_metrics, initial_commit)
        )
        document = current_metrics.model_dump(mode="json") | {"recorded": recorded_commit}
    records = history.read_records(project)
    if not history_only:
        show_recent_history(output, records, current_metrics)
    elif records:
        show_history(output, records)
    else:
        output.print_message(
            "The history is empty. Run `ballet metrics` to score the features and record the result."
        )
    output.print_document(document | {"history": [record.model_dump(mode="json") for record in records]})


def _record_metrics(
    output: Output, project: Project, metrics: Metrics, initial_commit: str | None
) -> str | None:
    """Record `metrics` and return the commit, if HEAD is still `initial_commit` and is on the default branch."""
    if not project.has_git:
        return None
    repository, record = project.repository, history.create_record(project, metrics)
    if record is None:
        output.print_message("\nNot recorded: the working tree has uncommitted changes.")
    elif record.commit != initial_commit:
        output.print_message("\nNot recorded: the checkout changed while the scores were computed.")
    elif record.commit not in history.list_first_parent_commits(project, repository.get_tip()):
        output.print_message(f"\nNot recorded: HEAD is not a commit of {repository.default_branch}.")
    else:
        history.append_record(project, record)
        if project.config.data.publishable:
            output.print_message(f"\nRecorded on the branch {history.METRICS_BRANCH}.")
        else:
            output.print_message("\nRecorded in this clone only, because the data is private.")
        return record.commit
    return None
