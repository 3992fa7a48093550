"""The cases of `benchmarks.leaks` for duplicate rows, repeated entities and side tables.

python -m benchmarks.leaks --only "side tables"
"""

from tests.data.split_cases import LEAK_FREE_FEATURES, LEAKS

__all__ = ["LEAK_FREE_FEATURES", "LEAKS"]
