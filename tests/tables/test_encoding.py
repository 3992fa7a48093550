import pytest

from ballet.config.data import DataConfig
from ballet.errors import BalletError
from ballet.tables import (
    DetectedEncodingWarning,
    ReadOptions,
    import_tables,
    load_split,
    open_table,
    read_cells,
    read_table,
)
from tests.tables.samples import format_csv, write_file

pytestmark = pytest.mark.filterwarnings("error::ballet.tables.DetectedEncodingWarning")


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        ("cp1252", "Besançon"),
        ("cp1252", "Straße"),
        ("cp1250", "Łódź"),
        ("cp1251", "Москва"),
        ("cp932", "さくらカメラ"),
        ("cp874", "กรุงเทพ"),
        ("cp1257", "Liepāja"),
    ],
)
def test_code_page_is_detected_from_one_word_and_named_in_a_warning(tmp_path, encoding, word):
    text = "city,n\n" + "".join(
        f"{word if index % 9 == 0 else 'Lyon'},{index * 1.37}\n" for index in range(300)
    )
    path = write_file(tmp_path, text, encoding=encoding)
    with pytest.warns(DetectedEncodingWarning, match=f"table.csv: .*{encoding}.*'{word}'.*--encoding"):
        assert read_table(path)["city"][0] == word
    assert read_table(path, ReadOptions(encoding=encoding))["city"][0] == word


@pytest.mark.parametrize(
    ("encoding", "word"), [("cp1252", "Peña"), ("cp1252", "Tromsø"), ("cp1250", "Gdańsk")]
)
def test_word_that_is_valid_in_two_code_pages_is_quoted_as_read(tmp_path, encoding, word):
    path = write_file(tmp_path, f"city,n\n{word},1\nLyon,2\n", encoding=encoding)
    with pytest.warns(DetectedEncodingWarning, match="--encoding") as records:
        value = read_table(path)["city"][0]
    assert repr(value) in str(records[0].message)
    assert read_table(path, ReadOptions(encoding=encoding))["city"][0] == word


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("word", ["Bonn", "Köln", "Москва"])
def test_unicode_is_read_without_a_warning(tmp_path, encoding, word):
    path = write_file(tmp_path, f"city,n\n{word},1\nLyon,2\n", encoding=encoding)
    assert read_table(path)["city"].tolist() == [word, "Lyon"]


def test_code_page_is_detected_after_a_long_ascii_prefix(tmp_path):
    path = write_file(tmp_path, "city,n\n" + "Lyon,1\n" * 100_000 + "Москва,2\n", encoding="cp1251")
    with pytest.warns(DetectedEncodingWarning, match="cp1251.*Москва"):
        assert read_table(path)["city"].iloc[-1] == "Москва"


@pytest.mark.parametrize(
    ("name", "text"), [("t.csv", "city,n\nМосква,1\n"), ("t.jsonl", '{"city": "Москва"}\n')]
)
def test_every_reader_reports_a_detected_code_page(tmp_path, name, text):
    path = write_file(tmp_path, text, name, "cp1251")
    with pytest.warns(DetectedEncodingWarning) as records:
        read_cells(path)
        load_split(tmp_path, DataConfig(path=name))
    messages = (
        [str(record.message) for record in records]
        + open_table(path).warnings
        + import_tables(str(path)).warnings
    )
    assert [
        "cp1251, which gives 'Москва'" in message and "--encoding" in message for message in messages
    ] == [True] * 4


def test_warning_about_private_data_quotes_no_cell(tmp_path):
    write_file(tmp_path, "city,n\nМосква,1\n", encoding="cp1251")
    with pytest.warns(DetectedEncodingWarning, match=r"as cp1251\. If that is wrong, set --encoding"):
        load_split(tmp_path, DataConfig(path="table.csv", private=True))


def test_wrong_encoding_error_names_the_setting(tmp_path):
    with pytest.raises(BalletError, match="not utf-8 text.*--encoding"):
        read_table(write_file(tmp_path, format_csv(), encoding="cp1252"), ReadOptions(encoding="utf-8"))
