"""Users' text stays text in every format, and figures are drawn honestly."""

import csv
import io
import json
import threading

import pytest
import yaml

from scheduler.cli import gauges, output, progress, words
from scheduler.cli.output import Table
from scheduler.model.errors import BadInput

AWKWARD = ["two\nlines", "\x1b[31mred", "back\rtrack", "\x9b2J", "\x7f", "\u202eright", "\ud800"]


@pytest.mark.parametrize("name", AWKWARD, ids=ascii)
def test_control_codes_and_newlines_are_escaped_in_every_format(name):
    table = Table([name], [[name], [[name]], [{name: name}]])
    for text, lines in [
        (output.as_table([table, name]), 5),
        (output.as_values([table]), 3),
        (output.as_csv(table), 4),
        (output.as_json(name), 1),
        (output.as_yaml([name]), 1),
    ]:
        assert text.count("\n") == lines
        assert text.replace("\n", "").isprintable()
    assert json.loads(output.as_json(name)) == name
    assert yaml.safe_load(output.as_yaml([name])) == [name]


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@a", " =1", "'=1", "''=1"])
def test_csv_guards_formulas_in_a_way_that_can_be_undone(name):
    _, (written, number) = csv.reader(io.StringIO(output.as_csv(Table("ab", [[name, -5]]))))
    assert (written, number) == (f"'{name}", "-5")
    assert output.unguarded(written) == name


def test_a_plain_leading_quote_is_left_alone():
    assert output.guarded("'tis") == output.unguarded("'tis") == "'tis"


def test_columns_line_up_with_numbers_to_the_right_and_wide_letters_counted():
    table = Table(["name", "count", "note"], [["東京", 5, None], ["a", 1200, True]])
    assert output.as_table([table]).splitlines() == [
        "NAME  COUNT  NOTE",
        "東京      5  -",
        "a      1200  yes",
    ]


def test_marks_that_take_no_room_are_not_counted():
    thai = "\u0e01\u0e34\u0e19"  # Three characters, of which the second sits above the first.
    assert output.as_table([Table("ab", [[thai, "x"]])]).splitlines() == ["A   B", f"{thai}  x"]


def test_a_line_is_clipped_by_its_width():
    assert [output.clipped("a東京", columns) for columns in (0, 4, 5)] == ["", "a東", "a東京"]


def test_columns_are_picked_in_any_spelling_and_a_wrong_one_is_named():
    table = Table(["name", "moving to"], [["a", "b"]])
    assert table.pick(["Moving-To", "NAME"]).rows == [["b", "a"]]
    with pytest.raises(BadInput, match="no column 'size'; there are name, moving_to"):
        table.pick(["size"])


@pytest.mark.parametrize(
    ("free", "drawn"),
    [(1000, "░" * 10 + "   0%"), (999, "█" + "░" * 9 + "   1%"), (1, "█" * 9 + "░  99%")],
)
def test_a_bar_is_empty_or_full_only_when_that_is_so(free, drawn):
    assert gauges.Drawing(io.StringIO()).gauge(1 - free / 1000) == drawn


def test_bars_fall_back_to_ascii():
    terminal = io.TextIOWrapper(io.BytesIO(), "ascii")
    assert gauges.Drawing(terminal).gauge(0.5) == "#####.....  50%"


def test_free_space_is_rounded_down_and_the_unknown_is_marked():
    assert words.free_of_total({"DISK_GB": 9.99}, {"DISK_GB": None}) == "9/? GB"


def test_room_may_be_a_lower_bound_or_without_limit():
    said = [words.room(3, True), words.room(3, False), words.room(None, True)]
    assert said == ["3", "at least 3", "any number"]


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.written = threading.Event()

    def isatty(self):
        return True

    def flush(self):
        self.written.set()


def test_progress_shows_on_a_terminal_and_is_erased(monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    terminal, pipe = Terminal(), io.StringIO()
    with progress.Progress(pipe, "Piped"), progress.Progress(terminal, "Reading\nhosts"):
        assert terminal.written.wait(60)
    assert "Reading\\nhosts" in terminal.getvalue()
    assert terminal.getvalue().endswith("\r\x1b[K")
    assert pipe.getvalue() == ""
