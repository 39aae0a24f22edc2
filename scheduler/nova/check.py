"""What in a cloud and its ``nova.conf`` would work differently, or not at all, on Billet."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from scheduler.model.journal import Document
from scheduler.model.topology import is_true
from scheduler.nova import options
from scheduler.nova.fleet import NovaFleet, cell_of
from scheduler.nova.records import HostAggregate
from scheduler.nova.sync.aggregates import fault_in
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
_NO_COUNTERPART = "has no counterpart in Billet: its rule would no longer hold"


class Incompatibility(NamedTuple):
    type: str  # It is "flavor", "aggregate", "filter", "option" or "host".
    name: str
    problem: str


def flavors(
    listed: Iterable[Document], fleet: NovaFleet, nova_conf: NovaConf
) -> Iterator[Incompatibility]:
    by_aggregate = "AggregateInstanceExtraSpecsFilter" in _filters(nova_conf)
    for fields in listed:
        for problem in _flavor_problems(Flavor.from_api(fields), fleet, by_aggregate):
            yield Incompatibility("flavor", fields["name"], problem)


def configuration(nova_conf: NovaConf, settings: Any, cap: int | None) -> Iterator[Incompatibility]:
    """``settings`` is Billet's ``[nova]``, and ``cap`` its ``max_instances_per_host``."""
    for name in _filters(nova_conf):
        if name not in _COVERED_FILTERS:
            yield Incompatibility("filter", name, _NO_COUNTERPART)
        elif name.endswith("NumInstancesFilter"):
            own = nova_conf.get("filter_scheduler", {}).get("max_instances_per_host", "50")
            if own != str(cap):
                advice = f"needs max_instances_per_host = {own} in Billet's [filter_scheduler]"
                yield Incompatibility("filter", name, advice)
    scheduler = nova_conf.get("scheduler", {})
    if scheduler.get("discover_hosts_in_cells_interval", "-1").isdecimal():
        advice = "nova-scheduler does this; run nova-manage cell_v2 discover_hosts instead"
        yield Incompatibility("option", "[scheduler] discover_hosts_in_cells_interval", advice)

    shared = [("scheduler", name, is_true(scheduler.get(name))) for name in options.PREFILTERS]
    for section, name, value in [*shared, *_shared_values(nova_conf)]:
        if str(value) != str(settings[name]):
            problem = f"is {value} in Nova, but {settings[name]} in [{options.GROUP}]"
            yield Incompatibility("option", f"[{section}] {name}", problem)


def hosts(hypervisors: Iterable[Document], cells: Mapping[str, str]) -> Iterator[Incompatibility]:
    for service in sorted({hypervisor["service"]["host"] for hypervisor in hypervisors}):
        if cells and cell_of(service, cells) is None:
            yield Incompatibility(
                "host", service, "is not used: no pattern in [nova] cells matches it"
            )


def aggregates(listed: Iterable[HostAggregate]) -> Iterator[Incompatibility]:
    for aggregate in listed:
        if fault := fault_in(aggregate.metadata):
            yield Incompatibility(
                "aggregate", aggregate.name, f"its hosts would not be used: {fault}"
            )


def _flavor_problems(flavor: Flavor, fleet: NovaFleet, by_aggregate: bool) -> Iterator[str]:
    resources = flavor_specs.resources(flavor)
    kind = fleet.kind_for(resources)
    refused = dict(flavor_specs.unsupported_specs(flavor, kind))
    refused.update(flavor_specs.unread_specs(flavor, kind))
    for name in sorted(resources.keys() & fleet.nested_classes):
        refused.setdefault(f"resources:{name}", flavor_specs.NESTED)
    for key, feature in refused.items():
        yield f"is refused: {key} asks for {feature}"
    if kind == "baremetal":
        for key in flavor_specs.capabilities(flavor, {}, kind):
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
