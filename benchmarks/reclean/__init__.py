"""Accuracy, false positives and speed of `ballet.reclean`. Run `python -m benchmarks.reclean --help`."""
