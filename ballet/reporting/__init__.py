"""Renders results for the terminal, notebooks and the static site."""
