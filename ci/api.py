"""The API validator. Every function in this module runs contributed code in worker processes."""

from collections.abc import Iterable

from ballet.ci.submission import Submission
from ballet.contribution import RAW_COLUMNS, Sources, select_stages
from ballet.project.imports import check_imports
from ballet.workers.extractor import Extractor
from ballet.workers.result import Extraction, ExtractionResult, Report


def extract_checked(
    extractor: Extractor, sources: Sources, names: Iterable[str], unchecked_names: Iterable[str] = ()
) -> Extraction:
    """Run all API checks on `names`, and extract only the values of `unchecked_names`.

    A file with a forbidden import is rejected without being run.
    """
    project = extractor.project
    import_checks = {name: check_imports(sources[name], project.config) for name in names}
    rejected = {
        name: ExtractionResult(
            Report(checks=[check.model_copy(update={"place": f"{project.contrib_path}/{name}"})])
        )
        for name, check in import_checks.items()
        if not check.passed
    }
    if select_stages(rejected):
        return rejected
    requested_names = [
        name for name in dict.fromkeys([*import_checks, *unchecked_names]) if name not in rejected
    ]
    return extractor.extract(sources, requested_names, fully_checked=import_checks.keys()) | rejected


def _select_stage_evaluation_features(extractor: Extractor, sources: Sources) -> list[str]:
    """Return the features in `sources`, or the raw columns if there are none."""
    return extractor.project.list_features(sources) or [RAW_COLUMNS]


def extract_candidate(extractor: Extractor, submission: Submission) -> Extraction:
    """Check `submission`, and extract it and the accepted contributions whose values it can change."""
    sources = submission.after
    if submission.is_stage:
        affected_names = _select_stage_evaluation_features(extractor, sources)
    else:
        # Imports are transitive, so an edit can affect any feature. Unaffected ones are read from the cache.
        affected_names = extractor.project.list_features(sources) if submission.edit else []
    return extract_checked(extractor, sources, [submission.name], affected_names)


def extract_accepted(extractor: Extractor, submission: Submission) -> Extraction:
    """Extract the project without `submission`. No code of the candidate runs."""
    sources = submission.before
    extraction = extractor.extract(
        sources, _select_stage_evaluation_features(extractor, sources) if submission.is_stage else None
    )
    if submission.is_stage and (previous := extraction.get(submission.name)) and previous.report.failure:
        del sources[submission.name]
        return extractor.extract(sources, _select_stage_evaluation_features(extractor, sources)) | {
            submission.name: previous
        }
    return extraction


def extract_for_pruning(extractor: Extractor, sources: Sources) -> dict[str, Extraction]:
    """Extract `sources` with all stages (under the key "") and without each stage (under its name)."""
    stages = select_stages(sources)
    names = _select_stage_evaluation_features(extractor, sources) if stages else None
    snapshot = {"": extractor.extract(sources, names)}
    for stage in stages:
        snapshot[stage] = extractor.extract(
            {name: source for name, source in sources.items() if name != stage}, names
        )
    return snapshot
