"""A project's rows as datasets, folds and arrays."""
