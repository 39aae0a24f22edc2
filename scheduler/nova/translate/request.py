"""One ``select_destinations`` call of Nova's, and the item that it becomes."""

import copy
from collections.abc import Collection, Iterator, Sequence

from scheduler.model import fields as checks
from scheduler.model import limits
from scheduler.model.errors import InvalidRequest, NoValidHost
from scheduler.model.journal import Document
from scheduler.model.parts.request import GROUP_POLICIES, UNNAMED
from scheduler.nova import options, releases
from scheduler.nova.fleet import NovaFleet
from scheduler.nova.records import ServerGroup
from scheduler.nova.translate import filter_inputs, flavors, guest_parts, wire
from scheduler.nova.translate.flavors import Flavor, Unsupported
from scheduler.nova.translate.request_groups import ResourceRequest, pinned_cpus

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
        self.image: Document = fields.get("image") or {}
        self.properties: Document = self.image.get("properties") or {}
        self._guest_cells = (fields.get("numa_topology") or {}).get("cells") or []
        self._pci_requests = (fields.get("pci_requests") or {}).get("requests") or []
        self.network_metadata: Document | None = fields.get("network_metadata")
        self._ask_for(pinned_cpus(self.flavor, self.properties, self._guest_cells))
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

    def without_pcpus(self) -> "RequestSpec | None":
        """The request for hosts with no ``cpu_dedicated_set``, which count pinned CPUs as VCPU."""
        if flavors.setting("hw:cpu_policy", self.flavor, self.properties) != "dedicated":
            return None
        other = copy.copy(self)
        other._ask_for(pinned=None)
        return other

    def _ask_for(self, pinned: int | None) -> None:
        ready_made = self._fields.get("requested_resources") or ()
        self.resource_request = ResourceRequest(
            self.flavor, self.properties, self.volume_backed, pinned, ready_made
        )
        self.resources = self.resource_request.resources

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
    def fits_numa(self) -> bool:
        """Whether the guest's NUMA cells are to be fitted to the host's."""
        return bool(self._guest_cells) and self.applies("NUMATopologyFilter")

    @property
    def fits_pci(self) -> bool:
        """The same, for its PCI devices. Either of Nova's two filters checks those."""
        return bool(self._pci_requests) and (self.fits_numa or self.applies("PciPassthroughFilter"))

    def item(self, fleet: NovaFleet) -> Document:
        """What each server needs, except its groups, image and hosts. Raises ``NoValidHost``."""
        self._check_hints()
        kind = fleet.kind_for(self.resources)
        for feature in self._unsupported(fleet, kind):
            raise Unsupported(feature)
        item = {
            "kind": kind,
            "resources": self.resources,
            "traits": sorted(self._host_traits(fleet, kind)),
            "extra_specs": flavors.capabilities(self.flavor, self.properties, kind)
            | flavors.aggregate_conditions(self.flavor),
            "project_id": self.project_id,
            "hints": {name: self.hint(name) for name, by in _HINT_FILTERS if self.applies(by)},
        }
        if kind == "compute" and (parts := self._parts(fleet)):
            item["parts"] = parts
        if self.enabled_filters is not None:
            item |= self.filter_inputs()
        if zone := self._fields.get("availability_zone"):
            item["availability_zone"] = zone
        return item

    def _host_traits(self, fleet: NovaFleet, kind: str) -> set[str]:
        asked = self.resource_request
        if kind == "compute":
            traits = asked.unnamed.traits - asked.traits_beyond_root(fleet.nested_traits)
        else:
            traits = asked.traits  # An Ironic node is a single provider.
        params = self._fields.get("request_level_params") or {}
        traits.update(f"!{trait}" for trait in params.get("root_forbidden") or ())
        traits.update(params.get("root_required") or ())
        traits.update(flavors.implied_traits(self.flavor, self.properties))
        if self.flavor.specs.get("accel:device_profile"):
            traits.add("COMPUTE_ACCELERATORS")
        if guest_parts.needs_remote_managed(self._pci_requests):
            traits.add("COMPUTE_REMOTE_MANAGED_PORTS")
        return traits

    def _parts(self, fleet: NovaFleet) -> Document:
        """A plain server has none, so that it costs the scheduler nothing extra."""
        named = self.resource_request.named
        groups = {name: guest_parts.group(group) for name, group in named.items()}
        for request in self._pci_requests:
            for name in guest_parts.alias_groups(request, named):
                # Cyborg's providers may have the same class of device.
                if fleet.marks_own_providers:
                    groups[name]["traits"] = sorted({*groups[name]["traits"], releases.OWNER_TRAIT})
        if traits := self.resource_request.traits_beyond_root(fleet.nested_traits):
            groups[UNNAMED] = {"traits": sorted(traits)}
        parts: Document = {}
        if groups:
            params = self._fields.get("request_level_params") or {}
            parts["request_groups"] = groups
            parts["group_policy"] = self._group_policy()
            parts["same_subtree"] = [sorted(names) for names in params.get("same_subtree") or ()]
        return parts | self.cells_and_devices(named)

    def cells_and_devices(self, group_names: Collection[str] = ()) -> Document:
        """The item's parts, without its request groups."""
        parts: Document = {}
        if self.fits_numa:
            parts |= guest_parts.numa(self._fields["numa_topology"], self.network_metadata)
        if self.fits_pci:
            parts["pci"] = guest_parts.pci(self._pci_requests, group_names)
        return parts

    def _group_policy(self) -> str:
        policy = self.flavor.specs.get("group_policy")
        if policy in GROUP_POLICIES:
            return policy
        if self.resource_request.flavor_groups > 1 and len(self.resource_request.named) > 1:
            problem = InvalidRequest("a flavor with several request groups needs a group_policy")
            raise Malformed("The flavor's group_policy", problem)
        return "none"

    def _check_hints(self) -> None:
        for name, most in _NAMING_HINTS.items():
            try:
                checks.names(self.hint(name), f"the hint {name}", most)
            except InvalidRequest as error:
                raise Malformed(f"The hint {name}", error) from None

    def _unsupported(self, fleet: NovaFleet, kind: str) -> Iterator[str]:
        if self.enabled_filters is None:
            yield from (feature for _, feature in flavors.unread_specs(self.flavor, kind))
            yield from flavors.unread_properties(self.properties)
            yield from (f"the hint {name}" for name in _UNREAD_HINTS if self.hint(name))
        if kind != "compute" or not fleet.has_rows:
            if self.fits_numa:
                named = (feature for _, feature in flavors.specs_needing_rows(self.flavor))
                yield next(named, flavors.NUMA)
            if self.fits_pci:
                yield flavors.PCI
        if not self.resources:
            yield "no resources at all"
