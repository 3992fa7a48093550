"""Detects target leakage in a feature's values. A detection is a reason for review, never a rejection.

The constants in this package were chosen with `python -m benchmarks.leaks --choose`, unless stated otherwise.
"""
