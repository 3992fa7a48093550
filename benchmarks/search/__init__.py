"""Compares `ballet suggest` with automatic feature engineering libraries."""
