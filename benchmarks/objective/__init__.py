"""Benchmarks of the raw baseline, and of selection by the held-out loss of a model."""
