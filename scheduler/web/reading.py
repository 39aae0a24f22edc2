"""One reading of the whole fleet, indexed once for all the pages that are made from it."""

import difflib
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple, TypeVar

from scheduler import summaries
from scheduler.client import NotFound, SchedulerClient
from scheduler.model import fields
from scheduler.model.history import timestamp
from scheduler.model.text import natural, quoted
from scheduler.rpc import results

Named = TypeVar("Named", results.Aggregate, results.Group, results.AgentStatus)

# The scheduler writes a page of a listing under its lock, so short pages keep placements quick.
_PAGE_SIZE = 250


class ListedHost(results.Host):
    label: str  # A node's name, where the host goes by its UUID.
    state: str
    fullness: float | None


class SearchableName(NamedTuple):
    type: str
    name: str
    label: str
    folded: str  # This has both, in lower case.


class FleetReading:
    """It never changes once it is made, so threads share it freely. Names are in natural order."""

    def __init__(self, client: SchedulerClient) -> None:
        self.read_at = timestamp(time.time())
        self.status = client.get_status()
        self.agents = _by_name(client.iter_agents(_PAGE_SIZE))
        self.aggregates = _by_name(client.iter_aggregates(_PAGE_SIZE))
        self.groups = _by_name(client.iter_groups(_PAGE_SIZE))
        listed = map(listed_host, client.iter_hosts(page_size=_PAGE_SIZE))
        self.hosts = sorted(listed, key=lambda host: natural(host["label"]))

        self.summary = summaries.summarize(self.status, list(self.agents.values()), self.hosts)
        self._hosts = {host["label"]: host for host in self.hosts}
        self._hosts.update((host["name"], host) for host in self.hosts)
        hosts_in = defaultdict(list)
        for host in self.hosts:
            for name in host["aggregates"]:
                hosts_in[name].append(host)
        self.hosts_in = dict(hosts_in)
        self.kinds = sorted({host["kind"] for host in self.hosts}, key=lambda k: k != "compute")
        self.zones = _sorted(host["availability_zone"] for host in self.hosts)
        self.levels = _sorted(aggregate["level"] for aggregate in self.aggregates.values())
        nodes = (host for host in self.hosts if host["kind"] == "baremetal")
        self.node_classes = _sorted(name for node in nodes for name in node["total"])
        self._known: dict[str, Collection[str]] = {
            "aggregate": self.aggregates,
            "group": self.groups,
            "zone": self.zones,
            "agent": self.agents,
            "level": self.levels,
        }
        self.names = list(self._searchable())

    def host(self, name: str) -> ListedHost | None:
        return self._hosts.get(name)

    def label(self, name: str) -> str:
        host = self._hosts.get(name)
        return host["label"] if host else name

    def place_of(self, name: str) -> list[str]:
        """A host's rack, row and other aggregates that have a level."""
        names = self._hosts[name]["aggregates"] if name in self._hosts else []
        return [n for n in names if n in self.aggregates and self.aggregates[n]["level"]]

    def require(self, noun: str, name: str) -> None:
        """Raise NotFound, with the nearest name. An empty answer to a typo would reassure."""
        if name not in self._known[noun]:
            guess = fields.guess(name, self._known[noun])
            raise NotFound(f"there is no {noun} {quoted(name)}{guess}")

    def nearest(self, word: str) -> list[SearchableName]:
        by_label = {each.label: each for each in self.names}
        return [by_label[label] for label in difflib.get_close_matches(word[:80], by_label, n=5)]

    def _searchable(self) -> Iterator[SearchableName]:
        for noun in ("aggregate", "group", "zone"):
            yield from (SearchableName(noun, n, n, n.casefold()) for n in self._known[noun])
        for host in self.hosts:
            name, label = host["name"], host["label"]
            yield SearchableName("host", name, label, f"{name}\n{label}".casefold())
        yield from (SearchableName("agent", n, n, n.casefold()) for n in self.agents)


def listed_host(host: results.Host) -> ListedHost:
    return {
        **host,
        "label": host["node_name"] or host["name"],
        "state": summaries.host_state(host),
        "fullness": summaries.fullness(host),
    }


def _by_name(rows: Iterable[Named]) -> dict[str, Named]:
    return {row["name"]: row for row in sorted(rows, key=lambda row: natural(row["name"]))}


def _sorted(names: Iterable[str | None]) -> list[str]:
    return sorted({name for name in names if name}, key=natural)
