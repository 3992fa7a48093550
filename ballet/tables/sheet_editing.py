"""Edit cells in the XML of an xlsx sheet. Everything else is copied: formulas, their stored results, and charts.

openpyxl cannot do this, since it saves a formula without its result, and other readers then see an empty cell.
"""

import math
import posixpath
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.sax.saxutils import escape

lazy from openpyxl.utils import coordinate_to_tuple, get_column_letter, range_boundaries

from ballet.tables.writing import INVALID_XML_CHARACTER, MAX_SHEET_INTEGER

type Coordinates = tuple[int, int]
"""The one-based row and column numbers."""

_WORKBOOK_PATH = "xl/workbook.xml"
_ELEMENT = r"<(?P<prefix>(?:\w+:)?){0}\b(?P<attributes>[^>]*?)(?:/>|>(?P<content>.*?)</(?P=prefix){0}>)"
_ROW, _CELL, _FORMULA, _VALUE, _MERGED_RANGE, _MERGED_RANGES, _CALCULATION = (
    re.compile(_ELEMENT.format(tag), re.DOTALL)
    for tag in ("row", "c", "f", "v", "mergeCell", "mergeCells", "calcPr")
)


def find_formula_cells(path: Path, sheet_name: str) -> dict[Coordinates, bool]:
    """Return whether each cell that a formula computes has a stored result."""
    with zipfile.ZipFile(path) as archive:
        sheet = archive.read(_find_sheet_path(archive, sheet_name)).decode()
    formula_cells = {}
    for row_number, row in _iterate_elements(_ROW, sheet):
        for column_number, cell in _iterate_elements(_CELL, row[0] if _FORMULA.search(row[0]) else ""):
            if formula := _FORMULA.search(cell[0]):
                value = _VALUE.search(cell[0])
                has_result = bool(value and (value["content"] or _get_attribute(cell, "t") == "str"))
                formula_cells[row_number, column_number] = has_result
                if _get_attribute(formula, "t") == "array":
                    formula_cells |= dict.fromkeys(_list_range(_get_attribute(formula, "ref")), has_result)
    return formula_cells


def edit_sheet(
    input_path: Path, output_path: Path, sheet_name: str, edits: Mapping[Coordinates, Any]
) -> None:
    """Copy the workbook at `input_path` to `output_path`, with the values of `edits` in the sheet `sheet_name`."""
    with zipfile.ZipFile(input_path) as source, zipfile.ZipFile(output_path, "w") as destination:
        sheet_path = _find_sheet_path(source, sheet_name)
        for member in source.infolist():
            content = source.read(member)
            if edits and member.filename == sheet_path:
                content = _edit_cells(content.decode(), edits).encode()
            elif edits and member.filename == _WORKBOOK_PATH:
                content = _request_recalculation(content.decode()).encode()
            destination.writestr(member, content)


def _find_sheet_path(archive: zipfile.ZipFile, sheet_name: str) -> str:
    sheets = ElementTree.fromstring(archive.read(_WORKBOOK_PATH)).iterfind(".//{*}sheet")
    sheet = next(sheet for sheet in sheets if sheet.get("name") == sheet_name)
    identifier = next(value for key, value in sheet.items() if key.endswith("}id"))
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(element.attrib["Target"] for element in relationships if element.get("Id") == identifier)
    return posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")


def _get_attribute(element: re.Match[str], name: str) -> str:
    match = re.search(rf"""\s{name}=["']([^"']*)""", element["attributes"])
    return match[1] if match else ""


def _iterate_elements(pattern: re.Pattern[str], text: str) -> Iterator[tuple[int, re.Match[str]]]:
    """Yield each row or cell with its row or column number. Without an `r` attribute, it follows the previous."""
    number = 0
    for element in pattern.finditer(text):
        reference = _get_attribute(element, "r") or str(number + 1)
        number = int(reference) if reference.isdigit() else coordinate_to_tuple(reference)[1]
        yield number, element


