"""The base class of selection rules, including a maintainer's custom rule."""

from collections.abc import Collection, Iterator, Sequence
from importlib import import_module
from typing import Any

from ballet.data.arrays import FeatureMatrix, Task
from ballet.errors import BalletError
from ballet.evidence import Assessment, Removal


class Rule:
    """The base class of rules that accept and prune features.

    A subclass must override `assess`, and may override `assess_edit` and `removals`. Set `selection.rule`
    in ballet.yml to its dotted path; `selection.params` holds further keyword arguments of its constructor.

    Parameters
    ----------
    task : Task
        The `target` array, the `problem` ("regression" or "classification") and the `folds`.

    Examples
    --------
    >>> import numpy as np
    >>> from ballet.data.arrays import FeatureMatrix, Folds, Task
    >>> from ballet.evidence import Assessment
    >>> class MaxWidth(Rule):
    ...     def assess(self, candidate, accepted):
    ...         return Assessment(accepted=candidate.width <= 2, summary=f"It has {candidate.width} columns.")
    >>> rule = MaxWidth(Task(np.arange(50.0), "regression", Folds("random", np.arange(50) % 5)))
    >>> candidate = FeatureMatrix("rooms", np.ones((50, 3)))
    >>> assessment = rule.assess(candidate, accepted=[])
    >>> assessment.accepted, assessment.summary
    (False, 'It has 3 columns.')

    By default, an edit is assessed as a new feature, and nothing is pruned.

    >>> rule.assess_edit(candidate, old=None, accepted=[]) == assessment
    True
    >>> list(rule.removals([candidate], protected=[]))
    []
    """

    def __init__(self, task: Task) -> None:
        self.task = task

    def assess(self, candidate: FeatureMatrix, accepted: Sequence[FeatureMatrix]) -> Assessment:
        """Decide whether to accept a new feature.

        Parameters
        ----------
        candidate : FeatureMatrix
            The proposed feature: its `name`, its `matrix` of finite values and its `width` in columns.
        accepted : sequence of FeatureMatrix
            The project's accepted features, sorted by name.

        Returns
        -------
        Assessment
            The decision and its explanation.
        """
        raise BalletError(f"The rule {type(self).__name__} must define `assess(self, candidate, accepted)`.")

    def assess_edit(
        self, candidate: FeatureMatrix, old: FeatureMatrix | None, accepted: Sequence[FeatureMatrix]
    ) -> Assessment:
        """Decide whether to accept a new version of an accepted feature.

        Parameters
        ----------
        candidate : FeatureMatrix
            The new version.
        old : FeatureMatrix or None
            The accepted version, or None if it fails to run.
        accepted : sequence of FeatureMatrix
            The accepted features other than `old`.

        Returns
        -------
        Assessment
            By default, the result of `assess(candidate, accepted)`.
        """
        return self.assess(candidate, accepted)

    def removals(self, accepted: Sequence[FeatureMatrix], protected: Collection[str]) -> Iterator[Removal]:
        """Iterate over the features that are redundant given all the other accepted features.

        The caller applies one removal, then calls this method again with the remaining features.

        Parameters
        ----------
        accepted : sequence of FeatureMatrix
            The project's accepted features, sorted by name.
        protected : collection of str
            The names of the features that must not be removed.

        Returns
        -------
        iterator of Removal
            The redundant features, weakest first. By default, it is empty.
        """
        return iter(())


def exclude_feature(features: Sequence[FeatureMatrix], excluded: FeatureMatrix) -> list[FeatureMatrix]:
    return [feature for feature in features if feature is not excluded]


def import_class(dotted_path: str, config_key: str) -> Any:
    """Import the class at `dotted_path`. A failure names `config_key`, the setting that holds the path."""
    module_name, _, class_name = dotted_path.rpartition(".")
    try:
        return getattr(import_module(module_name), class_name)
    except (ImportError, AttributeError, ValueError) as error:
        raise BalletError(f"ballet.yml, at `{config_key}`: cannot import {dotted_path!r}: {error}") from error
