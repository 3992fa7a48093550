"""Loads the project's data. Ballet calls `load_data`; replace its body to load the table another way."""

from ballet import Project


def load_data(split="train"):
    """Return the input columns of `split`, and its target as a one-column DataFrame."""
    return Project.of_package(__file__).read_data(split)
