"""Nova's host aggregates, copied into Billet so that its filters and groups see them."""

import logging
from collections.abc import Mapping

from scheduler.model import fields, limits
from scheduler.model.errors import Conflict, InvalidRequest, NotFound, Unavailable
from scheduler.model.journal import Document
from scheduler.model.text import printable
from scheduler.model.topology import (
    CAP_KEY,
    FENCE_PREFIX,
    POOLS_KEY,
    SHARED_KEY,
    STRICT_KEY,
    ZONE_KEY,
)
from scheduler.nova.fleet import NovaFleet
from scheduler.nova.scheduler_api import PREFIX, SchedulerAPI
from scheduler.rules.topology import aggregate_checks

LOG = logging.getLogger(__name__)

# This key gives an aggregate a level, such as rack. Its colon keeps it out of image isolation.
LEVEL_KEY = "billet:level"
# Every built-in multiplier has a name that ends so.
_MULTIPLIER_SUFFIXES = ("_weight_multiplier", "volume_number_multiplier")


def wanted(fleet: NovaFleet, as_nova: bool = False) -> dict[str, Document]:
    """The copies, by name. Each lists the nodes of Nova's service hosts, and those of Placement."""
    copies = {}
    for aggregate in fleet.aggregates:
        # The zone is left out, since reports carry it. A zone that was copied as an aggregate would
        # count as one domain for the groups that have no level.
        metadata = {key: value for key, value in aggregate.metadata.items() if key != ZONE_KEY}
        if aggregate.metadata and not metadata:
            continue
        for key in _unreadable_multipliers(metadata):
            del metadata[key]
        if as_nova:
            metadata = without_dormant(metadata)
        name = PREFIX + aggregate.name
        nodes = [node for host in aggregate.services for node in fleet.by_service.get(host, ())]
        nodes += [fleet.by_uuid[uuid] for uuid in aggregate.nodes if uuid in fleet.by_uuid]
        copies[name if len(name) <= limits.NAME_LENGTH else PREFIX + aggregate.uuid] = {
            "hosts": sorted({node.name for node in nodes}),
            # Nova's metadata must not fence Cinder's pools on the same machines.
            "metadata": metadata | {POOLS_KEY: "false"},
            "level": aggregate.metadata.get(LEVEL_KEY) or None,
        }
    return copies


def _unreadable_multipliers(metadata: Mapping[str, str]) -> list[str]:
    """Nova uses the option in place of a multiplier that is not a number, so a copy omits it."""
    found = []
    for key, text in metadata.items():
        if key.endswith(_MULTIPLIER_SUFFIXES):
            try:
                fields.figure(text, key)
            except InvalidRequest:
                found.append(key)
    return found


def without_dormant(metadata: Mapping[str, str]) -> dict[str, str]:
    """The metadata less what Nova passes over, and Billet would refuse the whole aggregate for."""
    return {
        key: value
        for key, value in metadata.items()
        if key != SHARED_KEY and not (key in (CAP_KEY, STRICT_KEY) and fault_in({key: value}))
    }


def fault_in(metadata: Mapping[str, str]) -> str | None:
    """Why Billet would reject this metadata in a copy."""
    try:
        aggregate_checks.metadata({**metadata, POOLS_KEY: "false"}, "metadata")
    except InvalidRequest as error:
        return str(error)
    return None


def _valid_part(copy: Document) -> Document:
    """The part of a copy that Billet accepts. Its fences also keep images off other hosts."""
    entries = [
        (key, value)
        for key, value in copy["metadata"].items()
        if key != SHARED_KEY and not fault_in({key: value})
    ]
    entries.sort(key=lambda entry: not entry[0].startswith((POOLS_KEY, FENCE_PREFIX)))
    return copy | {"level": None, "metadata": dict(entries[: limits.MAPPING_KEYS])}


class AggregateCopier:
    def __init__(self, scheduler: SchedulerAPI) -> None:
        self._scheduler = scheduler
        # Each aggregate's errors are kept, so that they are logged only once.
        self._refused: dict[str, set[str]] = {}
        self._unreadable: set[tuple[str, str]] = set()  # Each is an aggregate's name and a key.

    def update(self, fleet: NovaFleet) -> set[str]:
        """Write what differs. Returns the hosts that some of Nova's metadata does not fence."""
        copies = wanted(fleet, as_nova=self._scheduler.profile is not None)
        present = self._scheduler.copies("get_aggregates")
        self._warn_of_multipliers(fleet)
        # Removals come first, or a host that changes rack would be in two.
        for name, old in present.items():
            if name not in copies:
                self._write("delete_aggregate", name)
            elif gone := sorted({*old["hosts"]} - {*copies[name]["hosts"]}):
                self._write("update_aggregate", name, remove_hosts=gone)
        unfenced = set()
        for name, copy in copies.items():
            old = present.get(name, {})
            if self._set(name, old, copy):
                self._refused.pop(name, None)
                continue
            # A copy that overlaps another of its level loses its level, but keeps its metadata.
            if self._set(name, old, copy | {"level": None}):
                continue
            unfenced.update(copy["hosts"])
            if not self._set(name, old, _valid_part(copy)):
                raise Unavailable(f"no part of aggregate {printable(name)} can be copied")
        return unfenced

    def _warn_of_multipliers(self, fleet: NovaFleet) -> None:
        found = {
            (aggregate.name, key)
            for aggregate in fleet.aggregates
            for key in _unreadable_multipliers(aggregate.metadata)
        }
        for name, key in sorted(found - self._unreadable):
            LOG.warning(
                "Ignoring %s of Nova's aggregate %s: it is not a number",
                printable(key),
                printable(name),
            )
        self._unreadable = found

    def _set(self, name: str, old: Document, new: Document) -> bool:
        """Write a copy unless it is already as wanted. Returns False if Billet refuses it."""
        current = {key: old.get(key) for key in new} | {"hosts": sorted(old.get("hosts", ()))}
        if current == new:
            return True
        return self._write("set_aggregate", name, **new)

    def _write(self, method: str, name: str, **arguments: object) -> bool:
        try:
            self._scheduler.call(method, name=name, **arguments)
        except NotFound:
            pass  # Another scheduler deleted it first.
        except (Conflict, InvalidRequest) as error:
            if str(error) not in self._refused.setdefault(name, set()):
                LOG.warning("Cannot copy aggregate %s: %s", printable(name), printable(error))
            self._refused[name].add(str(error))
            return False
        return True
