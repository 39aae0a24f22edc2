"""What in a cloud and its ``nova.conf`` would work differently, or not at all, on Billet."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from scheduler.model.journal import Document
from scheduler.model.topology import is_true
from scheduler.nova import options
from scheduler.nova.configuration import NovaConfiguration
from scheduler.nova.fleet import NovaFleet, cell_of
from scheduler.nova.records import HostAggregate
from scheduler.nova.sync.aggregates import fault_in, without_dormant
from scheduler.nova.translate import flavors as flavor_specs
from scheduler.nova.translate.flavors import Flavor

# The keys are sections, in lower case, and then options.
NovaConf = Mapping[str, Mapping[str, str]]

_DEFAULT_FILTERS = (
    "ComputeFilter,ComputeCapabilitiesFilter,ImagePropertiesFilter,"
    "ServerGroupAntiAffinityFilter,ServerGroupAffinityFilter"
)
# The last two filters matter only to requests that Billet refuses, and the check lists their
# flavors instead.
_COVERED_FILTERS = {
    *_DEFAULT_FILTERS.split(","),
    "AggregateImagePropertiesIsolation",
    "AggregateInstanceExtraSpecsFilter",
    "AggregateMultiTenancyIsolation",
    "AggregateNumInstancesFilter",
    "AllHostsFilter",
    "AvailabilityZoneFilter",
    "DifferentHostFilter",
    "NumInstancesFilter",
    "SameHostFilter",
    "NUMATopologyFilter",
    "PciPassthroughFilter",
}
_NOT_APPLIED = "is not applied without [nova] config_files: its rule would no longer hold"
_LACKING = "is not in Billet, which will not serve Nova until it is ported or in [nova] waived"


class Incompatibility(NamedTuple):
    type: str  # It is "flavor", "aggregate", "filter", "weigher", "option" or "host".
    name: str
    problem: str


_DISCOVERY = Incompatibility(
    "option",
    "[scheduler] discover_hosts_in_cells_interval",
    "nova-scheduler does this; enable billet-discover-hosts.timer instead",
)


def flavors(
    listed: Iterable[Document], fleet: NovaFleet, nova_conf: NovaConf, followed: bool = False
) -> Iterator[Incompatibility]:
    """``followed`` says that ``[nova] config_files`` is set."""
    by_aggregate = "AggregateInstanceExtraSpecsFilter" in _filters(nova_conf)
    for fields in listed:
        flavor = Flavor.from_api(fields)
        problems = list(_refusals(flavor, fleet))
        if not followed:
            problems += _unread(flavor, fleet, by_aggregate)
        for problem in problems:
            yield Incompatibility("flavor", fields["name"], problem)


def configuration(nova_conf: NovaConf, settings: Any, cap: int | None) -> Iterator[Incompatibility]:
    """``settings`` is Billet's ``[nova]``, and ``cap`` its ``max_instances_per_host``."""
    for name in _filters(nova_conf):
        if name not in _COVERED_FILTERS:
            yield Incompatibility("filter", name, _NOT_APPLIED)
        elif name.endswith("NumInstancesFilter"):
            own = nova_conf.get("filter_scheduler", {}).get("max_instances_per_host", "50")
            if own != str(cap):
                advice = f"needs max_instances_per_host = {own} in Billet's [filter_scheduler]"
                yield Incompatibility("filter", name, advice)
    scheduler = nova_conf.get("scheduler", {})
    if scheduler.get("discover_hosts_in_cells_interval", "-1").isdecimal():
        yield _DISCOVERY

    shared = [("scheduler", name, is_true(scheduler.get(name))) for name in options.PREFILTERS]
    for section, name, value in [*shared, *_shared_values(nova_conf)]:
        if str(value) != str(settings[name]):
            problem = f"is {value} in Nova, but {settings[name]} in [{options.GROUP}]"
            yield Incompatibility("option", f"[{section}] {name}", problem)


def remaining(found: NovaConfiguration) -> Iterator[Incompatibility]:
    """What is left to do about a ``nova.conf`` that ``[nova] config_files`` names."""
    for name in found.lacking:
        yield Incompatibility("weigher" if "." in name else "filter", name, _LACKING)
    if found.nova_conf.scheduler.discover_hosts_in_cells_interval >= 0:
        yield _DISCOVERY


def hosts(hypervisors: Iterable[Document], cells: Mapping[str, str]) -> Iterator[Incompatibility]:
    for service in sorted({hypervisor["service"]["host"] for hypervisor in hypervisors}):
        if cells and cell_of(service, cells) is None:
            yield Incompatibility(
                "host", service, "is not used: no pattern in [nova] cells matches it"
            )


def aggregates(
    listed: Iterable[HostAggregate], followed: bool = False
) -> Iterator[Incompatibility]:
    for aggregate in listed:
        if fault := fault_in(
            without_dormant(aggregate.metadata) if followed else aggregate.metadata
        ):
            yield Incompatibility(
                "aggregate", aggregate.name, f"its hosts would not be used: {fault}"
            )


def _refusals(flavor: Flavor, fleet: NovaFleet) -> Iterator[str]:
    resources = flavor_specs.resources(flavor)
    kind = fleet.kind_for(resources)
    refused = dict(flavor_specs.unsupported_specs(flavor, kind))
    for name in sorted(resources.keys() & fleet.nested_classes):
        refused.setdefault(f"resources:{name}", flavor_specs.NESTED)
    for key, feature in refused.items():
        yield f"is refused: {key} asks for {feature}"


def _unread(flavor: Flavor, fleet: NovaFleet, by_aggregate: bool) -> Iterator[str]:
    """What Billet reads of a flavor only if it follows ``nova.conf``."""
    kind = fleet.kind_for(flavor_specs.resources(flavor))
    for key, feature in flavor_specs.unread_specs(flavor, kind):
        yield f"is refused: {key} asks for {feature}"
    for key, spec in flavor_specs.capabilities(flavor, {}, kind).items():
        if kind == "baremetal" and flavor_specs.needs_node_stats({key: spec}):
            yield f"is refused unless a bare metal agent reports the nodes: it has {key}"
    for key in flavor.specs:
        if by_aggregate and ":" not in key:
            yield f"{key} is not matched against aggregates: add aggregate_instance_extra_specs:"


def _shared_values(nova_conf: NovaConf) -> Iterator[tuple[str, str, Any]]:
    for section, name, default in (
        ("DEFAULT", "control_exchange", "nova"),
        ("DEFAULT", "default_availability_zone", "nova"),
        ("scheduler", "max_attempts", "3"),
    ):
        yield section, name, nova_conf.get(section.lower(), {}).get(name, default)


def _filters(nova_conf: NovaConf) -> list[str]:
    names = nova_conf.get("filter_scheduler", {}).get("enabled_filters", _DEFAULT_FILTERS)
    return [name.strip() for name in names.split(",") if name.strip()]
