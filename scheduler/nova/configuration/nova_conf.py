"""Nova's configuration files, read with Nova's types and defaults."""

import os
from collections.abc import Sequence
from typing import Any

from oslo_config import cfg

from scheduler.common import conf as common
from scheduler.common import conf_check
from scheduler.model.errors import BadInput
from scheduler.nova import options

ALL_FILTERS = "nova.scheduler.filters.all_filters"
ALL_WEIGHERS = "nova.scheduler.weights.all_weighers"
RABBIT = "oslo_messaging_rabbit"

_FIELD = f"[{options.GROUP}] config_files"
_MULTIPLIERS = {
    "build_failure": 1e6,
    "cpu": 1.0,
    "cross_cell_move": 1e6,
    "disk": 1.0,
    "hypervisor_version": 1.0,
    "image_props": 0.0,
    "io_ops": -1.0,
    "num_instances": 0.0,
    "pci": 1.0,
    "ram": 1.0,
    "soft_affinity": 1.0,
    "soft_anti_affinity": 1.0,
}
# Billet's [filter_scheduler] has each of these under the same name.
TUNING_OPTS = [
    *(cfg.FloatOpt(f"{name}_weight_multiplier", default=n) for name, n in _MULTIPLIERS.items()),
    cfg.IntOpt("host_subset_size", default=1, min=1),
    cfg.BoolOpt("shuffle_best_same_weighed_hosts", default=False),
    cfg.IntOpt("max_io_ops_per_host", default=8, min=0),
    cfg.IntOpt("max_instances_per_host", default=50, min=1),
    cfg.ListOpt("image_props_weight_setting", default=[]),
    cfg.StrOpt("image_properties_default_architecture"),
    cfg.ListOpt("isolated_images", default=[]),
    cfg.ListOpt("isolated_hosts", default=[]),
    cfg.BoolOpt("restrict_isolated_hosts_to_isolated_images", default=True),
]
METRICS_OPTS = [
    cfg.FloatOpt("weight_multiplier", default=1.0),
    cfg.ListOpt("weight_setting", default=[]),
    cfg.BoolOpt("required", default=True),
    cfg.FloatOpt("weight_of_unavailable", default=-10000.0),
]
_DEFAULT_FILTERS = [
    "ComputeFilter",
    "ComputeCapabilitiesFilter",
    "ImagePropertiesFilter",
    "ServerGroupAntiAffinityFilter",
    "ServerGroupAffinityFilter",
]
_OPTS: dict[str | None, list[cfg.Opt]] = {
    None: [
        cfg.StrOpt("default_availability_zone", default="nova"),
        cfg.IntOpt("service_down_time", default=60),
        cfg.StrOpt("servicegroup_driver", default="db"),
        # Other values often refer to these, as in sqlite:///$state_path/nova.sqlite.
        *(cfg.StrOpt(name) for name in ("host", "my_ip", "pybasedir", "state_path")),
    ],
    "api_database": [cfg.StrOpt("connection", secret=True)],
    "database": [cfg.StrOpt("connection", secret=True)],
    "scheduler": [
        cfg.IntOpt("max_attempts", default=3, min=1),
        cfg.IntOpt("discover_hosts_in_cells_interval", default=-1),
        *(cfg.BoolOpt(name, default=False) for name in options.PREFILTERS),
        cfg.BoolOpt("enable_isolated_aggregate_filtering", default=False),
    ],
    "filter_scheduler": [
        *TUNING_OPTS,
        cfg.MultiStrOpt("available_filters", default=[ALL_FILTERS]),
        cfg.ListOpt("enabled_filters", default=_DEFAULT_FILTERS),
        cfg.ListOpt("weight_classes", default=[ALL_WEIGHERS]),
        cfg.StrOpt("aggregate_image_properties_isolation_namespace"),
        cfg.StrOpt("aggregate_image_properties_isolation_separator", default="."),
        cfg.BoolOpt("aggregate_image_filter_strict_isolation"),
        cfg.ListOpt("aggregate_image_isolation_keys"),
    ],
    "metrics": METRICS_OPTS,
    "pci": [cfg.MultiStrOpt("alias", default=[])],
    "workarounds": [
        cfg.BoolOpt("disable_fallback_pcpu_query", default=False),
        cfg.BoolOpt("disable_group_policy_check_upcall", default=False),
    ],
    "notifications": [
        cfg.StrOpt(
            "notification_format",
            default="unversioned",
            choices=["both", "versioned", "unversioned"],
            deprecated_group="DEFAULT",
        ),
        cfg.ListOpt("versioned_notifications_topics", default=["versioned_notifications"]),
    ],
}


def read(paths: Sequence[str]) -> cfg.ConfigOpts:
    """Read files, and folders of ``*.conf`` files, in order. The last value of an option wins."""
    conf = cfg.ConfigOpts()
    for group, opts in _OPTS.items():
        conf.register_opts(opts, group)
    arguments = [f"--config-{'dir' if os.path.isdir(path) else 'file'}={path}" for path in paths]
    common.read_files_as_utf8()
    try:
        # Billet's environment is not Nova's, so no OS_GROUP__OPTION variable is read.
        conf(arguments, default_config_files=[], default_config_dirs=[], use_env=False)
    except (cfg.Error, OSError, UnicodeError) as error:
        raise BadInput(f"{_FIELD}: {conf_check.safe_message(error)}") from None
    check(conf)
    return conf


def check(conf: cfg.ConfigOpts) -> None:
    try:
        conf_check.check(conf)
    except BadInput as error:
        raise BadInput(f"{_FIELD}: {error}") from None


def text(conf: cfg.ConfigOpts, group: str | None, name: str) -> str | None:
    """The text of an option that another library defines, or None if the files do not set it."""
    if group:
        conf.register_group(cfg.OptGroup(group))
    section: Any = conf[group] if group else conf
    if name not in section:
        conf.register_opt(cfg.StrOpt(name.replace("_", "-"), secret=True), group)
        check(conf)
    value = section[name]
    return str(value) if value else None


def for_messaging(paths: Sequence[str], state_path: str) -> cfg.ConfigOpts:
    """Nova's options for oslo.messaging, less those that name one of Nova's own processes."""
    import oslo_messaging.opts
    from oslo_concurrency import lockutils

    conf = read(paths)
    conf.register_opts(dict(oslo_messaging.opts.list_opts())[RABBIT], RABBIT)
    oslo_messaging.TransportURL.parse(conf, "rabbit://")  # This registers control_exchange.
    conf.set_default("control_exchange", "nova")
    check(conf)
    if conf[RABBIT].use_queue_manager:
        conf.set_override("processname", "billet-scheduler-nova", RABBIT)
        # The queue manager's lock follows the process-wide options, which Billet does not load.
        if not cfg.CONF.oslo_concurrency.lock_path:
            lockutils.set_defaults(state_path)
    return conf
