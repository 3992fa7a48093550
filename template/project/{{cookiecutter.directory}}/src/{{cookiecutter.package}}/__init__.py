"""This project's features, as one scikit-learn transformer."""

from ballet import Project


def pipeline():
    """Return a new, unfitted pipeline of every accepted contribution."""
    return Project.of_package(__file__).pipeline()
