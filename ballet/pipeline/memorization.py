"""Decides whether a feature gives new rows the distribution of values that it gives its training rows.

A step that learns a value per category, group or word may have learned it from the very row that it transforms.
Only the steps that are known to learn a few statistics of a column are assumed not to.
"""

from collections.abc import Iterable
from typing import Any

from ballet.feature import Feature
from ballet.stage import Stage
from ballet.steps.base_contribution import BaseContribution
from ballet.steps.chain import Chain
from ballet.steps.introspection import iterate_estimators
from ballet.steps.step import Step

_SUMMARIZING_MODULES = frozenset(
    {
        "sklearn.impute._base",
        "sklearn.preprocessing._data",
        "sklearn.preprocessing._discretization",
        "sklearn.preprocessing._function_transformer",
        "sklearn.preprocessing._polynomial",
    }
)
_SUMMARIZING_CLASSES = frozenset({"BoxCoxTransformer", "DaysSince", "HashingVectorizer"})
# `iterate_estimators` also yields the steps that these contain.
_CONTAINER_CLASSES = frozenset({"ConditionalTransformer", "SubsetTransformer"})
# Each output column counts one category or word. A later step could combine them into the number of known ones.
_INDICATOR_CLASSES = frozenset({"CountVectorizer", "LabelBinarizer", "OneHotEncoder"})


def has_comparable_output(feature: Feature, stages: Iterable[Stage]) -> bool:
    """Return whether no step of the fitted `feature`, or of the `stages` before it, memorizes or reads neighbors."""
    names = set(feature.inputs_.names)
    for contribution in (feature, *(stage for stage in stages if names.intersection(stage.inputs_.names))):
        if contribution.may_use_target or contribution.needs_neighbours:
            return False
        estimators = list(iterate_estimators(contribution.chain_))
        if contribution is feature and _has_indicator_output(estimators[-1]):
            estimators.pop()
        if any(map(_may_memorize, estimators)):
            return False
    return True


def _has_indicator_output(estimator: Any) -> bool:
    """Categories that are grouped as infrequent were chosen by their counts in the training rows."""
    groups = getattr(estimator, "infrequent_categories_", ())
    return type(estimator).__name__ in _INDICATOR_CLASSES and all(group is None for group in groups)


def _may_memorize(estimator: Any) -> bool:
    return not (
        isinstance(estimator, Step | Chain | BaseContribution)
        or getattr(estimator.fit, "is_no_op", False)
        or hasattr(estimator, "use_table")
        or type(estimator).__module__ in _SUMMARIZING_MODULES
        or type(estimator).__name__ in _SUMMARIZING_CLASSES | _CONTAINER_CLASSES
    )
