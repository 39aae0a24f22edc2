"""The ``[placement]`` section. Importing this imports no OpenStack client."""

from oslo_config import cfg

from scheduler.rest import auth

GROUP = "placement"

OPTS = [
    cfg.FloatOpt(
        "sync_interval",
        default=10,
        min=0.1,
        help="Seconds between a scheduler's comparisons of Placement with the ledger.",
    ),
    cfg.BoolOpt(
        "publish_nodes",
        default=True,
        help="Whether the bare metal agent keeps a resource provider for each node. Turn it off "
        "where Nova's Ironic driver does that.",
    ),
    cfg.ListOpt(
        "shared_pools",
        default=[],
        help="Pools that the volume agent publishes as sharing providers of DISK_GB. Each entry "
        "is host@backend#pool, or host@backend or host for all the pools under it.",
    ),
    cfg.FloatOpt(
        "removal_delay",
        default=300,
        min=0,
        help="Seconds for which an agent keeps the provider of a host that it no longer lists, "
        "fully reserved, so that another agent can take it over.",
    ),
]


def register(conf: cfg.ConfigOpts) -> None:
    auth.register(conf, GROUP)
    conf.register_opts(OPTS, GROUP)


def is_configured(conf: cfg.ConfigOpts) -> bool:
    return auth.is_configured(conf, GROUP)


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [(GROUP, [*auth.OPTS, *OPTS])]
