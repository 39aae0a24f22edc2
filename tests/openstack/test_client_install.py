"""The client, installed with ``--no-deps`` among the libraries of the services' own release."""

import subprocess
import sys

from tests.support.daemons import Deployment
from tests.support.fleet import Fleet
from tests.support.openstack.peers import run_peer
from tests.support.rabbitmq import RabbitMQ
from tests.support.work_tree import clone_work_tree

POOL = "north@disks#pool"
CALLER = """
import sys
from oslo_config import cfg
from scheduler.client import SchedulerClient
from scheduler.model.errors import NoValidHost

def request(consumer):
    return {"items": [{"kind": "volume", "consumers": [consumer], "resources": {"DISK_GB": 60}}]}

conf = cfg.ConfigOpts()
conf(sys.argv[1:], default_config_dirs=[])
with SchedulerClient(conf) as client:
    print("placed on", client.select_destinations(request("first"))[0]["host"])
    try:
        client.select_destinations(request("second"))
    except NoValidHost as refusal:
        print("refused for", refusal.code)
"""


def test_it_places_a_volume_and_raises_a_refusal(tmp_path):
    installed = tmp_path / "installed"
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--quiet"]
    subprocess.run([*pip, "--target", installed, clone_work_tree(tmp_path / "clone")], check=True)
    with (
        RabbitMQ(tmp_path / "rabbitmq", vhosts=1) as broker,
        Deployment(tmp_path / "billet", broker.fresh_url()) as site,
    ):
        site.volume_agent("north", Fleet(tmp_path, {POOL: 100}).volume_agent_options("north@disks"))
        site.wait_until_ready(site.bare_client(site.scheduler().name), hosts=1)
        files = [f"--config-file={path}" for path in site.config_files]

        said = run_peer(
            "caller", ["python", "-c", CALLER, *files], tmp_path, {"PYTHONPATH": installed}
        )

    assert f"placed on {POOL}" in said
    assert "refused for no_capacity" in said
