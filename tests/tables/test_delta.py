"""Delta tables, compared with what `deltalake` itself reads."""

import json
import struct
from datetime import date

import pandas as pd
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from pandas.testing import assert_frame_equal
from zmq.utils import z85

from ballet.config.data import ReadOptions
from ballet.errors import BalletError
from ballet.tables import read_table
from ballet.tables.parquet import ParquetTable

ROWS = pa.table({"id": [1, 2, 3], "day": [date(2024, 1, 31)] * 3, "zip code": ["01234", "a/b c%20", None]})


def test_latest_version_is_read_oldest_rows_first(tmp_path):
    write_deltalake(tmp_path, pa.table({"id": [7, 8]}))
    write_deltalake(tmp_path, pa.table({"id": [3, 1]}), mode="overwrite")
    write_deltalake(tmp_path, pa.table({"id": [2], "added": [0.5]}), mode="append", schema_mode="merge")
    assert_frame_equal(read_table(tmp_path), pd.DataFrame({"id": [3, 1, 2], "added": [None, None, 0.5]}))


@pytest.mark.parametrize("configuration", [None, {"delta.columnMapping.mode": "name"}])
def test_partition_values_keep_their_types(tmp_path, configuration):
    path = tmp_path / "my table"
    write_deltalake(path, ROWS, partition_by=["day", "zip code"], configuration=configuration)
    pd.DataFrame(ROWS.to_pydict()).to_parquet(tmp_path / "plain.parquet")
    assert_frame_equal(
        read_table(path).sort_values("id", ignore_index=True), read_table(tmp_path / "plain.parquet")
    )


def add_deletion_vector(path, row_indices):
    """Commit an inline deletion vector, a Roaring bitmap as in the Delta protocol, for the table's only file."""
    actions = map(json.loads, (path / "_delta_log" / f"{0:020}.json").read_text().splitlines())
    (addition,) = (action["add"] for action in actions if "add" in action)
    count = len(row_indices)
    bitmap = struct.pack(f"<IQIIIHHI{count}H", 1681511377, 1, 0, 12346, 1, 0, count - 1, 16, *row_indices)
    vector = {
        "storageType": "i",
        "pathOrInlineDv": z85.encode(bitmap).decode(),
        "sizeInBytes": len(bitmap),
        "cardinality": count,
    }
    changes = [
        {"remove": {"path": addition["path"], "dataChange": True}},
        {"add": addition | {"deletionVector": vector}},
    ]
    (path / "_delta_log" / f"{1:020}.json").write_text("\n".join(map(json.dumps, changes)))


def test_deleted_rows_are_in_no_slice(tmp_path):
    write_deltalake(
        tmp_path, pa.table({"id": range(10)}), configuration={"delta.enableDeletionVectors": "true"}
    )
    add_deletion_vector(tmp_path, [0, 4, 5, 8])
    expected = [1, 2, 3, 6, 7, 9]
    assert pa.table(DeltaTable(tmp_path).scan())["id"].to_pylist() == expected
    assert read_table(tmp_path)["id"].tolist() == expected
    slices = [
        ([cell for part in table.iterate_parts(3) for cell in part.cells["id"].to_pylist()], row_count)
        for table, row_count in ParquetTable.open(tmp_path, ReadOptions()).split(4)
    ]
    assert slices == [([1, 2, 3], 3), ([6, 7], 2), ([9], 1)]


def test_damaged_log_is_an_error(tmp_path):
    write_deltalake(tmp_path, ROWS)
    next((tmp_path / "_delta_log").glob("*.json")).write_text("{")
    with pytest.raises(BalletError, match="Delta log is unreadable"):
        read_table(tmp_path)


@pytest.mark.parametrize("name", [".", "orders/day=2024-01-31"])
def test_superseded_files_are_not_read_through_a_parent_or_a_partition(tmp_path, name):
    for mode in ("error", "overwrite"):
        write_deltalake(tmp_path / "orders", ROWS, partition_by=["day"], mode=mode)
    with pytest.raises(BalletError, match=r"the Delta table .*orders, "):
        read_table(tmp_path / name)
