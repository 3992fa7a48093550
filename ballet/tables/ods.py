"""Find the merged ranges of an OpenDocument spreadsheet, which calamine does not report."""

from typing import IO
from xml.parsers import expat

from ballet.errors import BalletError

type CellRange = tuple[tuple[int, int], tuple[int, int]]
"""The zero-based (row, column) indices of the first and the last cell."""


def read_merged_ranges(content: IO[bytes], sheet_name: str) -> list[CellRange]:
    """Return the merged ranges of the sheet `sheet_name` in `content`, the member content.xml of an .ods file."""
    ranges: list[CellRange] = []
    is_selected, row_index, next_row_index, column_index = False, 0, 0, 0

    def start_element(tag: str, attributes: dict[str, str]) -> None:
        nonlocal is_selected, row_index, next_row_index, column_index
        if tag == "table:table":
            is_selected, next_row_index = attributes.get("table:name") == sheet_name, 0
        elif tag == "table:table-row":
            row_index, column_index = next_row_index, 0
            next_row_index += int(attributes.get("table:number-rows-repeated", 1))
        elif is_selected and tag in ("table:table-cell", "table:covered-table-cell"):
            height = int(attributes.get("table:number-rows-spanned", 1))
            width = int(attributes.get("table:number-columns-spanned", 1))
            if (height > 1 or width > 1) and "office:value-type" in attributes:
                ranges.extend(
                    ((top, column_index), (top + height - 1, column_index + width - 1))
                    for top in range(row_index, next_row_index)
                )
            column_index += int(attributes.get("table:number-columns-repeated", 1))

    parser = expat.ParserCreate()
    parser.StartElementHandler = start_element
    try:
        parser.ParseFile(content)
    except (expat.ExpatError, ValueError) as error:
        raise BalletError(f"it is not a workbook that can be opened ({error}).") from error
    return ranges
