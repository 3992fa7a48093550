"""Import tables into a new project: choose where each is stored, record its types, and collect warnings."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import pyarrow.compute as pc

from ballet.config.data import ColumnType, ReadOptions
from ballet.errors import BalletError, suggest_closest_match
from ballet.tables import numbers
from ballet.tables.columns import TypedTable, convert_table, has_exponent_codes, is_mostly_numeric
from ballet.tables.conversion import NUMERIC_TYPES
from ballet.tables.layout import RawTable
from ballet.tables.limits import format_size
from ballet.tables.locations import URL_PATTERN, Location, has_credentials, parse_location
from ballet.tables.reading import read_raw_table, translate_read_errors
from ballet.tables.sources import compute_checksum, download_file
from ballet.tables.text import (
    MAX_QUOTED_CHARACTERS,
    are_all_true,
    contains_any,
    get_first_values,
    is_any_true,
    is_text,
)

# GitHub warns about a larger file and rejects one of twice the size. Every fork would also contain it.
MAX_COMMITTED_BYTES = 50 << 20
NUMBER_WITH_UNIT = re.compile(r"-?\d[\d.,]* ?([^\d\s]{1,8})")


@dataclass(frozen=True)
class ImportedTables:
    """The result of `import_tables`.

    Parameters
    ----------
    table : pandas.DataFrame
        The training table.
    section : dict
        The `data` section of ballet.yml.
    files : dict of str to Path
        The files to copy into the project, by their path relative to its root.
    warnings : list of str
        What the reader skipped or assumed, and the columns whose type the user should check.
    environment : dict of str to str
        The environment variables that locate the tables that stay outside the project.
    side_tables : dict of str to pandas.DataFrame
        The side tables by name.

    Examples
    --------
    >>> ImportedTables(pd.DataFrame({"price": [5]}), {"path": "data/train.csv"}).warnings
    []
    """

    table: pd.DataFrame
    section: dict[str, Any]
    files: dict[str, Path] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    side_tables: dict[str, pd.DataFrame] = field(default_factory=dict)


def import_tables(
    source: str,
    options: ReadOptions | None = None,
    *,
    package: str = "ballet",
    private: bool = False,
    holdout: str | None = None,
    tables: Mapping[str, str] | None = None,
) -> ImportedTables:
    """Read the tables of a new project and create the `data` section of its ballet.yml.

    Parameters
    ----------
    source : str
        The path or URL of the training table.
    options : ReadOptions, optional
        The settings of `source`. The other tables inherit its notation and its code columns.
    package : str, default "ballet"
        The project's package name, which prefixes the names of environment variables.
    private : bool, default False
        Whether to keep every table outside the project.
    holdout : str, optional
        The path or URL of the holdout table.
    tables : mapping of str to str, optional
        The path or URL of each side table, by name.

    Returns
    -------
    ImportedTables

    Examples
    --------
    >>> _ = Path("train.csv").write_text("city,price\\nLyon,5\\n")
    >>> import_tables("train.csv").section
    {'path': 'data/train.csv', 'columns': {'city': 'text', 'price': 'integer'}}
    """
    options, prefix = options or ReadOptions(), package.upper()
    importer = _Importer(private)
    section, typed_table = importer.import_table(str(source), options, f"{prefix}_DATA")
    training_options = ReadOptions.model_validate(
        {key: section[key] for key in section.keys() & ReadOptions.model_fields}
    )
    types = section.pop("columns")
    if holdout:
        entry, _ = importer.import_table(
            str(holdout), training_options.derive_options(), f"{prefix}_HOLDOUT", "holdout"
        )
        section["holdout"] = {key: entry[key] for key in ("path", "url", "sha256", "env") if key in entry}
    code_types: dict[str, ColumnType] = {
        name: column_type for name, column_type in options.columns.items() if column_type == "code"
    }
    side_options = ReadOptions(
        dates=training_options.dates,
        max_year=options.max_year,
        decimal=options.decimal,
        missing=options.missing,
        columns=code_types,
    )
    side_tables = {}
    for name, side_source in (tables or {}).items():
        variable = re.sub(r"\W", "_", f"{prefix}_{name}_TABLE".upper(), flags=re.ASCII)
        entry, side_table = importer.import_table(str(side_source), side_options, variable, "side")
        section.setdefault("tables", {})[name], side_tables[name] = entry, side_table.to_pandas()
    if private:
        section["private"] = True
    section["columns"] = types
    return ImportedTables(
        typed_table.to_pandas(), section, importer.files, importer.warnings, importer.environment, side_tables
    )


@dataclass
class _Importer:
    """Accumulates the files, warnings and environment variables of the imported tables."""

    private: bool
    files: dict[str, Path] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)

    def import_table(
        self,
        source: str,
        options: ReadOptions,
        variable: str,
        role: Literal["train", "holdout", "side"] = "train",
    ) -> tuple[dict[str, Any], TypedTable]:
        """Read `source` and return its ballet.yml entry. `variable` locates it if it stays outside the project."""
        if URL_PATTERN.match(source) and not self.private and has_credentials(source):
            raise BalletError(
                "The URL contains login credentials, which ballet.yml would publish. Download the file first."
            )
        path, is_url = self._locate_table(source)
        with translate_read_errors(path):
            if path.exists() and not (path.is_file() or path.is_dir()):
                raise BalletError("it is not a regular file, so a project could not read it again.")
            raw_table = read_raw_table(path, options, as_text=True)
            for name in options.columns if role == "train" else ():
                if name not in (names := raw_table.cells.column_names):
                    raise BalletError(
                        f"it has no column {name!r} to give a type.{suggest_closest_match(name, names)}"
                    )
            typed_table = convert_table(raw_table, options)
        type_warnings = () if role == "holdout" else _iterate_type_warnings(raw_table, typed_table, options)
        prefix = "" if role == "train" else f"{path.name}: "
        self.warnings += [prefix + warning for warning in (*raw_table.warnings, *type_warnings)]

        if is_url and not self.private and isinstance(path, Path):
            entry: dict[str, Any] = {"url": source, "sha256": compute_checksum(path)}
        else:
            entry = self._choose_location(path, variable)
        entry |= options.model_dump(include=set(ReadOptions.model_fields) - {"columns"}, exclude_none=True)
        if typed_table.decimal and _has_commas_in_numbers(raw_table, typed_table):
            entry["decimal"] = typed_table.decimal
        if typed_table.dates:
            entry["dates"] = typed_table.dates
        return entry | {"columns": typed_table.types}, typed_table

    def _locate_table(self, source: str) -> tuple[Location, bool]:
        """Return where to read `source`, and whether that is a download, which a directory never is."""
        if re.match(r"https?://", source):
            return download_file(source, None), True
        if isinstance(location := parse_location(source), Path):
            return location.expanduser(), False
        with translate_read_errors(location):
            is_file = location.is_file()
        return (download_file(source, None), True) if is_file and not self.private else (location, False)

    def _choose_location(self, path: Location, variable: str) -> dict[str, Any]:
        """Return the `path` entry of a file to commit, or else the `env` entry with the name `variable`."""
        if (
            not self.private
            and isinstance(path, Path)
            and path.is_file()
            and path.stat().st_size <= MAX_COMMITTED_BYTES
        ):
            name = re.sub(r"[^\w.-]+", "_", path.name).lstrip(".")
            while f"data/{name}".casefold() in map(str.casefold, self.files):
                name = f"other_{name}"
            self.files[f"data/{name}"] = path
            return {"path": f"data/{name}"}
        self.environment[variable] = str(path.resolve())
        if self.private:
            reason, advice = "is private", ""
        else:
            reason = (
                "is a directory"
                if path.is_dir()
                else f"is too big for git ({format_size(path.stat().st_size)})"
            )
            advice = ". `ballet connect` can upload it for the workflows and contributors."
        self.warnings.append(
            f"{path.name} {reason}, so it stays outside the project. Before the next command, set the "
            f"environment variable {variable} to {path.resolve()}{advice}"
        )
        return {"env": variable}


def _has_commas_in_numbers(raw_table: RawTable, typed_table: TypedTable) -> bool:
    names = (name for name, column_type in typed_table.types.items() if column_type in NUMERIC_TYPES)
    return any(
        is_text(column) and contains_any(column, b",") for column in map(raw_table.cells.column, names)
    )


def _iterate_type_warnings(
    raw_table: RawTable, typed_table: TypedTable, options: ReadOptions
) -> Iterator[str]:
    """Yield a warning for each undeclared column whose inferred type may be unexpected."""
    zero_padded_names = []
    for name, column_type in typed_table.types.items():
        if name in options.columns or not is_text(cells := raw_table.cells[name]):
            continue
        column = typed_table.table[name]
        if column_type in NUMERIC_TYPES and is_any_true(pc.match_substring_regex(cells, r"^ *0\d+ *$")):
            zero_padded_names.append(repr(name))
        elif column_type == "text" and is_mostly_numeric(column):
            if not are_all_true(
                is_valid := pc.or_(column.is_null(), numbers.parse_or_null(column, ".").is_valid())
            ):
                row_index = pc.index(is_valid, False).as_py()
                yield (
                    f"{name!r} is text, because not all its cells are numbers (data row {row_index + 1:,} has "
                    f"{column[row_index].as_py()[:MAX_QUOTED_CHARACTERS]!r}). Correct them, pass --missing, or try "
                    "`ballet clean`."
                )
            elif has_exponent_codes(column):
                yield (
                    f"{name!r} is text, because it has codes such as 12E4. If they are numbers in scientific "
                    "notation, give it the type `number` in ballet.yml."
                )
        elif column_type == "text" and (unit := _find_common_unit(get_first_values(column))):
            yield f"{name!r} is text, because its numbers are followed by {unit!r}. A feature can strip that."
    if zero_padded_names:
        yield (
            f"Leading zeros suggest codes in {', '.join(zero_padded_names)}, read as numbers (01234 is 1234). "
            "To keep a column's text, give it the type `code` in ballet.yml, or pass --code COLUMN."
        )


def _find_common_unit(values: list[str]) -> str | None:
    """Return the unit that follows the number in every one of `values`, or None."""
    units = {match[1] if (match := NUMBER_WITH_UNIT.fullmatch(value)) else None for value in values}
    return units.pop() if len(units) == 1 else None
