"""A project's stages and features as one scikit-learn transformer."""

import copy
from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.exceptions import NotFittedError

from ballet.data.arrays import Matrix
from ballet.data.context import FitContext
from ballet.feature import Feature
from ballet.pipeline.contents import describe_contents, verify_loaded
from ballet.pipeline.digest import compute_data_digest
from ballet.pipeline.fitting import PipelineFitter, resolve_target
from ballet.pipeline.identifiers import key_by_name, name_output_columns
from ballet.pipeline.output import join_output, parse_output_dtype
from ballet.pipeline.profiling import TrainingProfile
from ballet.pipeline.rows import convert_to_frame, read_columns
from ballet.pipeline.schemas import list_input_candidates, map_required_columns, restrict_schema
from ballet.pipeline.self_check import draw_sample_rows
from ballet.pipeline.serving import ContributionError, FilledValuesWarning, PipelineError, wrap_errors
from ballet.pipeline.tables import replace_tables
from ballet.serialization import archive
from ballet.serialization.archive import Contents, Portable
from ballet.stage import Stage
from ballet.steps.base_contribution import use_step_settings
from ballet.steps.column_set import ColumnSet
lazy from ballet.config import SplitConfig
lazy from ballet.config.data import ReadOptions
lazy from ballet.serialization.trees import SourceTree
lazy from ballet.tables.schema import Schema

__all__ = ["ContributionError", "FeaturePipeline", "FilledValuesWarning", "PipelineError"]


