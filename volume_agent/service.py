"""The volume agent: one feed for each enabled back end."""

import copy
from collections.abc import Sequence
from typing import Any

from oslo_config import cfg

from scheduler.agent import Agent, Feed, plugins
from scheduler.agent.options import name_part
from scheduler.agent.tracker import publish
from scheduler.common import conf_check
from scheduler.model.errors import BadInput, BilletError
from scheduler.model.text import quoted
from volume_agent import options
from volume_agent.drivers import VolumeDriver

# A listed pool inherits the first four from its back end, and must have the rest itself.
_INHERITED = ("volume_backend_name", "vendor_name", "driver_version", "storage_protocol")
_REQUIRED = (*_INHERITED, "total_capacity_gb", "free_capacity_gb", "reserved_percentage")


class VolumeAgent(Agent):
    def __init__(self, conf: cfg.ConfigOpts, transport: Any = None) -> None:
        super().__init__(conf, make_feeds(conf), transport)


def make_feeds(conf: cfg.ConfigOpts) -> list[Feed]:
    backends = list(dict.fromkeys(filter(None, conf.enabled_backends)))
    if not backends:
        raise BadInput("[DEFAULT] enabled_backends must name at least one section")
    drivers = [_load_driver(conf, backend) for backend in backends]
    counted_by: dict[str, str] = {}
    for driver in drivers:
        for storage in driver.storage_ids():
            other = counted_by.setdefault(storage, driver.backend)
            if other != driver.backend:
                raise BadInput(f"[{other}] and [{driver.backend}] would both count {storage}")
    return [_make_feed(conf, driver) for driver in drivers]


def _load_driver(conf: cfg.ConfigOpts, backend: str) -> VolumeDriver:
    name_part(backend, "each of [DEFAULT] enabled_backends")
    if backend in conf or backend == "DEFAULT":
        raise BadInput(f"[DEFAULT] enabled_backends: the name {quoted(backend)} is reserved")
    conf.register_opts(options.BACKEND_OPTS, backend)
    conf_check.check(conf)
    option = f"[{backend}] volume_driver"
    if not conf[backend].volume_driver:
        raise BadInput(f"{option} must be set, since enabled_backends names that section")
    driver_class = plugins.load("billet.volume_drivers", conf[backend].volume_driver, option)
    conf.register_opts(driver_class.OPTS, backend)
    conf_check.check(conf)
    driver: VolumeDriver = driver_class(conf, backend)
    return driver


def _make_feed(conf: cfg.ConfigOpts, driver: VolumeDriver) -> Feed:
    backend = driver.backend
    section, cluster = "DEFAULT", conf.cluster
    if driver.options.cluster is not None:
        section, cluster = backend, driver.options.cluster

    def read() -> dict[str, Any]:
        # Drivers ported from Cinder keep one dict, and rewrite it at each call.
        stats = copy.deepcopy(driver.get_volume_stats())
        _check_stats(stats, type(driver).__name__)
        return stats

    host = f"{name_part(conf.host, '[DEFAULT] host')}@{backend}"
    return Feed(
        "volume",
        host,
        read,
        cluster_name=f"{name_part(cluster, f'[{section}] cluster')}@{backend}" if cluster else None,
        availability_zone=driver.options.backend_availability_zone or conf.availability_zone,
        observers=publish.pool_observers(conf, host),
    )


def _check_stats(stats: Any, driver: str) -> None:
    if not isinstance(stats, dict):
        raise BilletError(f"{driver}.get_volume_stats() must return a dict, not {quoted(stats)}")
    pools = stats.get("pools")
    if pools is None:
        _check_pool(stats, _REQUIRED, f"{driver} leaves out")
        return
    if not isinstance(pools, list) or not all(isinstance(pool, dict) for pool in pools):
        raise BilletError(f"{driver} must give pools as a list of mappings")
    own_fields = ["pool_name", *(f for f in _REQUIRED if f not in _INHERITED or not stats.get(f))]
    for number, pool in enumerate(pools, 1):
        name = quoted(pool.get("pool_name") or number)
        _check_pool(pool, own_fields, f"pool {name} of {driver} leaves out")


def _check_pool(pool: dict[str, Any], fields: Sequence[str], heading: str) -> None:
    if missing := [field for field in fields if pool.get(field) is None]:
        raise BilletError(f"{heading} {', '.join(missing)}")
