"""The version of Ballet."""

__version__ = "0.2.0"
