"""Generate pandas expressions for filters, group keys and conversions.

Column names and cell values appear only inside string literals, so they cannot inject code.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ballet.autoeda.actions import TEXT_OPERATORS, Filter
from ballet.autoeda.binning import PERIOD_ALIASES
from ballet.autoeda.columns import Column
from ballet.autoeda.conversion import DURATION_UNITS, Conversion
from ballet.autoeda.filtering import parse_term
from ballet.autoeda.table import EncodedTable

_OPERATOR_SYMBOLS = {"eq": "==", "neq": "!=", "gt": ">", "ge": ">=", "lt": "<", "le": "<="}
_DATE_TEMPLATE = 'pd.to_datetime({}, format="ISO8601", errors="coerce", utc=True).dt.tz_localize(None)'
_CONVERSION_TEMPLATES: dict[Conversion, str] = {
    "text": '{}.astype("str")',
    "number": 'pd.to_numeric({}, errors="coerce").astype(float).mask(lambda x: x.abs() == float("inf"))',
    "date": _DATE_TEMPLATE,
    "zoned date": _DATE_TEMPLATE,
    **{
        unit: f'(pd.to_timedelta({{}}, errors="coerce") / pd.Timedelta("1 {unit}")).astype(float)'
        for unit in DURATION_UNITS
    },
}


def quote_string(text: str) -> str:
    """Return `text` as a Python string literal, in double quotes unless it contains a quote character."""
    literal = repr(text)
    return literal if '"' in text or "'" in text else f'"{literal[1:-1]}"'


def generate_conversion(series_code: str, conversion: Conversion | None) -> str:
    """Return an expression that applies `conversion` to the Series expression `series_code`."""
    return _CONVERSION_TEMPLATES[conversion].format(series_code) if conversion else series_code


def generate_condition(condition: Filter, column: Column, series_code: str) -> str:
    """Return a Boolean expression for `condition`. `series_code` is an expression for `column`."""
    dtype_kind, term_code = column.values.levels.dtype.kind, quote_string(condition.term)
    if condition.operator in TEXT_OPERATORS:
        if dtype_kind != "O":
            series_code += '.astype("str")' + '.fillna("nan")' * (dtype_kind == "f")
        if condition.operator == "contains":
            return f"{series_code}.str.contains({term_code}, regex=False)"
        return f"{series_code}.str.{condition.operator.replace('_', '')}({term_code})"
    term = parse_term(condition.term, dtype_kind)
    if isinstance(term, int | float):
        term_code = repr(term) if abs(term) < float("inf") else f'float("{term}")'
    return f"{series_code} {_OPERATOR_SYMBOLS[condition.operator]} {term_code}"


def generate_conjunction(expressions: Sequence[str]) -> str:
    return (
        expressions[0]
        if len(expressions) == 1
        else " & ".join(f"({expression})" for expression in expressions)
    )


def generate_row_mask(filters: Sequence[Filter], table: EncodedTable) -> str:
    """Return a Boolean expression for the rows of `df` that match all `filters`."""
    return generate_conjunction(
        [
            generate_condition(
                condition, table.columns_by_name[condition.column], f"df[{quote_string(condition.column)}]"
            )
            for condition in filters
        ]
    )


def generate_group_key(column: Column, frame_variable: str) -> str:
    """Return the `groupby` argument for `column` of the DataFrame named `frame_variable`."""
    name = quote_string(column.name)
    return name if column.bins is None else generate_binning(column, f"{frame_variable}[{name}]")


def generate_binning(column: Column, series_code: str) -> str:
    """Return an expression that applies `column.bins`, if any, to the Series expression `series_code`."""
    if isinstance(column.bins, str):
        return f'{series_code}.dt.to_period("{PERIOD_ALIASES[column.bins]}")'
    if column.bins is None:
        return series_code
    # `pd.cut` rounds the edges in its labels to `precision` decimals, which is 3 by default.
    precision = max(len(np.format_float_positional(edge).partition(".")[2]) for edge in column.bins)
    precision_code = f", precision={precision}" * (precision > 3)
    return f"pd.cut({series_code}, {list(column.bins)}, right=False{precision_code})"


def execute_code(source: str, **variables: Any) -> dict[str, Any]:
    """Execute the generated `source` with `pd` and `variables` defined, and return the namespace."""
    variables["pd"] = pd
    exec(source, variables)
    return variables
