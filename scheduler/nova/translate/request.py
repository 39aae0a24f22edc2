"""One ``select_destinations`` call of Nova's, and the item that it becomes."""

import copy
from collections.abc import Collection, Iterator, Sequence

from scheduler.model import fields as checks
from scheduler.model import limits
from scheduler.model.errors import InvalidRequest, NoValidHost
from scheduler.model.journal import Document
from scheduler.nova import options
from scheduler.nova.fleet import NovaFleet
from scheduler.nova.records import ServerGroup
from scheduler.nova.translate import filter_inputs, flavors, wire
from scheduler.nova.translate.flavors import Flavor, Unsupported

# Only nova.conf says whether a filter reads these hints. Ignoring them could misplace a server.
_UNREAD_HINTS = ("query", "build_near_host_ip")
_HINT_FILTERS = (("same_host", "SameHostFilter"), ("different_host", "DifferentHostFilter"))
_GROUP_FILTERS = {
    "affinity": "ServerGroupAffinityFilter",
    "anti-affinity": "ServerGroupAntiAffinityFilter",
}
# These hints hold names, each up to the given number.
_NAMING_HINTS = {
    "billet_group": limits.GROUPS_PER_ITEM,
    "spread_by": limits.GROUPS_PER_ITEM,
    "same_host": limits.CONSUMERS_PER_REQUEST,
    "different_host": limits.CONSUMERS_PER_REQUEST,
}


class Malformed(NoValidHost):
    """A request that no retry would get through. The tenant is told which ``part`` is at fault."""

    def __init__(self, part: str, error: InvalidRequest) -> None:
        super().__init__("unsupported", str(error))
        self.part = part

    @property
    def public_message(self) -> str:
        return f"{self.part} has a value that the scheduler cannot accept."


