"""The volume agent's options."""

from oslo_config import cfg

from scheduler.agent.options import AGENT_OPTS
from scheduler.rest import placement_options as placement
from volume_agent.drivers import filesystem, lvm, static

OPTS = [
    cfg.ListOpt(
        "enabled_backends",
        default=[],
        help="The sections that describe this agent's back ends. Each reports as host@section.",
    ),
    cfg.StrOpt(
        "cluster",
        help="Agents that set the same name share the pools of their same-named back ends, which "
        "are then counted once.",
    ),
]
BACKEND_OPTS = [
    cfg.StrOpt(
        "volume_driver",
        help="Required. lvm, filesystem, static, or another plug-in in billet.volume_drivers.",
    ),
    cfg.StrOpt(
        "volume_backend_name",
        help="The name that extra specs match. By default, the section's.",
    ),
    cfg.IntOpt(
        "reserved_percentage",
        default=0,
        min=0,
        max=100,
        mutable=True,
        help="The share of each pool that is never handed out.",
    ),
    cfg.StrOpt(
        "backend_availability_zone",
        help="Overrides [DEFAULT] availability_zone for this back end.",
    ),
    cfg.StrOpt(
        "cluster",
        help="Overrides [DEFAULT] cluster for this back end. Empty means that it is not shared.",
    ),
]


def register_opts(conf: cfg.ConfigOpts) -> None:
    """Register all but the back ends' options, whose sections are not known yet."""
    conf.register_opts([*AGENT_OPTS, *OPTS])
    placement.register(conf)


def list_opts() -> list[tuple[str | cfg.OptGroup, list[cfg.Opt]]]:
    """For oslo-config-generator."""
    backend = cfg.OptGroup(
        "backend",
        help="One section like this for each name in enabled_backends.",
        dynamic_group_owner="enabled_backends",
    )
    drivers = (lvm.LVMDriver, filesystem.FilesystemDriver, static.StaticDriver)
    driver_opts = {opt.name: opt for driver in drivers for opt in driver.OPTS}
    return [
        ("DEFAULT", [*AGENT_OPTS, *OPTS]),
        (backend, [*BACKEND_OPTS, *driver_opts.values()]),
    ]
