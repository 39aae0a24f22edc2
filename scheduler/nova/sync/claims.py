"""Keeps the claims that Nova owns in step with Placement and with Nova.

Nova never tells a scheduler how an operation ends. Its conductor takes alternates, forces moves and
reverts them without a word. So a server whose claim differs from its host's allocations is watched:
each round asks Nova and Placement about it and corrects its claim, until it is no longer busy.

A new server's claim is confirmed once it has its allocation and, if the cell's database can be
read, once it has been built. So a claim that goes to an alternate was still held, which is how
every scheduler learns that the first host failed the build.
"""

import contextlib
import logging
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence

from scheduler.common.batches import batches, bisect_on_failure
from scheduler.model.errors import Conflict, NotFound, Unavailable
from scheduler.model.journal import Document
from scheduler.model.text import printable
from scheduler.nova.allocations import ServerAllocations
from scheduler.nova.apis import Apis
from scheduler.nova.fleet import Node, NovaFleet
from scheduler.nova.records import Server
from scheduler.nova.scheduler_api import OWNER, SchedulerAPI, pages
from scheduler.nova.translate.reports import InTransit
from scheduler.rest import names
from scheduler.rest.placement_client import Refused

LOG = logging.getLogger(__name__)

_HOSTS_AT_ONCE = 200
_PER_ROUND = 100  # Each server costs two calls, and the next report waits for them.
_RENEW_WITHIN = 300  # A move or a build is renewed when it has fewer seconds left than this.


class ClaimSync:
    def __init__(self, scheduler: SchedulerAPI, apis: Apis, allocations: ServerAllocations) -> None:
        self._scheduler = scheduler
        self._apis = apis
        self._allocations = allocations
        self._lock = threading.Lock()
        # The watched servers are in order, each with the hosts that its operation has touched.
        self._watched: dict[str, set[str]] = {}
        self._just_reconciled: set[str] = set()
        self.in_transit: dict[str, InTransit] = {}  # It has only the hosts with such servers.

    def watch(self, server: str, hosts: Iterable[str] = ()) -> None:
        """Follow a server until Nova has finished with it."""
        with self._lock:
            self._watched.setdefault(server, set()).update(hosts)

    def changing_hosts(self) -> set[str]:
        """Hosts from which Nova may delete an allocation, or may have since they were read."""
        building = [host for host, servers in self.in_transit.items() if servers.building]
        with self._lock:
            return self._just_reconciled.union(building, *self._watched.values())

    def compare(self, fleet: NovaFleet, hosts: Iterable[str]) -> set[str]:
        """Confirm the claims that agree with these hosts' allocations, and watch the others.

        Returns the consumers that have no claim.
        """
        self._just_reconciled = set()
        self.in_transit = {h: found for h, found in self.in_transit.items() if h in fleet.nodes}
        unclaimed, to_confirm = set(), {}
        for node, claims in self._with_claims([fleet.nodes[host] for host in hosts]):
            host, allocations = node.name, node.tree.totals()
            here = [name for name, claim in claims.items() if _is_on(claim, host)]
            evacuated = self._evacuated(host).intersection(allocations).difference(here)
            unclaimed |= allocations.keys() - claims.keys()
            for consumer in filter(self._allocations.in_doubt, allocations):
                self.watch(consumer, [host])  # A write that timed out may land at any time.
            building, leaving = set(), set()
            for consumer, claim in claims.items():
                if claim["owner"] != OWNER:
                    continue
                expected = (host, allocations.get(consumer), None)
                if (claim["host"], claim["resources"], claim["moving_to"]) != expected:
                    self.watch(consumer, [host])
                    if claim["moving_to"] and claim["host"] == host and node.kind == "compute":
                        leaving.add(consumer)
                elif claim["state"] == "held" and _may_be_building(consumer, node):
                    building.add(consumer)
                    self._renew_if_expiring(claim)
                elif claim["state"] == "held":
                    to_confirm[consumer] = host
            self._note(host, InTransit(evacuated, frozenset(building), frozenset(leaving)))
        # Nova's report would confirm them too, except on nodes that an agent of Billet's reports.
        for page in pages(list(to_confirm.items())):
            # A claim that a request has changed meanwhile is left as it is.
            bisect_on_failure(self._confirm, page, (NotFound, Conflict))
        return unclaimed

    def _with_claims(self, nodes: list[Node]) -> Iterator[tuple[Node, dict[str, Document]]]:
        """Each node with the claims that are on it, and those of its allocations' consumers."""
        for some in batches(nodes, _HOSTS_AT_ONCE):
            claimed = self._scheduler.consumers_on([node.name for node in some])
            allocated = {node.name: node.tree.consumers() for node in some}
            found = self._scheduler.claims(set().union(*claimed.values(), *allocated.values()))
            for node in some:
                here = (c for c in claimed[node.name] if c in found and _is_on(found[c], node.name))
                yield node, {c: found[c] for c in (*here, *allocated[node.name]) if c in found}

    def _evacuated(self, host: str) -> frozenset[str]:
        return self.in_transit.get(host, InTransit()).evacuated

    def _note(self, host: str, servers: InTransit) -> None:
        if any(servers):
            self.in_transit[host] = servers
        else:
            self.in_transit.pop(host, None)

    def _renew_if_expiring(self, claim: Document) -> None:
        if _is_expiring(claim):
            with contextlib.suppress(NotFound):
                self._scheduler.call("renew_claims", consumers=[claim["consumer"]])

    def _confirm(self, consumers_and_hosts: Sequence[tuple[str, str]]) -> None:
        hosts = dict(consumers_and_hosts)
        self._scheduler.call("confirm_claims", consumers=list(hosts), hosts=hosts)

    def watch_orphans(self, fleet: NovaFleet) -> None:
        """Watch what ``compare`` misses: claims on lost hosts, and boots that got no answer."""
        for server in self._apis.nova.servers(status="ERROR"):
            if server.never_built and server.uuid in fleet.hosts_by_consumer:
                self.watch(server.uuid, fleet.hosts_by_consumer[server.uuid])
        for claim in self._scheduler.listing("get_claims", "consumer", owner=OWNER):
            if claim["host"] not in fleet.nodes:
                self.watch(claim["consumer"])

    def reconcile(self, fleet: NovaFleet, away: frozenset[str] = frozenset()) -> None:
        """Correct the claims of the servers that have been watched longest.

        Those on the ``away`` hosts wait, since Nova can say nothing of them and may be slow to.
        """
        with self._lock:
            reachable = [name for name, hosts in self._watched.items() if away.isdisjoint(hosts)]
        batch = reachable[:_PER_ROUND]
        for consumer in batch:
            with self._lock:
                hosts = self._watched.pop(consumer)
            again = True
            try:
                with contextlib.suppress(NotFound, Conflict):  # A request changed it meanwhile.
                    again = self._reconcile_server(consumer, fleet)
            except (Refused, Unavailable) as error:
                # One cell that is down must not stop the reports of the others' hosts.
                LOG.warning(
                    "Cannot check the claim of server %s", printable(f"{consumer}: {error}")
                )
                return
            finally:
                self._just_reconciled |= hosts
                if again:
                    self.watch(consumer, hosts)

    def _reconcile_server(self, consumer: str, fleet: NovaFleet) -> bool:
        """Correct one server's claim. Returns whether the server must still be watched."""
        if not names.is_uuid(consumer):
            return False
        # In this order, an operation that begins between the reads shows as a busy server.
        claim = self._scheduler.claim(consumer)
        held = self._apis.placement.read_consumer(consumer)
        server = self._apis.nova.server(consumer)
        if not (server and server.busy):
            home = fleet.nodes.get(server.node or "") if server else None
            held = self._allocations.clean_up(consumer, held, server, home)
        allocated = fleet.by_host(held.allocations)
        if claim and claim["owner"] == OWNER:
            for method, arguments in corrections(claim, allocated, server):
                LOG.debug("Server %s: %s", printable(consumer), method)
                self._scheduler.call(method, **arguments)
        if server and not server.busy and server.node in allocated:
            for host in allocated.keys() - {server.node}:
                servers = self.in_transit.get(host, InTransit())
                self._note(host, servers._replace(evacuated=servers.evacuated | {consumer}))
        return bool(server and server.busy)


