"""Cinder's expression language."""

import pytest

from scheduler.engine.expressions.functions import FunctionError, evaluate

SCOPES = {"volume": {"size": 10}, "stats": {"free": 7.9, "name": "lvm", "text": "2.5", "list": [1]}}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1 + 2 * 3 - 4 / 8", 6.5),
        ("-2 ^ 2", -4),
        ("2 ^ 3 ^ 2", 512),
        ("max(1, abs(-5), min(9, volume.size))", 9),
        ("1 < volume.size <= 10", True),
        ("1 <> 1", False),
        ("volume.size > 5 ? 100 : 0", 100),
        ("not 0 AND stats.name == 'lvm'", True),
        ("1 && 1 && 0", False),
        ("0 || 0 or 1", True),
        ("stats.free", 7),
        ("stats.text * 2", 5),
        ("False", "False"),
    ],
)
def test_values(text, value):
    assert evaluate(text, SCOPES) == value


@pytest.mark.parametrize(
    "text",
    [
        "",
        "1 +",
        "1 / 0",
        "9 ^ 9 ^ 9 ^ 9",
        "'a' * 1000000",
        "stats.missing",
        "stats.list",
        "__import__('os')",
        "(" * 1000 + "1" + ")" * 1000,
        "-" * 1000 + "1",
        "1+" * 5000 + "1",
    ],
    ids=lambda text: text[:20],
)
def test_errors(text):
    with pytest.raises(FunctionError):
        evaluate(text, SCOPES)
