import gzip
import json
import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ballet.tables import read_table
from ballet.tables.limits import MAX_COLUMNS
from tests.tables.samples import write_file

READ_WITH_MEMORY_LIMIT = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (800 << 20, 800 << 20))
from ballet.errors import BalletError
from ballet.tables import read_table
results = []
for path in sys.argv[1:]:
    try:
        results.append(len(read_table(path)))
    except BalletError as error:
        results.append(str(error))
print(json.dumps(results))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a memory limit that the system enforces")
def test_tables_above_a_limit_are_rejected_before_allocation(tmp_path):
    with write_file(tmp_path, "a,b\n", "huge.csv").open("ab") as file:
        file.truncate(50 << 30)
    write_file(tmp_path, gzip.compress(b"1,2\n" * 1_000_000) * 1000, "compressed.csv.gz")
    (tmp_path / "parts").mkdir()
    pq.write_table(pa.table({"n": np.zeros(1_000_000)}), part := tmp_path / "part.parquet")
    for number in range(500):
        (tmp_path / "parts" / f"{number}.parquet").hardlink_to(part)
    write_file(tmp_path, ",".join(f"c{index}" for index in range(MAX_COLUMNS + 1)) + "\n", "wide.csv")
    write_file(tmp_path, "a,b\n1," + "x" * (40 << 20), "line.csv")
    write_file(tmp_path, "a,b\n1,2\n", "small.csv")

    names = ["huge.csv", "compressed.csv.gz", "parts", "wide.csv", "line.csv", "small.csv"]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    output = subprocess.check_output(
        [sys.executable, "-c", READ_WITH_MEMORY_LIMIT, *names], cwd=tmp_path, env=environment
    )
    *size_errors, width_error, line_error, row_count = json.loads(output)
    assert all("more than 210 MB, the limit" in message for message in size_errors), size_errors
    assert "100,001 columns; the limit is 100,000" in width_error
    assert "characters, the limit" in line_error
    assert row_count == 1


def test_a_wide_table_and_a_long_cell_are_below_the_limits(tmp_path):
    header = ",".join(f"gene{index}" for index in range(3000))
    assert read_table(write_file(tmp_path, header + ("\n" + ",".join(["0.5"] * 3000)) * 3)).shape == (3, 3000)
    assert len(read_table(write_file(tmp_path, "a,b\n1,x\n2," + "x" * (3 << 20) + "\n"))["b"][1]) == 3 << 20
