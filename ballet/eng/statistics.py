"""Steps that compare a row with statistics of the training rows. They do not use the target."""

from collections.abc import Sequence
from itertools import combinations
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from ballet.data.raw_columns import RawColumnEncoder
from ballet.eng.base import BaseTransformer
from ballet.eng.dtypes import normalize_column, to_floats
from ballet.eng.feature_names import check_input, record_input, require_fitted, to_array_like
from ballet.eng.keys import KeyEncoder
from ballet.eng.models.encoding import CategoryEncoder
from ballet.eng.parameters import to_list
from ballet.errors import suggest_closest_match
from ballet.steps.errors import FeatureError
from ballet.steps.values import as_frame, get_columns


def require_positive(parameter: str, values: list[Any]) -> None:
    """Raise unless `values`, of the constructor's `parameter`, are one or more positive integers."""
    if not values or not all(isinstance(value, Integral) and int(value) > 0 for value in values):
        raise ValueError(
            f"{parameter} takes positive integers; got {', '.join(map(repr, values)) or 'none'}."
        )


def find_columns(frame: pd.DataFrame, names: list[Any], parameter: str) -> list[int]:
    """Return the positions in `frame` of the `names` that the constructor's `parameter` lists."""
    labels = frame.columns.tolist()
    for name in names:
        if name not in labels:
            raise FeatureError(
                f"`{parameter}` names {name!r}, which is not an input column."
                + suggest_closest_match(str(name), map(str, labels)),
                "Add it to the feature's input.",
            )
    return [labels.index(name) for name in names]


def read_numbers(X: Any, step_name: str) -> np.ndarray:
    """Return `X` as a matrix of floats, with NaN for each missing or infinite value."""
    numbers = to_floats(X, step_name)
    return np.where(np.isfinite(numbers), numbers, np.nan)


class Standardizer:
    """Maps each column to a mean of 0 and a variance of 1, and NaN to 0."""

    def __init__(self, numbers: np.ndarray) -> None:
        masked = np.ma.masked_invalid(numbers)
        self.means, self.scales = masked.mean(axis=0).filled(0), masked.std(axis=0).filled(0)
        self.scales[self.scales == 0] = 1

    def standardize_numbers(self, numbers: np.ndarray) -> np.ndarray:
        return np.nan_to_num((numbers - self.means) / self.scales)


class EncodeColumns(BaseTransformer):
    """Step that encodes columns of any dtypes as finite numbers, as a project's `baseline: raw` does.

    Examples
    --------
    >>> EncodeColumns().fit_transform(pd.DataFrame({"area": [50.0, 70.0]})).tolist()
    [[50.0], [70.0]]
    """

    may_use_target = False

    def fit(self, X: Any, y: Any = None, **fit_kwargs: Any) -> Self:
        self.encoder_ = RawColumnEncoder().fit(as_frame(to_array_like(X)))
        return record_input(self, X)

    def transform(self, X: Any) -> Any:
        require_fitted(self, "encoder_")
        return self.encoder_.transform(as_frame(check_input(self, X)))

    def _derive_output_names(self, input_names: list[str]) -> list[str]:
        return self.encoder_.get_feature_names_out()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        require_fitted(self, "encoder_")
        return np.array(self._derive_output_names([]), dtype=object)


class Rotations(BaseTransformer):
    """Step that projects pairs of standardized columns on oblique directions, along which trees cannot split.

    A missing value is replaced by the column's mean.

    Parameters
    ----------
    pairs : sequence of pairs of column names, optional
        The default is every pair of input columns.
    angles : float or sequence of float, default (45, 135)
        In degrees from the first column's axis toward the second's.

    Examples
    --------
    >>> Rotations().fit_transform(pd.DataFrame({"x": [0, 2], "y": [0, 50]})).round(2).to_dict("list")
    {'x_y_45': [-1.41, 1.41], 'x_y_135': [-0.0, 0.0]}
    """

    may_use_target = False

    def __init__(
        self, pairs: Sequence[Sequence[Any]] | None = None, angles: float | Sequence[float] = (45, 135)
    ) -> None:
        self.pairs = pairs
        self.angles = angles

    def fit(self, X: Any, y: Any = None, **fit_kwargs: Any) -> Self:
        frame = as_frame(to_array_like(X))
        pairs = combinations(frame.columns, 2) if self.pairs is None else self.pairs
        self.pair_indices_ = [find_columns(frame, to_list(pair), "pairs") for pair in pairs]
        if {len(indices) for indices in self.pair_indices_} != {2}:
            raise FeatureError(
                f"Rotations takes two columns per pair, and got {frame.shape[1]} feature(s) and pairs={self.pairs}.",
                'List two or more numeric columns, and pairs such as [("x", "y")].',
            )
        self.scaler_ = Standardizer(read_numbers(frame, "Rotations"))
        return record_input(self, X)

    def transform(self, X: Any) -> pd.DataFrame:
        require_fitted(self, "scaler_")
        frame = as_frame(check_input(self, X))
        numbers, angles = (
            self.scaler_.standardize_numbers(read_numbers(frame, "Rotations")),
            np.radians(to_list(self.angles)),
        )
        projections = [
            numbers[:, [first]] * np.cos(angles) + numbers[:, [second]] * np.sin(angles)
            for first, second in self.pair_indices_
        ]
        return pd.DataFrame(
            np.hstack(projections), frame.index, self._derive_output_names(list(frame.columns))
        )

    def _derive_output_names(self, input_names: list[str]) -> list[str]:
        return [
            f"{input_names[first]}_{input_names[second]}_{angle:g}"
            for first, second in self.pair_indices_
            for angle in to_list(self.angles)
        ]


