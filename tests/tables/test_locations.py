"""Tables that are named by URLs. tests/batch/test_cluster.py covers object storage."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from ballet.errors import BalletError
from ballet.tables import read_table, write_table
from ballet.tables.locations import parse_location, require_separate

ROWS = pd.DataFrame({"id": [1, 2], "town": ["north", "south"]})


@pytest.fixture
def server_url(tmp_path):
    """A server of `tmp_path` that ignores range requests."""
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("name", ["rows.parquet", "rows.csv.gz", "rows.jsonl"])
def test_format_of_an_http_url_ignores_its_query_string(tmp_path, server_url, name):
    write_table(ROWS, tmp_path / name)
    assert_frame_equal(read_table(f"{server_url}/{name}?signature=a.b/c"), ROWS)


@pytest.mark.parametrize("scheme", ["file", "local"])
def test_url_of_a_local_input_is_not_a_separate_output(tmp_path, scheme):
    with pytest.raises(BalletError, match="which is an input"):
        require_separate(parse_location(f"{scheme}://{tmp_path}/rows.csv"), [tmp_path / "rows.csv"])


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("file://data/rows.csv", "not an absolute path"),
        ("simplecache::memory://rows.csv", "Chained URLs"),
        ("http://127.0.0.1/rows.csv", "read-only"),
    ],
)
def test_unsupported_output_url_is_an_error(url, message):
    with pytest.raises(BalletError, match=message):
        require_separate(parse_location(url), [])