class RequestSpec:
    """Never log one of these, since it holds the URLs of a cell's database and broker."""

    def __init__(self, spec_obj: Document, servers: Sequence[str] | None) -> None:
        self._fields = fields = wire.plain(spec_obj)
        # num_instances is not used, since it keeps the size of the boot's batch on later moves.
        self.servers = list(servers or [fields["instance_uuid"]])
        self.project_id: str = fields["project_id"]
        self.user_id: str = fields.get("user_id") or self.project_id
        self.flavor = Flavor.from_rpc(fields["flavor"])
        self.volume_backed = bool(fields.get("is_bfv"))
        self.resources = flavors.resources(self.flavor, self.volume_backed)
        self.image: Document = fields.get("image") or {}
        self.properties: Document = self.image.get("properties") or {}
        self.destination: Document = fields.get("requested_destination") or {}
        self.cell: str | None = (self.destination.get("cell") or {}).get("uuid")
        group = fields.get("instance_group")
        self.group = ServerGroup.read(group) if group else None
        # This is None unless Billet follows nova.conf. Then only these filters' rules hold.
        self.enabled_filters: Collection[str] | None = None

    def under(self, enabled_filters: Collection[str]) -> "RequestSpec":
        """The request as a nova-scheduler with these filters would see it."""
        other = copy.copy(self)
        other.enabled_filters = enabled_filters
        return other

    def applies(self, filter_name: str) -> bool:
        """Whether one of Nova's filters has a say in this request."""
        if self.enabled_filters is None:
            return True
        return filter_name in self.enabled_filters and not self.is_forced

    @property
    def waives_group_policy(self) -> bool:
        """Whether the server group has a hard policy whose filter has no say."""
        name = _GROUP_FILTERS.get(self.group.policy) if self.group else None
        return name is not None and not self.applies(name)

    def filter_inputs(self) -> Document:
        """The item's profile, and what the filters and weighers in ``nova.conf`` may read."""
        hints = filter_inputs.scheduler_hints(self._fields.get("scheduler_hints") or {})
        if self.cell and self.destination.get("allow_cross_cell_move"):
            hints["prefer_cell"] = self.cell
        name = self._fields["flavor"].get("name")
        return {
            "profile": options.FORCED_PROFILE if self.is_forced else options.PROFILE,
            "extra_specs": dict(self.flavor.specs),
            "scheduler_hints": hints,
            **({"flavor": name} if name else {}),
            **self.image_id,
        }

    @property
    def image_id(self) -> Document:
        """The item's field of this name, if it is to have one."""
        found = self.image.get("id")
        return {"image_id": found} if found and self.enabled_filters is not None else {}

    @property
    def is_forced(self) -> bool:
        """Whether Nova would skip its filters, as it does for ``--availability-zone ZONE:HOST``."""
        named = self.listed("force_hosts") or self.listed("force_nodes")
        return bool(named) and not self.hint("_nova_check_type")

    @property
    def all_fields(self) -> Document:
        return dict(self._fields)

    def listed(self, field: str) -> list[str]:
        return list(self._fields.get(field) or ())

    def hint(self, name: str) -> list[str]:
        values = (self._fields.get("scheduler_hints") or {}).get(name) or ()
        return list(dict.fromkeys(values))

    @property
    def is_rebuild(self) -> bool:
        return self.hint("_nova_check_type") == ["rebuild"]

    @property
    def is_boot(self) -> bool:
        """Only a boot neither names a cell nor says that the server may leave its cell."""
        return not (self.cell or self.destination.get("allow_cross_cell_move"))

    @property
    def networks(self) -> set[tuple[str | None, str | None]]:
        """The network and the port of each interface. Either may be missing."""
        requested = (self._fields.get("requested_networks") or {}).get("objects") or ()
        return {(entry.get("network_id"), entry.get("port_id")) for entry in requested}

    @property
    def traits(self) -> list[str]:
        params = self._fields.get("request_level_params") or {}
        forbidden = [f"!{trait}" for trait in params.get("root_forbidden") or ()]
        named = flavors.traits(self.flavor, self.properties)
        return sorted({*named, *(params.get("root_required") or ()), *forbidden})

    def item(self, fleet: NovaFleet) -> Document:
        """What each server needs, except its groups, image and hosts. Raises ``NoValidHost``."""
        self._check_hints()
        kind = fleet.kind_for(self.resources)
        for feature in self._unsupported(fleet, kind):
            raise Unsupported(feature)
        item = {
            "kind": kind,
            "resources": self.resources,
            "traits": self.traits,
            "extra_specs": flavors.capabilities(self.flavor, self.properties, kind)
            | flavors.aggregate_conditions(self.flavor),
            "project_id": self.project_id,
            "hints": {name: self.hint(name) for name, by in _HINT_FILTERS if self.applies(by)},
        }
        if self.enabled_filters is not None:
            item |= self.filter_inputs()
        if zone := self._fields.get("availability_zone"):
            item["availability_zone"] = zone
        return item

    def _check_hints(self) -> None:
        for name, most in _NAMING_HINTS.items():
            try:
                checks.names(self.hint(name), f"the hint {name}", most)
            except InvalidRequest as error:
                raise Malformed(f"The hint {name}", error) from None

    def _unsupported(self, fleet: NovaFleet, kind: str) -> Iterator[str]:
        yield from (feature for _, feature in flavors.unsupported_specs(self.flavor, kind))
        yield from flavors.unsupported_properties(self.properties)
        if self.enabled_filters is None:
            yield from (feature for _, feature in flavors.unread_specs(self.flavor, kind))
            yield from flavors.unread_properties(self.properties)
            yield from (f"the hint {name}" for name in _UNREAD_HINTS if self.hint(name))
        if self._fields.get("numa_topology"):
            yield flavors.NUMA
        if (self._fields.get("pci_requests") or {}).get("requests"):
            yield flavors.PCI
        if self._fields.get("requested_resources"):
            yield "resources for a port or a device"
        if self.resources.keys() & fleet.nested_classes:
            yield flavors.NESTED
        if not self.resources:
            yield "no resources at all"
