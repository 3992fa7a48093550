"""Verifies, in a worker that has none of the notebook's state, that a file reproduces a live object's values."""

from ballet.client.capture import CapturedModule, CaptureError
from ballet.client.session import Session
from ballet.contribution import select_stages
from ballet.feature import Feature
from ballet.pipeline.comparison import are_values_equal
from ballet.project.loading import load_contributions
from ballet.stage import Stage
from ballet.workers.exit_status import describe_abnormal_exit
from ballet.workers.reproduction import compute_values, compute_values_from_source


def verify_source(
    session: Session, name: str, live_object: Feature | Stage, captured: CapturedModule
) -> None:
    """Raise `CaptureError` unless the source in `captured`, imported as `name`, gives the values of `live_object`."""
    project, extractor = session.project, session.validator.extractor
    _, accepted_sources = session.get_accepted_sources()
    package, dataset = project.config.package, extractor.dataset
    table = dataset.table
    stage_names = [
        stage
        for stage in select_stages(accepted_sources)
        if stage != name and isinstance(live_object, Feature)
    ]
    for stage in load_contributions(package, accepted_sources, stage_names, project.package_dir).values():
        table = compute_values(stage, table, dataset.target, dataset.context)
    fit_arguments = (table, dataset.target, dataset.context)
    task_exit = extractor.worker_manager.call_function(
        compute_values_from_source,
        package,
        project.package_dir,
        name,
        captured.source,
        fit_arguments,
        limits=extractor.compute_limits(name),
    )
    actual = task_exit.load_return_value()
    notes = "".join(f" {note}" for note in captured.notes)
    if actual is None or isinstance(actual, str):
        cause = actual or " ".join(describe_abnormal_exit(task_exit))
        raise CaptureError(f"The file fails in a fresh process. {cause.rstrip('.')}.{notes}")
    try:
        expected = compute_values(live_object, *fit_arguments)
    except Exception as error:
        raise CaptureError(
            f"The file works, but the live object fails. {type(error).__name__}: {error}"
        ) from error
    if not are_values_equal(expected, actual):
        raise CaptureError(
            f"In a fresh process the file returns other values than the live object does.{notes} It may use unseeded "
            "random numbers, or state that changed after it was defined. Rerun its cells in order."
        )
