"""A base for filters that compare an item with the metadata of each host's aggregates."""

import abc
from collections.abc import Hashable

from scheduler.engine.arrays import Mask
from scheduler.engine.filters.base import Filter
from scheduler.engine.fleet.view import Hosts
from scheduler.model.request import Item
from scheduler.model.topology import Aggregate, split_values

# A host's metadata in hashable form: each key, with its values from all the host's aggregates.
Tags = frozenset[tuple[str, frozenset[str]]]


def merged_metadata(aggregates: tuple[Aggregate, ...]) -> Tags:
    merged: dict[str, set[str]] = {}
    for aggregate in aggregates:
        for key, text in aggregate.metadata.items():
            merged.setdefault(key, set()).update(split_values(text))
    return frozenset((key, frozenset(values)) for key, values in merged.items() if values)


class MetadataFilter(Filter):
    """Many hosts have the same metadata, so each distinct set of it is checked only once."""

    @abc.abstractmethod
    def question(self, hosts: Hosts, item: Item) -> Hashable | None:
        """All that ``refusal`` depends on besides the metadata, or None if every host passes.

        Results are cached under this value.
        """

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
    """The first few values, for a message."""
    return ",".join(sorted(values)[:5])
