"""What nova-scheduler's optional request filters add to a request: traits, and sets of hosts."""

from collections.abc import Iterator
from typing import Any

from scheduler.model.errors import NoValidHost
from scheduler.model.topology import TENANT_PREFIX
from scheduler.nova.apis import Apis
from scheduler.nova.fleet import NovaFleet
from scheduler.nova.records import HostAggregate
from scheduler.nova.translate.request import RequestSpec
from scheduler.nova.translate.scope import Condition, within
from scheduler.rest.placement_client import Placement, Refused

# Each entry is an image property, and the prefix of the trait that its value calls for.
_DEVICE_TRAITS = [
    ("hw_architecture", "HW_ARCH"),
    ("hw_emulation_architecture", "COMPUTE_ARCH"),
    ("hw_disk_bus", "COMPUTE_STORAGE_BUS"),
    ("hw_cdrom_bus", "COMPUTE_STORAGE_BUS"),
    ("hw_vif_model", "COMPUTE_NET_VIF_MODEL"),
    ("hw_video_model", "COMPUTE_GRAPHICS_MODEL"),
    ("hw_viommu_model", "COMPUTE_VIOMMU"),
]


def traits(spec: RequestSpec, settings: Any) -> list[str]:
    """The traits that the image's format and devices call for."""
    wanted = []
    if settings.query_placement_for_image_type_support and not spec.volume_backed:
        wanted.append(("COMPUTE_IMAGE_TYPE", spec.image.get("disk_format")))
    if settings.image_metadata_prefilter:
        wanted += [(stem, spec.properties.get(key)) for key, stem in _DEVICE_TRAITS]
    names = [f"{stem}_{value}".upper().replace("-", "_") for stem, value in wanted if value]
    if not names:
        return []
    import os_traits

    # No host can report a trait that does not exist, so Nova does not ask for one.
    return list(os_traits.check_traits(names)[0])


def tenant(spec: RequestSpec, fleet: NovaFleet, settings: Any) -> Iterator[Condition]:
    if settings.limit_tenants_to_placement_aggregate:
        own = [aggregate for aggregate in fleet.aggregates if _is_for(aggregate, spec.project_id)]
        if own or settings.placement_aggregate_required_for_tenants:
            yield within(own)


def networks(spec: RequestSpec, apis: Apis, settings: Any) -> Iterator[Condition]:
    """For each port or network that is routed, a host must reach one of its segments."""
    if settings.query_placement_for_routed_network_aggregates:
        choices = {apis.neutron.segments(network, port) for network, port in spec.networks}
        yield from (_reaching(apis.placement, segments) for segments in choices if segments)


def _reaching(placement: Placement, segments: frozenset[str]) -> Condition:
    """Neutron makes each segment a provider, in one aggregate with the hosts that reach it."""
    aggregates = {uuid for segment in segments for uuid in _aggregates_of(placement, segment)}
    members = placement.providers(member_of=f"in:{','.join(sorted(aggregates))}")
    reached = {provider.uuid for provider in members}
    return lambda node: node.uuid in reached


def _aggregates_of(placement: Placement, segment: str) -> list[str]:
    try:
        aggregates: list[str] = placement.read(segment, "aggregates")[0]
    except Refused as refusal:
        if refusal.status != 404:
            raise
        aggregates = []
    if not aggregates:
        raise NoValidHost("no_match", f"network segment {segment} has no aggregate in Placement")
    return aggregates


def _is_for(aggregate: HostAggregate, project_id: str) -> bool:
    metadata = aggregate.metadata.items()
    return any(key.startswith(TENANT_PREFIX) and value == project_id for key, value in metadata)
