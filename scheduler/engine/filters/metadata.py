"""A base for filters that hold an item against the metadata of each host's aggregates."""

import abc
from collections.abc import Hashable

from scheduler.engine.arrays import Mask
from scheduler.engine.filters.base import Filter
from scheduler.engine.fleet.view import Hosts
from scheduler.model.request import Item
from scheduler.model.topology import Aggregate, split_values

# Keys with their values, merged over a host's aggregates.
Tags = frozenset[tuple[str, frozenset[str]]]


def merged_metadata(aggregates: tuple[Aggregate, ...]) -> Tags:
    merged: dict[str, frozenset[str]] = {}
    for aggregate in aggregates:
        for key, text in aggregate.metadata.items():
            merged[key] = merged.get(key, frozenset()) | split_values(text)
    return frozenset(entry for entry in merged.items() if entry[1])


class MetadataFilter(Filter):
    """Racks are many but their metadata is mostly alike, so each distinct set is judged once."""

    @abc.abstractmethod
    def question(self, hosts: Hosts, item: Item) -> Hashable | None:
        """All that the verdict depends on besides the metadata; None if every host passes."""

    @abc.abstractmethod
    def refusal(self, metadata: dict[str, frozenset[str]], question: Hashable) -> str | None:
        """Why a host with this metadata is refused, or None if it passes."""

    def mask(self, hosts: Hosts, item: Item) -> Mask | None:
        question = self.question(hosts, item)
        if question is None:
            return None
        return hosts.table.membership.map("metadata", merged_metadata).where(
            (self.name, question), lambda tags: self.refusal(dict(tags), question) is None
        )

    def why(self, host: Hosts, item: Item) -> str:
        metadata = dict(merged_metadata(host.first.aggregates))
        return self.refusal(metadata, self.question(host, item)) or super().why(host, item)


def listed(values: frozenset[str]) -> str:
    return ",".join(sorted(values)[:5])
