"""Entropy and mutual information of arrays, in nats.

Unless a comment states another origin, a constant in this package is a heuristic. The tests compare the
resulting estimates with closed forms.
"""

from ballet.information.type_inference import infer_problem

# The estimators import scipy.spatial, which callers of `infer_problem` do not need.
lazy from ballet.information.estimators import conditional_mutual_information, entropy, mutual_information

__all__ = ["conditional_mutual_information", "entropy", "infer_problem", "mutual_information"]
