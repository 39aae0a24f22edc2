"""The agents' trackers, driven by hand so that a test knows when a pass is over."""

from uuid import uuid4

from oslo_config import cfg

from scheduler.agent import Reading
from scheduler.agent.tracker import publish
from scheduler.common import conf as configuration
from scheduler.rest import placement_options
from tests.support.openstack.peers import write_ini


def load_conf(directory, sections, register=placement_options.register):
    conf = cfg.ConfigOpts()
    conf.register_opts(configuration.COMMON_OPTS)
    register(conf)
    path = write_ini(directory / f"{uuid4()}.conf", sections)
    conf([f"--config-file={path}"], default_config_dirs=[])
    return conf


def node(resource_class="gold", **fields):
    return {"uuid": str(uuid4()), "resource_class": resource_class, **fields}


def pool(name="p", total=1000, used=0, **fields):
    figures = {"total_capacity_gb": total, "free_capacity_gb": total - used}
    return {"pool_name": name, **figures, **fields}


def node_tracker(directory, auth, host="metal", removal_delay=0):
    """A function that publishes a complete listing of nodes."""
    sections = {"DEFAULT": {"host": host}, "placement": {**auth, "removal_delay": removal_delay}}
    (observer,) = publish.node_observers(load_conf(directory, sections))
    return lambda *nodes: observer(Reading("baremetal", host, None, "", {"nodes": list(nodes)}))


def pool_tracker(directory, auth, backend="san@a", shared="san"):
    sections = {"placement": {**auth, "removal_delay": 0, "shared_pools": shared}}
    (observer,) = publish.pool_observers(load_conf(directory, sections), backend)
    return lambda *pools: observer(Reading("volume", backend, None, "", {"pools": list(pools)}))
