"""Hosts kept for certain images: lax and strict isolation, and the exclusive fence."""

import fnmatch
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from scheduler.engine.filters.metadata import MetadataFilter, listed, merged_metadata
from scheduler.engine.fleet.fleet import Fleet
from scheduler.engine.fleet.view import Hosts
from scheduler.model import topology
from scheduler.model.request import Item
from scheduler.model.topology import FENCE_PREFIX, KNOWN_KEYS, STRICT_KEY, is_true, split_values

_READ_BY_THE_SCHEDULER = (topology.ZONE_KEY, STRICT_KEY, topology.SHARED_KEY, topology.CAP_KEY)


class _Rules(NamedTuple):
    keys: frozenset[str]
    fenced: frozenset[tuple[str, str]]  # image properties that some aggregate fences
    strict: bool


class _Doubt(NamedTuple):
    """The keys for which an image may have any value, and how its present hosts treat them."""

    keys: tuple[str, ...]
    at_home: frozenset[tuple[Any, ...]]


class AggregateImagePropertiesIsolation(MetadataFilter):
    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__(options)
        self._known: tuple[object, _Rules] | None = None

    def isolation_keys(self, metadata_keys: Iterable[str]) -> frozenset[str]:
        """The configured keys, or else those of the given keys that can be tags."""
        return frozenset(self.options["aggregate_image_isolation_keys"] or ()) or frozenset(
            key
            for key in metadata_keys
            if ":" not in key
            and key not in _READ_BY_THE_SCHEDULER
            and not key.endswith(topology.MULTIPLIER_SUFFIX)
            and not key.startswith(topology.TENANT_PREFIX)
        )

    def is_strict(self, metadata: Mapping[str, frozenset[str]]) -> bool:
        settings = metadata.get(STRICT_KEY)
        return any(map(is_true, settings)) if settings else bool(self.options[STRICT_KEY])

    def question(self, hosts: Hosts, item: Item) -> tuple[Any, ...] | None:
        rules = self._rules(hosts.context.fleet)
        if not rules.keys and not rules.fenced:
            return None
        tags = (tag for tag in item.image.items() if tag[0] in rules.keys or tag in rules.fenced)
        doubt = self._doubt(hosts, item, rules) if KNOWN_KEYS in item.image else None
        return rules, frozenset(tag for tag in tags if tag[1]), doubt

    def refusal(self, metadata: dict[str, frozenset[str]], question: Any) -> str | None:
        rules, tags, doubt = question
        image = dict(tags)
        if doubt:
            if reason := self._risk(metadata, doubt, rules):
                return reason
            unknown = {*doubt.keys, *(FENCE_PREFIX + key for key in doubt.keys)}
            metadata = {key: values for key, values in metadata.items() if key not in unknown}
        return _across_fence(metadata, image, rules) or self._unlike_tags(metadata, image, rules)

    def _doubt(self, hosts: Hosts, item: Item, rules: _Rules) -> _Doubt:
        known = split_values(item.image[KNOWN_KEYS])
        absent = rules.keys.union(key for key, _ in rules.fenced).difference(item.image)
        keys = [key for key in absent if not any(fnmatch.fnmatchcase(key, k) for k in known)]
        context = hosts.context
        homes = [dict(merged_metadata(context.fleet.aggregates_of(name))) for name in context.homes]
        stances = (self._stance(metadata, key) for metadata in homes for key in keys)
        return _Doubt(tuple(sorted(keys)), frozenset(stances))

    def _stance(self, metadata: dict[str, frozenset[str]], key: str) -> tuple[Any, ...]:
        return key, metadata.get(key), metadata.get(FENCE_PREFIX + key), self.is_strict(metadata)

    def _risk(
        self, metadata: dict[str, frozenset[str]], doubt: _Doubt, rules: _Rules
    ) -> str | None:
        """A host is safe if any value would do there, or if it is like the one being left."""
        fenced = {key for key, _ in rules.fenced}
        # Unless the operator has named the keys, most metadata is not about images at all.
        tagged = metadata.keys() & (self.options["aggregate_image_isolation_keys"] or ())
        for key in doubt.keys:
            matters = key in fenced or key in tagged or self.is_strict(metadata)
            if matters and self._stance(metadata, key) not in doubt.at_home:
                return f"may not suit the image, whose {key} is not known"
        return None

    def _unlike_tags(
        self, metadata: dict[str, frozenset[str]], image: dict[str, str], rules: _Rules
    ) -> str | None:
        strict = self.is_strict(metadata)
        for key in sorted(rules.keys & {*metadata, *image}):
            wanted = image.get(key)
            values = metadata.get(key) or metadata.get(FENCE_PREFIX + key)
            if values and wanted not in values and (wanted or strict):
                return f"is kept for images with {key}={listed(values)}"
            if not values and strict:
                return f"is strictly isolated, and not tagged {key}={wanted}"
        return None

    def _rules(self, fleet: Fleet) -> _Rules:
        if self._known is None or self._known[0] is not fleet.metadata_version:
            fenced = frozenset(
                (key.removeprefix(FENCE_PREFIX), value)
                for key, text in fleet.metadata
                if key.startswith(FENCE_PREFIX)
                for value in split_values(text)
            )
            keys = self.isolation_keys(key for key, _ in fleet.metadata)
            rules = _Rules(keys, fenced, self.options[STRICT_KEY])
            self._known = fleet.metadata_version, rules
        return self._known[1]


def _across_fence(
    metadata: dict[str, frozenset[str]], image: dict[str, str], rules: _Rules
) -> str | None:
    for key, values in sorted(metadata.items()):
        name = key.removeprefix(FENCE_PREFIX)
        if name != key and image.get(name) not in values:
            return f"is fenced for images with {name}={listed(values)}"
    for name, value in sorted(rules.fenced.intersection(image.items())):
        if FENCE_PREFIX + name not in metadata:
            return f"is outside the fence for images with {name}={value}"
    return None
