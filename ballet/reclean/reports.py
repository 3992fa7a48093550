"""Write a repair report, and turn a reviewed one into cell edits."""

import json
import unicodedata
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ballet.errors import BalletError, suggest_closest_match
from ballet.tables import OpenTable, read_cells, write_table
from ballet.tables.editing import Changes
from ballet.tables.formulas import unescape_cells
from ballet.tables.locations import Location, write_file_atomically
from ballet.tables.numbers import MARKS, infer_decimal_marks, parse_or_null
from ballet.tables.text import TEXT
from ballet.tables.writing import get_writer

JSON_SUFFIXES = (".json", ".txt", ".md", ".log", "")
REQUIRED_FIELDS = ("row", "column", "before", "after")
REVIEW_FIELDS = ("status", "proposed", "apply")
# The spellings of the `apply` field. An empty one applies `after`.
ACCEPTANCES = frozenset({"yes", "y", "true", "1", "1.0", "x"})
REJECTIONS = frozenset({"no", "n", "false", "0", "0.0"})
# A spreadsheet saves a number with as few as ten significant digits.
RELATIVE_TOLERANCE = 1e-9


def require_report_format(path: Location) -> None:
    if path.suffix.lower() not in JSON_SUFFIXES:
        get_writer(path)


def write_report(report: dict[str, Any], path: Location) -> None:
    """Write `report` as JSON, or its changes and suspects as one table, depending on the extension of `path`."""
    if path.suffix.lower() in JSON_SUFFIXES:
        with write_file_atomically(path) as temporary_path:
            temporary_path.write_text(
                json.dumps(report, indent=2, ensure_ascii=False) + "\n", encoding="utf-8"
            )
        return
    scores = report["held_out"] or {}
    score_columns = {f"held_out_{key}": scores[key] for key in ("metric", "before", "after") if key in scores}
    records = [
        {**entry, **score_columns, "status": status}
        for key, status in (("changes", "error"), ("suspects", "suspect"))
        for entry in report[key]
    ]
    columns = [*REQUIRED_FIELDS, "reason", "tool", *score_columns, *REVIEW_FIELDS]
    write_table(pd.DataFrame(records, columns=columns), path)


def read_reviewed_edits(path: Location, source: OpenTable) -> Changes:
    """Return the edits of `source` that the report at `path` specifies. Raise if it describes other cells."""
    entries = _read_entries(path)
    decisions = entries["apply"].str.strip().str.lower()
    if len(invalid := entries[~decisions.isin({"", *ACCEPTANCES, *REJECTIONS})]):
        raise _create_error(
            path, invalid.iloc[0], f"`apply` is {invalid['apply'].iloc[0]!r}; expected yes, no or nothing"
        )
    is_edited = entries["after"] != entries["before"]
    is_suspect = (entries["status"].str.strip().str.lower() == "suspect") | (
        entries["proposed"].str.strip() != ""
    )
    is_accepted = decisions.isin(ACCEPTANCES) & is_suspect & ~is_edited
    marks = infer_decimal_marks([_to_arrow(pd.concat([entries["after"][is_edited], entries["proposed"]]))])
    entries["value"] = entries["after"].mask(is_accepted, entries["proposed"]).str.strip()
    entries = entries[(is_edited | is_accepted) & ~decisions.isin(REJECTIONS)]

    edits: dict[tuple[int, str], Any] = {}
    for name, group in entries.groupby(entries["column"].str.strip(), sort=False):
        if name not in source.table:
            raise BalletError(
                f"{path} names the column {name!r}, which {source.path} does not have."
                + suggest_closest_match(name, source.table.columns)
            )
        row_numbers = pd.to_numeric(
            group["row"].str.normalize("NFKC").str.replace(r"[.,]0{1,2}$|[.,\s'’]", "", regex=True),
            errors="coerce",
        )
        if len(invalid := group[~(row_numbers.between(1, len(source.table)) & (row_numbers % 1 == 0))]):
            raise _create_error(path, invalid.iloc[0], f"`row` is not between 1 and {len(source.table)}")
        rows = row_numbers.to_numpy(int) - 1
        cells = source.cells[name].iloc[rows].set_axis(group.index)
        # A cell that already has its new value is skipped, so that a report also applies to its own output.
        is_original = _match_cells(cells, group["before"]) | _match_cells(cells, group["after"])
        if len(invalid := group[~(is_original | _match_cells(cells, group["value"]))]):
            cause = f"`before` is {invalid['before'].iloc[0]!r}, but {source.path} has {cells[invalid.index[0]]!r}"
            raise _create_error(path, invalid.iloc[0], cause)
        values = _convert_values(group, source, name, next(iter(marks)) if len(marks) == 1 else None, path)
        for index, row, value in zip(group.index, rows.tolist(), values, strict=True):
            if edits.setdefault((row, name), value) != value:
                raise _create_error(
                    path, group.loc[index], "another entry gives the same cell a different value"
                )
    return {
        (row, name): value for (row, name), value in edits.items() if value != source.cells[name].iat[row]
    }


