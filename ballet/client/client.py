"""The class of the notebook client `b`."""

from pathlib import Path
from typing import Any

import pandas as pd

from ballet.ci.submission import Submission
from ballet.ci.validation import Validator
from ballet.client.api import Api
from ballet.client.session import Session
from ballet.client.validation import (
    capture_formatted,
    create_verdict_result,
    get_draft_name,
    reject_oversized_source,
    run_api_checks,
    validate_draft,
)
from ballet.feature import Feature
from ballet.project import Project, Split
from ballet.reporting.notebook import (
    FeatureTable,
    MetricsResult,
    SourceResult,
    SubmissionResult,
    VerdictResult,
)
from ballet.stage import Stage
lazy from ballet.analysis.discovery import FeatureFilter, discover_features
lazy from ballet.analysis.metrics import compute_metrics
lazy from ballet.analysis.snapshot import ProjectSnapshot
lazy from ballet.client.catalog import create_feature_table
lazy from ballet.client.submission import create_proposal, resolve_contribution
lazy from ballet.client.verification import verify_source


class Client:
    """Explore a project, and validate and submit features, from a notebook or a script.

    `from ballet import b` imports an instance with the default arguments.

    Parameters
    ----------
    start : str or Path, optional
        A directory inside the project. The default is the working directory at the time of each call.

    Examples
    --------
    The examples of this class use a temporary project whose target is `price` and whose only feature is "Area".

    >>> from ballet import Feature
    >>> from ballet.client.example import get_example_client
    >>> b = get_example_client()
    >>> b.validate(Feature("age", None)).verdict
    'accepted'
    """

    def __init__(self, start: str | Path | None = None) -> None:
        self._start_directory = start
        self._session: Session | None = None

    def __repr__(self) -> str:
        return (
            "<Ballet: b.load_data(), b.discover(), b.validate(feature), b.source(feature), b.submit(feature)>"
        )

    @property
    def project(self) -> Project:
        """The project, with its current configuration.

        Examples
        --------
        >>> from ballet.client.example import get_example_client
        >>> b = get_example_client()
        >>> b.project.config.target
        'price'
        """
        return Project.find(self._start_directory)

    @property
    def api(self) -> Api:
        """The project's data, features and pipeline as Python objects.

        Examples
        --------
        >>> from ballet.client.example import get_example_client
        >>> b = get_example_client()
        >>> b.api.engineer_features().X.shape
        (200, 1)
        """
        return Api(self.project)

    def load_data(self, split: Split = "train") -> tuple[pd.DataFrame, pd.DataFrame]:
        """Load the columns that features may read, and the target.

        Parameters
        ----------
        split : {"train", "holdout"}, default "train"
            The table to load.

        Returns
        -------
        X_df : DataFrame
            The table without the target and the excluded columns.
        y_df : DataFrame
            The target, as one column.

        Examples
        --------
        >>> from ballet.client.example import get_example_client
        >>> b = get_example_client()
        >>> X_df, y_df = b.load_data()
        >>> list(X_df.columns), list(y_df.columns)
        (['area', 'age', 'noise'], ['price'])
        """
        project = self._get_session().project  # Opening the session starts the workers in the background.
        table, target = project.load_data(split)
        return table.drop(columns=project.config.exclude, errors="ignore"), target

    def discover(
        self,
        input: str | None = None,
        primitive: str | type | None = None,
        expensive_stats: bool = False,
        *,
        author: str | None = None,
        search: str | None = None,
    ) -> FeatureTable:
        """List the features with their importance, and rank the unused columns.

        Parameters
        ----------
        input : str, optional
            List only features that read this column.
        primitive : str or type, optional
            List only features with this step, such as `OneHotEncoder`.
        expensive_stats : bool, default False
            Add summary statistics of each feature's values.
        author : str, optional
            List only this user's features.
        search : str, optional
            List only features and columns that match all of these space-separated terms.

        Returns
        -------
        FeatureTable
            A DataFrame with one row for each feature. Its attribute `unused` ranks the unused columns, and
            `dictionary` has each column's description, distribution and a starter feature.

        Examples
        --------
        >>> from ballet.client.example import get_example_client
        >>> b = get_example_client()
        >>> b.discover(input="area")["name"].tolist()
        ['Area']
        >>> b.discover().unused["column"].tolist()
        ['age', 'noise']
        """
        snapshot = ProjectSnapshot.create(self._get_session().validator.extractor)
        for name, cause in snapshot.failures.items():
            print(f"{name} failed and was skipped. {cause}")
        step_name = primitive.__name__ if isinstance(primitive, type) else primitive
        discovery = discover_features(snapshot, FeatureFilter(input, step_name, author, search))
        return create_feature_table(snapshot, discovery, expensive_stats)

    def metrics(self) -> MetricsResult:
        """Cross-validate models on the features, as `ballet metrics --no-record` does.

        Returns
        -------
        MetricsResult
            The scores of the features and of the raw-column baseline.

        Examples
        --------
        >>> from ballet.client.example import get_example_client
        >>> b = get_example_client()
        >>> metrics = b.metrics()
        >>> metrics.scorer, [score.model for score in metrics.scores]
        ('r2', ['linear', 'boosted'])
        """
        return MetricsResult(**dict(compute_metrics(self._get_session().validator.extractor)))

    def validate(
        self,
        feature: Feature | Stage,
        X_df: pd.DataFrame | None = None,
        y_df: Any = None,
        subsample: bool = False,
    ) -> VerdictResult:
        """Validate `feature` against the tip of the default branch.

        With the default arguments, the verdict is the one that the feature's pull request would get.

        Parameters
        ----------
        feature : Feature or Stage
            The contribution to validate.
        X_df : DataFrame, optional
            The rows to validate on. The default is the project's training table.
        y_df : DataFrame or array-like, optional
            The target for `X_df`. The default is the project's target at the index labels of `X_df`.
        subsample : bool, default False
            Validate on a random sample of at most 5,000 rows.

        Returns
        -------
        VerdictResult
            The verdict, with the fields of `ballet validate --json`. It is truthy if `feature` is accepted.

        Examples
        --------
        >>> from ballet import Feature
        >>> from ballet.client.example import get_example_client
        >>> b = get_example_client()
        >>> result = b.validate(Feature("noise", None))
        >>> result.verdict, result.failed_check
        ('rejected', 'acceptance')
        """
        return validate_draft(self._get_session(), feature, X_df, y_df, subsample, Validator.validate)

    def validate_feature_acceptance(
        self,
        feature: Feature | Stage,
        X_df: pd.DataFrame | None = None,
        y_df: Any = None,
        subsample: bool = False,
    ) -> bool:
        """Print the verdict on `feature`, and return whether it is accepted.

        Parameters
        ----------
        feature, X_df, y_df, subsample
            As for `validate`.

        Returns
        -------
        bool
            True if `feature` is accepted.

        Examples
        --------
        >>> from ballet import Feature
        >>> from ballet.client.example import get_example_client
        >>> b = get_example_client()
        >>> b.validate_feature_acceptance(Feature("age", None, name="Age"))  # doctest: +ELLIPSIS
        Accepted: Age
        ...
        True
        """
        result = self.validate(feature, X_df, y_df, subsample)
        print(result)
        return result.accepted

    def validate_feature_api(
        self,
        feature: Feature | Stage,
        X_df: pd.DataFrame | None = None,
        y_df: Any = None,
        subsample: bool = False,
    ) -> bool:
        """Run only the API checks on `feature`, and print the result. Its gain is not measured.

        Parameters
        ----------
        feature, X_df, y_df, subsample
            As for `validate`.

        Returns
        -------
        bool
            True if `feature` passes every API check.

        Examples
        --------
        >>> from ballet import Feature
        >>> from ballet.client.example import get_example_client
        >>> b = get_example_client()
        >>> b.validate_feature_api(Feature("noise", None))  # doctest: +ELLIPSIS
        Passed all ... API checks.
        True
        """
        result = validate_draft(self._get_session(), feature, X_df, y_df, subsample, run_api_checks)
        print(result if result.failure else f"Passed all {len(result.checks)} API checks.")
        return not result.failure

    def source(self, feature: Feature | Stage) -> SourceResult:
        """Generate the module that `submit` would send, and verify it in a new process.

        Parameters
        ----------
        feature : Feature or Stage
            The contribution to write as source.

        Returns
        -------
        SourceResult
            The module's source, as a `str`.

        Raises
        ------
        CaptureError
            If `feature` cannot be written as source, or if the module's values differ from those of `feature`.

        Examples
        --------
        >>> from ballet import Feature
        >>> from ballet.client.example import get_example_client
        >>> b = get_example_client()
        >>> print(b.source(Feature("age", abs)).strip())
        from ballet import Feature
        <BLANKLINE>
        feature = Feature("age", abs)
        """
        session = self._get_session()
        module = capture_formatted(session.project, feature)
        verify_source(session, get_draft_name(feature), feature, module)
        return SourceResult(module.source)

    def submit(
        self,
        feature: Feature | Stage,
        name: str | None = None,
        *,
        user: str | None = None,
        anyway: bool = False,
    ) -> SubmissionResult:
        """Validate `feature`, and open or update its pull request.

        If the project has no GitHub remote, the file is committed on a local branch instead.

        Parameters
        ----------
        feature : Feature or Stage
            The contribution to submit.
        name : str, optional
            The file's name. The default is derived from the name of `feature`, or else from its inputs.
            Pass the name of one of your accepted features to edit it.
        user : str, optional
            The author. The default is the GitHub login, or git's `user.name` if there is no GitHub remote.
        anyway : bool, default False
            Submit `feature` even if it is rejected.

        Returns
        -------
        SubmissionResult
            The verdict (`result`), and the pull request's `url` or the local `branch`.
            It is truthy if `feature` was submitted.

        Examples
        --------
        >>> from ballet import Feature
        >>> from ballet.client.example import get_example_client
        >>> b = get_example_client()
        >>> b.submit(Feature("age", None), user="bob").branch
        'bob/feature-age'
        """
        session = self._get_session()
        module = capture_formatted(session.project, feature)
        tip, accepted_sources = session.get_accepted_sources()
        contribution = resolve_contribution(session.project, feature, accepted_sources, name, user)
        if (rejection := reject_oversized_source(contribution.name, feature, module.source)) is not None:
            return SubmissionResult(rejection)
        submission = Submission(contribution.name, module.source, accepted_sources, tip, notes=module.notes)
        result = create_verdict_result(session.validator.validate(submission), feature, module.source)
        if not (result.accepted or anyway):
            return SubmissionResult(result)
        verify_source(session, contribution.name, feature, module)
        return create_proposal(session.project, contribution, result)

    def close(self) -> None:
        """Stop the worker processes. They also stop when the kernel exits, and restart when a call needs them.

        Examples
        --------
        >>> from ballet.client.example import get_example_client
        >>> b = get_example_client()
        >>> b.close()
        >>> len(b.discover())
        1
        """
        if self._session:
            self._session.close()

    def _get_session(self) -> Session:
        """Return the open session, replacing it first if it is closed or the project has changed."""
        project = self.project
        if not (self._session and self._session.is_valid_for(project)):
            self.close()
            self._session = Session(project)
        return self._session
