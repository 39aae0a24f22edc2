"""Keeps hosts for certain images, by aggregate metadata. docs/filters.md has the full rules.

A tag, such as ``os_distro=windows``, refuses images with another value. Under strict isolation it
also refuses images with no value, and an untagged host refuses images that have one. A fence, such
as ``exclusive_image:os_distro=windows``, keeps those hosts and those images only for each other.
"""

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


class _IsolationRules(NamedTuple):
    """The isolation that is in force across the fleet."""

    # The metadata keys that count as tags.
    keys: frozenset[str]
    # The image properties, with their values, that some aggregate fences.
    fenced: frozenset[tuple[str, str]]
    strict: bool


class _UnknownKeys(NamedTuple):
    """The keys for which a partly known image may have any value."""

    keys: tuple[str, ...]
    # How the hosts that the consumer is on now treat each of those keys.
    current_treatments: frozenset[tuple[Any, ...]]


class AggregateImagePropertiesIsolation(MetadataFilter):
    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__(options)
        self._cached_rules: tuple[object, _IsolationRules] | None = None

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
        unknown = self._unknown_keys(hosts, item, rules) if KNOWN_KEYS in item.image else None
        return rules, frozenset(tag for tag in tags if tag[1]), unknown

    def refusal(self, metadata: dict[str, frozenset[str]], question: Any) -> str | None:
        rules, tags, unknown = question
        image = dict(tags)
        if unknown:
            if reason := self._unknown_key_refusal(metadata, unknown, rules):
                return reason
            ignored = {*unknown.keys, *(FENCE_PREFIX + key for key in unknown.keys)}
            metadata = {key: values for key, values in metadata.items() if key not in ignored}
        return _fence_refusal(metadata, image, rules) or self._tag_refusal(metadata, image, rules)

    def _unknown_keys(self, hosts: Hosts, item: Item, rules: _IsolationRules) -> _UnknownKeys:
        known = split_values(item.image[KNOWN_KEYS])
        absent = rules.keys.union(key for key, _ in rules.fenced).difference(item.image)
        keys = [key for key in absent if not any(fnmatch.fnmatchcase(key, k) for k in known)]
        context = hosts.context
        current = [
            dict(merged_metadata(context.fleet.aggregates_of(name))) for name in context.homes
        ]
        treatments = (self._treatment(metadata, key) for metadata in current for key in keys)
        return _UnknownKeys(tuple(sorted(keys)), frozenset(treatments))

    def _treatment(self, metadata: dict[str, frozenset[str]], key: str) -> tuple[Any, ...]:
        """All that decides how a host treats one key: its tag, its fence and its strictness."""
        return key, metadata.get(key), metadata.get(FENCE_PREFIX + key), self.is_strict(metadata)

    def _unknown_key_refusal(
        self, metadata: dict[str, frozenset[str]], unknown: _UnknownKeys, rules: _IsolationRules
    ) -> str | None:
        """A host is safe if any value would do there, or if it is like the one being left."""
        fenced = {key for key, _ in rules.fenced}
        # Unless the operator has named the keys, most metadata is not about images at all.
        tagged = metadata.keys() & (self.options["aggregate_image_isolation_keys"] or ())
        for key in unknown.keys:
            matters = key in fenced or key in tagged or self.is_strict(metadata)
            if matters and self._treatment(metadata, key) not in unknown.current_treatments:
                return f"may not suit the image, whose {key} is not known"
        return None

    def _tag_refusal(
        self, metadata: dict[str, frozenset[str]], image: dict[str, str], rules: _IsolationRules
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

    def _rules(self, fleet: Fleet) -> _IsolationRules:
        if self._cached_rules is None or self._cached_rules[0] is not fleet.metadata_version:
            fenced = frozenset(
                (key.removeprefix(FENCE_PREFIX), value)
                for key, text in fleet.metadata
                if key.startswith(FENCE_PREFIX)
                for value in split_values(text)
            )
            keys = self.isolation_keys(key for key, _ in fleet.metadata)
            rules = _IsolationRules(keys, fenced, self.options[STRICT_KEY])
            self._cached_rules = fleet.metadata_version, rules
        return self._cached_rules[1]


def _fence_refusal(
    metadata: dict[str, frozenset[str]], image: dict[str, str], rules: _IsolationRules
) -> str | None:
    for key, values in sorted(metadata.items()):
        name = key.removeprefix(FENCE_PREFIX)
        if name != key and image.get(name) not in values:
            return f"is fenced for images with {name}={listed(values)}"
    for name, value in sorted(rules.fenced.intersection(image.items())):
        if FENCE_PREFIX + name not in metadata:
            return f"is outside the fence for images with {name}={value}"
    return None
