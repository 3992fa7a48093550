"""Candidates that encode the table's own columns, for a project without a baseline, and checks for leakage."""

from collections.abc import Iterator

from ballet.data.arrays import FeatureMatrix
from ballet.data.dataset import Dataset
from ballet.data.raw_columns import RawColumnEncoder
from ballet.search.codegen import join_names
from ballet.search.source import Candidate
from ballet.selection import FeatureSelector
from ballet.selection.leaks.inputs import FeatureInputs


class LeakDetector:
    """Finds the columns that validation would report as possible target leakage."""

    def __init__(self, dataset: Dataset) -> None:
        self._table, self._selector = dataset.table, FeatureSelector(dataset.task)

    def list_row_number_columns(self) -> list[str]:
        return [name for name, column in self._table.items() if self._selector.is_row_number_column(column)]

    def needs_review(self, names: list[str]) -> bool:
        table = self._table[names]
        feature = FeatureMatrix("columns", RawColumnEncoder().fit(table).transform(table))
        return bool(self._selector.assess(feature, FeatureInputs(self._table, names)).review_reasons)


def generate_raw_candidates(names: list[str], detector: LeakDetector) -> Iterator[Candidate]:
    """Yield one candidate with all `names`, or several if together they predict the target almost perfectly."""
    if len(names) > 1 and detector.needs_review(names):
        yield from generate_raw_candidates(names[::2], detector)
        yield from generate_raw_candidates(names[1::2], detector)
    elif names:
        description = f"Columns that help the model as they are: {join_names(names)}."
        title = join_names(names) if len(names) <= 2 else f"{names[0]} and other columns"
        yield Candidate(title, description, names, ["EncodeColumns()"])
