import pytest
from rich.cells import cell_len

from ballet.reporting.columns import show_table
from ballet.reporting.output import Output

HEADER = ("Feature", "Gain", "Inputs")
NAME = "user_ada/feature_with_a_long_name.py"


@pytest.fixture
def render_lines(capsys, monkeypatch):
    def render_lines(rows, terminal_width):
        monkeypatch.setenv("COLUMNS", str(terminal_width))
        show_table(Output(), HEADER, rows, numeric_indices=[1])
        return capsys.readouterr().out.splitlines()

    return render_lines


def test_text_is_left_aligned_and_numbers_are_right_aligned(render_lines):
    assert render_lines([("a", "1%", "size"), ("面積", "10.5%", "")], terminal_width=80) == [
        "  Feature   Gain  Inputs",
        "  a           1%  size",
        "  面積     10.5%",
    ]


def test_markup_emoji_codes_and_control_characters_are_not_interpreted(render_lines):
    _, line = render_lines([("[red]a[/red] :smile:", "1%", "[/b]\x1b[2J\nb")], terminal_width=80)
    assert line == r"  [red]a[/red] :smile:    1%  [/b]\x1b[2J b"


def test_long_text_is_truncated_to_the_terminal_width(render_lines):
    _, line = render_lines([(NAME, "10.5%", "lot area, " * 20)], terminal_width=60)
    assert cell_len(line) == 60 and line.startswith(f"  {NAME}  10.5%  lot area") and line.endswith("…")


def test_names_and_numbers_are_not_truncated_in_a_narrow_terminal(render_lines):
    _, line = render_lines([(NAME, "10.5%", "size")], terminal_width=20)
    assert line.split()[:2] == [NAME, "10.5%"]