def _list_range(reference: str) -> list[Coordinates]:
    left, top, right, bottom = range_boundaries(reference)
    return [(row, column) for row in range(top, bottom + 1) for column in range(left, right + 1)]


def _edit_cells(sheet: str, edits: Mapping[Coordinates, Any]) -> str:
    # A merged range with an edit is unmerged. Its other cells become copies of its first.
    origins: dict[Coordinates, Coordinates] = {}

    def unmerge_range(element: re.Match[str]) -> str:
        cells = _list_range(_get_attribute(element, "ref"))
        if edits.keys().isdisjoint(cells):
            return element[0]
        origins.update(dict.fromkeys(cells[1:], cells[0]))
        return ""

    def edit_merged_ranges(element: re.Match[str]) -> str:
        content, tag = (
            _MERGED_RANGE.sub(unmerge_range, element["content"] or ""),
            f"{element['prefix']}mergeCells",
        )
        return f"<{tag}>{content}</{tag}>" if content.strip() else ""

    sheet = _MERGED_RANGES.sub(edit_merged_ranges, sheet)
    columns_by_row: dict[int, set[int]] = {}
    for row_number, column_number in (*edits, *origins, *origins.values()):
        columns_by_row.setdefault(row_number, set()).add(column_number)
    original_cells: dict[Coordinates, re.Match[str]] = {}
    parts, offset = [], 0
    for row_number, row in _iterate_elements(_ROW, sheet):
        if row_number not in columns_by_row:
            continue
        prefix, cells = row["prefix"], dict(_iterate_elements(_CELL, row["content"] or ""))
        original_cells |= {(row_number, number): cell for number, cell in cells.items()}
        texts = []
        for column_number in sorted({*cells, *columns_by_row[row_number]}):
            coordinates = row_number, column_number
            cell = original_cells.get(origins.get(coordinates, coordinates))
            attributes, content = (cell["attributes"], cell["content"] or "") if cell else ("", "")
            if coordinates in edits:
                cell_type, content = _format_value(edits[coordinates], prefix)
                style = _get_attribute(cell, "s") if cell else ""
                attributes = f' t="{cell_type}"' + (f' s="{style}"' if style else "")
            elif coordinates in origins:
                content = _FORMULA.sub("", content)
            attributes = re.sub(r"""\sr=["'][^"']*["']""", "", attributes)
            reference = f"{get_column_letter(column_number)}{row_number}"
            texts.append(f'<{prefix}c r="{reference}"{attributes}>{content}</{prefix}c>')
        parts += [
            sheet[offset : row.start()],
            f"<{prefix}row{row['attributes']}>{''.join(texts)}</{prefix}row>",
        ]
        offset = row.end()
    return "".join([*parts, sheet[offset:]])


def _format_value(value: Any, prefix: str) -> tuple[str, str]:
    """Return the type and the XML content of a cell with `value`. Text never becomes a formula."""
    if value is None:
        return "n", ""
    if isinstance(value, bool):
        return "b", f"<{prefix}v>{value:d}</{prefix}v>"
    if (
        math.isfinite(value)
        if isinstance(value, float)
        else isinstance(value, int) and abs(value) <= MAX_SHEET_INTEGER
    ):
        return "n", f"<{prefix}v>{value!r}</{prefix}v>"
    text = escape(INVALID_XML_CHARACTER.sub(lambda match: f"_x{ord(match[0]):04X}_", str(value)))
    return "inlineStr", f'<{prefix}is><{prefix}t xml:space="preserve">{text}</{prefix}t></{prefix}is>'


def _request_recalculation(workbook: str) -> str:
    """Make a spreadsheet application recompute the formulas on opening, since an edit may change their results."""

    def set_attribute(element: re.Match[str]) -> str:
        attributes = re.sub(r"""\sfullCalcOnLoad=["'][^"']*["']""", "", element["attributes"])
        return f'<{element["prefix"]}calcPr{attributes} fullCalcOnLoad="1"/>'

    return _CALCULATION.sub(set_attribute, workbook)
