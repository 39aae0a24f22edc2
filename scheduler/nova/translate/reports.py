"""Nova's nodes as the reports that Billet's agents send."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from scheduler.model.journal import Document
from scheduler.nova.fleet import Node, NovaFleet
from scheduler.nova.provider_trees import RelatedProvider
from scheduler.nova.translate import attributes, host_parts
from scheduler.rest.provider_cache import CachedProvider


class InTransit(NamedTuple):
    """The servers of one node that are not reported as Placement has them."""

    # These left their allocation behind. It takes up room, but they do not count in their groups.
    evacuated: frozenset[str] = frozenset()
    # These are left out, with their allocations, so that their claims stay held until they are
    # built. The claims take up the room meanwhile, and one that moves on marks a failed build.
    building: frozenset[str] = frozenset()
    # These are listed, since their migrations hold their allocations for them.
    leaving: frozenset[str] = frozenset()


def reports(fleet: NovaFleet, in_transit: Mapping[str, InTransit]) -> dict[str, Document]:
    """The capabilities to report, by service name. The keys of ``in_transit`` are nodes."""
    hosts, nodes, sharing = [], [], dict[str, RelatedProvider]()
    for node in fleet.nodes.values():
        evacuated, building, leaving = in_transit.get(node.name) or InTransit()
        entry = {
            "traits": list(node.provider.traits),
            "availability_zone": node.zone,
            "down": not (node.alive if node.disabled else node.in_service),
            **({"disabled_reason": "its service is disabled in Nova"} if node.disabled else {}),
            **attributes.report_fields(node),
            "consumers": sorted(leaving.union(node.tree.consumers()) - evacuated - building),
        }
        if node.kind == "compute":
            hosts.append(entry | _hypervisor_fields(node, building))
            sharing |= {each.uuid: each for each in node.tree.sharing}
        else:
            nodes.append(entry | _ironic_fields(node))
    compute: Document = {"hosts": hosts}
    if sharing:
        anywhere = set[str]().union(*(each.building for each in in_transit.values()))
        compute["sharing_providers"] = [_related(each, anywhere) for each in sharing.values()]
    # A bare metal agent reads Ironic itself, so its report of a node overrides this one.
    return {"compute": compute, "baremetal": {"nodes": nodes, "fallback": True}}


def _hypervisor_fields(node: Node, building: Collection[str]) -> Document:
    fields: Document = {
        "name": node.name,
        "inventories": _inventories(node.provider, building),
    }
    names = node.provider_names
    if node.tree.related:
        fields["member_of"] = list(node.tree.member_of)
        fields["providers"] = [
            _related(child, building) | {"parent": names.get(child.parent or "")}
            for child in node.tree.children
        ]
    return fields | host_parts.report_fields(node.row, names) if node.row else fields


def _related(related: RelatedProvider, building: Collection[str]) -> Document:
    return {
        "name": related.name,
        "inventories": _inventories(related.provider, building),
        "traits": list(related.provider.traits),
        "member_of": list(related.member_of),
    }


def _inventories(provider: CachedProvider, building: Collection[str]) -> Document:
    used: Counter[str] = Counter()
    for consumer, resources in provider.allocations.items():
        if consumer not in building:
            used.update(resources)
    return {name: {**entry, "used": used[name]} for name, entry in provider.inventories.items()}


def _ironic_fields(node: Node) -> Document:
    state = "unavailable" if node.reserved else "available"
    return {
        "uuid": node.name,
        "resource_class": min(node.provider.inventories).removeprefix("CUSTOM_"),
        "provision_state": "active" if node.provider.allocations else state,
    }
