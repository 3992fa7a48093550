"""Writes small data values as Python expressions."""

import datetime
import math
import re
from collections import Counter, OrderedDict, defaultdict
from decimal import Decimal
from fractions import Fraction
from functools import partial
from operator import attrgetter, itemgetter, methodcaller
from typing import Any, Protocol

import numpy as np
import pandas as pd

# Design limits on the size of a constant in a reviewable file (docs/notebook.md).
_MAX_ARRAY_SIZE = 300  # Values in an array, Series, DataFrame or Index.
_MAX_CONTAINER_LENGTH = 1000  # Items in a list, tuple, set or dict.

ARRAY_TYPES = (np.ndarray, pd.Series, pd.DataFrame, pd.Index)
# For these types, __reduce__ returns a public constructor and its arguments.
_REDUCIBLE_TYPES = (Decimal, Fraction, attrgetter, itemgetter, methodcaller, range, slice)


class ExpressionWriter(Protocol):
    """Writes nested values and imports for `write_literal`."""

    def write_value(self, value: Any) -> str: ...

    def write_call(self, function: Any, /, *args: Any, **kwargs: Any) -> str: ...

    def import_module(self, module_name: str) -> str: ...


def describe_if_oversized(value: Any) -> str | None:
    """Return the type and size of `value` if it exceeds a size limit, else None."""
    type_name = type(value).__name__
    if isinstance(value, ARRAY_TYPES) and value.size > _MAX_ARRAY_SIZE:
        return f"a {type_name} of {' by '.join(f'{length:,}' for length in value.shape)} values"
    if isinstance(value, list | tuple | set | frozenset | dict) and len(value) > _MAX_CONTAINER_LENGTH:
        return f"a {type_name} of {len(value):,} items"
    return None


def write_literal(value: Any, writer: ExpressionWriter) -> str | None:
    """Return an expression for `value`, or None if it is not a scalar, a container or an array."""
    return _write_scalar(value, writer) or _write_container(value, writer) or _write_array(value, writer)


def _write_scalar(value: Any, writer: ExpressionWriter) -> str | None:
    cls = type(value)
    if cls is float and not math.isfinite(value):
        return f"{'-' * (value < 0)}{writer.import_module('numpy')}.{'nan' if math.isnan(value) else 'inf'}"
    if value is None or value is ... or cls in (bool, int, float, complex, str, bytes):
        return repr(value)
    if value is pd.NA or value is pd.NaT:
        return f"{writer.import_module('pandas')}.{'NA' if value is pd.NA else 'NaT'}"
    if cls in (np.float64, np.int64, np.bool_, np.str_):
        return writer.write_value(value.item())
    if isinstance(value, np.generic):
        return writer.write_call(cls, str(value) if cls is np.datetime64 else value.item())
    if isinstance(value, np.dtype):
        return writer.write_call(np.dtype, str(value))
    if isinstance(value, pd.Timestamp | pd.Timedelta):
        timezone_argument = {"tz": str(value.tz)} if getattr(value, "tz", None) else {}
        return writer.write_call(cls, value.isoformat(), **timezone_argument)
    if cls in (datetime.date, datetime.datetime, datetime.time):
        return f"{writer.write_value(cls)}.fromisoformat({value.isoformat()!r})"
    if cls is datetime.timedelta:
        return writer.write_value(cls) + repr(value).removeprefix("datetime.timedelta")
    if isinstance(value, re.Pattern):
        re_name = writer.import_module("re")
        flags = [f"{re_name}.{flag.name}" for flag in re.RegexFlag(value.flags & ~re.UNICODE)]
        return f"{re_name}.compile({value.pattern!r}{', ' * bool(flags)}{' | '.join(flags)})"
    if cls in _REDUCIBLE_TYPES:
        function, arguments = value.__reduce__()
        return writer.write_call(function, *arguments)
    return None


def _write_container(value: Any, writer: ExpressionWriter) -> str | None:
    cls = type(value)
    if cls is list:
        return f"[{', '.join(map(writer.write_value, value))}]"
    if cls is tuple:
        return f"({', '.join(map(writer.write_value, value))}{',' * (len(value) == 1)})"
    if cls is set:
        return f"{{{', '.join(sorted(map(writer.write_value, value)))}}}" if value else "set()"
    if cls is dict:
        entries = (f"{writer.write_value(key)}: {writer.write_value(item)}" for key, item in value.items())
        return f"{{{', '.join(entries)}}}"
    if cls is frozenset:
        return writer.write_call(cls, set(value))
    if cls in (Counter, OrderedDict):
        return writer.write_call(cls, dict(value))
    if cls is defaultdict:
        return writer.write_call(cls, value.default_factory, dict(value))
    if cls is partial:
        return writer.write_call(cls, value.func, *value.args, **value.keywords)
    return None


def _write_array(value: Any, writer: ExpressionWriter) -> str | None:
    if type(value) is np.ndarray:
        has_default_dtype = np.array(value.tolist()).dtype == value.dtype
        return writer.write_call(
            np.array, value.tolist(), **({} if has_default_dtype else {"dtype": str(value.dtype)})
        )
    if isinstance(value, pd.MultiIndex):
        class_name, tuples, names = map(
            writer.write_value, (pd.MultiIndex, value.tolist(), list(value.names))
        )
        return f"{class_name}.from_tuples({tuples}, names={names})"
    if isinstance(value, pd.Index):
        return writer.write_call(pd.Index, value.tolist(), **_get_name_argument(value))
    if isinstance(value, pd.Series):
        return writer.write_call(
            pd.Series, value.tolist(), **_get_index_argument(value), **_get_name_argument(value)
        )
    if isinstance(value, pd.DataFrame):
        return writer.write_call(pd.DataFrame, value.to_dict("list"), **_get_index_argument(value))
    return None


def _get_name_argument(value: pd.Series | pd.Index) -> dict[str, Any]:
    return {} if value.name is None else {"name": value.name}


def _get_index_argument(value: pd.Series | pd.DataFrame) -> dict[str, Any]:
    has_default_index = value.index.equals(pd.RangeIndex(len(value))) and not value.index.name
    return {} if has_default_index else {"index": value.index}
