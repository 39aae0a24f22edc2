"""The bare metal agent's options."""

from oslo_config import cfg

from baremetal_agent.sources import file, ironic
from scheduler.agent.options import AGENT_OPTS
from scheduler.rest import auth
from scheduler.rest import placement_options as placement

GROUP = "baremetal"
OPTS = [
    cfg.StrOpt(
        "source",
        default="file",
        help="Where nodes come from: file, ironic, or another plug-in in billet.node_sources.",
    ),
]


def register_opts(conf: cfg.ConfigOpts) -> None:
    conf.register_opts(AGENT_OPTS)
    conf.register_opts(OPTS, GROUP)
    placement.register(conf)


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    """For oslo-config-generator."""
    return [
        ("DEFAULT", [*AGENT_OPTS]),
        (GROUP, [*OPTS, *file.OPTS]),
        (ironic.GROUP, [*auth.OPTS, *ironic.OPTS]),
    ]
