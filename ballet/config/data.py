"""The `data` section: where the tables are and how to read them."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from ballet.config.section import Section

ColumnType = Literal["integer", "number", "boolean", "text", "code", "date", "timestamp", "duration"]
DecimalMark = Literal[".", ","]
DateOrder = Literal["day-first", "month-first"]


class ReadOptions(Section):
    """The settings for reading one table file. An unset one is detected from the file.

    Parameters
    ----------
    encoding : str, optional
        The name of a text encoding, such as "windows-1252".
    delimiter : str, optional
        The character that separates cells.
    header_row : int, optional
        The one-based number of the row with the column names.
    sheet : str, optional
        The name of a workbook's sheet.
    decimal : {".", ","}, optional
        The decimal mark.
    dates : {"day-first", "month-first"}, optional
        The order of a date such as 01/02/2024.
    max_year : int, optional
        The latest year that a two-digit year may denote. By default, 69 to 99 are 1969 to 1999, the others
        are from 2000 on, and a resulting date in the future is an error.
    missing : list of str, optional
        The strings that denote a missing value, replacing the defaults. An empty cell is always missing.
    columns : dict of str to str, optional
        Column types by name: integer, number, boolean, text, code, date, timestamp or duration.

    Examples
    --------
    >>> ReadOptions(decimal=",", columns={"zip": "code"}).columns
    {'zip': 'code'}
    """

    encoding: str | None = None
    delimiter: str | None = Field(default=None, min_length=1, max_length=1)
    header_row: int | None = Field(default=None, ge=1)
    sheet: str | None = None
    decimal: DecimalMark | None = None
    dates: DateOrder | None = None
    max_year: int | None = Field(default=None, ge=1000, le=9999)
    missing: list[str] | None = None
    columns: dict[str, ColumnType] = {}

    def derive_options(self, overrides: ReadOptions | None = None) -> DerivedOptions:
        """Return options that give another file, in any dialect, these column types. `overrides` take precedence."""
        explicit = (
            overrides.model_dump(include=set(ReadOptions.model_fields), exclude_none=True)
            if overrides
            else {}
        )
        inherited = self.model_dump(include={"dates", "max_year", "missing"}) | {
            "training_decimal": self.decimal
        }
        columns = self.columns | explicit.get("columns", {})
        return DerivedOptions.model_validate({**inherited, **explicit, "columns": columns})


class DerivedOptions(ReadOptions):
    """The options for a file of new rows, derived from those of the training table."""

    training_decimal: DecimalMark | None = None
    """The training table's decimal mark. It applies only if the new file is ambiguous."""


class TableSource(ReadOptions):
    """One table: a path in the project, a URL with its checksum, or an environment variable with its path."""

    path: str | None = None
    url: str | None = Field(default=None, pattern=r"^[A-Za-z][A-Za-z0-9+.-]+://")
    sha256: str | None = Field(default=None, pattern=r"^[0-9a-fA-F]{64}$")
    env: str | None = Field(default=None, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")

    @model_validator(mode="before")
    @classmethod
    def _parse_path_shorthand(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _validate_location(self) -> Self:
        if not (self.path or self.url or self.env):
            raise ValueError("specify the table's location with `path`, `url` or `env`.")
        if self.path and self.url:
            raise ValueError("specify `path` or `url`, not both.")
        if self.url and not self.sha256:
            raise ValueError(
                "a `url` needs the file's `sha256`, so that everyone validates on the same rows."
            )
        return self


class SideTableSource(TableSource):
    """A side table, and when each of its rows becomes known."""

    time: str | Literal[False] | None = None
    """The column with the time of each row, or False for a static table. By default, it is inferred."""
    inclusive: bool = False
    """Whether a row is already known to a prediction at exactly its time."""
    key: str | list[str] | dict[str, str] | None = None
    """For `suggest`: the shared key columns, or a mapping from the rows' columns to the side table's."""


class DataConfig(TableSource):
    """The training table, with the holdout and side tables and the privacy settings."""

    private: bool | None = None
    """By default, data is private if any of its tables has `env`. False declares those tables public too."""
    publish: bool = False
    """The maintainer's consent to publish what is derived from private rows."""
    holdout: TableSource | None = None
    tables: dict[str, SideTableSource] = {}
    time: str | None = None
    """The column with the time of each prediction. By default, the column of a time split, or inferred."""
    label_delay: str | int | float | None = None
    """How long after a row's time its target becomes known: a duration, or a number for numeric times."""

    @property
    def sources(self) -> list[TableSource]:
        return list(self.sources_by_keys.values())

    @property
    def sources_by_keys(self) -> dict[tuple[str, ...], TableSource]:
        """Each table, by the keys that lead to its entry in ballet.yml."""
        sources: dict[tuple[str, ...], TableSource] = {("data",): self}
        if self.holdout:
            sources["data", "holdout"] = self.holdout
        return sources | {("data", "tables", name): source for name, source in self.tables.items()}

    @property
    def is_private(self) -> bool:
        """Whether any table may be private.

        This depends on ballet.yml alone, not on whether a variable is set: the bot sees neither the data nor
        the environment of the process that read it, so it must assume that `env` overrode `path` or `url`.
        """
        if self.private is not None:
            return self.private
        return any(source.env for source in self.sources)

    @property
    def public_paths(self) -> list[str]:
        """The tables' `path` values, if the data is private only because `env` can override a public sample."""
        if self.private or any(not (source.path or source.url) for source in self.sources):
            return []
        return [source.path for source in self.sources if source.path]

    @property
    def publishable(self) -> bool:
        """Whether anything derived from rows (values, plots, examples in messages) may be published."""
        return self.publish or not self.is_private
