"""The sessions that pages open with, run against the daemon and the sample agents in etc/."""

import shutil

import pytest

from scheduler.cli import embedded
from scheduler.rpc.transport import EMBEDDED_URL
from tests.support.commands import Billet
from tests.support.manual import ROOT, blocks, matches, session_steps

# Each page, and the position of the session among its console blocks.
SESSIONS = {
    "agents": 1,
    "claims": 0,
    "commands": 0,
    "filters": 0,
    "groups": 0,
    "guarantees": 0,
    "history": 0,
    "limits": 0,
    "reservations": 0,
}
SAMPLE_HOSTS = 7


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    etc = shutil.copytree(ROOT / "etc", tmp_path_factory.mktemp("site") / "etc")
    path = etc / "billet.conf"
    path.write_text(
        f"[DEFAULT]\ntransport_url = {EMBEDDED_URL}\nhost = store\nreport_interval = 1\n"
        + (etc / "volume-agent.conf").read_text()
        + (etc / "baremetal-agent.conf").read_text()
    )
    return path


@pytest.fixture(scope="module")
def client(config):
    with embedded.Deployment(config).running(hosts=SAMPLE_HOSTS) as running:
        yield running


@pytest.fixture
def billet(config, client):
    """The command, on a fleet in which nothing is claimed."""
    if consumers := [claim["consumer"] for claim in client.get_claims()]:
        client.release_claims(consumers)
    return Billet(f"--config-file={config}")


@pytest.mark.parametrize("name", SESSIONS)
def test_the_session_prints_what_the_page_shows(billet, name):
    steps = session_steps(blocks(name, "console")[SESSIONS[name]])
    assert steps
    for line, shown in steps:
        done = billet(line.removeprefix("billet "))
        printed = done.out + done.err
        assert matches(shown, printed), f"$ {line}\n{printed}"
        assert (done.status == 0) != shown.startswith("billet: "), f"$ {line}\n{printed}"
