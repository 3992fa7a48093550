"""A project's labeled rows: the input table for contributions, and the task for feature selection."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ballet.config import CONFIG_FILE, Config
from ballet.data.arrays import Task
from ballet.data.context import FitContext
from ballet.data.splitting import create_folds
from ballet.data.targets import compute_rates, encode_target, encode_weights, validate_loss_domain
from ballet.data.timeline import Timeline, create_timeline
from ballet.errors import BalletError, suggest_closest_match
lazy from ballet.data.entities import Entities, find_entities

MAX_LISTED_COLUMNS = 12
"""Column names listed in an error message."""


@dataclass(frozen=True)
class Dataset:
    """The rows that have a non-null target."""

    table: pd.DataFrame
    """The columns that contributions may read."""
    full_table: pd.DataFrame
    """`table` plus the excluded columns. It never contains the target."""
    target: pd.DataFrame
    task: Task
    classes: list[object]
    """The class label of each code in `task.target`; empty for regression."""
    context: FitContext
    unlabeled_count: int
    """The number of rows dropped because their target is missing."""
    timeline: Timeline | None = None
    """The times of the rows and of the side tables; None without side tables and a time split."""

    @cached_property
    def entities(self) -> Entities | None:
        """The repeated entities by which the target clusters, whatever the split."""
        return find_entities(self.full_table, self.task)


def separate_target(table: pd.DataFrame, target: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return `table` without the column named `target`, and that column as a data frame."""
    require_column(table, target, "The target")
    return table.drop(columns=target), table[[target]]


def require_column(table: pd.DataFrame, column: str, role: str) -> None:
    """Raise `BalletError`, with a message that starts with `role`, if `column` is not in `table`."""
    if column not in table.columns:
        hint = suggest_closest_match(column, table.columns) or (
            f" Its first columns are {', '.join(repr(name) for name in table.columns[:MAX_LISTED_COLUMNS])}."
        )
        raise BalletError(f"{role} {column!r} is not a column of the table.{hint}")


def build_dataset(
    splits: list[tuple[pd.DataFrame, pd.DataFrame]], config: Config, side_tables: dict[str, pd.DataFrame]
) -> Dataset:
    """Build the dataset from `splits`: the training (table, target) pair, then the held-out pair if any."""
    table, target = splits[0]
    holdout_mask = None
    if len(splits) > 1:
        table, target = (pd.concat(frames, ignore_index=True) for frames in zip(*splits, strict=True))
        holdout_mask = np.arange(len(table)) >= len(splits[0][0])
    if config.weight:
        require_column(table, config.weight, f"{CONFIG_FILE}: the weight column")
    for column in config.exclude:
        require_column(table, column, f"{CONFIG_FILE}: the excluded column")
    if config.split.column:
        require_column(table, config.split.column, f"{CONFIG_FILE}: the split's column")
    if config.data.time:
        require_column(table, config.data.time, f"{CONFIG_FILE}: the time column")
    for name, source in config.data.tables.items():
        if source.time and name in side_tables:
            require_column(
                side_tables[name], source.time, f"{CONFIG_FILE}, at `data.tables.{name}`: the time"
            )

    is_labeled = target.iloc[:, 0].notna().to_numpy()
    if not is_labeled.all():
        table, target = table[is_labeled], target[is_labeled]
        holdout_mask = None if holdout_mask is None else holdout_mask[is_labeled]
    encoded_target, classes = encode_target(target.iloc[:, 0], config.problem)
    validate_loss_domain(encoded_target, config.model.loss, f"The target {config.target!r}")
    weights = encode_weights(table[config.weight]) if config.weight else None
    if weights is not None and config.exposure:
        encoded_target = compute_rates(encoded_target, weights, f"The exposure {config.weight!r}")
    folds = create_folds(table, encoded_target, config.problem, config.split, holdout_mask, config.exclude)
    return Dataset(
        table=table.drop(columns=config.exclude),
        full_table=table,
        target=target,
        task=Task(encoded_target, config.problem, folds, weights),
        classes=classes,
        context=FitContext(problem=config.problem, tables=side_tables),
        unlabeled_count=int(np.count_nonzero(~is_labeled)),
        timeline=create_timeline(table, config) if side_tables or config.split.by == "time" else None,
    )
