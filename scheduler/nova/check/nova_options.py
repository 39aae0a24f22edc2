"""The scheduler options in ``nova.conf`` that Billet would not honour."""

from collections.abc import Iterator
from typing import Any

from scheduler.engine.context import Profile
from scheduler.nova import configuration, options
from scheduler.nova.check.reference import Reference
from scheduler.nova.configuration import NovaConfiguration, nova_conf
from scheduler.shadow.incompatibility import Incompatibility, WrittenOptions

FOLLOW = f"Set [{options.GROUP}] config_files to nova-scheduler's files, and Billet follows them."
_SAME_FILES = f"Name the same files in [{options.GROUP}] config_files."
_WAIVE = f"To do without it, add its name to [{options.GROUP}] waived."
_DISCOVERY = "discover_hosts_in_cells_interval"
_DISCOVERY_CURE = (
    "Enable billet-discover-hosts.timer. Then remove the option, or add its name to "
    f"[{options.GROUP}] waived."
)
_SECTIONS = ("scheduler", "filter_scheduler", "metrics")
# These tune nova-scheduler's own process, or are acted on by Nova's other services.
_NOT_FOR_BILLET = (
    "driver",
    "max_placement_results",
    "pci_in_placement",
    "periodic_task_interval",
    "query_placement_for_availability_zone",
    "track_instance_changes",
    "workers",
)
# Each of these [nova] options stands for the option of its name in this section of nova.conf.
_SHARED = {
    "control_exchange": "DEFAULT",
    "default_availability_zone": "DEFAULT",
    "max_attempts": "scheduler",
    **dict.fromkeys(options.PREFILTERS, "scheduler"),
    "disable_fallback_pcpu_query": "workarounds",
}
# These count only with api_database. Without it, Nova's API says which hosts are up.
_SHARED_FOR_DATABASES = {"service_down_time": "DEFAULT", "servicegroup_driver": "DEFAULT"}
# This counts only with config_files. Without it, the rule always holds.
_SHARED_WHEN_FOLLOWING = {"enable_isolated_aggregate_filtering": "scheduler"}
# Without config_files, these rules of Nova's hold whatever Billet's lists of plug-ins say.
_ALWAYS = {
    "AllHostsFilter",
    "ComputeFilter",
    "DifferentHostFilter",
    "NUMATopologyFilter",
    "PciPassthroughFilter",
    "SameHostFilter",
    "ServerGroupAffinityFilter",
    "ServerGroupAntiAffinityFilter",
    "ServerGroupSoftAffinityWeigher",
    "ServerGroupSoftAntiAffinityWeigher",
}
# Without config_files, the second filter of each pair applies the rule of the first.
_STAND_INS = {
    "ComputeCapabilitiesFilter": "CapabilitiesFilter",
    "ImagePropertiesFilter": "CapabilitiesFilter",
    "AggregateNumInstancesFilter": "NumInstancesFilter",
}
_OLDEST_RPC = (4, 5)  # Below this version, the conductor cannot ask for Selection objects.
_OLD_SERIES = (
    *("pike", "ocata", "newton", "mitaka", "liberty"),
    *("kilo", "juno", "icehouse", "havana", "grizzly"),
)


def differences(
    written: WrittenOptions,
    nova: Reference,
    settings: Any,
    followed: NovaConfiguration | None,
    profile: Profile,
) -> Iterator[Incompatibility]:
    """``settings`` is Billet's ``[nova]``, and ``profile`` is what its scheduler would have."""
    for name in dict.fromkeys([*nova.lacking, *(followed.lacking if followed else ())]):
        kind = "weigher" if "." in name else "filter"
        yield Incompatibility(kind, name, "has no counterpart in Billet", configuration.CURE)
    yield from _unknown(written, nova, settings.waived)
    shared = _SHARED | (_SHARED_FOR_DATABASES if settings.api_database else {})
    shared |= _SHARED_WHEN_FOLLOWING if followed else {}
    for name, section in shared.items():
        if (value := nova.settings[name]) != settings[name]:
            problem = f"is {value} in Nova, but {settings[name]} in Billet"
            cure = f"Give [{options.GROUP}] the same value, or leave it to config_files."
            yield Incompatibility("option", f"[{section}] {name}", problem, cure)
    deciding, cure = (
        (profile.named[options.PROFILE], _SAME_FILES) if followed else (profile, FOLLOW)
    )
    yield from _plugins(written, nova, deciding, cure)
    yield from _tuning(written, nova, deciding, cure)


