"""Hosts kept for items that ask for a trait, by ``trait:NAME=required`` metadata."""

from typing import Any

from scheduler.engine.filters.metadata import MetadataFilter
from scheduler.engine.fleet.view import Hosts
from scheduler.model.request import Item


class AggregateRequiredTraitsFilter(MetadataFilter):
    def question(self, hosts: Hosts, item: Item) -> tuple[str, ...] | None:
        return item.traits if hosts.context.fleet.metadata else None

    def refusal(self, metadata: dict[str, frozenset[str]], question: Any) -> str | None:
        for key, values in sorted(metadata.items()):
            scope, _, trait = key.partition(":")
            if scope == "trait" and "required" in values and trait not in question:
                return f"is kept for requests that require trait {trait}"
        return None
