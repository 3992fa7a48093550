"""Feature selection on arrays. This package never imports a contribution.

Unless a comment states another origin, a constant in this package is a heuristic. The resulting
false positive rate and power are measured by `python -m benchmarks.verdicts`.
"""

from ballet.selection.rule import Rule
from ballet.selection.selector import FeatureSelector
from ballet.selection.stage import assess_stage

__all__ = ["FeatureSelector", "Rule", "assess_stage"]
