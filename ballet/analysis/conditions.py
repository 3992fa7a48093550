"""Identifies the data, split and model under which a project is scored."""

import hashlib

import numpy as np
import yaml

from ballet.analysis.models import FoldEvaluator, create_sample_mask
from ballet.analysis.record import MAX_LABEL_LENGTH, ScoringConditions
from ballet.config import Config
from ballet.data.dataset import Dataset
from ballet.pipeline.digest import compute_data_digest


def compute_conditions(config: Config, dataset: Dataset) -> ScoringConditions:
    """Return the conditions of a score that is computed now, under `config` and on `dataset`."""
    task, side_tables = dataset.task, dataset.context.tables
    # The assignment of rows is hashed, not the settings, because a new release may assign rows differently.
    sample_mask = create_sample_mask(task, config.selection.max_rows)
    fold_assignment = task.folds.fold_ids.astype(np.int64).tobytes() + sample_mask.tobytes()
    model_settings: list[object] = [config.problem, config.model.estimator, config.model.params]
    if config.model.loss or config.weight:
        model_settings += [config.model.loss, config.model.quantile, config.model.power]
        model_settings += [config.weight, config.exposure]
    return ScoringConditions(
        scorer=FoldEvaluator(task, config.model).scorer_name,
        split=config.split.by,
        split_column=config.split.column and config.split.column[:MAX_LABEL_LENGTH],
        data_digest=compute_data_digest(
            dataset.full_table, dataset.target, *(side_tables[name] for name in sorted(side_tables))
        ),
        split_digest=hashlib.sha256(task.folds.by.encode() + fold_assignment).hexdigest(),
        model_digest=hashlib.sha256(yaml.safe_dump(model_settings).encode()).hexdigest(),
    )
