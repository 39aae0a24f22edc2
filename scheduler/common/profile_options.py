"""The ``[filter_scheduler]`` section, which chooses and tunes the filters and weighers."""

from oslo_config import cfg, types

from scheduler.model import limits, topology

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
_RESOURCE_WEIGHERS = ["RAMWeigher", "CPUWeigher", "DiskWeigher", "FreeResourcesWeigher"]


def _plugins(kind: str, role: str, default: list[str], note: str = "") -> cfg.Opt:
    text = f"The {role} for {kind} hosts, by plug-in name.{note}"
    return cfg.ListOpt(f"{kind}_{role}", default=default, mutable=True, help=text)


def _multiplier(name: str, default: float, weigher: str, meaning: str) -> cfg.Opt:
    text = f"{weigher}'s multiplier. Positive prefers {meaning}; negative, the opposite."
    return cfg.Opt(name, type=_MULTIPLIER, default=default, mutable=True, help=text)


def _list(name: str, text: str) -> cfg.Opt:
    return cfg.ListOpt(name, default=[], mutable=True, help=text)


_ALWAYS = " State, hints, resource class, capacity and groups are always checked."
FILTER_SCHEDULER_OPTS = [
    _plugins("volume", "filters", [f for f in _SERVER_FILTERS if "Image" not in f], _ALWAYS),
    _plugins("baremetal", "filters", _SERVER_FILTERS, _ALWAYS),
    _plugins("compute", "filters", _SERVER_FILTERS, _ALWAYS),
    _plugins("volume", "weighers", ["CapacityWeigher"]),
    _plugins("baremetal", "weighers", ["BuildFailureWeigher"]),
    _plugins("compute", "weighers", [*_RESOURCE_WEIGHERS, "BuildFailureWeigher"]),
    cfg.StrOpt(
        "compute_strategy",
        default="spread",
        choices=[
            ("spread", "Follow compute_weighers, which by default prefer the emptiest host."),
            ("pack", "Choose the best fit, in place of the weighers of free resources."),
        ],
        mutable=True,
        help="How servers are placed on hypervisors.",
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
    _multiplier(
        "build_failure_weight_multiplier", 1e6, "BuildFailureWeigher", "hosts with no failed build"
    ),
    _multiplier("io_ops_weight_multiplier", -1.0, "IoOpsWeigher", "hosts with work under way"),
    _multiplier("pci_weight_multiplier", 1.0, "PCIWeigher", "hosts with few free PCI devices"),
    _multiplier("metrics_weight_multiplier", 1.0, "MetricsWeigher", "hosts with high metrics"),
    _multiplier(
        "hypervisor_version_weight_multiplier", 1.0, "HypervisorVersionWeigher", "newer hypervisors"
    ),
    _multiplier(
        "image_props_weight_multiplier", 0.0, "ImagePropertiesWeigher", "hosts with like images"
    ),
    _multiplier("cross_cell_move_weight_multiplier", 1e6, "CrossCellWeigher", "the same cell"),
    _multiplier(
        "soft_affinity_weight_multiplier", 1.0, "ServerGroupSoftAffinityWeigher", "being together"
    ),
    _multiplier(
        "soft_anti_affinity_weight_multiplier",
        1.0,
        "ServerGroupSoftAntiAffinityWeigher",
        "being apart",
    ),
    cfg.IntOpt(
        "build_failure_time",
        default=3600,
        min=0,
        max=limits.TTL,
        mutable=True,
        help="Seconds for which a failed build counts against a host, unless a claim is confirmed "
        "there sooner.",
    ),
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
    cfg.BoolOpt(
        "shuffle_best_same_weighed_hosts",
        default=False,
        mutable=True,
        help="Choose at random among the best hosts when they tie.",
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
    cfg.StrOpt(
        "aggregate_image_isolation_prefix",
        mutable=True,
        help="Of the metadata keys that isolate images by default, only those that begin so count.",
    ),
    cfg.BoolOpt(
        "nova_semantics",
        default=False,
        mutable=True,
        help="For hypervisors and nodes, follow Nova wherever its filter or weigher differs from "
        "Billet's of the same name.",
    ),
    cfg.IntOpt(
        "max_io_ops_per_host",
        default=8,
        min=0,
        max=limits.AMOUNT,
        mutable=True,
        help="IoOpsFilter's cap on the builds, resizes and the like that a host has under way.",
    ),
    cfg.StrOpt(
        "image_properties_default_architecture",
        mutable=True,
        help="The architecture that ImagePropertiesFilter assumes for an image that names none.",
    ),
    _list("isolated_hosts", "IsolatedHostsFilter's hosts."),
    _list("isolated_images", "The ids of the images that may run only on isolated_hosts."),
    cfg.BoolOpt(
        "restrict_isolated_hosts_to_isolated_images",
        default=True,
        mutable=True,
        help="Keep other images off isolated_hosts.",
    ),
    _list(
        "image_props_weight_setting",
        "PROPERTY=RATIO pairs for ImagePropertiesWeigher. With none, every property counts once.",
    ),
    _list("metrics_weight_setting", "METRIC=RATIO pairs for MetricsWeigher and MetricsFilter."),
    cfg.BoolOpt(
        "metrics_required",
        default=True,
        mutable=True,
        help="Have MetricsWeigher put a host last if it lacks one of those metrics.",
    ),
    cfg.FloatOpt(
        "metrics_weight_of_unavailable",
        default=-10000.0,
        min=-limits.FIGURE,
        max=limits.FIGURE,
        mutable=True,
        help="MetricsWeigher's value for such a host, if metrics_required is false.",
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
