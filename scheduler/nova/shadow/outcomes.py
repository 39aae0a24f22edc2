"""Learns what nova-scheduler answered. Its reply cannot be heard, so this reads what came of it.

An allocation proves that a host had room, except for NUMA cells and PCI devices. nova-scheduler can
give out more of those than there are, so such a server's host is the one that has claimed it.
"""

import datetime
import re
import time

import cachetools

from scheduler.model import limits
from scheduler.model.errors import BilletError
from scheduler.model.journal import Document
from scheduler.nova.fleet import NovaFleet
from scheduler.nova.shadow.activity import NODE, TASK, NovaActivity
from scheduler.nova.shadow.backlog import HeardRequest
from scheduler.rest.placement_client import Placement

OPERATIONS = {
    "migration": "migrate",
    "resize": "resize",
    "live-migration": "live migrate",
    "evacuation": "evacuate",
}
_REFUSAL = ("No valid host", "NoValidHost")  # The message of Nova's refusal begins with either.
_TURNED_AWAY = re.compile("Exceeded maximum number of retries|Build of .* was re-scheduled")
_BEFORE_CLAIM = ("accepted", "pre-migrating")  # A migration may already name its destination.
# A database may keep only whole seconds, and a conductor's clock is not quite that of nova-api.
_CLOCK_ERROR = datetime.timedelta(seconds=2)
_ERROR_SECONDS = 10  # An action has its error this soon after its migration has failed.


class NoOutcome(BilletError):
    """What nova-scheduler answered will never be known."""


class OutcomeReader:
    """The clients show the cloud as it is now. One thread uses this."""

    def __init__(self, nova: NovaActivity, placement: Placement) -> None:
        self._nova, self._placement = nova, placement
        # These migrations belong to requests that have been heard.
        self._taken: cachetools.TTLCache[str, bool] = cachetools.TTLCache(
            limits.CONSUMERS_PER_REQUEST, 3600
        )

    def look(self, request: HeardRequest, fleet: NovaFleet) -> None:
        """Set the request's ``hosts``, if Nova has got that far. Raises ``NoOutcome``."""
        if request.spec.is_rebuild:
            request.hosts = self._of_rebuild(request)
        elif request.is_boot and request.needs_parts:
            request.hosts = self._of_claimed_boot(request)
        elif request.is_boot:
            request.hosts = self._of_boot(request, fleet)
        elif migration := self._migration(request):
            request.hosts = self._of_move(request, migration)
        else:
            request.hosts = self._of_unshelve(request, fleet)
        request.known_at = time.monotonic()

    def _of_boot(self, request: HeardRequest, fleet: NovaFleet) -> list[str] | None:
        # The scheduler allocates in order, and takes all back if one fails. So the last one tells.
        *others, last = request.spec.servers
        if host := self._allocated(last, fleet):
            return [*(self._host_of_placed(server, fleet) for server in others), host]
        server = self._server(last)
        if (fault := _fault(server)) is None:
            return None
        if _is_refusal(fault):
            return []
        raise NoOutcome(f"Nova failed to build {last}: {fault}")

    def _of_claimed_boot(self, request: HeardRequest) -> list[str] | None:
        hosts, faults = [], []
        for uuid in reversed(request.spec.servers):  # The last is the last to have its outcome.
            server = self._server(uuid)
            if host := server.get(NODE):
                hosts.append(host)
            elif (fault := _fault(server)) is None:
                return None
            elif _is_refusal(fault):
                return []
            else:
                faults.append(fault)
        if faults and (hosts or not all(map(_TURNED_AWAY.match, faults))):
            raise NoOutcome(f"Nova failed to build {len(faults)} of its servers: {faults[0]}")
        request.turned_away = bool(faults)
        return hosts[::-1]

    def _host_of_placed(self, server: str, fleet: NovaFleet) -> str:
        if host := self._allocated(server, fleet) or self._server(server).get(NODE):
            return host
        raise NoOutcome(f"{server} left its host before that was read")

    def _of_rebuild(self, request: HeardRequest) -> list[str] | None:
        server = self._server(request.spec.servers[0])
        if server.get(TASK) == "rebuilding":
            return None
        if server["status"] != "ERROR":
            return request.spec.listed("force_nodes")[:1]
        return self._refused(request)

    def _of_move(self, request: HeardRequest, migration: Document) -> list[str] | None:
        failed = migration["status"] in ("error", "failed")
        unclaimed = request.needs_parts and (failed or migration["status"] in _BEFORE_CLAIM)
        if migration["dest_node"] and not unclaimed:
            return [migration["dest_node"]]
        if failed:
            return self._refused(request)
        if migration["status"] == "cancelled":
            raise NoOutcome("the migration was cancelled before it had a destination")
        return None

    def _of_unshelve(self, request: HeardRequest, fleet: NovaFleet) -> list[str] | None:
        if request.spec.listed("ignore_hosts"):
            raise NoOutcome("Nova lists no migration for it")
        request.record["operation"] = "unshelve"
        (uuid,) = request.spec.servers
        server = self._server(uuid)  # It is read first, so that no allocation is missed.
        if host := server.get(NODE) if request.needs_parts else self._allocated(uuid, fleet):
            return [host]
        return None if server.get(TASK) else self._refused(request)

    def _refused(self, request: HeardRequest) -> list[str] | None:
        """For an operation that ended with no host: no hosts, if it was the scheduler's doing."""
        errors = self._nova.errors_of(request.spec.servers[0], request.record["request_id"])
        if errors == [] and time.monotonic() - request.heard_at < _ERROR_SECONDS:
            return None
        if errors and not any(map(_is_refusal, errors)):
            raise NoOutcome(f"it failed outside the scheduler: {errors[0][:200]}")
        request.certain = bool(errors)
        return []

    def _migration(self, request: HeardRequest) -> Document | None:
        """The conductor makes it before it calls the scheduler. It does not name its request."""
        listed = self._nova.migrations(request.asked - _CLOCK_ERROR, request.spec.servers[0])
        for migration in reversed(list(listed)):
            uuid = migration["uuid"]
            if uuid == request.migration or not (request.migration or uuid in self._taken):
                request.migration, request.source = uuid, migration["source_node"]
                operation = OPERATIONS.get(migration["migration_type"], "move")
                request.record |= {"id": uuid, "operation": operation}
                return migration
        return None

    def close(self, request: HeardRequest) -> None:
        """Note that a request is finished, so that its migration is not taken for a later one's."""
        if request.migration:
            self._taken[request.migration] = True

    def _allocated(self, server: str, fleet: NovaFleet) -> str | None:
        """The node on which a server has its allocation."""
        providers = self._placement.read_consumer(server).allocations
        for uuid in providers:
            if node := fleet.by_uuid.get(uuid):
                return node.name
        # The node is new, or Billet has left it out. A sharing provider has no CPUs or memory.
        for uuid in sorted(providers, key=lambda uuid: "MEMORY_MB" not in providers[uuid]):
            root = self._placement.request("GET", f"/resource_providers/{uuid}")
            path = f"/resource_providers/{root['root_provider_uuid']}"
            return str(self._placement.request("GET", path)["name"])
        return None

    def _server(self, uuid: str) -> Document:
        server = self._nova.server_fields(uuid)
        if server is None:
            raise NoOutcome(f"{uuid} was deleted before its outcome was read")
        return server


def _fault(server: Document) -> str | None:
    """Why a server is in error. Nova saves that a moment after the status."""
    failed = server["status"] == "ERROR" and "fault" in server
    return str(server["fault"]["message"][:200]) if failed else None


def _is_refusal(message: str) -> bool:
    return message.startswith(_REFUSAL)
