"""The interface between the search and a source of candidates."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from ballet.config import Config
from ballet.data.dataset import Dataset


@dataclass(frozen=True, eq=False)
class SearchContext:
    """The input of a source of candidates."""

    dataset: Dataset
    """The rows of the search, with their folds. The side tables are in `dataset.context.tables`."""
    config: Config
    residuals: np.ndarray
    """The target minus the current model's out-of-fold prediction, with one column per output.

    It is 0 in the rows that are never held out: the earliest fold of a time split.
    """
    seed: int = 0

    @property
    def is_private(self) -> bool:
        """Whether a candidate's code, name and description must contain no cell value and no statistic."""
        return not self.config.data.publishable


@dataclass(frozen=True, eq=False)
class Candidate:
    """The parts of one feature file: `Feature(input=inputs, transformer=steps, name=..., description=...)`."""

    name: str
    """A few words, from which the file name is derived."""
    description: str
    """One sentence on what the columns are."""
    inputs: str | list[str]
    steps: list[str]
    """The code of each step, such as 'Lookup("stores", on="store")'. The last must return finite values.

    `np`, `pd` and the public names of `ballet.eng` and `ballet.eng.external` are imported automatically.
    """
    definitions: str = ""
    """Code that precedes the feature, such as a function that `steps` names."""
    values: np.ndarray | None = None
    """The feature's training values on `SearchContext.dataset`, in which no row depends on its own target.

    They may contain NaN, and serve only to select candidates. By default, the search fits the code to get them.
    """
    encodes_groups: bool = False
    """Whether a step averages the target over small sets of rows, so that its evaluation needs nested folds."""


type CandidateSource = Callable[[SearchContext], Iterable[Candidate]]
"""Yields candidates, the most promising first: after the timeout, the search requests no more.

The search keeps or drops each candidate whole, so a candidate should have only a few columns.
"""
