"""The DevStack plugin, with devstack.sh standing in for DevStack, and the real daemons."""

import contextlib
import json
import os
import re
import shutil
import sys
import urllib.request
from pathlib import Path

import pytest
from oslo_config import cfg

import baremetal_agent.options
import scheduler.options
from scheduler.cinder import options as cinder_options
from scheduler.common import conf_check
from scheduler.rest import auth, placement_options
from tests.deploy.tools import BIN, program, run
from tests.support.commands import Billet
from tests.support.databases import PASSWORD, USER, MariaDB, run_sql
from tests.support.fleet import servers, volumes
from tests.support.ledger_servers import SERVERS
from tests.support.manual import ROOT, blocks, page
from tests.support.processes import LOOPBACK, Process, free_port, wait_until
from tests.support.work_tree import clone_work_tree

STAND_IN = Path(__file__).with_name("devstack.sh")
CONSTRAINTS = ROOT / "tests/pins/2025.1.txt"
CLOUD = "key,n-api,n-cond,n-sch,placement-api,c-sch,c-vol,rabbit,mysql"
GROUP = {"vg_attr": "wz--n-", "vg_size": str(30 * 2**30), "vg_free": str(30 * 2**30)}
PROGRAMS = {
    "sudo": '[ "$1" = -n ] && shift; exec "$@"',
    "lvm": f"echo '{json.dumps({'report': [{'lv': [], 'vg': [GROUP]}]})}'",
}