class Frequency(BaseTransformer):
    """Step that returns, for each column, the fraction of the training rows that have the same value.

    Parameters
    ----------
    min_count : int, default 3
        A value with fewer training rows gets 0, as an unseen value does. Otherwise every training row would
        count itself, and a rare value would mean something else in new rows.

    Examples
    --------
    >>> Frequency().fit_transform(pd.Series(["a", "a", "a", "b"], name="town"))["town"].tolist()
    [0.75, 0.75, 0.75, 0.0]
    """

    may_use_target = False

    def __init__(self, min_count: int = 3) -> None:
        self.min_count = min_count

    def fit(self, X: Any, y: Any = None, **fit_kwargs: Any) -> Self:
        require_positive("min_count", [self.min_count])
        self.encoders_, self.fractions_ = [], []
        for column in map(normalize_column, get_columns(to_array_like(X))):
            self.encoders_.append(encoder := CategoryEncoder(column))
            counts = np.bincount(encoder.encode_column(column), minlength=encoder.code_count + 1)
            self.fractions_.append(np.where(counts < self.min_count, 0, counts / max(len(column), 1)))
        return record_input(self, X)

    def transform(self, X: Any) -> pd.DataFrame:
        require_fitted(self, "fractions_")
        frame = as_frame(check_input(self, X))
        parts = zip(get_columns(frame), self.encoders_, self.fractions_, strict=True)
        values = [
            fractions[encoder.encode_column(normalize_column(column))] for column, encoder, fractions in parts
        ]
        return pd.DataFrame(np.column_stack(values), frame.index, frame.columns)

    def _derive_output_names(self, input_names: list[str]) -> list[str]:
        return input_names


class GroupDeviation(BaseTransformer):
    """Step that subtracts from each other column its mean in the training rows of the same group.

    Parameters
    ----------
    by : column name or sequence of column names
        The input columns that define the groups.
    min_count : int, default 10
        A group with fewer values uses the overall mean, as an unseen group or a missing key does. In a small
        group, a training row would be compared mostly with itself.

    Examples
    --------
    >>> homes = pd.DataFrame({"town": ["a", "a", "b", "b"], "area": [50, 70, 100, 140]})
    >>> GroupDeviation("town", min_count=2).fit_transform(homes).to_dict("list")
    {'area': [-10.0, 10.0, -20.0, 20.0]}
    """

    may_use_target = False

    def __init__(self, by: Any, min_count: int = 10) -> None:
        self.by = by
        self.min_count = min_count

    def fit(self, X: Any, y: Any = None, **fit_kwargs: Any) -> Self:
        require_positive("min_count", [self.min_count])
        frame = as_frame(to_array_like(X))
        self.key_indices_ = find_columns(frame, to_list(self.by), "by")
        self.value_indices_ = [index for index in range(frame.shape[1]) if index not in self.key_indices_]
        if not (self.key_indices_ and self.value_indices_):
            raise FeatureError(
                f"GroupDeviation takes a key and a numeric column, and got {frame.shape[1]} feature(s) "
                f"and by={self.by!r}.",
                "List both in the feature's input, and the key in `by`.",
            )
        keys, numbers = self._split_columns(frame)
        self.encoder_ = KeyEncoder()
        groups = pd.DataFrame(numbers).groupby(self.encoder_.fit_encode_rows(keys))
        codes = range(self.encoder_.code_count + 1)  # The extra row is read for the code -1.
        means = groups.mean().where(groups.count() >= self.min_count).reindex(codes)
        self.means_ = means.fillna(pd.DataFrame(numbers).mean()).to_numpy()
        return record_input(self, X)

    def transform(self, X: Any) -> pd.DataFrame:
        require_fitted(self, "means_")
        frame = as_frame(check_input(self, X))
        keys, numbers = self._split_columns(frame)
        deviations = numbers - self.means_[self.encoder_.encode_rows(keys)]
        return pd.DataFrame(deviations, frame.index, frame.columns[self.value_indices_])

    def _split_columns(self, frame: pd.DataFrame) -> tuple[list[pd.Series], np.ndarray]:
        keys = [normalize_column(frame.iloc[:, index]) for index in self.key_indices_]
        return keys, read_numbers(frame.iloc[:, self.value_indices_], "GroupDeviation")

    def _derive_output_names(self, input_names: list[str]) -> list[str]:
        return [input_names[index] for index in self.value_indices_]
