"""`b.api`: the project's data, features and pipeline as Python objects."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ballet.batch.training_rows import replace_training_values
from ballet.data.dataset import separate_target
from ballet.eng import IdentityTransformer
from ballet.errors import BalletError
from ballet.feature import Feature
from ballet.pipeline import FeaturePipeline
from ballet.project import Project, Split
from ballet.tables import read_table


@dataclass(frozen=True, repr=False)
class EngineeringResult:
    """The result of `Api.engineer_features`.

    Attributes
    ----------
    X_df : DataFrame
        The input table.
    features : list of Feature
        The fitted features.
    pipeline : FeaturePipeline
        The fitted pipeline.
    X : ndarray
        The feature matrix.
    y_df : DataFrame or None
        The target for `X_df`, if it is known.
    encoder : IdentityTransformer
        The target's encoder.
    y : ndarray or None
        `y_df` as a one-dimensional array.
    """

    X_df: pd.DataFrame
    features: list[Feature]
    pipeline: FeaturePipeline
    X: np.ndarray
    y_df: pd.DataFrame | None
    encoder: IdentityTransformer
    y: np.ndarray | None

    def __repr__(self) -> str:
        return (
            f"EngineeringResult(features={len(self.features)}, X={self.X.shape[0]:,} by {self.X.shape[1]:,})"
        )


class Api:
    """The data, features and pipeline of the working tree of `project`. `b.api` returns an instance."""

    def __init__(self, project: Project) -> None:
        self._project = project

    @property
    def pipeline(self) -> FeaturePipeline:
        """A new, unfitted pipeline of the project's stages and features.

        Examples
        --------
        >>> from ballet.client.example import get_example_client
        >>> b = get_example_client()
        >>> b.api.pipeline.fit_transform(*b.api.load_data()).shape
        (200, 1)
        """
        return self._project.pipeline()

    @property
    def features(self) -> list[Feature]:
        """The project's features, unfitted.

        Examples
        --------
        >>> from ballet.client.example import get_example_client
        >>> b = get_example_client()
        >>> [(feature.name, feature.author) for feature in b.api.features]
        [('Area', 'ada')]
        """
        return list(dict(self.pipeline.features).values())

    @property
    def encoder(self) -> IdentityTransformer:
        """The target's encoder. It is the identity, because features and models receive the target unencoded.

        Examples
        --------
        >>> from ballet.client.example import get_example_client
        >>> b = get_example_client()
        >>> _, y_df = b.api.load_data()
        >>> b.api.encoder.fit_transform(y_df).equals(y_df)
        True
        """
        return IdentityTransformer()

    def load_data(
        self, split: Split = "train", input_dir: str | Path | None = None, cache: bool = True
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Load a table, including its excluded columns, and the target.

        Parameters
        ----------
        split : {"train", "holdout"}, default "train"
            The table to load.
        input_dir : str or Path, optional
            A file to read instead of the project's, or a directory that has a file with the same name as the
            project's file for `split`.
        cache : bool, default True
            Ignored: every call reads the file again.

        Returns
        -------
        X_df : DataFrame
            The table without the target.
        y_df : DataFrame
            The target, as one column.

        Examples
        --------
        >>> from ballet.client.example import get_example_client
        >>> b = get_example_client()
        >>> X_df, y_df = b.api.load_data()
        >>> X_df.shape, y_df.shape
        ((200, 3), (200, 1))
        """
        if input_dir is None:
            return self._project.load_data(split)
        config, path = self._project.config, Path(input_dir)
        if path.is_dir():
            source = config.data.holdout if split == "holdout" else config.data
            if not (location := source and (source.path or source.url)):
                raise BalletError(
                    f"ballet.yml has no `path` or `url` for the split {split!r}, so `input_dir` must be a file, "
                    "not a directory."
                )
            path /= location.rpartition("/")[2]
        return separate_target(read_table(path, config.data.derive_options()), config.target)

    def engineer_features(
        self, X_df: pd.DataFrame | None = None, y_df: pd.DataFrame | None = None
    ) -> EngineeringResult:
        """Fit the pipeline on the project's training rows, and transform `X_df`.

        Parameters
        ----------
        X_df : DataFrame, optional
            The rows to transform. The default is the training table, for which features that use the target
            return out-of-fold values.
        y_df : DataFrame, optional
            The target for `X_df`. It is not used for fitting. With it, training rows in any order or among
            new rows are recognized, and get out-of-fold values too.

        Returns
        -------
        EngineeringResult
            The feature matrix `X`, the target `y` and the fitted `pipeline`.

        Examples
        --------
        >>> from ballet.client.example import get_example_client
        >>> b = get_example_client()
        >>> X_df, y_df = b.api.load_data()
        >>> b.api.engineer_features(X_df.head(3), y_df.head(3))
        EngineeringResult(features=1, X=3 by 1)
        """
        pipeline, (table, target) = self.pipeline, self.load_data()
        X_df, excluded = table if X_df is None else X_df, self._project.config.exclude
        if X_df.drop(columns=excluded, errors="ignore").equals(table.drop(columns=excluded, errors="ignore")):
            y_df = target if y_df is None else y_df
            matrix = pipeline.fit_transform(table, target)
        else:
            matrix = pipeline.fit(table, target).transform(X_df)
            target_name = self._project.config.target
            rows = X_df if y_df is None else X_df.assign(**{target_name: np.ravel(y_df)})
            if target_name in rows.columns:
                replace_training_values(matrix, rows, pipeline, table, target, self._project.config.data)
        y = None if y_df is None else np.ravel(y_df)
        return EngineeringResult(
            X_df, list(pipeline.features_.values()), pipeline, matrix, y_df, self.encoder, y
        )
