"""One small table, and helpers that write it in different notations."""

import csv
import io

import numpy as np
import pandas as pd

ROWS = [
    ["name", "city", "price", "area", "sold", "zip", "paved", "veneer"],
    ["José", "Zürich", "1234.5", "1200", "2024-01-02", "01234", "true", "None"],
    ["Smith, Ann", "Malmö", "99.25", "15000", "2024-03-14", "02139", "false", "Stone"],
    ["Bob", "Köln", "", "950", "2023-12-25", "90210", "true", "NA"],
    ["Åsa", "Besançon", "12000.75", "2300", "2024-07-04", "10001", "false", "Stone"],
    ["Eve", "Lyon", "-3.5", "700", "2022-11-30", "00501", "true", ""],
]
EXPECTED = pd.DataFrame(
    {
        "name": ["José", "Smith, Ann", "Bob", "Åsa", "Eve"],
        "city": ["Zürich", "Malmö", "Köln", "Besançon", "Lyon"],
        "price": [1234.5, 99.25, np.nan, 12000.75, -3.5],
        "area": [1200, 15000, 950, 2300, 700],
        "sold": ["2024-01-02", "2024-03-14", "2023-12-25", "2024-07-04", "2022-11-30"],
        "zip": [1234, 2139, 90210, 10001, 501],
        "paved": [True, False, True, False, True],
        "veneer": ["None", "Stone", None, "Stone", None],
    }
)


def format_csv(rows=ROWS, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def reformat_cells(rows=ROWS, **formatters):
    """Return `rows` with `formatters[name]` applied to each non-empty cell of column `name`."""
    header, *data = rows
    formatted_rows = (
        [formatters.get(name, str)(cell) if cell else cell for name, cell in zip(header, row, strict=True)]
        for row in data
    )
    return [header, *formatted_rows]


def format_thousands(cell, thousands=",", decimal="."):
    number = float(cell) if "." in cell else int(cell)
    return f"{number:,}".translate({ord(","): thousands, ord("."): decimal})


def create_date_formatter(template):
    return lambda cell: pd.Timestamp(cell).strftime(template)


def write_file(directory, content, name="table.csv", encoding="utf-8"):
    path = directory / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return path


GERMAN = format_csv(
    reformat_cells(
        price=lambda cell: format_thousands(cell, ".", ","),
        area=lambda cell: format_thousands(cell, ".", ","),
        sold=create_date_formatter("%d.%m.%Y"),
    ),
    delimiter=";",
    lineterminator="\r\n",
)
