"""What a caller asks for: a request, and the items in it."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple

from scheduler.model import fields, limits
from scheduler.model.errors import InvalidRequest
from scheduler.model.host import KINDS
from scheduler.model.journal import Document
from scheduler.model.parts.request import PartsRequest, check_within, parse_parts

NOTHING: Mapping[str, Any] = MappingProxyType({})
HOST_HINTS = ("ignore_hosts", "force_hosts")
CONSUMER_HINTS = ("same_host", "different_host")
HINTS = (*HOST_HINTS, *CONSUMER_HINTS)
_REQUEST_KEYS = ("items", "group", "alternates", "ttl", "owner")


class Item(NamedTuple):
    """Consumers that all need the same thing. ``resources`` is for each of them."""

    kind: str
    resources: Mapping[str, int]
    consumers: tuple[str, ...] = ()
    traits: tuple[str, ...] = ()
    extra_specs: Mapping[str, str] = NOTHING
    image: Mapping[str, str] = NOTHING
    availability_zone: tuple[str, ...] = ()
    project_id: str | None = None
    groups: tuple[str, ...] = ()
    tenant_groups: tuple[str, ...] = ()
    hints: Mapping[str, tuple[str, ...]] = NOTHING
    qos_specs: Mapping[str, str] = NOTHING
    volume: Mapping[str, str] = NOTHING
    shared_resources: Mapping[str, int] = NOTHING
    # The name of the filters and weighers that place it, if not those of [filter_scheduler].
    profile: str | None = None
    flavor: str | None = None
    image_id: str | None = None
    # Free text for the filters and weighers that read it, such as JsonFilter's query.
    scheduler_hints: Mapping[str, str] = NOTHING
    parts: PartsRequest | None = None

    def rules(self) -> "Item":
        """What a claim keeps of its item: the part that still holds when it moves."""
        hints = {key: self.hints[key] for key in CONSUMER_HINTS if key in self.hints}
        # A stated size would go stale when the claim is resized. Its resources say how big it is.
        volume = self.volume
        if "size" in volume:
            volume = {key: value for key, value in volume.items() if key != "size"}
        kept = self._replace(consumers=(), tenant_groups=(), hints=hints or NOTHING, volume=volume)
        if self.profile and ":" in self.profile:
            # A profile NAME:VARIANT is for one decision. Later moves go by NAME.
            return kept._replace(profile=self.profile.partition(":")[0])
        return kept

    def avoiding(self, hosts: Iterable[str]) -> "Item":
        """The item with these among its ``ignore_hosts``."""
        ignored = (*self.hints.get("ignore_hosts", ()), *hosts)
        return self._replace(hints={**self.hints, "ignore_hosts": ignored})

    def joining(self, groups: tuple[str, ...]) -> "Item":
        """The item as a member of these groups too."""
        if not groups:
            return self
        return self._replace(groups=tuple(sorted({*self.groups, *groups})))

    def to_document(self) -> Document:
        """The item as a caller would write it, without its empty fields."""
        return {key: _plain(value) for key, value in zip(self._fields, self, strict=True) if value}

    @classmethod
    def from_document(cls, document: Document) -> "Item":
        """Read back ``to_document``. Fields from a newer release are ignored."""
        values: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value
            for key, value in document.items()
            if key in cls._fields
        }
        if "hints" in values:
            values["hints"] = {key: tuple(names) for key, names in values["hints"].items()}
        if "parts" in values:
            values["parts"] = parse_parts(values["parts"], "parts", strict=False)
        return cls(**values)


class Request(NamedTuple):
    items: tuple[Item, ...]
    alternates: int = 0
    ttl: float | None = None
    owner: str | None = None
    ignore_capacity: bool = False


def parse_request(value: object, *, question: bool = False) -> Request:
    """Check a request. One that is only a ``question`` may also set ``ignore_capacity``."""
    known = (*_REQUEST_KEYS, "ignore_capacity") if question else _REQUEST_KEYS
    given = fields.record(value, "request", known, required=["items"])
    entries = fields.listing(given["items"], "request.items", limits.ITEMS_PER_REQUEST, least=1)
    group = fields.optional(fields.name, given.get("group"), "request.group")
    items = tuple(
        parse_item(entry, f"request.items[{index}]").joining((group,) if group else ())
        for index, entry in enumerate(entries)
    )
    _check_as_a_whole(items)
    share = limits.ALTERNATES_PER_REQUEST // sum(len(item.consumers) for item in items)
    most_alternates = min(limits.ALTERNATES, share)
    return Request(
        items,
        fields.whole(given.get("alternates", 0), "request.alternates", 0, most_alternates),
        fields.optional(fields.seconds, given.get("ttl"), "request.ttl"),
        fields.optional(fields.name, given.get("owner"), "request.owner"),
        fields.flag(given.get("ignore_capacity", False), "request.ignore_capacity"),
    )


def parse_item(value: object, field: str, defaults: Mapping[str, Any] = NOTHING) -> Item:
    """Check an item. ``defaults`` supply the required fields that the call already implies."""
    given = {**defaults, **fields.record(value, field, _CHECKS)}
    fields.record(given, field, _CHECKS, required=["consumers", "kind", "resources"])
    item = Item(**{key: _CHECKS[key](entry, f"{field}.{key}") for key, entry in given.items()})
    if item.parts:
        check_parts(item, field)
    return item.joining(item.groups + item.tenant_groups)


def check_parts(item: Item, field: str) -> None:
    """Check that an item's parts agree with the rest of it."""
    if item.parts and item.kind != "compute":
        raise InvalidRequest(f"{field}.parts is only for compute items")
    if item.parts:
        check_within(item.parts, item.resources, f"{field}.resources")


