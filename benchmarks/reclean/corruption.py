"""The error generator used in the development of the detectors, and the metrics that score them."""

import string
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

type Corruption = Callable[[str, pd.DataFrame, str, np.random.Generator], str]
"""Takes a cell's text, the table as text, the column name and a generator, and returns the corrupted text."""


def _choose_option(options: Sequence[str], rng: np.random.Generator) -> str:
    return options[rng.integers(len(options))]


def _create_replacement(options: Sequence[str]) -> Corruption:
    return lambda text, table, column, rng: _choose_option(options, rng)


def _edit_random_index(edit: Callable[[str, int, np.random.Generator], str]) -> Corruption:
    return lambda text, table, column, rng: edit(text, int(rng.integers(len(text))), rng)


def _substitute_character(characters: str) -> Corruption:
    return _edit_random_index(lambda text, i, rng: text[:i] + _choose_option(characters, rng) + text[i + 1 :])


def _add_noise(text: str, table: pd.DataFrame, column: str, rng: np.random.Generator) -> str:
    noise = rng.choice([-1, 1]) * rng.uniform(6, 15) * table[column].astype(float).std()
    return f"{float(text) + noise:.{len(text.partition('.')[2])}f}"


_repeat_character = _edit_random_index(lambda text, i, rng: text[: i + 1] + text[i:])
_delete_character = _edit_random_index(lambda text, i, rng: text[:i] + text[i + 1 :])

NUMERIC_CORRUPTIONS: dict[str, Corruption] = {
    "empty": lambda *_: "",
    "placeholder": _create_replacement(["N/A", "?", "null", "unknown", "-"]),
    "word": _create_replacement(["error", "see note", "pending", "xx", "tbc"]),
    "insertion": _edit_random_index(
        lambda text, i, rng: text[:i] + _choose_option("#*;qzk/_", rng) + text[i:]
    ),
    "substitution": _substitute_character("Olw'"),
    "sentinel": _create_replacement(["-999", "99999", "-1", "0"]),
    "scaling": lambda text, table, column, rng: f"{float(text) * rng.choice([100, 1000, 0.01]):.10g}",
    "repetition": _repeat_character,
    "deletion": _delete_character,
    "noise": _add_noise,
    "other cell": lambda text, table, column, rng: table.iat[
        rng.integers(len(table)), rng.integers(table.shape[1])
    ],
}
TEXT_CORRUPTIONS: dict[str, Corruption] = {
    "empty": lambda *_: "",
    "placeholder": _create_replacement(["N/A", "?", "null"]),
    "substitution": _substitute_character(string.ascii_lowercase),
    "repetition": _repeat_character,
    "deletion": _delete_character,
    "transposition": _edit_random_index(
        lambda text, i, rng: text[:i] + text[i : i + 2][::-1] + text[i + 2 :]
    ),
    "case": lambda text, table, column, rng: _choose_option([text.upper(), text.lower(), text + " "], rng),
    "other level": lambda text, table, column, rng: table[column].iat[rng.integers(len(table))],
}


def corrupt_table(
    table: pd.DataFrame, error_rate: float, rng: np.random.Generator, error_types: Sequence[str] | None = None
) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
    """Return `table` as text, a copy with errors in about `error_rate` of the cells, and the error mask."""
    clean = table.astype(str).reset_index(drop=True)
    dirty_texts = clean.to_numpy(object)
    for j, column in enumerate(clean):
        is_numeric = pd.api.types.is_any_real_numeric_dtype(table[column])
        corruptions = NUMERIC_CORRUPTIONS if is_numeric else TEXT_CORRUPTIONS
        names = [name for name in corruptions if error_types is None or name in error_types]
        for row in np.flatnonzero(rng.random(len(clean)) < error_rate) if names else ():
            dirty_texts[row, j] = corruptions[_choose_option(names, rng)](
                dirty_texts[row, j], clean, column, rng
            )
    dirty = pd.DataFrame(dirty_texts, columns=clean.columns, dtype="str")
    return clean, dirty, find_differences(clean, dirty)


def find_differences(first: pd.DataFrame, second: pd.DataFrame) -> np.ndarray:
    """Return a mask of the cells that differ, aligned by position. Numbers are compared by value."""
    numbers = [table.apply(pd.to_numeric, errors="coerce").to_numpy(float) for table in (first, second)]
    return (first.to_numpy(object) != second.to_numpy(object)) & ~np.isclose(*numbers, rtol=1e-9, atol=0)


def compute_f1(true_positive_count: int, predicted_count: int, actual_count: int) -> float:
    return 2 * true_positive_count / max(predicted_count + actual_count, 1)
