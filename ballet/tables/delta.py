"""List the part files of a Delta table's latest version.

`DeltaTable.scan` has no defined row order and cannot be split among workers, so `deltalake` only reads the log.
"""

from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
lazy from deltalake import DeltaTable
lazy from deltalake.exceptions import DeltaError

from ballet.errors import BalletError
from ballet.runtime.extras import require_extra
from ballet.tables.locations import URL_PATTERN, Location, parse_location
from ballet.tables.part_files import PartFile, get_natural_sort_key

# The field metadata that holds a renamed column's name in the files, from the Delta protocol.
PHYSICAL_NAME_KEY = b"delta.columnMapping.physicalName"


def read_delta_log(path: Location) -> tuple[list[PartFile], dict[str, pa.Field]]:
    """Return the table's current files, oldest first, and its fields by their names in the files."""
    require_extra("delta")
    try:
        table = DeltaTable(path.resolve().as_uri() if isinstance(path, Path) else str(path))
        actions = pa.table(table.get_add_actions(flatten=False))
        selections = pa.table(table.deletion_vectors())
        schema = pa.schema(table.schema().to_arrow())
    except DeltaError as error:
        raise BalletError(f"its Delta log is unreadable ({error})") from error
    if not len(actions):
        raise BalletError("it has column names but no rows.")
    # A Delta writer gives each file a unique name.
    deleted_rows = {
        unquote(uri.as_py()).rpartition("/")[2]: np.flatnonzero(~np.asarray(selection.values))
        for uri, selection in zip(selections["filepath"], selections["selection_vector"], strict=True)
    }
    names = [unquote(name) for name in actions["path"].to_pylist()]
    times = actions["modification_time"].to_pylist()
    has_partitions = "partition" in actions.column_names
    parts = [
        PartFile(
            parse_location(names[index]) if URL_PATTERN.match(names[index]) else path / names[index],
            dict(actions["partition"][index].items()) if has_partitions else {},
            deleted_rows.get(names[index].rpartition("/")[2]),
        )
        for index in sorted(
            range(len(names)), key=lambda index: (times[index], get_natural_sort_key(names[index]))
        )
    ]
    return parts, {_get_stored_name(field): field for field in schema}


def _get_stored_name(field: pa.Field) -> str:
    return str((field.metadata or {}).get(PHYSICAL_NAME_KEY, b"").decode() or field.name)
