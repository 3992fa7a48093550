"""The linear probe: a fast penalized regression whose held-out log-loss estimates information.

Design matrices in this package are transposed, with shape (column_count, row_count).

Unless a comment states another origin, a constant in this package is a heuristic. The resulting
false positive rate and power are measured by `python -m benchmarks.verdicts`.
"""