def _check_as_a_whole(items: tuple[Item, ...]) -> None:
    consumers = [consumer for item in items for consumer in item.consumers]
    if len(consumers) > limits.CONSUMERS_PER_REQUEST:
        raise InvalidRequest(f"request has over {limits.CONSUMERS_PER_REQUEST} consumers")
    fields.distinct(consumers, "request.items[].consumers")
    if len({group for item in items for group in item.groups}) > limits.GROUPS_PER_REQUEST:
        raise InvalidRequest(f"request names over {limits.GROUPS_PER_REQUEST} groups")
    if any(item.hints for item in items):
        batch = set(consumers)
        pairs = sum(
            len(item.consumers) * len(batch.intersection(item.hints.get(key, ())))
            for item in items
            for key in CONSUMER_HINTS
        )
        if pairs > limits.HINT_PAIRS:
            raise InvalidRequest(
                f"request.items[].hints tie over {limits.HINT_PAIRS} pairs of its own consumers; "
                "use a group"
            )


def _zones(value: object, field: str) -> tuple[str, ...]:
    if isinstance(value, list):
        return fields.names(value, field, least=1)
    return (fields.name(value, field),)


def _traits(value: object, field: str) -> tuple[str, ...]:
    traits = fields.names(value, field)
    if "!" in traits:
        raise InvalidRequest(f"{field} has a '!' with no trait after it")
    return traits


def _hints(value: object, field: str) -> dict[str, tuple[str, ...]]:
    hints = {}
    for key, names in fields.record(value, field, HINTS).items():
        most = limits.HOSTS if key in HOST_HINTS else limits.CONSUMERS_PER_REQUEST
        hints[key] = fields.names(names, f"{field}.{key}", most)
    return {key: names for key, names in hints.items() if names}


def _plain(value: Any) -> Any:
    if isinstance(value, (str, int)):
        return value
    if isinstance(value, PartsRequest):
        return value.to_document()
    if isinstance(value, tuple):
        return list(value)
    return {key: _plain(entry) for key, entry in value.items()}


_CHECKS: dict[str, Callable[[Any, str], Any]] = {
    "consumers": partial(fields.names, most=limits.CONSUMERS_PER_REQUEST, least=1),
    "kind": partial(fields.choice, choices=KINDS),
    "resources": fields.amounts,
    "traits": _traits,
    "extra_specs": partial(fields.mapping, check=fields.text),
    "image": partial(fields.mapping, check=fields.scalar_text),
    "availability_zone": _zones,
    "project_id": fields.name,
    "groups": partial(fields.names, most=limits.GROUPS_PER_ITEM),
    "tenant_groups": partial(fields.names, most=limits.GROUPS_PER_ITEM),
    "hints": _hints,
    "qos_specs": partial(fields.mapping, check=fields.scalar_text),
    "volume": partial(fields.mapping, check=fields.scalar_text),
    "shared_resources": partial(fields.mapping, check=fields.whole),
    "profile": fields.name,
    "flavor": fields.name,
    "image_id": fields.name,
    "scheduler_hints": partial(fields.mapping, check=fields.text),
    "parts": parse_parts,
}
