"""Transforms a table on disk into a feature matrix on disk, locally or on a Dask cluster."""
