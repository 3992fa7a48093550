import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pandas.testing import assert_frame_equal
from pydantic import ValidationError

from ballet.config.data import DataConfig
from ballet.errors import BalletError
from ballet.tables import (
    ReadOptions,
    get_data_paths,
    import_tables,
    importing,
    load_side_tables,
    load_split,
    resolve_data_path,
)
from tests.tables.samples import EXPECTED, GERMAN, format_csv, write_file


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serve `tmp_path` on loopback. `requests` lists the requested paths."""
    monkeypatch.setenv("BALLET_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, code="-", size="-"):
            self.server.requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_url_is_imported_with_its_checksum_and_downloaded_once(tmp_path, server):
    content = write_file(tmp_path, format_csv()).read_bytes()
    imported = import_tables(f"{server.url}/table.csv?raw=1")
    assert (imported.section["sha256"], imported.files) == (hashlib.sha256(content).hexdigest(), {})
    data = DataConfig(**imported.section)
    assert_frame_equal(load_split(tmp_path, data), EXPECTED)
    assert len(server.requests) == 1

    resolve_data_path(tmp_path, data).write_text("corrupted")
    assert_frame_equal(load_split(tmp_path, data), EXPECTED)


def test_a_download_that_changed_or_failed_is_not_used(tmp_path, server):
    write_file(tmp_path, format_csv())
    with pytest.raises(BalletError, match="not the file whose `sha256`"):
        load_split(tmp_path, DataConfig(url=f"{server.url}/table.csv", sha256="0" * 64))
    with pytest.raises(BalletError, match="Cannot download.*404"):
        load_split(tmp_path, DataConfig(url=f"{server.url}/gone.csv", sha256="0" * 64))
    assert not list((tmp_path / "cache").glob("*/*"))


def test_url_requires_a_checksum_and_no_credentials(server):
    with pytest.raises(ValidationError, match="sha256"):
        DataConfig(url=f"{server.url}/table.csv")
    with pytest.raises(BalletError, match="login"):
        import_tables(server.url.replace("//", "//ann:secret@") + "/table.csv")


@pytest.mark.parametrize("reason", ["is private", "too big for git"])
def test_private_or_large_data_is_located_by_an_environment_variable(tmp_path, monkeypatch, reason):
    if reason != "is private":
        monkeypatch.setattr(importing, "MAX_COMMITTED_BYTES", 100)
    path = write_file(tmp_path, format_csv())
    imported = import_tables(str(path), package="houses", private=reason == "is private")
    data = DataConfig(**imported.section)
    assert not imported.files and not data.publishable and str(path) not in str(imported.section)
    assert reason in imported.warnings[-1]
    with pytest.raises(BalletError, match="Set the environment variable HOUSES_DATA"):
        load_split(tmp_path, data)
    monkeypatch.setenv("HOUSES_DATA", imported.environment["HOUSES_DATA"])
    assert_frame_equal(load_split(tmp_path, data), EXPECTED)


@pytest.mark.parametrize(
    ("section", "publishable"),
    [
        ({"path": "t.csv"}, True),
        ({"path": "t.csv", "private": True}, False),
        ({"path": "t.csv", "tables": {"visits": {"env": "VISITS"}}}, False),
        ({"env": "DATA", "publish": True}, True),
        ({"env": "DATA", "private": False}, True),
        ({"path": "sample.csv", "env": "DATA"}, False),
        ({"url": "https://example.org/sample.csv", "sha256": "0" * 64, "env": "DATA"}, False),
        ({"path": "t.csv", "holdout": {"path": "sample.csv", "env": "HOLDOUT"}}, False),
        ({"path": "t.csv", "tables": {"visits": {"path": "sample.csv", "env": "VISITS"}}}, False),
        ({"path": "sample.csv", "env": "DATA", "private": False}, True),
        ({"path": "sample.csv", "env": "DATA", "publish": True}, True),
    ],
)
def test_rows_of_private_data_are_published_only_by_consent(section, publishable):
    assert DataConfig(**section).publishable is publishable


def test_held_out_rows_and_side_tables_are_typed_like_the_training_table(tmp_path):
    imported = import_tables(
        str(write_file(tmp_path, GERMAN)),
        ReadOptions(columns={"zip": "code"}),
        holdout=str(write_file(tmp_path, "zip;area;price\n00007;1.500;3\n", "later.csv")),
        tables={"areas": str(write_file(tmp_path, "zip,people\n01234,5\n", "areas.csv"))},
    )
    (tmp_path / "data").mkdir()
    for relative_path, file in imported.files.items():
        file.rename(tmp_path / relative_path)
    data = DataConfig(**imported.section)
    assert_frame_equal(load_split(tmp_path, data), imported.table)
    assert load_split(tmp_path, data, "holdout").to_dict("records") == [
        {"zip": "00007", "area": 1500, "price": 3.0}
    ]
    assert load_side_tables(tmp_path, data)["areas"].to_dict("records") == [{"zip": "01234", "people": 5}]


def test_import_warns_about_codes_invalid_numbers_and_units(tmp_path):
    path = write_file(tmp_path, "zip,price,weight\n01234,1,3 kg\n90210,oops,4 kg\n10001,3,5 kg\n")
    invalid_warning, unit_warning, code_warning = import_tables(str(path)).warnings
    assert "'oops'" in invalid_warning and "'kg'" in unit_warning and "'zip'" in code_warning
    with pytest.raises(BalletError, match="Did you mean 'zip'"):
        import_tables(str(path), ReadOptions(columns={"zips": "code"}))


def test_absent_declared_column_is_an_error(tmp_path):
    write_file(tmp_path, format_csv())
    with pytest.raises(BalletError, match="'zips'.*Did you mean 'zip'"):
        load_split(tmp_path, DataConfig(path="table.csv", columns={"zips": "code"}))


def test_data_paths_cover_every_source_without_downloading(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("BALLET_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TRAIN", "~/train.csv")
    monkeypatch.delenv("UNSET_TABLE", raising=False)
    data = DataConfig(
        path="data/train.csv",
        env="TRAIN",
        holdout={"url": "http://127.0.0.1/test%20rows.csv", "sha256": "A" * 64},
        tables={"stores": "data/stores.csv", "private": {"env": "UNSET_TABLE"}},
    )
    assert get_data_paths(tmp_path, data) == [
        tmp_path / "home/train.csv",
        tmp_path / "data/train.csv",
        tmp_path / "cache/data" / ("a" * 64) / "test_rows.csv",
        tmp_path / "data/stores.csv",
    ]
