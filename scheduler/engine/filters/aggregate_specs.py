"""Extra specs in the ``aggregate_instance_extra_specs:`` scope, matched against metadata."""

from typing import Any

from scheduler.engine.expressions import extra_specs
from scheduler.engine.filters.metadata import MetadataFilter, listed
from scheduler.engine.fleet.view import Hosts
from scheduler.model.request import Item
from scheduler.model.text import quoted

_SCOPE = "aggregate_instance_extra_specs:"


class AggregateInstanceExtraSpecsFilter(MetadataFilter):
    def question(self, hosts: Hosts, item: Item) -> tuple[str, tuple[tuple[str, str], ...]] | None:
        specs = [entry for entry in item.extra_specs.items() if entry[0].startswith(_SCOPE)]
        if not specs:
            return None
        return item.kind, tuple((key.removeprefix(_SCOPE), spec) for key, spec in specs)

    def refusal(self, metadata: dict[str, frozenset[str]], question: Any) -> str | None:
        kind, specs = question
        for key, spec in specs:
            if key not in metadata:
                return f"is in no aggregate that sets {key}"
            if not any(extra_specs.matches_for(kind, value, spec) for value in metadata[key]):
                return f"is in aggregates with {key}={listed(metadata[key])}, not {quoted(spec)}"
        return None