def _is_on(claim: Document, host: str) -> bool:
    return host in (claim["host"], claim["moving_to"])


def _may_be_building(server: str, node: Node) -> bool:
    return node.kind == "compute" and node.row is not None and not node.row.servers.is_built(server)


def _is_expiring(claim: Document) -> bool:
    return bool((claim["expires_in"] or 0) < _RENEW_WITHIN)


def has_new_flavor(claim: Document, server: Server | None) -> bool | None:
    """Whether a server has the flavor to which its claim is being resized, if that is known.

    The amounts cannot tell how a resize on one host ended. Two flavors may differ only in their
    parts, and nova-compute may add devices to an allocation by itself.
    """
    if server is None or server.flavor is None or "moving_flavor" not in claim:
        return None
    return bool(server.flavor == claim["moving_flavor"])


def corrections(
    claim: Document, allocated: Mapping[str, dict[str, int]], server: Server | None
) -> list[tuple[str, Document]]:
    """The calls that correct a claim, given its server and that server's allocations by host."""
    consumer, host, destination = claim["consumer"], claim["host"], claim["moving_to"]
    node, busy = (server.node, server.busy) if server else (None, False)
    if destination and busy:
        # Both hosts stay held until Nova has finished, since it may yet go back.
        return [("renew_claims", {"consumers": [consumer]})] if _is_expiring(claim) else []
    if not allocated and not node and not busy:
        # The server was deleted, shelved or never built.
        return [("release_claims", {"consumers": [consumer], "owner": OWNER})]

    # A server with no allocation is between two hosts, or has lost it but still runs.
    actual = next((name for name in (node, host, *allocated) if name and name in allocated), host)
    resources = allocated.get(actual, claim["resources"])
    unchanged = (actual, resources) == (host, claim["resources"])
    calls: list[tuple[str, Document]] = []
    arrived = destination == actual and not unchanged
    if destination == actual == host and (resized := has_new_flavor(claim, server)) is not None:
        arrived = resized
    if arrived:
        calls.append(("confirm_claims", {"consumers": [consumer], "hosts": {consumer: actual}}))
    elif destination and not (unchanged and claim.get("planned_move")):
        # A planned move waits for its turn, until ``billet plan apply`` ends it or it lapses.
        calls.append(("abort_move", {"consumer": consumer}))
    if not unchanged:
        entry = {"consumer": consumer, "host": actual, "resources": resources}
        calls.append(("amend_claims", {"claims": [entry], "owner": OWNER}))
    return calls
