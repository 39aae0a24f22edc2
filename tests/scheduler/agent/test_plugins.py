"""Drivers and sources from another package, found through real entry points."""

import importlib.metadata
import sys
import types

import pytest
from stevedore import extension

from baremetal_agent import options as node_options
from baremetal_agent.service import make_feed
from baremetal_agent.sources import NodeSource
from scheduler.model.errors import BadInput
from tests.support.agents import configured
from tests.support.manual import blocks

if sys.version_info >= (3, 11):
    import tomllib
else:  # pytest requires it.
    import tomli as tomllib
from tests.support.simulated import Simulated, volume
from volume_agent import options as volume_options
from volume_agent.drivers import VolumeDriver
from volume_agent.service import make_feeds

VOLUME_CONF = """
[DEFAULT]
host = h
enabled_backends = san
[san]
volume_driver = array
array_url = https://array.example.org
"""


@pytest.fixture
def install(monkeypatch):
    """Registers an entry point, and returns the empty module that it leads to."""

    def install(group, name, target):
        entry = importlib.metadata.EntryPoint(name, target, group)
        module = types.ModuleType(entry.module)
        monkeypatch.setitem(sys.modules, entry.module, module)
        monkeypatch.setitem(extension.ExtensionManager.ENTRY_POINT_CACHE, group, [entry])
        return module

    return install


def test_the_manuals_driver_reports_a_pool_that_takes_volumes(install, tmp_path):
    _filter, declared = map(tomllib.loads, blocks("plugins", "toml"))
    [(group, entries)] = declared["project"]["entry-points"].items()
    module = install(group, "array", entries["array"])
    module.ask_array = lambda url, timeout: {"https://array.example.org": (1000, 400)}[url]
    _per_host, _all_hosts, source = blocks("plugins", "python")
    exec(source, vars(module))

    [feed] = make_feeds(configured(tmp_path, volume_options.register_opts, VOLUME_CONF))
    cloud = Simulated()
    cloud.manager.report(feed.service_name, feed.host, feed.read())
    assert cloud.passing(volume(400)) == ["h@san#san"]
    assert cloud.passing(volume(401)) == []


def test_a_driver_without_its_method_is_told_so(install, tmp_path):
    install("billet.volume_drivers", "array", "example:Idle").Idle = type(
        "Idle", (VolumeDriver,), {}
    )
    with pytest.raises(BadInput, match=r"volume_driver: Idle does not implement get_volume_stats"):
        make_feeds(configured(tmp_path, volume_options.register_opts, VOLUME_CONF))


def test_a_source_without_its_method_is_told_so(install, tmp_path):
    install("billet.node_sources", "idle", "example:Idle").Idle = type("Idle", (NodeSource,), {})
    with pytest.raises(BadInput, match=r"source: Idle does not implement get_nodes"):
        make_feed(configured(tmp_path, node_options.register_opts, "[baremetal]\nsource = idle"))
