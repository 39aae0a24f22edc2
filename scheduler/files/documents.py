"""JSON and YAML files, as plain JSON values."""

import json
import math
import re
from typing import Any

from scheduler.files.plain_yaml import TOO_DEEP, parse_yaml
from scheduler.files.source import Path, fault, read_text, suffix
from scheduler.model import limits
from scheduler.model.errors import BadInput
from scheduler.model.text import quoted

_LIKE_JSON = re.compile(r"\s*[\[{]")


class _UnsupportedJson(Exception):
    """Well-formed JSON that Billet does not take. The JSON parser cannot say on which line."""


def read_document(path: Path) -> Any:
    """Read a JSON or YAML file, or standard input for ``-``.

    A file named ``.json`` must be JSON. ``plain_yaml`` says how YAML's bare words are read.
    """
    text = read_text(path)
    must_be_json = suffix(path) == ".json"
    if must_be_json or _LIKE_JSON.match(text):
        try:
            return _parse_json(text)
        except json.JSONDecodeError as error:
            if must_be_json:
                raise fault(path, f"not valid JSON: {_describe(error)}", error.lineno) from None
        except _UnsupportedJson as error:
            raise _locate(path, text, str(error)) from None
    return parse_yaml(path, text)


def _describe(error: json.JSONDecodeError) -> str:
    found = error.doc[error.pos : error.pos + 1]
    if not found:
        return "the file ends too soon"
    if found in "]}" and error.doc[: error.pos].rstrip().endswith(","):
        return f"remove the comma before {found}"
    return f"{error.msg.removesuffix(' at')} at column {error.colno}, where it has {quoted(found)}"


def _parse_json(text: str) -> Any:
    try:
        # NaN and Infinity are not JSON. Like YAML's .nan and .inf, they stay text.
        value = json.loads(text, object_pairs_hook=_mapping, parse_float=_float, parse_constant=str)
    except RecursionError:
        raise _UnsupportedJson(TOO_DEEP) from None
    except json.JSONDecodeError:
        raise
    except ValueError:
        raise _UnsupportedJson("a number has too many digits") from None
    _check_depth(value)
    return value


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        seen = set()
        for key, _ in pairs:
            if key in seen:
                raise _UnsupportedJson(f"the key {quoted(key)} is given twice")
            seen.add(key)
    return mapping


def _float(text: str) -> float | str:
    number = float(text)
    return number if math.isfinite(number) else text


def _check_depth(value: Any) -> None:
    level = [value] if type(value) in (dict, list) else []
    for _ in range(limits.NESTING):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
    if level:
        raise _UnsupportedJson(TOO_DEEP)


def _locate(path: Path, text: str, problem: str) -> BadInput:
    """Find the problem's line with the slower YAML parser, since nearly all JSON is YAML too."""
    try:
        parse_yaml(path, text)
    except BadInput as error:
        if str(error).endswith(problem):
            return error
    return fault(path, problem)
