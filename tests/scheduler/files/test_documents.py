import contextlib
import io
import json
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.files import read_document
from scheduler.model import limits
from scheduler.model.errors import BadInput

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=8,
)  # fmt: skip
SYNTAX = st.lists(
    st.sampled_from(
        [*"[]{}:,-?|>#'\"\\\n\t a1", ": ", "- ", "&a ", "*a", "<<: ", "!!str ", "---\n"]
    )
).map("".join)


@pytest.mark.parametrize(
    "word",
    [
        "no",
        "on",
        "y",
        "0123",
        "0x1f",
        "1_000",
        "+5",
        "-0",
        "22.10",
        "1e3",
        "1:30",
        ".inf",
        ".nan",
        "2024-01-02",
        "2024-01-02T03:04:05Z",
    ],
)
def test_a_word_that_yaml_would_mangle_stays_text(saved, word):
    assert read_document(saved(f"{word}: {word}", "a.yaml")) == {word: word}


@pytest.mark.parametrize(
    ("word", "value"),
    [
        ("12", 12),
        ("-3", -3),
        ("1.0", 1.0),
        ("0.25", 0.25),
        ("True", True),
        ("false", False),
        ("~", None),
        ("", None),
        ("'12'", "12"),
        ("!!str 12", "12"),
    ],
)
def test_plain_values(saved, word, value):
    [found] = read_document(saved(f"- {word}", "a.yaml"))
    assert (found, type(found)) == (value, type(value))


def test_keys_are_text(saved):
    assert read_document(saved("1: a\ntrue: b", "a.yaml")) == {"1": "a", "true": "b"}


def test_numbers_that_json_lacks_stay_text(saved):
    assert read_document(saved("[NaN, 1e999, 1e3]", "a.json")) == ["NaN", "1e999", 1000.0]


def test_merges_and_aliases_are_copies(saved):
    text = "a: &a {x: [1], y: 1}\nb: {y: 2, <<: *a}\n---\n"
    document = read_document(saved(text, "a.yaml"))
    document["a"]["x"].append(2)
    assert document["b"] == {"x": [1], "y": 2}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("text", ['{"a":\r\n\t"é€"}\r\n', "b: &x é€\r\na: *x\r\n"])
def test_encodings_and_line_ends(saved, encoding, text):
    assert read_document(saved(text.encode(encoding), "a"))["a"] == "é€"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_needs_its_byte_order_mark(saved, encoding):
    assert read_document(saved("\ufeffa: é€".encode(encoding), "a")) == {"a": "é€"}
    with pytest.raises(BadInput, match="UTF-16 with no byte-order mark; save it as UTF-8"):
        read_document(saved("a: é€".encode(encoding), "a"))


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        *((word, "utf-8") for word in ["✓", "→", "©", "½U", "🚀", "東京", "Zürich", "\u200b"]),
        *((word, "cp1252") for word in ["ÀÉÎÕÜ", "25°C", "£5", "Zürich"]),
        ("ÀÉÎÕÜ", "utf-16"),
    ],
    ids=ascii,
)
@pytest.mark.parametrize("comment", ["", "# coding: cp1252\n"])
def test_short_files_that_look_unlike_prose_are_read_exactly(saved, word, encoding, comment):
    assert read_document(saved(f"{comment}a: {word}\n".encode(encoding), "a")) == {"a": word}


