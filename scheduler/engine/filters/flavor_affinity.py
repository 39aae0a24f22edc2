"""Hosts kept for certain flavors, by ``instance_type`` metadata."""

from typing import Any

from scheduler.engine.filters.metadata import MetadataFilter, listed
from scheduler.engine.fleet.view import Hosts
from scheduler.model.request import Item

_KEY = "instance_type"


class AggregateTypeAffinityFilter(MetadataFilter):
    def question(self, hosts: Hosts, item: Item) -> str | None:
        return (item.flavor or "") if hosts.context.fleet.metadata else None

    def refusal(self, metadata: dict[str, frozenset[str]], question: Any) -> str | None:
        if _KEY in metadata and question not in metadata[_KEY]:
            return f"is kept for the flavors {listed(metadata[_KEY])}"
        return None