def _read_entries(path: Location) -> pd.DataFrame:
    """Return the text of each field of the changes and the suspects."""
    if path.suffix.lower() in JSON_SUFFIXES:
        try:
            report = json.loads(path.read_bytes(), parse_float=str, parse_int=str, parse_constant=str)
            records = [
                *report["changes"],
                *({**entry, "status": "suspect"} for entry in report.get("suspects", ())),
            ]
            entries = pd.DataFrame([{**entry} for entry in records], dtype=object)
        except ValueError as error:
            raise BalletError(f"{path} is not valid JSON: {error}.") from error
        except (KeyError, TypeError) as error:
            raise BalletError(
                f"{path} is not a repair report; expected an object with a list `changes`."
            ) from error
        if report.get("version", "1") != "1":
            raise BalletError(f"{path} has version {report['version']}; expected 1. Upgrade Ballet.")
        entries = entries.fillna("").map(str) if records else pd.DataFrame(columns=list(REQUIRED_FIELDS))
    else:
        try:
            entries = read_cells(path).rename(columns=str.lower)
        except BalletError as error:
            if "column names but no rows" not in str(error):
                raise
            entries = pd.DataFrame(columns=list(REQUIRED_FIELDS))
    if missing_fields := [field for field in REQUIRED_FIELDS if field not in entries]:
        raise BalletError(f"{path} is not a repair report: it has no field `{missing_fields[0]}`.")
    return entries.reindex(columns=[*REQUIRED_FIELDS, *REVIEW_FIELDS], fill_value="").astype("str")


def _create_error(path: Location, entry: pd.Series, cause: str) -> BalletError:
    return BalletError(f"{path}, entry for row {entry['row']} of column {entry['column']!r}: {cause}.")


def _to_arrow(text: pd.Series) -> pa.ChunkedArray:
    return pa.chunked_array([text.tolist()], TEXT)


def _parse_with_each_mark(text: pd.Series) -> list[np.ndarray]:
    return [parse_or_null(_to_arrow(text), mark).to_numpy() for mark in MARKS]


def _match_cells(cells: pd.Series, texts: pd.Series) -> np.ndarray:
    """Return a mask of the `cells` that equal `texts`, apart from what saving in a spreadsheet changes."""

    def normalize_text(text: pd.Series) -> np.ndarray:
        return np.array(
            [
                " ".join(unicodedata.normalize("NFC", cell).casefold().split())
                for cell in unescape_cells(text.tolist())
            ],
            object,
        )

    is_equal = normalize_text(cells) == normalize_text(texts)
    for cell_numbers in _parse_with_each_mark(cells):
        for numbers in _parse_with_each_mark(texts):
            is_equal |= np.isclose(cell_numbers, numbers, rtol=RELATIVE_TOLERANCE, atol=0)
    return is_equal


def _convert_values(
    entries: pd.DataFrame, source: OpenTable, name: str, mark: str | None, path: Location
) -> list[Any]:
    """Return each entry's `value` in the type of the column `name`. `mark` is the report's decimal mark."""
    column, texts = source.table[name], entries["value"]
    known_values = {text.strip(): value for text, value in zip(source.cells[name], column, strict=True)}
    is_text, values = isinstance(column.dtype, pd.StringDtype), []
    for index, text, with_point, with_comma in zip(
        texts.index, texts, *_parse_with_each_mark(texts), strict=True
    ):
        value: Any = text if text.strip() else None
        if source.is_numeric(name) and not np.isnan([with_point, with_comma]).all():
            is_ambiguous = with_point != with_comma and not np.isnan(with_point + with_comma)
            if is_ambiguous and mark is None and "," in text:
                raise _create_error(path, entries.loc[index], f"{text!r} may have decimals or thousands")
            uses_comma = np.isnan(with_point) or (is_ambiguous and mark == ",")
            number = float(with_comma if uses_comma else with_point)
            if text.isdecimal() and not is_text:
                value = int(text)  # A float would round a long integer.
            elif uses_comma or not is_text:
                value = number
        elif value is not None and not is_text:
            value = known_values.get(text.strip(), {"true": True, "false": False}.get(text.strip().lower()))
            if value is None or (isinstance(value, bool) and source.is_numeric(name)):
                raise _create_error(
                    path, entries.loc[index], f"{text!r} does not have the column's type, {column.dtype}"
                )
        values.append(None if pd.isna(value) else value)
    return values