def test_reading_logs_nothing(saved, caplog):
    caplog.set_level(1)
    assert read_document(saved("a: é", "a")) == {"a": "é"}
    assert caplog.records == []


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"{a: 1}")))
    assert read_document("-") == {"a": 1}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.yaml", "a: 1\nb: 2\na: 3", "a.yaml, line 3: the key 'a' is given twice"),
        ("a.json", '{"a": 1,\n"a": 3}', "a.json, line 2: the key 'a' is given twice"),
        ("a.json", '[1,\n2 3]', "a.json, line 2: not valid JSON"),
        ("a.json", "[1,\n]", "not valid JSON: .*comma"),
        ("a.json", "[1,\n2", "line 2: not valid JSON: the file ends too soon"),
        ("a.yaml", "a:\n\tb: 2", "line 2: not valid YAML: .*indent with spaces"),
        ("a.yaml", "a:\xa01\nb: 2", "line 2: not valid YAML: .*no-break spaces"),
        ("a.yaml", "a:\n\xa0\xa0b: 2", "line 2: replace the no-break spaces"),
        ("a.yaml", "```yaml\na: 1\n```", "line 1: not valid YAML: .*remove the ```"),
        ("a.yaml", "a: 1\nb: \x07", "a.yaml, line 2: not valid YAML"),
        ("a.yaml", "a: 1\n---\nb: 2", "line 2: a second document"),
        ("a.yaml", "a: &a [*a]", "line 1: the alias 'a' has no anchor"),
        ("a.yaml", "traits: [!CUSTOM_OLD ]", "the tag '!CUSTOM_OLD' is not supported; use quotes"),
        ("a.yaml", "[a]: 1", "a key must be text"),
        ("a.yaml", "# nothing\n", "the file is empty"),
        ("a.json", "", "the file is empty"),
        ("a.json", "[" + "1" * 5000 + "]", "too many digits"),
        ("a.yaml", b"a: 1\nb: \x81", "line 2: the text cannot be decoded"),
        ("a.yaml", b"\xef\xbb\xbfa: \xe9", "the text cannot be decoded"),
        ("a.yaml", b"PK\x03\x04", "workbook"),
    ],
)  # fmt: skip
def test_errors_name_file_and_line(saved, name, content, message):
    with pytest.raises(BadInput, match=message):
        read_document(saved(content, name))


def test_unreadable_files(tmp_path):
    with pytest.raises(BadInput, match=r"gone\\n: cannot be read: No such file"):
        read_document(tmp_path / "gone\n")
    with pytest.raises(BadInput, match="Is a directory"):
        read_document(tmp_path)


@pytest.mark.parametrize("name", ["a.json", "a.yaml"])
def test_nesting_is_bounded(saved, name):
    def nested(depth):
        text = "[" * depth + "]" * depth if name == "a.json" else "- " * depth + "x"
        return saved(text, name)

    assert read_document(nested(limits.NESTING))
    for depth in (limits.NESTING + 1, 100_000):
        with pytest.raises(BadInput, match="nested deeper than the limit of 32"):
            read_document(nested(depth))


def test_aliases_cannot_deepen_a_file_past_the_limit(saved):
    lines = ["- &a0 [x]", *(f"- &a{n + 1} [*a{n}]" for n in range(limits.NESTING))]
    with pytest.raises(BadInput, match="nested deeper"):
        read_document(saved("\n".join(lines), "a.yaml"))


@pytest.mark.parametrize(("first", "levels"), [("x", 20), ("x" * 200_000, 1)], ids=["many", "long"])
def test_aliases_are_bounded(saved, monkeypatch, first, levels):
    monkeypatch.setattr(limits, "YAML_ALIAS_VALUES", 10_000)
    lines = [f"- &a0 {first}", *(f"- &a{n + 1} [{f'*a{n}, ' * 9}]" for n in range(levels))]
    with pytest.raises(BadInput, match="aliases add more than the limit"):
        read_document(saved("\n".join(lines), "a.yaml"))


def test_size_is_bounded(saved, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 10)
    assert read_document(saved("[12345678]", "a.json")) == [12345678]
    with pytest.raises(BadInput, match="larger than the limit"):
        read_document(saved("[123456789]", "a.json"))


@settings(deadline=None, max_examples=50, derandomize=True)
@given(value=VALUES)
def test_what_json_writes_reads_back(saved, value):
    assert read_document(saved(json.dumps([value]), "a.json")) == [value]
    assert read_document(saved(yaml.safe_dump([value]), "a.yaml")) == [value]


@settings(deadline=None, max_examples=300)
@given(content=st.binary() | st.text() | SYNTAX, name=st.sampled_from(["a.json", "a.yaml"]))
def test_anything_gives_plain_json_or_bad_input(saved, content, name):
    with contextlib.suppress(BadInput):
        value = read_document(saved(content, name))
        assert json.loads(json.dumps(value, allow_nan=False)) == value
