"""Read a spreadsheet as the text of a lossless CSV export, with each merged range filled with its value."""

import zipfile
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from ballet.config.data import ReadOptions
from ballet.errors import BalletError, suggest_closest_match
from ballet.tables import layout
from ballet.tables.conversion import FLOAT_INTEGER_LIMIT
from ballet.tables.layout import RawTable, Row
from ballet.tables.limits import require_memory
from ballet.tables.ods import CellRange, read_merged_ranges
from ballet.tables.text import format_setting_name


def read_workbook(path: Path, options: ReadOptions) -> RawTable:
    """Read the sheet `options.sheet` of the workbook at `path`, or else its only sheet with a table."""
    if not path.stat().st_size:
        raise BalletError("it is empty.")
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            require_memory(sum(member.file_size for member in archive.infolist()))
    try:
        with path.open("rb") as file:
            sheet, merged_ranges = _select_sheet(CalamineWorkbook.from_filelike(file), options.sheet)
            values = sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise BalletError(f"it is not a workbook that can be opened ({error}).") from error

    if zipfile.is_zipfile(path) and (ods_content := zipfile.Path(path, "content.xml")).exists():
        with ods_content.root, ods_content.open("rb") as stream:
            merged_ranges = read_merged_ranges(stream, sheet.name)
    _fill_down(values, merged_ranges)
    first_rows = [_format_row(row) for row in values[: (options.header_row or 0) + layout.HEADER_SEARCH_ROWS]]
    candidate_rows = first_rows if options.header_row else _clear_group_headers(first_rows, merged_ranges)
    header_index = layout.find_header_index(candidate_rows, options.header_row)
    _fill_right(values, merged_ranges, header_index + 1)
    header, data_values = first_rows[header_index], values[header_index + 1 :]
    numbered_rows = enumerate(map(_format_row, data_values), header_index + 2)
    data_rows = ((number, row) for number, row in numbered_rows if not layout.is_empty_row(row))
    raw_table = layout.create_raw_table(layout.batch_rows(data_rows, len(header)), header, options)

    float_columns, duration_columns = set(), set()
    for name, index in zip(raw_table.cells.column_names, raw_table.column_indices, strict=True):
        column = [row[index] for row in data_values]
        if any(isinstance(value, float) and not value.is_integer() for value in column):
            float_columns.add(name)
        if timedelta in map(type, column):
            duration_columns.add(name)
    warnings = layout.format_title_warnings(first_rows, header_index) + raw_table.warnings
    row_numbers = raw_table.row_numbers
    if row_numbers is not None and row_numbers[-1].as_py() > header_index + 1 + len(raw_table.cells):
        warnings.append(layout.EMPTY_ROWS_WARNING)
    return replace(
        raw_table,
        warnings=warnings,
        sheet_name=sheet.name,
        float_columns=float_columns,
        duration_columns=duration_columns,
    )


def _select_sheet(
    workbook: CalamineWorkbook, sheet_name: str | None
) -> tuple[CalamineSheet, list[CellRange]]:
    """Load the sheet `sheet_name`, or else the only visible worksheet with a table, with its merged ranges."""
    if sheet_name:
        if sheet_name not in workbook.sheet_names:
            hint = suggest_closest_match(sheet_name, workbook.sheet_names)
            hint = hint or f" It has: {', '.join(workbook.sheet_names)}."
            raise BalletError(f"it has no sheet named {sheet_name!r}.{hint}")
        return _load_sheet(workbook, sheet_name)
    visible_sheets = dict(
        _load_sheet(workbook, metadata.name)
        for metadata in workbook.sheets_metadata
        if metadata.typ == SheetTypeEnum.WorkSheet and metadata.visible == SheetVisibleEnum.Visible
    )
    nonempty_sheets = [sheet for sheet in visible_sheets if sheet.height]
    candidates = [
        sheet for sheet in nonempty_sheets if sheet.height > 1 and sheet.width > 1
    ] or nonempty_sheets
    if len(candidates) > 1:
        names = ", ".join(repr(sheet.name) for sheet in candidates)
        raise BalletError(
            f"several of its sheets hold a table: {names}. Specify one with {format_setting_name('sheet')}."
        )
    if not candidates:
        raise BalletError("it is empty.")
    return candidates[0], visible_sheets[candidates[0]]


def _load_sheet(workbook: CalamineWorkbook, name: str) -> tuple[CalamineSheet, list[CellRange]]:
    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return workbook.get_sheet_by_name(name, load_merged_cells=False), []
    return sheet, sheet.merged_cell_ranges


def _count_values(row: Sequence[Any]) -> int:
    return len(row) - row.count("")


def _fill_down(values: list[list[Any]], merged_ranges: list[CellRange]) -> None:
    """Copy the value of each of `merged_ranges` down its first column, in place.

    An empty row is not filled: it is only the lower half of a row whose cells are all merged.
    """
    for (top, left), (bottom, _) in merged_ranges:
        for row in values[top + 1 : bottom + 1]:
            if left < len(row) and _count_values(row):
                row[left] = values[top][left]


def _fill_right(values: list[list[Any]], merged_ranges: list[CellRange], first_data_index: int) -> None:
    """Copy the first column of each of `merged_ranges` across it, in place, from row `first_data_index` on.

    A row with a single value is not filled: it is a note or a section title.
    """
    for (top, left), (bottom, right) in merged_ranges:
        for row in values[max(top, first_data_index) : bottom + 1] if right > left else ():
            if _count_values(row) > 1:
                for index in range(left + 1, min(right + 1, len(row))):
                    row[index] = row[left]


def _clear_group_headers(first_rows: list[Row], merged_ranges: list[CellRange]) -> list[Row]:
    """Return `first_rows` with the upper rows of a multi-level header emptied.

    Such a row has a group name that is merged across columns, beside a name that is merged with the row below.
    """
    first_ranges = [cell_range for cell_range in merged_ranges if cell_range[0][0] < len(first_rows)]
    grouped = {top for (top, left), (bottom, right) in first_ranges if right > left and bottom == top}
    continued = {
        index for (top, _), (bottom, _) in first_ranges for index in range(top, min(bottom, len(first_rows)))
    }
    return [[] if index in grouped and index in continued else row for index, row in enumerate(first_rows)]


def _format_row(values: Sequence[Any]) -> Row:
    """Format `values` as text. A workbook stores integers as floats."""
    return [
        f"{value:.0f}"
        if isinstance(value, float) and value.is_integer() and abs(value) < FLOAT_INTEGER_LIMIT
        else str(value)
        for value in values
    ]
