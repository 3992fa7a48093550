"""The result of a repair, as a typed table, as text, and as a list of changes."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd

from ballet.reclean.columns import NumberColumn, ParseStatus, TextColumn, convert_to_text, has_numeric_dtype
from ballet.reclean.detection import ErrorType
from ballet.reclean.evidence import Findings
from ballet.reclean.parsed_table import ParsedTable
from ballet.reclean.tools import Repairs


class Outcome:
    """The result of `ReClean.repair`, which constructs it.

    Parameters
    ----------
    source : pandas.DataFrame
        The input table.
    parsed_table : ParsedTable
        The parsed cells of `source`.
    findings : Findings
        The `ErrorType` of each error and of each suspect.
    repair_cells : callable
        Takes row indices, or None for all rows, and the `ErrorType` of their cells, and returns the `Repairs`.
    tool_labels : list of str
        The tool names that the indices in `Repairs` refer to.

    Examples
    --------
    >>> from ballet.reclean import ReClean
    >>> table = pd.DataFrame({"weight": ["61.5", "70.0 kg", "N/A", "64.0", "66.5"]})
    >>> outcome = ReClean().fit(table).repair(table)
    >>> outcome.changes
       row  column   before after       reason    tool
    0    1  weight  70.0 kg  70.0         unit    unit
    1    2  weight      N/A  65.2  placeholder  median
    """

    def __init__(
        self,
        source: pd.DataFrame,
        parsed_table: ParsedTable,
        findings: Findings,
        repair_cells: Callable[[np.ndarray | None, np.ndarray], Repairs],
        tool_labels: list[str],
    ) -> None:
        self.source, self.parsed_table, self.tool_labels = source, parsed_table, tool_labels
        self.error_types, self.suspect_types = findings.error_types, findings.suspect_types
        self.repairs, self._repair_cells = repair_cells(None, self.error_types), repair_cells

    @cached_property
    def changed(self) -> np.ndarray:
        """A boolean array that is true for each cell that was changed.

        Examples
        --------
        >>> from ballet.reclean import ReClean
        >>> table = pd.DataFrame({"weight": ["61.5", "70.0 kg", "64.0"]})
        >>> ReClean().fit(table).repair(table).changed.tolist()
        [[False], [True], [False]]
        """
        return _find_changed_cells(self.parsed_table, self.repairs)

    @property
    def table(self) -> pd.DataFrame:
        """The repaired table, with numeric columns as numbers even if the input had them as text.

        Examples
        --------
        >>> from ballet.reclean import ReClean
        >>> table = pd.DataFrame({"weight": ["61.50", "70.00 kg", "64.00"]})
        >>> ReClean().fit(table).repair(table).table["weight"].tolist()
        [61.5, 70.0, 64.0]
        """
        table = self.source.copy()
        for j, column in enumerate(self.parsed_table.columns):
            is_numeric = isinstance(column, NumberColumn)
            table.isetitem(j, self._build_numeric_series(j) if is_numeric else self._build_text_series(j))
        return table

    @property
    def text(self) -> pd.DataFrame:
        """The input table with only the changed cells replaced, each in its column's number format.

        Examples
        --------
        >>> from ballet.reclean import ReClean
        >>> table = pd.DataFrame({"weight": ["61,50", "70,00 kg", "64,00"]})
        >>> ReClean().fit(table).repair(table).text["weight"].tolist()
        ['61,50', '70,00', '64,00']
        """
        table = self.source.copy()
        for j, column in enumerate(self.parsed_table.columns):
            series, is_changed = self.source.iloc[:, j], self.changed[:, j]
            if isinstance(column, TextColumn):
                table.isetitem(j, self._build_text_series(j))
            elif has_numeric_dtype(series):
                table.isetitem(j, self._build_numeric_series(j))
            else:
                table.isetitem(j, _replace_cells(series, is_changed, self._format_repairs(j, is_changed)))
        return table

    @property
    def changes(self) -> pd.DataFrame:
        """One row per error, in row-major order: `row`, `column`, `before`, `after`, `reason`, `tool`.

        `row` is 0-based. An error that no tool could repair has the tool `leave`.

        Examples
        --------
        >>> from ballet.reclean import ReClean
        >>> table = pd.DataFrame({"weight": ["61.5", "70.0 kg", "64.0"]})
        >>> ReClean().fit(table).repair(table).changes.to_numpy().tolist()
        [[1, 'weight', '70.0 kg', '70.0', 'unit', 'unit']]
        """
        changes = self._list_cells(np.arange(len(self.source)), self.error_types, self.repairs)
        return changes.rename(columns={"proposed": "after"})

    @property
    def suspects(self) -> pd.DataFrame:
        """One row per finding that lacks positive evidence, and whose cell is therefore unchanged.

        The columns are those of `changes`, with `proposed` instead of `after`.

        Examples
        --------
        >>> from ballet.reclean import ReClean
        >>> table = pd.DataFrame({"weight": [68500.0, *np.linspace(60, 80, 41)]})
        >>> ReClean().fit(table).repair(table).suspects.to_numpy().tolist()
        [[0, 'weight', '68500', '68.5', 'absurd', 'number']]
        """
        rows = np.flatnonzero(self.suspect_types.any(axis=1))
        proposals = self._repair_cells(rows, self.error_types[rows] + self.suspect_types[rows])
        return self._list_cells(rows, self.suspect_types[rows], proposals)

    def _list_cells(self, rows: np.ndarray, error_types: np.ndarray, repairs: Repairs) -> pd.DataFrame:
        """Return a record of each flagged cell. `error_types` and `repairs` have one entry for each of `rows`."""
        reason_names = np.array([error_type.name.lower() for error_type in ErrorType])
        is_changed = _find_changed_cells(self.parsed_table.take_rows(rows), repairs)
        frames = []
        for j in np.flatnonzero(error_types.any(axis=0)).tolist() or [0]:
            column, indices = self.parsed_table.columns[j], np.flatnonzero(error_types[:, j])
            has_proposal = is_changed[indices, j]
            before = convert_to_text(self.source.iloc[rows[indices], j]).to_numpy(object)
            proposed = before.copy()
            proposed[has_proposal] = list(map(column.format_value, repairs.values[indices[has_proposal], j]))
            tools = np.array(self.tool_labels)[repairs.tool_indices[indices, j]]
            fields = {
                "row": rows[indices],
                "column": [column.name] * len(indices),
                "before": before,
                "proposed": proposed,
                "reason": reason_names[error_types[indices, j]],
                "tool": np.where(has_proposal, tools, "leave"),
            }
            frames.append(pd.DataFrame(fields))
        return pd.concat(frames).sort_values("row", kind="stable", ignore_index=True)

    def _format_repairs(self, column_index: int, rows: np.ndarray) -> list[str]:
        column = self.parsed_table.columns[column_index]
        return [column.format_value(value) for value in self.repairs.values[rows, column_index]]

    def _build_numeric_series(self, column_index: int) -> pd.Series:
        series, is_changed = self.source.iloc[:, column_index], self.changed[:, column_index]
        values = self.repairs.values[:, column_index]
        if has_numeric_dtype(series):
            return _replace_cells(series, is_changed, values[is_changed].tolist())
        # Text that was not repaired is preserved, because converting it to NaN would lose data.
        statuses = self.parsed_table.statuses[:, column_index]
        is_preserved = np.isin(statuses, [ParseStatus.UNPARSEABLE, ParseStatus.HAS_UNIT]) & ~is_changed
        return _replace_cells(
            pd.Series(values, index=series.index), is_preserved, series[is_preserved].tolist()
        )

    def _build_text_series(self, column_index: int) -> pd.Series:
        column, is_changed = self.parsed_table.columns[column_index], self.changed[:, column_index]
        assert isinstance(column, TextColumn)
        levels = column.original_values[self.repairs.values[is_changed, column_index].astype(int)]
        return _replace_cells(self.source.iloc[:, column_index], is_changed, list(levels))


def _find_changed_cells(table: ParsedTable, repairs: Repairs) -> np.ndarray:
    is_unchanged = (repairs.values == table.values) & (table.statuses == ParseStatus.VALUE)
    return (repairs.tool_indices >= 0) & ~is_unchanged


def _replace_cells(series: pd.Series, mask: np.ndarray, values: list) -> pd.Series:
    """Return `series` with `values` in the cells of `mask`. The dtype is widened only if it cannot hold them."""
    if not mask.any():
        return series
    series, are_floats = series.copy(), isinstance(values[0], float)
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.cat.add_categories(pd.Index(values).unique().difference(series.cat.categories))
    elif pd.api.types.is_float_dtype(series.dtype) and are_floats:
        values = list(pd.array(values, dtype=series.dtype))
    elif pd.api.types.is_integer_dtype(series.dtype) and are_floats and all(map(float.is_integer, values)):
        values = list(map(int, values))
    try:
        series.iloc[mask] = values
    except TypeError, ValueError, OverflowError:
        series = series.astype(float if has_numeric_dtype(series) and are_floats else object)
        series.iloc[mask] = values
    return series
