"""Nova's filters, weighers and their options, as profiles of Billet's."""

import importlib.metadata
from collections.abc import Collection, Iterable
from typing import Any

from oslo_config import cfg

from scheduler.common.plugins import load_class
from scheduler.nova import options
from scheduler.nova.configuration import nova_conf

_IMAGE_ISOLATION = "AggregateImagePropertiesIsolation"
# These are the filters and weighers that Nova ships.
_FILTERS = (
    "AggregateImagePropertiesIsolation",
    "AggregateInstanceExtraSpecsFilter",
    "AggregateIoOpsFilter",
    "AggregateMultiTenancyIsolation",
    "AggregateNumInstancesFilter",
    "AggregateTypeAffinityFilter",
    "AllHostsFilter",
    "AvailabilityZoneFilter",
    "ComputeCapabilitiesFilter",
    "ComputeFilter",
    "DifferentHostFilter",
    "ImagePropertiesFilter",
    "IoOpsFilter",
    "IsolatedHostsFilter",
    "JsonFilter",
    "MetricsFilter",
    "NUMATopologyFilter",
    "NumInstancesFilter",
    "PciPassthroughFilter",
    "SameHostFilter",
    "ServerGroupAffinityFilter",
    "ServerGroupAntiAffinityFilter",
    "SimpleCIDRAffinityFilter",
)
_WEIGHERS = (
    "BuildFailureWeigher",
    "CPUWeigher",
    "CrossCellWeigher",
    "DiskWeigher",
    "HypervisorVersionWeigher",
    "ImagePropertiesWeigher",
    "IoOpsWeigher",
    "MetricsWeigher",
    "NumInstancesWeigher",
    "PCIWeigher",
    "RAMWeigher",
    "ServerGroupSoftAffinityWeigher",
    "ServerGroupSoftAntiAffinityWeigher",
)
# Nova leaves these to Placement, so they hold whatever is enabled, and on a forced host too.
_PLACEMENT_FILTERS = ("AvailabilityZoneFilter", "TraitsFilter")

Options = dict[str, Any]


def translate(
    nova: cfg.ConfigOpts, waived: Collection[str]
) -> tuple[dict[str, Options], tuple[str, ...]]:
    """The options of each profile by its name, and the filters and weighers that Billet lacks."""
    filters, lacking_filters = _filters(nova.filter_scheduler, waived)
    weighers, lacking_weighers = _weighers(nova.filter_scheduler.weight_classes, waived)
    if _IMAGE_ISOLATION not in filters:
        filters.append("ImageFenceFilter")
    shared = _tuning(nova, weighers) | {
        "nova_semantics": True,
        "compute_weighers": weighers,
        "baremetal_weighers": weighers,
        "volume_filters": [],
        "volume_weighers": [],
    }

    def with_filters(names: Iterable[str]) -> Options:
        listed = [*_PLACEMENT_FILTERS, *names]
        return shared | {"compute_filters": listed, "baremetal_filters": listed}

    profiles = {options.PROFILE: with_filters(filters), options.FORCED_PROFILE: with_filters(())}
    return profiles, (*lacking_filters, *lacking_weighers)


def _filters(section: Any, waived: Collection[str]) -> tuple[list[str], list[str]]:
    # A class from another package takes the place of Nova's own of that name.
    replaced = {_class_name(path) for path in section.available_filters if not _is_novas(path)}
    ported = _plugins_of_other_packages("billet.filters")
    found, lacking = [], []
    for name in filter(None, dict.fromkeys(section.enabled_filters)):
        is_stock = name not in replaced and name in _FILTERS
        if is_stock or name in ported:
            found.append(name)
        elif name not in waived:
            lacking.append(name)
    return found, lacking


def _weighers(paths: Iterable[str], waived: Collection[str]) -> tuple[list[str], list[str]]:
    ported = _plugins_of_other_packages("billet.weighers")
    found: list[str] = []
    lacking = []
    for path in filter(None, dict.fromkeys(paths)):
        name = _class_name(path)
        if path == nova_conf.ALL_WEIGHERS:
            found += _WEIGHERS
        elif name in ported or (_is_novas(path) and name in _WEIGHERS):
            found.append(name)
        elif name not in waived and path not in waived:
            lacking.append(path)
    return found, lacking


def _tuning(nova: cfg.ConfigOpts, weighers: Iterable[str]) -> Options:
    section = nova.filter_scheduler
    values = {opt.dest: section[opt.dest] for opt in nova_conf.TUNING_OPTS}
    values |= {f"metrics_{opt.dest}": nova.metrics[opt.dest] for opt in nova_conf.METRICS_OPTS}
    namespace = section.aggregate_image_properties_isolation_namespace
    separator = section.aggregate_image_properties_isolation_separator
    values["aggregate_image_isolation_prefix"] = namespace + separator if namespace else None
    # Stock Nova has neither of these, so Billet's own value holds unless nova.conf sets one.
    for name in ("aggregate_image_filter_strict_isolation", "aggregate_image_isolation_keys"):
        if section[name] is not None:
            values[name] = section[name]
    for weigher in set(weighers).difference(_WEIGHERS):
        plugin = load_class("billet.weighers", weigher, "nova.conf's weight_classes")
        name = getattr(plugin, "multiplier_name", "")
        if name and name not in section:
            nova.register_opt(cfg.FloatOpt(name), "filter_scheduler")
            nova_conf.check(nova)
            if section[name] is not None:
                values[name] = section[name]
    return values


def _plugins_of_other_packages(group: str) -> set[str]:
    entries = importlib.metadata.entry_points(group=group)
    return {entry.name for entry in entries if not entry.module.startswith("scheduler.")}


def _class_name(path: str) -> str:
    return path.rpartition(".")[2]


def _is_novas(path: str) -> bool:
    return path.startswith("nova.scheduler.")
