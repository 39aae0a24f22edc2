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
from scheduler.model.image_properties import STANDARD
from scheduler.model.request import Item
from scheduler.model.topology import FENCE_PREFIX, KNOWN_KEYS, STRICT_KEY, is_true, split_values

_READ_BY_THE_SCHEDULER = (topology.ZONE_KEY, STRICT_KEY, topology.SHARED_KEY, topology.CAP_KEY)
_READ_BY_NOVAS_FILTERS = ("instance_type", "max_io_ops_per_host")
# Nova does not compare a property that is false or zero.
_FALSE_TO_NOVA = ("False", "0")


class _IsolationRules(NamedTuple):
    """The isolation that is in force across the fleet."""

    # The metadata keys that count as tags on any host, on a lax one, and on a strict one.
    keys: frozenset[str]
    lax_keys: frozenset[str]
    strict_keys: frozenset[str]
    # The image properties, with their values, that some aggregate fences.
    fenced: frozenset[tuple[str, str]]
    strict: bool
    # Whether the option or any aggregate asks for strict isolation.
    any_strict: bool


class _UnknownKeys(NamedTuple):
    """The keys for which a partly known image may have any value."""

    keys: tuple[str, ...]
    # How the hosts that the consumer is on now treat each of those keys.
    current_treatments: frozenset[tuple[Any, ...]]


class AggregateImagePropertiesIsolation(MetadataFilter):
    run_on_rebuild = True

    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__(options)
        self._named_keys = frozenset(options["aggregate_image_isolation_keys"] or ())
        self._cached_rules: tuple[object, _IsolationRules] | None = None

    def isolation_keys(self, metadata_keys: Iterable[str]) -> frozenset[str]:
        """The configured keys, or else those of the given keys that can be tags."""
        return self._named_keys or frozenset(
            key
            for key in metadata_keys
            if ":" not in key
            and key.startswith(self.options.get("aggregate_image_isolation_prefix") or "")
            and not (self.options.get("nova_semantics") and key in _READ_BY_NOVAS_FILTERS)
            and key not in _READ_BY_THE_SCHEDULER
            and not key.endswith(topology.MULTIPLIER_SUFFIX)
            and not key.startswith(topology.TENANT_PREFIX)
        )

    def lax_keys(self, metadata_keys: Iterable[str]) -> frozenset[str]:
        """The keys that count on a lax host. Nova compares only its standard properties."""
        if not self.options.get("nova_semantics"):
            return self.isolation_keys(metadata_keys)
        prefix = self.options.get("aggregate_image_isolation_prefix") or ""
        standard = STANDARD.intersection(metadata_keys)
        return self._named_keys.union(key for key in standard if key.startswith(prefix))

    def reads_custom_properties(self, fleet: Fleet) -> bool:
        """Whether any verdict could depend on a property that Nova has no field for."""
        rules = self._rules(fleet)
        keys = rules.keys if rules.any_strict else rules.lax_keys
        return not STANDARD.issuperset(keys.union(key for key, _ in rules.fenced))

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
        tagged = metadata.keys() & self._named_keys
        for key in unknown.keys:
            matters = key in fenced or key in tagged or self.is_strict(metadata)
            if matters and self._treatment(metadata, key) not in unknown.current_treatments:
                return f"may not suit the image, whose {key} is not known"
        return None

    def _tag_refusal(
        self, metadata: dict[str, frozenset[str]], image: dict[str, str], rules: _IsolationRules
    ) -> str | None:
        strict_keys = rules.strict_keys if self.is_strict(metadata) else frozenset()
        for key in sorted((rules.lax_keys | strict_keys) & {*metadata, *image}):
            wanted, strict = image.get(key), key in strict_keys
            if self.options.get("nova_semantics") and wanted in _FALSE_TO_NOVA and key in STANDARD:
                wanted = wanted if strict else None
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
            present = {key for key, _ in fleet.metadata}
            lax, strict = self.lax_keys(present), self.isolation_keys(present)
            settings = (split_values(text) for key, text in fleet.metadata if key == STRICT_KEY)
            any_strict = self.is_strict({}) or any(
                self.is_strict({STRICT_KEY: s}) for s in settings
            )
            rules = _IsolationRules(
                lax | strict, lax, strict, fenced, self.options[STRICT_KEY], any_strict
            )
            self._cached_rules = fleet.metadata_version, rules
        return self._cached_rules[1]


class ImageFenceFilter(AggregateImagePropertiesIsolation):
    """Only fences and named keys count. Nova has neither, so they are never left over from it."""

    def isolation_keys(self, metadata_keys: Iterable[str]) -> frozenset[str]:
        return self._named_keys

    def lax_keys(self, metadata_keys: Iterable[str]) -> frozenset[str]:
        return self._named_keys

    def is_strict(self, metadata: Mapping[str, frozenset[str]]) -> bool:
        return False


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
