"""What nova-scheduler's optional request filters add to a request: traits, and sets of hosts."""

from collections.abc import Iterable, Iterator
from typing import Any

from scheduler.model.errors import NoValidHost
from scheduler.model.topology import TENANT_PREFIX
from scheduler.nova.apis import Apis
from scheduler.nova.fleet import NovaFleet
from scheduler.nova.records import HostAggregate
from scheduler.nova.translate import flavors
from scheduler.nova.translate.request import RequestSpec
from scheduler.nova.translate.scope import Condition, within
from scheduler.rest.placement_client import Placement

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
# Nova adds the traits with these prefixes in request filters of their own, where they do not count.
_OPENING_NO_AGGREGATE = (
    "COMPUTE_EPHEMERAL_ENCRYPTION",
    "COMPUTE_NET_VIRTIO_PACKED",
    "COMPUTE_SECURITY_TPM_SECRET_SECURITY",
    "COMPUTE_SOUND_MODEL",
)


def traits(spec: RequestSpec, settings: Any) -> list[str]:
    """The traits that the image's format and devices call for."""
    wanted = []
    if settings.query_placement_for_image_type_support and not spec.volume_backed:
        wanted += _if_all_exist([("COMPUTE_IMAGE_TYPE", spec.image.get("disk_format"))])
    if settings.image_metadata_prefilter:
        wanted += _if_all_exist((stem, spec.properties.get(key)) for key, stem in _DEVICE_TRAITS)
    return wanted


def _if_all_exist(wanted: Iterable[tuple[str, str | None]]) -> list[str]:
    """The traits for these prefixes and values. If one does not exist, Nova asks for none."""
    names = [f"{stem}_{value}".upper().replace("-", "_") for stem, value in wanted if value]
    if not names:
        return []
    import os_traits

    return [] if os_traits.check_traits(names)[1] else names


def tenant(spec: RequestSpec, fleet: NovaFleet, settings: Any) -> Iterator[Condition]:
    if settings.limit_tenants_to_placement_aggregate:
        own = [aggregate for aggregate in fleet.aggregates if _is_for(aggregate, spec.project_id)]
        if own or settings.placement_aggregate_required_for_tenants:
            yield within(own)


def isolated_aggregates(spec: RequestSpec, fleet: NovaFleet, settings: Any) -> Iterator[Condition]:
    """An aggregate with ``trait:NAME=required`` takes only the servers that require that trait."""
    if not settings.enable_isolated_aggregate_filtering:
        return
    implied = flavors.implied_traits(spec.flavor, spec.properties)
    implied = (name for name in implied if not name.startswith(_OPENING_NO_AGGREGATE))
    asked = {f"trait:{name}" for name in spec.resource_request.traits.union(implied)}
    closed = [aggregate for aggregate in fleet.aggregates if _required_keys(aggregate) - asked]
    if closed:
        inside = within(closed)
        yield lambda node: not inside(node)


def _required_keys(aggregate: HostAggregate) -> set[str]:
    metadata = aggregate.metadata.items()
    return {key for key, value in metadata if key.startswith("trait:") and value == "required"}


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
    aggregates = placement.aggregates(segment)
    if not aggregates:
        raise NoValidHost("no_match", f"network segment {segment} has no aggregate in Placement")
    return aggregates


def _is_for(aggregate: HostAggregate, project_id: str) -> bool:
    metadata = aggregate.metadata.items()
    return any(key.startswith(TENANT_PREFIX) and value == project_id for key, value in metadata)