class Node:
    """One machine of a DevStack cloud."""

    def __init__(self, directory, localrc, env, cleanup):
        self.directory = directory
        self.billet = Billet(f"--config-file={directory}/etc/billet.conf")
        self._env = {**env, "PATH": f"{directory}/bin:{os.environ['PATH']}"}
        self._cleanup = cleanup
        self.web_port = self._env["BILLET_WEB_PORT"] = free_port()
        (directory / "bin").mkdir(parents=True)
        (directory / "requirements").mkdir()
        shutil.copy(CONSTRAINTS, directory / "requirements/upper-constraints.txt")
        (directory / "localrc").write_text(localrc.replace("/path/to/billet", str(ROOT)))
        for name, script in PROGRAMS.items():
            (directory / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
            (directory / "bin" / name).chmod(0o755)

    def run(self, action, status=0):
        command = ["bash", STAND_IN, self.directory, action]
        # The daemons stay in its process group, which is ended with the test.
        script = self._cleanup.enter_context(
            Process(action, command, self.directory, env=self._env)
        )
        logs = (path.read_text() for path in self.directory.glob("*.log"))
        assert script.wait(600) == status, "\n".join(logs)
        return self

    def lines(self, name):
        return (self.directory / name).read_text().splitlines()

    def running(self):
        return {path.stem: path.read_text() for path in self.directory.glob("*.pid")}

    def conf(self, register, *names):
        conf = cfg.ConfigOpts()
        register(conf)
        conf([f"--config-file={self.directory}/{name}" for name in names], default_config_dirs=[])
        conf_check.check(conf)
        return conf

    def wait_for_hosts(self, count):
        def up():
            names = [host["name"] for host in self.billet.json("host list") if host["up"]]
            return len(names) == count and names

        return wait_until(up, f"{count} hosts", interval=0.5)

    def wait_for_page(self, text):
        def shown():
            with urllib.request.urlopen(f"http://{LOOPBACK}:{self.web_port}/hosts") as page:
                return text in page.read().decode()

        wait_until(shown, f"{text} on the web page", interval=0.5, ignoring=OSError)

    def select(self, *items):
        request = self.directory / "request.json"
        request.write_text(json.dumps({"items": items}))
        return [selection["host"] for selection in self.billet.json("select", request)]


@pytest.fixture
def node(tmp_path):
    def node(name, services, *settings, broker="fake:/", database=None, **env):
        """Unless ``env`` says otherwise, it installs nothing and runs the tests' own Billet."""
        enabling, subnode = blocks("devstack", "sh")
        lines = [subnode if name == "storage" else f"ENABLED_SERVICES={services}\n{enabling}"]
        env = {
            "OFFLINE": "True",
            "TEST_VENV": BIN.parent,
            "TEST_TRANSPORT_URL": broker,
            "BASE_SQL_CONN": database.url_of("")[:-1] if database else "mysql+pymysql://",
            "TEST_SQL_CLIENT": sql_client(database) if database else "",
            **env,
        }
        return Node(tmp_path / name, "\n".join([*lines, *settings]), env, cleanup)

    with contextlib.ExitStack() as cleanup:
        yield node


def sql_client(server):
    login = [f"-u{USER}", f"-p{PASSWORD}", f"-h{LOOPBACK}", f"-P{server.port}"]
    return " ".join(map(str, [*server.load_command, *login]))


def test_shellcheck():
    scripts = ["devstack/plugin.sh", "devstack/settings", "devstack/lib/billet", STAND_IN]
    run(program("shellcheck", "shellcheck"), "--external-sources", *scripts)


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("kind", [name for name in SERVERS if SERVERS[name].family == "mysql"])
def test_it_installs_under_constraints_and_uses_devstack_s_database(node, broker, kind, tmp_path):
    venv, clone = tmp_path / "venv", clone_work_tree(tmp_path / "clone")
    run(sys.executable, "-m", "venv", venv)
    env = {"OFFLINE": "False", "TEST_VENV": venv, "PYTHONPATH": "", "PIP_NO_COMPILE": "0"}
    with SERVERS[kind]() as database:
        servers = {"broker": broker.fresh_url(), "database": database}
        cloud = node("cloud", "rabbit,mysql,c-vol", f"BILLET_DIR={clone}", **servers, **env)
        cloud.run("stack").wait_for_hosts(6)
        assert cloud.select(volumes(["v"], 30)) == ["cloud@lvmdriver-1#lvmdriver-1"]
        rows = run_sql(database.url_of("billet"), "SELECT name FROM billet_rows")
        assert (b"claims/v",) in rows

    installed = run(venv / "bin/pip", "list", "--format=freeze", cwd=venv).lower().replace("_", "-")
    pinned = re.findall(r"^(?:oslo.service|oslo.messaging)==\S+", CONSTRAINTS.read_text(), re.M)
    assert len(pinned) == 2
    assert set(pinned) <= set(installed.replace("oslo-", "oslo.").split())


def test_the_scheduler_serves_before_glance_puts_images_in_cinder(node, broker):
    switches = ["BILLET_CINDER=True", "USE_CINDER_FOR_GLANCE=True"]
    cloud = node("cloud", "rabbit,c-sch,c-vol", *switches, broker=broker.fresh_url())
    section = "[[post-config|$BILLET_CONF]]\n[filter_scheduler]\nhost_subset_size = 3\n"
    (cloud.directory / "local.conf").write_text(section)

    cloud.run("stack")

    assert "host_subset_size = 3" in cloud.lines("billet.conf.at-upload")
    assert set(cloud.running()) == {"billet-sch", "billet-bm", "billet-web"}


def test_one_line_gives_a_scheduler_that_can_be_stacked_twice_and_cleaned_away(node, broker):
    alone = node("alone", "rabbit,c-vol", broker=broker.fresh_url()).run("stack")
    alone.wait_for_hosts(6)
    placed = alone.select(volumes(["v"], 30), servers(["s"], traits=["!CUSTOM_RAID"]))
    assert placed == ["alone@lvmdriver-1#lvmdriver-1", "node-3"]
    alone.wait_for_page("node-3")
    assert (alone.directory / "bin/billet").resolve() == (BIN / "billet").resolve()
    processes, written = alone.running(), alone.lines("etc/billet.conf")

    alone.run("stack").wait_for_hosts(6)
    assert not set(alone.running().values()) & set(processes.values())
    assert alone.lines("etc/billet.conf") == written
    assert alone.billet.json("claim list") == []

    assert alone.run("unstack").running() == {}
    alone.run("clean").run("clean")
    left = [*alone.directory.glob("etc"), *alone.directory.glob("*/billet")]
    assert left == []
    assert not [call for call in alone.lines("calls") if "volume_group" in call]  # It is Cinder's.


def test_each_service_runs_alone_on_a_subnode(node, broker):
    with MariaDB() as database:
        shared = {"broker": broker.fresh_url(), "database": database}
        nothing = "disable_service billet-sch billet-vol billet-bm billet-web"
        controller = node("controller", "rabbit,mysql,key", nothing, **shared).run("stack")
        storage = node("storage", None, **shared).run("stack")
        metal = node("metal", "billet-bm", **shared).run("stack")
        brain = node("brain", "billet-sch", "DATABASE_TYPE=mysql", **shared).run("stack")

        running = [list(each.running()) for each in (controller, storage, metal, brain)]
        assert running == [[], ["billet-vol"], ["billet-bm"], ["billet-sch"]]
        assert {"recreate_database billet", "create_service_user billet"} <= {
            *controller.lines("calls")
        }
        assert not [call for call in brain.lines("calls") if "create" in call]
        controller.wait_for_hosts(6)
        assert controller.select(volumes(["v"], 5), servers(["s"]))[0] == "storage@lvm#lvm"
        assert brain.billet.json("db version")["database"].startswith("mysql")
        assert "init_default_lvm_volume_group" in storage.lines("calls")
        assert "clean_lvm_volume_group stack-volumes-default" in storage.run("clean").lines("calls")


def test_by_default_it_joins_placement_and_leaves_nova_and_cinder_alone(node):
    backends = "CINDER_ENABLED_BACKENDS=lvm:a,ceph:b,lvm:c"
    cloud = node("cloud", CLOUD, backends).run("configure")
    conf = cloud.conf(scheduler.options.register_opts, "etc/billet.conf")
    assert auth.adapter(conf, "placement", "placement").session.auth.auth_url.endswith("/identity")
    assert not conf.nova.enabled
    assert cloud.lines("enabled") == [
        "billet-sch",
        "billet-vol",
        "billet-bm",
        "billet-web",
        "n-sch",
    ]
    assert not (cloud.directory / "cinder.conf").exists()
    assert {"enabled_backends = a,c", "volume_group = stack-volumes-c"} <= {
        *cloud.lines("etc/volume-agent.conf")
    }


def test_the_switches_put_nova_and_cinder_behind_billet(node):
    switches = ["BILLET_NOVA=True", "BILLET_CINDER=yes", "BILLET_USE_PLACEMENT=False"]
    cloud = node("cloud", CLOUD, *switches).run("configure")
    assert cloud.lines("enabled") == ["billet-sch", "billet-bm", "billet-web"]

    conf = cloud.conf(scheduler.options.register_opts, "etc/billet.conf")
    assert conf.nova.enabled
    assert auth.adapter(conf, "nova", "compute").region_name == "RegionOne"
    assert not placement_options.is_configured(conf)
    assert "create_service_user billet admin" in cloud.lines("calls")
    assert f"configure_placement_nova_compute {cloud.directory}/nova.conf" in cloud.lines("calls")

    cinder = cloud.conf(lambda c: c.register_opts(cinder_options.OPTS, "billet"), "cinder.conf")
    cinder_options.broker_conf(cinder.billet.config_files)
    [driver] = re.findall("scheduler_driver = .*", page("cinder"))
    assert driver in cloud.lines("cinder.conf")


@pytest.mark.parametrize(("driver", "publishes"), [("libvirt", True), ("ironic", False)])
def test_ironic_is_read_when_it_is_enabled(node, driver, publishes):
    cloud = node("cloud", f"{CLOUD},ir-api", f"VIRT_DRIVER={driver}").run("configure")
    files = ["etc/billet.conf", "etc/baremetal-agent.conf"]
    conf = cloud.conf(baremetal_agent.options.register_opts, *files)
    auth.register(conf, "ironic")
    assert conf.baremetal.source == "ironic"
    assert auth.adapter(conf, "ironic", "baremetal").session.auth.auth_url.endswith("/identity")
    assert conf.placement.publish_nodes is publishes


@pytest.mark.parametrize(("service", "used"), [("mysql", True), ("postgresql", True), ("", False)])
def test_devstack_s_database_is_used_if_it_has_one(node, service, used):
    cloud = node("cloud", f"rabbit,{service}").run("configure")
    conf = cloud.conf(scheduler.options.register_opts, "etc/billet.conf")
    assert bool(conf.database.connection) is used
    assert ("recreate_database billet" in cloud.lines("calls")) is used


def test_a_subnode_with_no_broker_is_told_so(node):
    lost = node("lost", "billet-bm", broker="").run("stack", status=1)
    assert "RABBIT_HOST" in lost.lines("stack.log")[-1]


def test_the_sample_local_conf_runs_and_the_manual_has_every_setting(node):
    localrc = (ROOT / "devstack/local.conf").read_text().split("]]\n")[1].partition("[[")[0]
    assert "billet-sch" in node("sample", CLOUD, localrc).run("configure").lines("enabled")
    plugin = "".join((ROOT / "devstack" / name).read_text() for name in ("settings", "lib/billet"))
    assert set(re.findall(r"BILLET_\w+", plugin)) == set(
        re.findall(r"BILLET_\w+", page("devstack"))
    )
