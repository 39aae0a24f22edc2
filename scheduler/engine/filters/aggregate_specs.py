"""Extra specs in the ``aggregate_instance_extra_specs:`` scope, matched against metadata.

With ``nova_semantics``, a spec with no scope is matched too, and so is the host's zone.
"""

from functools import partial
from typing import Any

from scheduler.engine.arrays import Mask, both
from scheduler.engine.expressions import extra_specs
from scheduler.engine.filters.metadata import MetadataFilter, listed, merged_metadata
from scheduler.engine.filters.zone import zones
from scheduler.engine.fleet.view import Hosts
from scheduler.model.request import Item
from scheduler.model.text import quoted
from scheduler.model.topology import ZONE_KEY

_SCOPE = "aggregate_instance_extra_specs:"

_Specs = tuple[tuple[str, str], ...]


class AggregateInstanceExtraSpecsFilter(MetadataFilter):
    def question(self, hosts: Hosts, item: Item) -> tuple[str, _Specs] | None:
        specs = self._specs(item)
        if specs and self._as_nova(item.kind):
            specs = tuple(entry for entry in specs if entry[0] != ZONE_KEY)
        return (item.kind, specs) if specs else None

    def refusal(self, metadata: dict[str, frozenset[str]], question: Any) -> str | None:
        kind, specs = question
        matches = partial(extra_specs.matches_for, kind)
        if self._as_nova(kind):
            matches = partial(extra_specs.matches_as_nova)
        for key, spec in specs:
            if key not in metadata:
                return f"is in no aggregate that sets {key}"
            if not any(matches(value, spec) for value in metadata[key]):
                return f"is in aggregates with {key}={listed(metadata[key])}, not {quoted(spec)}"
        return None

    def mask(self, hosts: Hosts, item: Item) -> Mask | None:
        mask = super().mask(hosts, item)
        if not self._as_nova(item.kind):
            return mask
        # In Nova a zone is metadata like any other, but here it may come from the host's report.
        for key, spec in self._specs(item):
            if key == ZONE_KEY:
                mask = both(mask, zones(hosts.table).where((key, spec), partial(_is_zone, spec)))
        return mask

    def why(self, host: Hosts, item: Item) -> str:
        metadata = dict(merged_metadata(host.first.aggregates))
        if self._as_nova(item.kind) and host.first.zone:
            metadata[ZONE_KEY] = frozenset([host.first.zone])
        return (
            self.refusal(metadata, (item.kind, self._specs(item))) or f"is refused by {self.name}"
        )

    def _as_nova(self, kind: str) -> bool:
        return bool(self.options.get("nova_semantics")) and kind != "volume"

    def _specs(self, item: Item) -> _Specs:
        return tuple(
            (key.removeprefix(_SCOPE), spec)
            for key, spec in item.extra_specs.items()
            if key.startswith(_SCOPE) or (":" not in key and self._as_nova(item.kind))
        )


def _is_zone(spec: str, zone: str | None) -> bool:
    return zone is not None and extra_specs.matches_as_nova(zone, spec)
