"""YAML as plain JSON values, with nothing lost on the way.

PyYAML's own loaders read ``no`` as false, ``0123`` as 83, ``1:30`` as 90 and ``22.10`` as 22.1, let
a repeated key win in silence, and expand aliases without bound. So values are built here from its
parser's events. A bare word is null, true or false only if spelled so, and a number only if that
number would be written the same way. Everything else, and every key, is text.
"""

import copy
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from scheduler.files.source import Path, fault
from scheduler.model import limits
from scheduler.model.errors import BadInput
from scheduler.model.text import quoted

TOO_DEEP = f"values are nested deeper than the limit of {limits.NESTING}"

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,999}")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)\.(0|[0-9]*[1-9])(e[-+][0-9]+)?")
_TAG = "tag:yaml.org,2002:"
_TEXT_TAGS = {"!", f"{_TAG}str", f"{_TAG}timestamp"}
_OTHER_TAGS = {_TAG + name for name in ("int", "float", "bool", "null", "seq", "map")}
_TAGS = {None, *_TEXT_TAGS, *_OTHER_TAGS}
_NO_BREAK_SPACE = "\xa0"  # It comes with text that is pasted from a web page.
_NO_BREAK_ADVICE = "replace the no-break spaces with plain ones"
# An alias of a long text costs as much as many short values, once it is written out.
_CHARACTERS_PER_VALUE = 100


class _YamlNode(NamedTuple):
    value: Any
    size: int  # How many values it holds, with long text counted as several.
    height: int  # How many levels of lists and mappings it has.


def parse_yaml(path: Path, text: str) -> Any:
    try:
        return _Builder(path, yaml.parse(text, Loader=_LOADER)).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        problem = f"not valid YAML: {error.problem}"
        if error.context and error.context_mark:
            problem += f" ({error.context} from line {error.context_mark.line + 1})"
        raise fault(path, problem + _likely_cause(text, line), line) from None
    except yaml.reader.ReaderError as error:
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, found.start()) + 1 if found else None
        raise fault(path, f"not valid YAML: {error.reason}", line) from None
    except UnicodeError:
        raise fault(path, "not valid YAML: an escape does not stand for a character") from None


def _likely_cause(text: str, line: int | None) -> str:
    """Advice on a cause that is hard to see in an editor, on this line or the one before."""
    lines = text.split("\n", line)[max(0, line - 2) : line] if line else []
    if any(_NO_BREAK_SPACE in each for each in lines):
        return f"; {_NO_BREAK_ADVICE}"
    if lines and re.match(r" *\t", lines[-1]):
        return "; indent with spaces, not tabs"
    if lines and lines[-1].startswith("```"):
        return "; remove the ``` lines"
    return ""


def _bare_value(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _DECIMAL.fullmatch(text) and math.isfinite(number := float(text)):
        return number
    return text


class _Builder:
    def __init__(self, path: Path, events: Iterator[Any]) -> None:
        self._path = path
        self._events = events
        self._anchors: dict[str, _YamlNode] = {}
        self._aliased = 0

    def document(self) -> Any:
        found = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._node(next(self._events), 0).value
                if found is None:
                    found = value
                elif value is not None:
                    raise self._fault(event, "a second document starts here; expected one")
        if found is None:
            raise fault(self._path, "the file is empty")
        return found

    def _node(self, event: Any, depth: int) -> _YamlNode:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if event.tag not in _TAGS:
            raise self._fault(event, f"the tag {quoted(event.tag)} is not supported; use quotes")
        if isinstance(event, yaml.ScalarEvent):
            is_text = event.tag in _TEXT_TAGS or (event.style and event.tag is None)
            value = event.value if is_text else _bare_value(event.value)
            node = _YamlNode(value, 1 + len(event.value) // _CHARACTERS_PER_VALUE, 0)
        elif depth >= limits.NESTING:
            raise self._fault(event, TOO_DEEP)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = self._sequence(depth + 1)
        else:
            node = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _alias(self, event: Any, depth: int) -> _YamlNode:
        node = self._anchors.get(event.anchor)
        if node is None:
            raise self._fault(event, f"the alias {quoted(event.anchor)} has no anchor before it")
        self._aliased += node.size
        if self._aliased > limits.YAML_ALIAS_VALUES:
            raise self._fault(
                event, f"aliases add more than the limit of {limits.YAML_ALIAS_VALUES} values"
            )
        if depth + node.height > limits.NESTING:
            raise self._fault(event, TOO_DEEP)
        return node._replace(value=copy.deepcopy(node.value))

    def _sequence(self, depth: int) -> _YamlNode:
        values, size, height = [], 1, 0
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            child = self._node(event, depth)
            values.append(child.value)
            size, height = size + child.size, max(height, child.height)
        return _YamlNode(values, size, height + 1)

    def _mapping(self, depth: int) -> _YamlNode:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        size, height = 1, 0
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key = self._node(event, depth)
            name = event.value if isinstance(event, yaml.ScalarEvent) else key.value
            if not isinstance(name, str):
                raise self._fault(event, f"a key must be text, not {quoted(name)}")
            if name.startswith(_NO_BREAK_SPACE) and not getattr(event, "style", None):
                raise self._fault(event, _NO_BREAK_ADVICE)
            if name in own:
                raise self._fault(event, f"the key {quoted(name)} is given twice")
            child = self._node(next(self._events), depth)
            if name == "<<" and not getattr(event, "style", None):
                self._merge(event, child.value, merged)
            else:
                own[name] = child.value
            size, height = size + key.size - 1 + child.size, max(height, child.height)
        return _YamlNode(merged | own, size, height + 1)

    def _merge(self, event: Any, value: Any, merged: dict[str, Any]) -> None:
        mappings = value if isinstance(value, list) else [value]
        for mapping in mappings:
            if not isinstance(mapping, dict):
                raise self._fault(event, f"<< merges mappings, not {quoted(mapping)}")
            for key in mapping:
                merged.setdefault(key, mapping[key])

    def _fault(self, event: Any, problem: str) -> BadInput:
        return fault(self._path, problem, event.start_mark.line + 1)