class FeaturePipeline(Portable, TransformerMixin, BaseEstimator):
    """Runs the stages in order, then every feature, and joins the results into a finite matrix.

    Parameters
    ----------
    features : list of Feature, or mapping of str to Feature
        The keys of a mapping are the names that messages use.
    stages : list of Stage, or mapping of str to Stage, optional
    target : str, optional
        The name of the target column, which no contribution sees.
    exclude : collection of str, optional
        Other columns that no contribution sees.
    problem : {"regression", "classification"}, optional
        By default it is inferred from the target.
    split : SplitConfig, optional
        How rows are assigned to folds for out-of-fold values. By default, at random.
    tables : mapping of str to pandas.DataFrame, optional
        Side tables by name.
    reserved_names : collection of str, optional
        Column names of removed features, or their digests, which no feature may take.
    read_options : ReadOptions, optional
        The column types and the notation of the training file. By default the dtypes decide.
    table_read_options : mapping of str to ReadOptions, optional
        The same for each side table.
    weight : str, optional
        The column of sample weights, which no contribution sees and `transform` does not need.
    dtype : {"float64", "float32"}, default "float64"
        The dtype of the result. Features are computed in float64.
    sparse_output : bool, default False
        Whether the result is a `scipy.sparse.csr_array`. Like `dtype`, it can be set after fitting.

    Attributes
    ----------
    schema_ : Schema
        The types and spellings of the input columns, to which `transform` converts new rows.
    required_columns_ : dict
        Each input column, and the name of the first contribution that reads it.
    data_digest_ : str
        The SHA-256 digest of the training table.
    commit_ : str or None
        After `load`: the project's commit when the pipeline was saved.

    Examples
    --------
    >>> pipeline = FeaturePipeline([Feature("area", np.sqrt), Feature("rooms", None)])
    >>> pipeline.fit_transform(pd.DataFrame({"area": [4, 9], "rooms": [1, 2]})).tolist()
    [[2.0, 1.0], [3.0, 2.0]]
    """

    weight: str | None = None
    dtype: Any = "float64"
    sparse_output = False
    source_tree: SourceTree | None = None
    """The files of the project that built this pipeline."""
    commit_: str | None = None
    uncommitted_files_: Sequence[str] = ()
    data_digest_: str | None = None
    sample_rows_: pd.DataFrame | None = None
    """The input of the self-check."""
    profile_: TrainingProfile | None = None
    """The summary of the training rows with which `ballet drift` compares new ones."""
    cross_fitted_names_: Sequence[str] = ()
    """After `fit_transform`: the contributions whose training values differ from those of `transform`."""
    training_values_: Any = None
    """After `ballet fit`: the training rows' digests and out-of-fold values, for `engineer-features`."""
    categories_: Mapping[str, list[str]] = MappingProxyType({})
    """After `ballet fit`: the training categories, with which misspelled new ones are reported."""

    def __init__(
        self,
        features: Mapping[str, Feature] | Sequence[Feature],
        stages: Mapping[str, Stage] | Sequence[Stage] = (),
        *,
        target: str | None = None,
        exclude: Collection[str] = (),
        problem: Literal["regression", "classification"] | None = None,
        split: SplitConfig | None = None,
        tables: Mapping[str, pd.DataFrame] | None = None,
        reserved_names: Collection[str] = (),
        read_options: ReadOptions | None = None,
        table_read_options: Mapping[str, ReadOptions] | None = None,
        weight: str | None = None,
        dtype: Any = "float64",
        sparse_output: bool = False,
    ) -> None:
        self.features = features
        self.stages = stages
        self.target = target
        self.exclude = exclude
        self.problem = problem
        self.split = split
        self.tables = tables
        self.reserved_names = reserved_names
        self.read_options = read_options
        self.table_read_options = table_read_options
        self.weight = weight
        self.dtype = dtype
        self.sparse_output = sparse_output

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit on the rows that have a target.

        Parameters
        ----------
        X : pandas, Polars or Arrow table, or list of dict
        y : array-like, optional
            The target, matched to `X` by position. By default, the column `target` of `X`, if there is one.
        sample_weight : array-like, optional
            For each step whose `fit` takes it, and for TargetEncoder. By default, the column `weight`.

        Returns
        -------
        self

        Examples
        --------
        >>> list(FeaturePipeline([Feature("a", None)]).fit(pd.DataFrame({"a": [1], "b": [2]})).required_columns_)
        ['a']
        """
        self._fit_contributions(X, y, sample_weight, needs_values=False)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Matrix:
        """Fit, and return the values to train a model on. Columns estimated from the target are out-of-fold.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        numpy.ndarray or scipy.sparse.csr_array, with one row per row of `X`

        Examples
        --------
        >>> from ballet.eng.external import TargetEncoder
        >>> pipeline = FeaturePipeline([Feature("id", TargetEncoder())], problem="regression")
        >>> pipeline.fit_transform(pd.DataFrame({"id": ["a", "b", "c"]}), [0, 3, 6]).ravel().tolist()
        [4.5, 3.0, 1.5]
        """
        X = convert_to_frame(X)
        matrices = self.fit_transform_each(X, y, sample_weight).values()
        return join_output(matrices, len(X), self.dtype, self.sparse_output)

    def transform(self, X: Any) -> Matrix:
        """Compute the features of new rows from the fit on all training rows.

        Parameters
        ----------
        X : pandas, Polars or Arrow table, list of dict, or dict
            A dict is one row. It needs only the columns in `required_columns_`.

        Returns
        -------
        numpy.ndarray or scipy.sparse.csr_array, with one row per row of `X`

        Examples
        --------
        >>> pipeline = FeaturePipeline([Feature("area", np.sqrt)]).fit(pd.DataFrame({"area": [1]}))
        >>> pipeline.transform({"area": 16}).tolist()
        [[4.0]]
        """
        columns = self._prepare_rows(X)
        matrices = self._run_features(columns).values()
        return join_output(matrices, len(columns), self.dtype, self.sparse_output)

    def fit_transform_each(self, X: Any, y: Any = None, sample_weight: Any = None) -> dict[str, Matrix]:
        """Like `fit_transform`, but return one matrix per feature. A sparse result stays sparse.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        dict of str to matrix

        Examples
        --------
        >>> FeaturePipeline({"root": Feature("area", np.sqrt)}).fit_transform_each(pd.DataFrame({"area": [4]}))
        {'root': array([[2.]])}
        """
        return self._fit_contributions(X, y, sample_weight, needs_values=True)

    def transform_each(self, X: Any) -> dict[str, Matrix]:
        """Like `transform`, but return one matrix per feature. A sparse result stays sparse.

        Parameters
        ----------
        X
            As for `transform`.

        Returns
        -------
        dict of str to matrix

        Examples
        --------
        >>> table = pd.DataFrame({"area": [4]})
        >>> FeaturePipeline({"root": Feature("area", np.sqrt)}).fit(table).transform_each(table)
        {'root': array([[2.]])}
        """
        return self._run_features(self._prepare_rows(X))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the output column names, which are unique and which LightGBM and XGBoost accept.

        Parameters
        ----------
        input_features : ignored

        Returns
        -------
        numpy.ndarray of str

        Examples
        --------
        >>> features = {"raw": Feature("area", None), "log": Feature("area", np.log)}
        >>> FeaturePipeline(features).fit(pd.DataFrame({"area": [1]})).get_feature_names_out().tolist()
        ['area__raw', 'area__log']
        """
        self._require_fitted()
        return np.array(self.feature_names_out_, dtype=object)

    @property
    def features_(self) -> dict[str, Feature]:
        """The fitted features by name."""
        self._require_fitted()
        return {fitted.name: fitted.feature for fitted in self.fitted_features_}

    @property
    def needs_neighbours(self) -> list[str]:
        """The contributions whose values for a row depend on the other rows of its batch."""
        return [
            name for name, contribution in self._get_contributions().items() if contribution.needs_neighbours
        ]

    def with_tables(self, tables: Mapping[str, pd.DataFrame]) -> Self:
        """Return a copy that reads newer side tables, without refitting.

        Parameters
        ----------
        tables : mapping of str to pandas.DataFrame
            Replacements for some of the side tables, and as "outcomes", newer labeled rows for `PastOutcomes`.

        Returns
        -------
        FeaturePipeline

        Examples
        --------
        >>> from ballet.eng import Lookup
        >>> taxes = pd.DataFrame({"town": ["Ames"], "tax": [1.0]})
        >>> pipeline = FeaturePipeline([Feature("town", Lookup("taxes", "tax"))], tables={"taxes": taxes})
        >>> pipeline.fit(taxes).with_tables({"taxes": taxes.assign(tax=2.0)}).transform(taxes).tolist()
        [[2.0]]
        """
        updated: Self = replace_tables(self, tables)
        return updated

    def get_table_schema(self, name: str) -> Schema:
        """Return the schema of the side table `name`. It is inferred when first needed, as tables may be large."""
        schemas = getattr(self, "table_schemas_", {})
        if name not in schemas:
            table, options = (self.tables or {})[name], (self.table_read_options or {}).get(name)
            schemas[name] = Schema.from_training_table(table, table.columns, options)
        return schemas[name]

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted pipeline, with its contributions' source code and its side tables.

        Parameters
        ----------
        path : str or path-like

        Examples
        --------
        >>> FeaturePipeline([Feature("area", None)]).fit(pd.DataFrame({"area": [1]})).save("homes.pipeline")
        """
        self._require_fitted()
        archive.save_file(self, Path(path))

    @staticmethod
    def load(path: str | PathLike[str]) -> FeaturePipeline:
        """Read a saved pipeline. This executes the code in the file, so load only files that you trust.

        Parameters
        ----------
        path : str or path-like

        Returns
        -------
        FeaturePipeline

        Examples
        --------
        >>> FeaturePipeline([Feature("area", None)]).fit(pd.DataFrame({"area": [1]})).save("homes.pipeline")
        >>> FeaturePipeline.load("homes.pipeline")
        FeaturePipeline(features=1, stages=0)
        """
        pipeline: FeaturePipeline = archive.load_file(Path(path))
        return pipeline

    def __sklearn_clone__(self) -> Self:
        unfitted = copy.copy(self)
        for name in [name for name in vars(unfitted) if name.endswith("_")]:
            delattr(unfitted, name)
        # Side tables may be large and are never modified, so the clone shares them.
        unfitted.features, unfitted.stages = clone(self.features, safe=False), clone(self.stages, safe=False)
        if hasattr(self, "_sklearn_output_config"):
            unfitted._sklearn_output_config = dict(self._sklearn_output_config)
        return unfitted

    def __sklearn_is_fitted__(self) -> bool:
        return "fitted_features_" in vars(self)

    def __repr__(self) -> str:
        return f"FeaturePipeline(features={len(self.features)}, stages={len(self.stages)})"

    def _describe_contents(self) -> Contents:
        return describe_contents(self, self._get_contributions().values())

    def _verify_loaded(
        self, manifest: Mapping[str, Any], members: Mapping[str, Any], cause: str
    ) -> list[str]:
        return verify_loaded(self, manifest, members, cause)

    def _get_contributions(self) -> dict[str, Feature | Stage]:
        return {**key_by_name(self.stages), **key_by_name(self.features)}

    def _prepare_rows(self, X: Any) -> ColumnSet:
        self._require_fitted()
        columns = read_columns(X, self.schema_, self.required_columns_, self.stages_, self.feature_names_in_)
        if not self.stages_:
            return columns
        table = columns.create_frame(self.required_columns_)
        for name, stage in self.stages_.items():
            with wrap_errors(name):
                table = stage.transform(table)
        return ColumnSet.from_frame(table, self.required_columns_)

    def _run_features(self, columns: ColumnSet) -> dict[str, Matrix]:
        with use_step_settings():
            return {feature.name: feature.transform_columns(columns) for feature in self.fitted_features_}

    def _fit_contributions(self, X: Any, y: Any, sample_weight: Any, needs_values: bool) -> dict[str, Any]:
        parse_output_dtype(self.dtype)
        target = resolve_target(X := convert_to_frame(X), y, self.target)
        column_names = list_input_candidates(self._get_contributions().values(), X)
        column_names += [self.split.column] if self.split and self.split.column else []
        schema = Schema.from_training_table(X, column_names, self.read_options)
        X = schema.convert(raw_table := X, strict=False)
        context = FitContext(self.problem, self.tables or {})
        exclude = [*self.exclude, *([self.weight] if self.weight else [])]
        fitter = PipelineFitter(X, target, self.target, exclude, self.split, context)
        fitter.set_weights(raw_table, sample_weight, self.weight)
        stages = {name: fitter.fit_stage(name, stage) for name, stage in key_by_name(self.stages).items()}
        results = [fitter.fit_feature(*item, needs_values) for item in key_by_name(self.features).items()]
        self.stages_, self.fitted_features_ = stages, [fitted for fitted, _ in results]
        self.cross_fitted_names_ = fitter.cross_fitted_names
        self.feature_names_out_ = name_output_columns(self.features, self.features_, self.reserved_names)
        self.required_columns_ = map_required_columns({**stages, **self.features_})
        self.schema_ = restrict_schema(schema, self.required_columns_)
        self.profile_ = fitter.profiler.create_profile(self.features_, self.schema_)
        self.table_schemas_: dict[str, Schema] = {}
        self.commit_, self.uncommitted_files_, self.training_values_ = None, (), None
        without_target = raw_table.loc[:, [name != self.target for name in X.columns]]
        self.data_digest_ = compute_data_digest(without_target, *([] if target is None else [target]))
        self.sample_rows_ = draw_sample_rows(fitter.select_labeled_rows(X), self.required_columns_)
        self.feature_names_in_, self.n_features_in_ = np.array(X.columns, dtype=object), X.shape[1]
        return {fitted.name: values for fitted, values in results}

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This FeaturePipeline is not fitted yet. Call fit first.")
