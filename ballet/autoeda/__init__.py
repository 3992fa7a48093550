"""Exploratory data analysis by a learned policy, as a function and as a scikit-learn transformer."""

# Lazy, so that `explore` does not import scikit-learn.
lazy from ballet.autoeda.exploration import Exploration, explore
lazy from ballet.autoeda.policy import Policy
lazy from ballet.autoeda.transformer import AutoEDA

__all__ = ["AutoEDA", "Exploration", "Policy", "explore"]
