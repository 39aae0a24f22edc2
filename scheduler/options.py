"""The scheduler's options. Those marked mutable are read again on SIGHUP."""

from collections.abc import Sequence
from typing import Any

from oslo_config import cfg, types

from scheduler.common import conf as common
from scheduler.ledger import opening
from scheduler.model import limits, topology
from scheduler.monitoring import options as monitoring_options
from scheduler.nova import options as nova_options
from scheduler.rest import placement_options as placement_options
from scheduler.state.settings import Settings

_DEFAULTS = Settings()
_MULTIPLIER = types.Float(min=-1e6, max=1e6)
_SERVER_FILTERS = [
    "AvailabilityZoneFilter",
    "TraitsFilter",
    "CapabilitiesFilter",
    "AggregateMultiTenancyIsolation",
    "AggregateRequiredTraitsFilter",
    "AggregateInstanceExtraSpecsFilter",
    "AggregateImagePropertiesIsolation",
    "NumInstancesFilter",
]

DEFAULT_OPTS = [
    cfg.IntOpt(
        "service_down_time",
        default=int(_DEFAULTS.service_down_time),
        min=1,
        max=limits.TTL,
        mutable=True,
        help="Seconds without a report after which a host is down.",
    ),
    cfg.FloatOpt(
        "max_over_subscription_ratio",
        default=_DEFAULTS.max_over_subscription_ratio,
        min=1,
        max=1e6,
        mutable=True,
        help="Over-subscription of a thin pool that reports no ratio of its own.",
    ),
    cfg.StrOpt(
        "scheduler_json_config_location",
        mutable=True,
        help="A JSON file of [filter_scheduler] options. Changes apply while the scheduler runs.",
    ),
]

SCHEDULER_OPTS = [
    cfg.IntOpt(
        "claim_ttl",
        default=int(_DEFAULTS.claim_ttl),
        min=1,
        max=limits.TTL,
        mutable=True,
        help="Seconds until an unconfirmed claim or move lapses, if its request does not say.",
    ),
    cfg.IntOpt(
        "history_max_age",
        default=7 * 24 * 3600,
        min=1,
        max=3650 * 24 * 3600,
        mutable=True,
        help="Seconds for which decisions are kept for 'billet why'.",
    ),
    cfg.IntOpt(
        "history_max_count",
        default=100_000,
        min=1,
        max=limits.AMOUNT,
        mutable=True,
        help="The most decisions that are kept, counting one for each consumer.",
    ),
]


def _plugins(kind: str, role: str, default: list[str], note: str = "") -> cfg.Opt:
    text = f"The {role} for {kind} hosts, by plug-in name.{note}"
    return cfg.ListOpt(f"{kind}_{role}", default=default, mutable=True, help=text)


def _multiplier(name: str, default: float, weigher: str, meaning: str) -> cfg.Opt:
    text = f"{weigher}'s multiplier. Positive prefers {meaning}; negative, the opposite."
    return cfg.Opt(name, type=_MULTIPLIER, default=default, mutable=True, help=text)


_ALWAYS = " State, hints, resource class, capacity and groups are always checked."
FILTER_SCHEDULER_OPTS = [
    _plugins("volume", "filters", [f for f in _SERVER_FILTERS if "Image" not in f], _ALWAYS),
    _plugins("baremetal", "filters", _SERVER_FILTERS, _ALWAYS),
    _plugins("compute", "filters", _SERVER_FILTERS, _ALWAYS),
    _plugins("volume", "weighers", ["CapacityWeigher"]),
    _plugins("baremetal", "weighers", []),
    _plugins(
        "compute", "weighers", ["RAMWeigher", "CPUWeigher", "DiskWeigher", "FreeResourcesWeigher"]
    ),
    _multiplier("capacity_weight_multiplier", 1.0, "CapacityWeigher", "roomy pools"),
    _multiplier(
        "allocated_capacity_weight_multiplier", -1.0, "AllocatedCapacityWeigher", "full pools"
    ),
    _multiplier("volume_number_multiplier", -1.0, "VolumeNumberWeigher", "pools with many claims"),
    _multiplier("goodness_weight_multiplier", 1.0, "GoodnessWeigher", "pools that rate well"),
    _multiplier("ram_weight_multiplier", 1.0, "RAMWeigher", "hosts with free memory"),
    _multiplier("cpu_weight_multiplier", 1.0, "CPUWeigher", "hosts with free VCPUs"),
    _multiplier("disk_weight_multiplier", 1.0, "DiskWeigher", "hosts with free disk"),
    _multiplier("free_resources_weight_multiplier", 1.0, "FreeResourcesWeigher", "roomy hosts"),
    _multiplier("num_instances_weight_multiplier", -1.0, "NumInstancesWeigher", "busy hosts"),
    cfg.Opt(
        "weight_multipliers",
        type=types.Dict(_MULTIPLIER),
        default={},
        mutable=True,
        help="Multipliers of weighers from other packages, as multiplier_name:value pairs.",
    ),
    cfg.IntOpt(
        "host_subset_size",
        default=1,
        min=1,
        mutable=True,
        help="Choose at random among this many of the best hosts.",
    ),
    cfg.IntOpt(
        topology.CAP_KEY,
        default=0,
        min=0,
        max=limits.AMOUNT,
        mutable=True,
        help="NumInstancesFilter's cap on the claims on one host; 0 for none. "
        "An aggregate's metadata of this name overrides it.",
    ),
    cfg.BoolOpt(
        topology.STRICT_KEY,
        default=False,
        mutable=True,
        help="Keep tagged images off untagged hosts, and untagged images off tagged hosts. "
        "An aggregate's metadata of this name overrides it.",
    ),
    cfg.ListOpt(
        "aggregate_image_isolation_keys",
        mutable=True,
        help="The metadata keys that isolate images. By default, all keys without a colon that "
        "the scheduler does not itself read.",
    ),
    cfg.FloatOpt(
        "search_time_limit",
        default=5.0,
        min=0.01,
        max=60,
        mutable=True,
        help="Seconds that the solver may search for a request that a greedy pass cannot place.",
    ),
]

_OWN: list[tuple[str | None, Sequence[cfg.Opt]]] = [
    (None, DEFAULT_OPTS),
    ("scheduler", SCHEDULER_OPTS),
    ("filter_scheduler", FILTER_SCHEDULER_OPTS),
]


def register_rule_opts(conf: cfg.ConfigOpts) -> None:
    """The options that decisions depend on."""
    conf.register_opts(common.COMMON_OPTS)
    for group, opts in _OWN:
        conf.register_opts(opts, group=group)


def register_opts(conf: cfg.ConfigOpts) -> None:
    register_rule_opts(conf)
    opening.register_opts(conf)
    placement_options.register(conf)
    nova_options.register_opts(conf)
    monitoring_options.register_opts(conf)


def list_opts() -> list[tuple[str | None, Any]]:
    from scheduler.rpc.caller import UPGRADE_OPTS  # which needs oslo.messaging, unlike simulate

    return [(None, common.COMMON_OPTS), *_OWN, ("upgrade_levels", UPGRADE_OPTS)]


def read_settings(conf: cfg.ConfigOpts) -> Settings:
    return Settings(
        conf.scheduler.claim_ttl,
        conf.service_down_time,
        conf.report_interval,
        conf.max_over_subscription_ratio,
    )
