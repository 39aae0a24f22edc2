import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.files import is_table, read_table
from scheduler.model.errors import BadInput

HEADERS = ["host", "power_feed"]
ROWS = [{"host": "é1", "power_feed": "a"}, {"host": "007", "power_feed": ""}]


@pytest.mark.parametrize(
    "content",
    [
        "host,power_feed\né1,a\n007,\n",
        "\ufeffHost,Power Feed\r\né1,a\r\n007,\r\n",
        "HOST;power-feed\ré1;a\r007;",
        "Host\tPowerFeed\né1\ta\n007\t\n".encode("utf-16"),
        "host,power_feed\né1,a\n007\n".encode("cp1252"),
        "sep=:\nhost:power_feed\né1:a\n007:\n",
        "Hosts, by power feed;\nHost;\n;\nhost;power feed\né1;a\n;\n\n007;\n",
        ' host , "power_feed"\n é1 , "a"\n007,\n',
        '"host" ,"power_feed" \n"é1" ,"a" \n"007" ,""\n',
        ",host,power_feed,,\n,é1,a,,\n,007,,,\n",
        "host,power_feed\né1,a\n# from the second hall\nHost,Power Feed\n007,\n",
    ],
)
def test_saved_forms_read_alike(saved, content):
    assert [row for _, row in read_table(saved(content, "a.csv"), HEADERS)] == ROWS


def test_rows_know_their_first_line_and_keep_other_columns(saved):
    path = saved('Title\n\nhost,Rack Name\na,"x\ny"\n\nb,"z,""1"""\n', "a.csv")
    assert read_table(path, HEADERS) == [
        (4, {"host": "a", "rack_name": "x\ny"}),
        (7, {"host": "b", "rack_name": 'z,"1"'}),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2", "a.csv: no header line; expected columns from: host, power_feed"),
        ("host,Host\n1,2", "line 1: the column 'host' is given twice"),
        ("host,power_feed\na,b\nc,d,e", "line 3: 'e' is beyond the header's 2 columns"),
        ('host\na\n"b\nc\n', "line 3: not valid CSV: a quote is never closed"),
        ('host,power_feed\n"a,1\n"b",2\n', "line 2: not valid CSV"),
        ("\n", "the file is empty"),
    ],
)
def test_errors_name_file_and_line(saved, content, message):
    with pytest.raises(BadInput, match=message):
        read_table(saved(content, "a.csv"), HEADERS)


def test_is_table():
    names = ["a.csv", "A.CSV", "a.tsv", "a.yaml", "csv", "-"]
    assert [name for name in names if is_table(name)] == ["a.csv", "A.CSV", "a.tsv"]


@settings(deadline=None, max_examples=300)
@given(
    start=st.sampled_from([b"", b"sep=", b"host,power_feed\n"]),
    rest=st.binary() | st.text().map(str.encode) | st.text('a,;"\n\r\t ').map(str.encode),
)
def test_anything_gives_rows_or_bad_input(saved, start, rest):
    with contextlib.suppress(BadInput):
        for line, row in read_table(saved(start + rest, "a.csv"), HEADERS):
            assert line > 1
            assert all(isinstance(cell, str) for cell in row.values())
