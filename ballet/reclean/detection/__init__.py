"""Unsupervised error detection. All parameters are estimated in `fit`, so a row's result is batch-independent."""

from ballet.reclean.detection.detector import ErrorDetector, ErrorType, needs_imputation

__all__ = ["ErrorDetector", "ErrorType", "needs_imputation"]