def _unknown(written: WrittenOptions, nova: Reference, waived: Any) -> Iterator[Incompatibility]:
    """The options that Billet does not read at all."""
    for section in _SECTIONS:
        for name, value in written.get(section, {}).items():
            if value and name not in (*nova.nova_conf[section], *_NOT_FOR_BILLET, *waived):
                problem = "is not an option that Billet knows"
                yield Incompatibility("option", f"[{section}] {name}", problem, _WAIVE)
    if nova.nova_conf.scheduler[_DISCOVERY] >= 0 and _DISCOVERY not in waived:
        problem = "is nova-scheduler's work, so no new host would be found"
        yield Incompatibility("option", f"[scheduler] {_DISCOVERY}", problem, _DISCOVERY_CURE)
    cap = written.get("upgrade_levels", {}).get("scheduler", "")
    numbers = tuple(int(part) for part in cap.split(".") if part.isdecimal())
    if cap in _OLD_SERIES or () < numbers < _OLDEST_RPC:
        problem = f"is {cap}, and Billet cannot read calls of that version"
        yield Incompatibility("option", "[upgrade_levels] scheduler", problem, "Remove it.")


def _plugins(
    written: WrittenOptions, nova: Reference, billets: Profile, cure: str
) -> Iterator[Incompatibility]:
    """The filters and weighers of Nova's that are not in the profile that would decide."""
    wanted, found = nova.profiles[options.PROFILE], billets.options
    for name in nova.filters:
        has = {name, _STAND_INS.get(name)}.intersection(found["compute_filters"])
        if name in wanted["compute_filters"] and name not in _ALWAYS and not has:
            yield Incompatibility("filter", name, "is off in Billet: its rule would not hold", cure)
    own = written.get("filter_scheduler", {})
    if own.get("weight_classes", nova_conf.ALL_WEIGHERS) != nova_conf.ALL_WEIGHERS:
        theirs, ours = set(wanted["compute_weighers"]), set(found["compute_weighers"])
        for name in sorted((theirs ^ ours) - _ALWAYS):
            problem = f"is on only in {'Nova' if name in theirs else 'Billet'}"
            yield Incompatibility("weigher", name, problem, cure)


def _tuning(
    written: WrittenOptions, nova: Reference, billets: Profile, cure: str
) -> Iterator[Incompatibility]:
    """The options that are set for those, and that the profile has otherwise."""
    wanted, found = nova.profiles[options.PROFILE], billets.options
    own = written.get("filter_scheduler", {})
    names = {name: f"[filter_scheduler] {name}" for name in own}
    names |= {f"metrics_{name}": f"[metrics] {name}" for name in written.get("metrics", {})}
    if any(name.endswith("NumInstancesFilter") for name in nova.filters):
        names.setdefault("max_instances_per_host", "[filter_scheduler] max_instances_per_host")
    if own.get("aggregate_image_properties_isolation_namespace"):
        names["aggregate_image_isolation_prefix"] = names.pop(
            "aggregate_image_properties_isolation_namespace"
        )
    for name, label in names.items():
        if name in wanted and wanted[name] != found.get(name):
            problem = f"is {wanted[name]} in Nova, but {found.get(name)} in Billet"
            yield Incompatibility("option", label, problem, cure)
    # Outside Nova's profile, a request does not give the filters the image's architecture.
    if wanted["image_properties_default_architecture"] and not found["nova_semantics"]:
        label = "[filter_scheduler] image_properties_default_architecture"
        if wanted["image_properties_default_architecture"] == found[label.split()[1]]:
            yield Incompatibility("option", label, "counts only with config_files", cure)
