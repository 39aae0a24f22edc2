"""The units, and what the daemons tell systemd. test_manual.py runs the units' commands."""

import shutil

import pytest

from tests.deploy.machine import Notifying
from tests.deploy.tools import BIN, program, run
from tests.support.databases import MariaDB
from tests.support.manual import ROOT
from tests.support.processes import wait_until

UNITS = ["billet-scheduler", "billet-volume-agent", "billet-baremetal-agent", "billet-web"]


@pytest.fixture
def analyze():
    return program("systemd-analyze", "systemd")


@pytest.mark.parametrize(("name", "drop_in"), [*((n, None) for n in UNITS), (UNITS[1], "lvm.conf")])
def test_systemd_finds_no_fault(analyze, tmp_path, name, drop_in):
    unit = tmp_path / f"{name}.service"
    text = (ROOT / "etc/systemd" / unit.name).read_text()
    unit.write_text(text.replace("/opt/billet/bin", str(BIN)))
    if drop_in:
        (tmp_path / f"{unit.name}.d").mkdir()
        shutil.copy(ROOT / "etc/systemd" / drop_in, tmp_path / f"{unit.name}.d")
    # A misspelt directive is only a warning, with no effect on the exit status.
    assert name not in run(analyze, "verify", unit)


def test_systemd_finds_no_fault_in_the_timer_for_host_discovery(analyze):
    name = "billet-discover-hosts"
    units = [ROOT / "etc/systemd" / f"{name}.{suffix}" for suffix in ("timer", "service")]
    assert name not in run(analyze, "verify", *units)


@pytest.mark.parametrize("name", UNITS)
def test_exposure_is_at_most_2_of_10(analyze, name):
    run(analyze, "security", "--offline=true", "--threshold=20", f"etc/systemd/{name}.service")


def test_a_scheduler_is_ready_only_once_it_has_its_ledger(broker, tmp_path):
    with MariaDB() as database:
        conf = tmp_path / "billet.conf"
        conf.write_text(
            f"[DEFAULT]\ntransport_url = {broker.fresh_url()}\n"
            f"[database]\nconnection = {database.url}\n"
        )
        database.stop()
        files = [f"--config-file={path}" for path in (ROOT / "etc/billet.conf", conf)]
        env = {"BILLET_CONCURRENCY": "eventlet"}  # The manual's test has native threads.
        with Notifying("scheduler", [BIN / "billet-scheduler", *files], tmp_path, env) as daemon:
            wait_until(
                lambda: daemon.log().count("Waiting for the ledger") > 1,
                "a second try",
                watching=[daemon],
            )
            assert not daemon.said_ready()
            database.start()
            daemon.wait_until_ready()
