"""Analysis of a project's features: discovery, metrics and the metrics history.

This module imports nothing, so that a job that only stores a metrics record does not load NumPy.
"""
