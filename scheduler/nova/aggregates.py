"""Nova's host aggregates, copied into Billet so that its filters and groups see them."""

import logging

from scheduler.model import limits
from scheduler.model.errors import Conflict, InvalidRequest, NotFound
from scheduler.model.journal import Document
from scheduler.model.text import printable
from scheduler.model.topology import POOLS_KEY, ZONE_KEY
from scheduler.nova.core import PREFIX, Core
from scheduler.nova.fleet import Fleet

LOG = logging.getLogger(__name__)

# Metadata that makes an aggregate a rack, say. With a colon, it is never an isolation key.
LEVEL_KEY = "billet:level"


def wanted(fleet: Fleet) -> dict[str, Document]:
    """The copies, by name. Nova's list service hosts, and Billet's the nodes of those."""
    copies = {}
    for aggregate in fleet.aggregates:
        # Reports carry the zone. As an aggregate, it would be one domain for groups with no level.
        metadata = {key: value for key, value in aggregate.metadata.items() if key != ZONE_KEY}
        if aggregate.metadata and not metadata:
            continue
        name = PREFIX + aggregate.name
        nodes = [node for host in aggregate.services for node in fleet.by_service.get(host, ())]
        copies[name if len(name) <= limits.NAME_LENGTH else PREFIX + aggregate.uuid] = {
            "hosts": sorted(node.name for node in nodes),
            # Nova's metadata must not fence Cinder's pools on the same machines.
            "metadata": metadata | {POOLS_KEY: "false"},
            "level": aggregate.metadata.get(LEVEL_KEY) or None,
        }
    return copies


class Mirror:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._refused: dict[str, str] = {}  # the last error of each, so that it is logged once

    def update(self, fleet: Fleet) -> None:
        """Write what differs, and nothing if nothing does."""
        copies, present = wanted(fleet), self._core.copies("get_aggregates")
        # Removals come first, or a host that changes rack would be in two.
        for name, old in present.items():
            if name not in copies:
                self._write("delete_aggregate", name)
            elif gone := sorted({*old["hosts"]} - {*copies[name]["hosts"]}):
                self._write("update_aggregate", name, remove_hosts=gone)
        for name, copy in copies.items():
            old = present.get(name, {})
            held = {key: old.get(key) for key in copy} | {"hosts": sorted(old.get("hosts", ()))}
            # If it overlaps another of its level, its metadata must still fence its hosts.
            for attempt in (copy, copy | {"level": None}):
                if held == attempt or self._write("set_aggregate", name, **attempt):
                    break

    def _write(self, method: str, name: str, **arguments: object) -> bool:
        try:
            self._core.call(method, name=name, **arguments)
        except NotFound:
            pass  # Another scheduler deleted it first.
        except (Conflict, InvalidRequest) as error:
            if self._refused.get(name) != str(error):
                LOG.warning("Cannot copy aggregate %s: %s", printable(name), error)
            self._refused[name] = str(error)
            return False
        return True
