"""Cross-validated scores of the working tree's features, and of a baseline on the raw columns."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout

import numpy as np

from ballet.analysis.conditions import compute_conditions
from ballet.analysis.models import FoldEvaluator, aggregate_scores, create_sample_mask
from ballet.analysis.record import Compactness, Estimate, Metrics, Score
from ballet.analysis.snapshot import ProjectSnapshot
from ballet.data.raw_columns import RawColumnEncoder
from ballet.errors import BalletError
from ballet.workers.extractor import Extractor


def compute_metrics(
    extractor: Extractor,
    progress: Callable[[int, int], None] | None = None,
    snapshot: ProjectSnapshot | None = None,
) -> Metrics:
    """Cross-validate the features of the project of `extractor`, reusing `snapshot` if one is passed."""
    snapshot = snapshot or ProjectSnapshot.create(extractor)
    for name, cause in snapshot.failures.items():
        raise BalletError(f"Cannot compute metrics because {name} failed. {cause} Fix or remove the file.")
    project, dataset = extractor.project, extractor.dataset
    config, task = project.config, dataset.task
    evaluator = FoldEvaluator(task, config.model)
    sample_mask = create_sample_mask(task, config.selection.max_rows)
    splits = task.folds.get_splits()
    feature_scores, baseline_scores = [], []
    reports = [snapshot.extraction[name].report for name in snapshot.matrices]
    reports += [snapshot.baseline.report] if snapshot.baseline else []
    width = sum(len(report.columns) for report in reports)
    fold_matrices = extractor.transform_folds(snapshot.sources, sample_mask, width)
    with redirect_stdout(sys.stderr):  # The project's estimator may print.
        for (train, test), feature_matrices in zip(splits, fold_matrices, strict=True):
            encoder = RawColumnEncoder().fit(dataset.table.take(train))
            train, test = train[sample_mask[train]], test[sample_mask[test]]
            feature_scores.append(evaluator.score_fold(*feature_matrices, train, test))
            baseline_train, baseline_test = (
                encoder.split_output(encoder.transform(dataset.table.take(rows))) for rows in (train, test)
            )
            baseline_scores.append(evaluator.score_fold(baseline_train, baseline_test, train, test))
            if progress:
                progress(len(feature_scores), len(splits))
    return Metrics(
        **dict(compute_conditions(config, dataset)),
        folds=sum(np.isfinite(scores[evaluator.model_names[0]]) for scores in feature_scores),
        rows=int(sample_mask.sum()),
        scores=[
            Score(
                model=name,
                features=_require_estimate(feature_scores, name, evaluator),
                baseline=_require_estimate(baseline_scores, name, evaluator),
            )
            for name in evaluator.model_names
        ],
        information=snapshot.selector.compute_information(),
        compactness=Compactness(
            features=len(snapshot.matrices),
            width=width,
            baseline_width=len(RawColumnEncoder().fit(dataset.table).get_feature_names_out()),
            inputs=len({column for report in reports for column in report.inputs}),
            columns=dataset.table.shape[1],
        ),
    )


def _require_estimate(
    fold_scores: Sequence[Mapping[str, float]], model_name: str, evaluator: FoldEvaluator
) -> Estimate:
    """Aggregate the `fold_scores` of `model_name`, or raise BalletError if all of them are undefined."""
    if estimate := aggregate_scores([scores[model_name] for scores in fold_scores]):
        return estimate
    raise BalletError(
        f"The score {evaluator.scorer_name} is undefined on every fold: {evaluator.last_error.rstrip('.')}. "
        "Set a different `model.scorer` or `split` in ballet.yml."
    )
