"""Benchmarks, run as `python -m benchmarks.<name>`. Each prints its measurements and their targets."""
