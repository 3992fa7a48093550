"""Error types from published studies, independent of the generator used in development (`corruption.py`).

- Verhoeff, "Error Detecting Decimal Codes" (1969): digit substitution, transposition, omission and insertion.
- Schelter, Rukat and Biessmann, "JENGA" (EDBT 2021): scaling, Gaussian noise, swapped columns, keyboard typos.
- Pearson, "The Problem of Disguised Missing Data" (2006): numeric codes for missing values.
"""

import string

import numpy as np
import pandas as pd

from benchmarks.reclean.corruption import find_differences

# The keys adjacent to each character on a QWERTY keyboard.
ADJACENT_KEYS = {
    **{"1": "2q", "2": "13qw", "3": "24we", "4": "35er", "5": "46rt", "6": "57ty"},
    **{"7": "68yu", "8": "79ui", "9": "80io", "0": "9-op", ".": ",/l;", "-": "0=p["},
}
MISSING_VALUE_CODES = ("0", "-1", "99", "999", "-999", "9999")
PARSEABLE_ERROR_TYPES = (
    *("substitution", "transposition", "omission", "insertion"),
    *("scaling", "noise", "swapped columns", "missing value code"),
)
ERROR_PROFILES = {
    "parseable": PARSEABLE_ERROR_TYPES,
    # Keyboard typos, most of which do not parse, are listed repeatedly so that they are half of the errors.
    "keyboard": (*PARSEABLE_ERROR_TYPES, *["keyboard typo"] * len(PARSEABLE_ERROR_TYPES)),
}


def corrupt_cell(
    text: str, error_type: str, row_texts: np.ndarray, column_std: float, rng: np.random.Generator
) -> str:
    index = rng.integers(len(text))
    prefix, character, suffix = text[:index], text[index], text[index + 1 :]
    digit = rng.choice(list(string.digits))
    match error_type:
        case "substitution":
            return prefix + digit + suffix
        case "transposition":
            return prefix + suffix[:1] + character + suffix[1:]
        case "omission":
            return prefix + suffix
        case "insertion":
            return prefix + digit + character + suffix
        case "keyboard typo":
            return prefix + rng.choice(list(ADJACENT_KEYS.get(character, "wr"))) + suffix
        case "scaling":
            return f"{float(text) * rng.choice([10, 100, 1000]):.10g}"
        case "noise":
            noisy_value = float(text) + rng.normal(0, rng.uniform(1, 5) * column_std)
            return f"{noisy_value:.{len(text.partition('.')[2])}f}"
        case "swapped columns":
            return str(rng.choice(row_texts))
        case "missing value code":
            return str(rng.choice(MISSING_VALUE_CODES))
    raise ValueError(f"Unknown error_type {error_type!r}.")


def corrupt_numeric_table(
    table: pd.DataFrame, profile: str, error_rate: float, rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
    """Return `table` as text, a copy with errors in about `error_rate` of the cells, and the error mask."""
    clean = table.astype(str).reset_index(drop=True)
    clean_texts = clean.to_numpy(object)
    dirty_texts, column_stds = clean_texts.copy(), table.std().to_numpy()
    for row, j in np.argwhere(rng.random(table.shape) < error_rate):
        error_type = rng.choice(ERROR_PROFILES[profile])
        dirty_texts[row, j] = corrupt_cell(
            clean_texts[row, j], error_type, clean_texts[row], column_stds[j], rng
        )
    dirty = pd.DataFrame(dirty_texts, columns=clean.columns, dtype="str")
    return clean, dirty, find_differences(clean, dirty)
