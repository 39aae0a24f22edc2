"""The bare metal agent: one feed, from the configured source."""

from typing import Any

from oslo_config import cfg

from baremetal_agent.sources import NodeSource
from scheduler.agent import Agent, Feed, plugins
from scheduler.agent.tracker import publish
from scheduler.common import conf_check
from scheduler.model.errors import BadInput, BilletError


class BaremetalAgent(Agent):
    def __init__(self, conf: cfg.ConfigOpts, transport: Any = None) -> None:
        super().__init__(conf, [make_feed(conf)], transport)


def make_feed(conf: cfg.ConfigOpts) -> Feed:
    if not conf.host:
        raise BadInput("[DEFAULT] host must be set")
    source_class = plugins.load("billet.node_sources", conf.baremetal.source, "[baremetal] source")
    source_class.register_opts(conf)
    conf_check.check(conf)
    source: NodeSource = source_class(conf)

    def read() -> dict[str, Any]:
        nodes = source.get_nodes()
        if not isinstance(nodes, list):
            raise BilletError(f"{source_class.__name__}.get_nodes() must return a list")
        return {"nodes": nodes}

    return Feed(
        "baremetal",
        conf.host,
        read,
        availability_zone=conf.availability_zone,
        observers=publish.node_observers(conf),
    )
