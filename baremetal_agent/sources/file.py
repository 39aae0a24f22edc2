"""Nodes from a YAML, JSON or CSV file, hand-written or saved from Ironic's command line client."""

import logging
from collections.abc import Callable
from typing import Any

from oslo_config import cfg

from baremetal_agent.sources import NodeSource
from scheduler import files
from scheduler.agent import fields
from scheduler.agent.options import located, required
from scheduler.common import concurrency
from scheduler.files.source import fault
from scheduler.model.text import printable, quoted

LOG = logging.getLogger(__name__)

OPTS = [
    cfg.StrOpt(
        "nodes_file",
        help="For the file source: a YAML, JSON or CSV file of nodes, reread for each report. "
        "A relative path starts from the configuration file's directory.",
    ),
]


def _state(value: Any) -> str:
    return fields.text(value).lower()


def _text_or_none(value: Any) -> str | None:
    text = fields.text(value)
    return None if text.lower() in ("none", "null") else text


def _aggregates(value: Any) -> dict[str, str]:
    return {level: fields.text(name) for level, name in fields.mapping(value).items()}


# All else is dropped: an export's driver_info holds the address and user of each node's BMC.
_READERS: dict[str, Callable[[Any], Any]] = {
    "uuid": fields.text,
    "name": fields.text,
    "resource_class": fields.text,
    "traits": fields.names,
    "provision_state": _state,
    "power_state": _state,
    "maintenance": fields.flag,
    "fault": _text_or_none,
    "maintenance_reason": _text_or_none,
    "last_error": _text_or_none,
    "instance_uuid": _text_or_none,
    "properties": fields.mapping,
    "consumers": fields.names,
    "availability_zone": fields.text,
    "aggregates": _aggregates,
}
# Older clients head their columns with labels, of which only this one is not the field's name.
_SPELLINGS = {**{field: field for field in _READERS}, "provisioning_state": "provision_state"}
_FAULTS_LOGGED = 10


class FileSource(NodeSource):
    @classmethod
    def register_opts(cls, conf: cfg.ConfigOpts) -> None:
        conf.register_opts(OPTS, "baremetal")

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        super().__init__(conf)
        path = required(conf, "baremetal", "nodes_file")
        self._path = located(conf, "baremetal", "nodes_file", path)
        self._faults: list[str] = []

    def get_nodes(self) -> list[dict[str, Any]]:
        nodes, faults = concurrency.run_native(lambda: read_nodes(self._path))
        if faults != self._faults:
            self._faults = faults
            for problem in faults[:_FAULTS_LOGGED]:
                LOG.warning("%s", printable(f"{self._path}, {problem}"))
        return nodes


def read_nodes(path: str) -> tuple[list[dict[str, Any]], list[str]]:
    """Return a file's nodes, and what is wrong with single ones.

    A bad value is sent as it stands, so that the scheduler leaves out that node alone and lists it
    as rejected. A fault in the file's shape raises ``BadInput``.
    """
    nodes, faults = [], []
    any_has_class = False
    first_seen: dict[str, str] = {}
    for where, entry in _entries(path):
        try:
            if not isinstance(entry, dict):
                raise ValueError(f"expected a mapping of a node's fields, not {quoted(entry)}")
            entry = fields.respell(entry, _SPELLINGS)
            fields.check_spelling(entry, _READERS)
        except ValueError as error:
            raise fault(path, f"{where}: {error}") from None
        any_has_class |= "resource_class" in entry
        node, problems = _node(entry)
        identity = str(node.get("uuid") or node.get("name") or where)
        first = first_seen.setdefault(identity, where)
        if first != where:
            problems.append(f"{quoted(identity)} repeats {first}, and replaces it")
        nodes.append(node)
        faults += [f"{where}: {problem}" for problem in problems]
    if nodes and not any_has_class:
        raise fault(path, "no node has a resource_class; if this is an export, use --long")
    return nodes, faults


def _entries(path: str) -> list[tuple[str, Any]]:
    if files.is_table(path):
        rows = files.read_table(path, _SPELLINGS)
        if not rows:
            # An export that failed looks like this, and would take every node away.
            raise fault(path, "there are no rows under the header")
        return [(f"line {line}", row) for line, row in rows]
    document = files.read_document(path)
    if isinstance(document, dict):
        if stray := document.keys() & _READERS:
            raise fault(path, f"{min(stray)} is outside the list of nodes; check its indentation")
        lists = [value for key, value in document.items() if files.normalise_header(key) == "nodes"]
        document = lists[0] if len(lists) == 1 else document
    if _is_keyed_by_name(document):
        return [(f"node {quoted(name)}", _named(name, node)) for name, node in document.items()]
    if not isinstance(document, list):
        raise fault(
            path, "expected a list of nodes, alone or under the key nodes, or nodes by name"
        )
    return [(f"node {number}", entry) for number, entry in enumerate(document, 1)]


def _is_keyed_by_name(document: Any) -> bool:
    """Whether each key is a node's name, as in Bifrost's inventory."""
    return isinstance(document, dict) and any(isinstance(node, dict) for node in document.values())


def _named(name: str, node: Any) -> Any:
    if isinstance(node, dict) and "name" not in map(files.normalise_header, node):
        return {"name": name, **node}
    return node


def _node(entry: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    node: dict[str, Any] = {}
    problems = []
    for field, read in _READERS.items():
        value = entry.get(field)
        if value is None or (isinstance(value, str) and not value.strip()):
            # An empty instance_uuid means that the node is free. A missing one means unknown.
            if field == "instance_uuid" and field in entry:
                node[field] = None
            continue
        try:
            node[field] = read(value)
        except ValueError as error:
            node[field] = value
            problems.append(f"{field} {error}, not {quoted(value)}")
    if "uuid" not in node and "name" not in node:
        problems.append("a node needs a uuid or a name")
    if "resource_class" not in node:
        problems.append("a node needs a resource_class")
    return node, problems
