"""Table files: the reader, writer and schema that every command and `load_data` use."""

from ballet.config.data import ReadOptions
from ballet.tables.sources import get_data_paths, load_side_tables, load_split, resolve_data_path
lazy from ballet.tables.editing import OpenTable, open_table
lazy from ballet.tables.encoding import DetectedEncodingWarning
lazy from ballet.tables.importing import ImportedTables, import_tables
lazy from ballet.tables.reading import read_cells, read_table
lazy from ballet.tables.writing import write_table

__all__ = [
    "DetectedEncodingWarning",
    "ImportedTables",
    "OpenTable",
    "ReadOptions",
    "get_data_paths",
    "import_tables",
    "load_side_tables",
    "load_split",
    "open_table",
    "read_cells",
    "read_table",
    "resolve_data_path",
    "write_table",
]
