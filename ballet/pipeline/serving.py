"""A fitted feature in a pipeline, which must return finite values for every row."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from ballet.data.arrays import Matrix
from ballet.errors import BalletError
from ballet.feature import Feature, FeatureError
from ballet.steps.base_contribution import use_step_settings
from ballet.steps.column_set import ColumnSet
from ballet.steps.inputs import has_missing_values
from ballet.steps.values import compute_medians, fill_non_finite, find_non_finite_rows, is_finite, stack_rows


class PipelineError(BalletError, ValueError):
    """The pipeline cannot run on its input.

    Examples
    --------
    >>> from ballet.pipeline import FeaturePipeline
    >>> try:
    ...     FeaturePipeline([]).fit([1, 2])
    ... except PipelineError as error:
    ...     print("must be a pandas DataFrame" in str(error))
    True
    """


class ContributionError(PipelineError):
    """A contribution failed. Its exception is the `__cause__`.

    Parameters
    ----------
    contribution : str
        The contribution's name.
    message : str

    Examples
    --------
    >>> str(ContributionError("user_ada/feature_age.py", "KeyError: 'age'."))
    "user_ada/feature_age.py: KeyError: 'age'."
    """

    def __init__(self, contribution: str, message: str) -> None:
        super().__init__(contribution, message)
        self.contribution = contribution

    def __str__(self) -> str:
        return f"{self.contribution}: {self.args[1]}"


class FilledValuesWarning(UserWarning):
    """A feature returned NaN or infinity for some rows, which received its training medians.

    Parameters
    ----------
    contribution : str
        The feature's name.
    filled : int
        The number of rows that received medians.
    rows : int
        The number of rows in the batch.

    Examples
    --------
    >>> FilledValuesWarning("user_ada/feature_age.py", 1, 20).filled
    1
    """

    def __init__(self, contribution: str, filled: int, rows: int) -> None:
        super().__init__(contribution, filled, rows)
        self.contribution, self.filled, self.rows = contribution, filled, rows

    def __str__(self) -> str:
        return (
            f"{self.contribution} has no finite value for {self.filled} of {self.rows} rows. "
            "Its training medians were used for them."
        )


@contextmanager
def wrap_errors(name: str) -> Iterator[None]:
    """Raise any exception from the block as a `ContributionError` of the contribution `name`."""
    try:
        yield
    except (FeatureError, BalletError) as error:
        raise ContributionError(name, str(error)) from error
    except Exception as error:
        sentences = [f"{type(error).__name__}: {error}".rstrip(".") + ".", *getattr(error, "__notes__", ())]
        raise ContributionError(name, " ".join(sentences)) from error


class FittedFeature:
    """A fitted `feature`, and the medians of `training_values`, which replace its non-finite values."""

    def __init__(self, name: str, feature: Feature, training_values: Matrix) -> None:
        if not is_finite(training_values):
            rows = find_non_finite_rows(training_values)
            raise FeatureError(
                f"The result is NaN or infinite in {len(rows)} of {training_values.shape[0]} training rows "
                f"(first at position {rows[0]}).",
                "Add an imputer, such as SimpleImputer(), as the feature's last step.",
            )
        self.name = name
        self.feature = feature
        self.medians = compute_medians(training_values)
        self.complete_inputs = [] if feature.needs_neighbours else feature.inputs_.complete_names
        """The input columns that had no missing value in training."""

    def transform(self, X: pd.DataFrame) -> Matrix:
        with use_step_settings():
            return self.transform_columns(X)

    def transform_columns(self, X: pd.DataFrame | ColumnSet) -> Matrix:
        """Like `transform`, for a caller that applies `use_step_settings` once for all its features."""
        with wrap_errors(self.name):
            columns = self.feature.inputs_.read_columns(X)
            arrays = [columns.arrays[name] for name in self.complete_inputs]
            if incomplete_arrays := list(filter(has_missing_values, arrays)):
                values = self._transform_by_missing_pattern(X, incomplete_arrays)
            else:
                values = self.feature.transform_columns(columns)
        if is_finite(values):
            return values
        warnings.warn(FilledValuesWarning(self.name, len(find_non_finite_rows(values)), len(X)), stacklevel=2)
        return fill_non_finite(values, self.medians)

    def _transform_by_missing_pattern(
        self, X: pd.DataFrame | ColumnSet, incomplete_arrays: list[Any]
    ) -> Matrix:
        """Transform the rows of each pattern of missing values separately.

        One missing value converts an integer column to floats, which must not change the other rows. The
        steps were never validated on such a row, so an exception gives NaN for it.
        """
        is_missing = pd.DataFrame(dict(enumerate(map(pd.isna, incomplete_arrays))))
        row_groups = list(is_missing.groupby(list(is_missing.columns)).indices.values())
        parts = []
        for rows in row_groups:
            try:
                parts.append(self.feature.transform_columns(self.feature.inputs_.read_columns(X.take(rows))))
            except Exception:
                if not is_missing.iloc[rows[0]].any():
                    raise
                parts.append(np.full((len(rows), self.feature.width_), np.nan))
        return stack_rows(parts, row_groups)
