"""The real daemon and agents on the embedded transport, with the demo's fleet."""

import shutil
from importlib import resources

import pytest

from scheduler.cli import embedded
from scheduler.rpc.transport import EMBEDDED_URL
from tests.support.commands import Billet

CONFIG = f"""
[DEFAULT]
transport_url = {EMBEDDED_URL}
host = demo
report_interval = 1
enabled_backends = san
[san]
volume_driver = static
stats_file = pools.yaml
[baremetal]
nodes_file = nodes.csv
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    shutil.copytree(resources.files("scheduler.cli") / "sample", directory, dirs_exist_ok=True)
    (directory / "billet.conf").write_text(CONFIG)
    return directory


@pytest.fixture(scope="module")
def running(site):
    with embedded.Deployment(site / "billet.conf").running(hosts=15) as client:
        yield client


@pytest.fixture
def client(running, site, monkeypatch):
    """Three racks of 3, 5 and 4 nodes, each with a pool; and nothing claimed or disabled."""
    monkeypatch.chdir(site)
    Billet("--config-file=billet.conf").ok("topology apply racks.csv")
    yield running
    if consumers := [claim["consumer"] for claim in running.get_claims()]:
        running.release_claims(consumers)
    for group in running.get_groups():
        running.delete_group(group["name"])
    for aggregate in running.get_aggregates():
        running.delete_aggregate(aggregate["name"])


@pytest.fixture
def billet(client):
    return Billet("--config-file=billet.conf")
