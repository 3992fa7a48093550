"""The validator that a notebook reuses between cells, on the project's data or on the caller's."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from ballet.ci.session import ValidationSession
from ballet.ci.validation import Validator
from ballet.config import SplitConfig
from ballet.data.dataset import Dataset, build_dataset
from ballet.errors import BalletError
from ballet.project import Project
from ballet.steps.values import as_target

_MAX_SUBSAMPLE_ROWS = 5000  # The documented size of `subsample=True` (docs/notebook.md).


class Session(ValidationSession):
    """A notebook's session, in which the user is the author of every draft."""

    def __init__(self, project: Project) -> None:
        super().__init__(project)
        self.validator.extractor.runs_own_drafts = True
        self._tip: str | None = None
        self._accepted_sources: dict[str, str] = {}

    def get_accepted_sources(self) -> tuple[str | None, dict[str, str]]:
        """Return the default branch's current tip and its sources; without git, None and the sources on disk."""
        if not self.project.has_git:
            return None, self.project.read_sources()
        if (tip := self.project.repository.get_tip()) != self._tip:
            self._tip, self._accepted_sources = tip, self.project.read_sources(tip)
        return tip, self._accepted_sources

    @contextmanager
    def open_validator(self, table: pd.DataFrame | None, target: Any, subsample: bool) -> Iterator[Validator]:
        """Yield the session's validator, or a temporary one if `table`, `target` or `subsample` changes the data."""
        dataset = None if table is None and target is None else self._build_custom_dataset(table, target)
        if subsample and len((full_dataset := dataset or self.validator.dataset).table) > _MAX_SUBSAMPLE_ROWS:
            rng = np.random.default_rng(0)
            row_indices = np.sort(rng.choice(len(full_dataset.table), _MAX_SUBSAMPLE_ROWS, replace=False))
            dataset = self._build_custom_dataset(
                full_dataset.full_table.take(row_indices), full_dataset.target.take(row_indices)
            )
        if dataset is None:
            yield self.validator
        else:
            with Validator(self.project, dataset) as validator:
                yield validator

    def _build_custom_dataset(self, table: pd.DataFrame | None, target: Any) -> Dataset | None:
        """Build a dataset from `table` and `target`, or return None if they equal the project's training data."""
        config, (project_table, project_target) = self.project.config, self.project.load_data()
        table = project_table if table is None else table.drop(columns=config.target, errors="ignore")
        if target is None and not table.index.isin(project_target.index).all():
            raise BalletError(
                "`X_df` has index labels that are not in the project's table. Pass its target as `y_df`."
            )
        target = pd.DataFrame(project_target.loc[table.index] if target is None else target)
        if target.shape != (len(table), 1):
            raise BalletError(
                f"`y_df` has shape {target.shape}; expected one column of {len(table):,} rows, to match `X_df`."
            )
        target = as_target(target, table.index).set_axis([config.target], axis="columns")
        inputs = table.drop(columns=config.exclude, errors="ignore")
        if target.equals(project_target) and inputs.equals(
            project_table.drop(columns=config.exclude, errors="ignore")
        ):
            return None
        # `load_data` omits the excluded columns, but the weights and the split may be among them.
        if table.index.isin(project_target.index).all() and target.equals(project_target.loc[table.index]):
            omitted_columns = [column for column in config.exclude if column not in table.columns]
            table = pd.concat([table, project_table.loc[table.index, omitted_columns]], axis="columns")
        overrides = {
            "exclude": [column for column in config.exclude if column in table.columns],
            "split": SplitConfig() if config.split.by == "holdout" else config.split,
        }
        side_tables = dict(self.validator.dataset.context.tables)
        return build_dataset([(table, target)], config.model_copy(update=overrides), side_tables)
