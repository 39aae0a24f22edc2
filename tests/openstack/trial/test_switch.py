"""Check, shadow, switch and go back, as docs/trial.md has it."""

import json

import pytest

from tests.openstack.trial.cloud import CARD, HOSTS, OWN_WEIGHER, PINNED
from tests.support.openstack.peers import write_ini
from tests.support.shadows import ShadowRecords

pytestmark = pytest.mark.timeout(900)

UNUSUAL_SPECS = {
    "either": {"capabilities:hypervisor_type": "<or> QEMU <or> fake"},
    "all": {"capabilities:cpu_info:features": "<all-in> pge clflush"},
    "row": {"capabilities:vcpus_total": ">= 2", "hypervisor_type": "s!= ironic"},
    "parts": PINNED | CARD,
}


@pytest.fixture
def check(cloud, tmp_path):
    """``check(*arguments, **settings)`` gives the findings, with those settings in ``[nova]``."""

    def run(*arguments, **settings):
        own = write_ini(tmp_path / "check.conf", {"nova": settings})
        command = ("--config-file", own, "nova", "check", *arguments, "-f", "json")
        done = cloud.deployment.billet(*command)
        assert done.stdout, done.stderr
        rows = json.loads(done.stdout)
        assert done.returncode == bool(rows)
        assert "Nova would refuse" not in done.stderr
        assert all(row["cure"] for row in rows)
        return {(row["type"], row["name"]): row for row in rows}

    return run


def test_a_cloud_that_passes_the_check_boots_every_flavor_and_moves_every_server(cloud, check):
    flavors = [cloud.small, *(cloud.flavor(name=n, **specs) for n, specs in UNUSUAL_SPECS.items())]
    image = cloud.stubs.image(os_distro="debian", architecture="amd64")
    servers = [cloud.boot(flavor=flavor, image=image) for flavor in flavors]
    assert {server["status"] for server in servers} == {"ACTIVE"}
    names = {("server", f"{server['id']} (server)") for server in servers}
    before = cloud.stored()

    # Billet's own rules wake the dormant metadata, and its own queues are not Nova's.
    found = check("--nova-conf", cloud.nova.conf, transport_url=cloud.nova_url)
    assert found.keys() == {
        *names,
        *(("flavor", name) for name in ["small", *UNUSUAL_SPECS]),
        ("weigher", OWN_WEIGHER),
        ("queue", "rabbit_quorum_queue"),
        ("queue", "rabbit_transient_quorum_queue"),
        ("option", "[filter_scheduler] image_properties_default_architecture"),
        ("option", "[scheduler] query_placement_for_routed_network_aggregates"),
        *(key for key in found if key[0] == "weigher"),
    }
    assert "can boot only under Nova: no_match" in found["flavor", "small"]["problem"]
    # Without Nova's files, the broker itself tells that the queues differ.
    assert ("queue", "scheduler") in check(transport_url=cloud.nova_url)

    following = {"config_files": cloud.nova.conf}
    assert check(**following).keys() == {("weigher", OWN_WEIGHER)}
    assert not check(**following, waived=OWN_WEIGHER)
    assert cloud.stored() == before

    cloud.run_billet(shadow=True, waived=OWN_WEIGHER)
    records = ShadowRecords(cloud.billet, "nova", cloud.wait)
    servers.append(cloud.boot())
    assert records.wait_for(1)["findings"] == []
    # The check heeds what operators have since put in the ledger.
    cloud.billet.set_host("hv-2", enabled=False, reason="planted")
    stuck = {("server", f"{s['id']} (server)") for s in servers if s["node"] == "hv-1"}
    if servers[len(UNUSUAL_SPECS)]["node"] == "hv-1":  # It has taken the card there.
        stuck.add(("flavor", "parts"))
    assert check(**following, waived=OWN_WEIGHER).keys() == stuck
    cloud.billet.set_host("hv-2", enabled=True)

    stock = cloud.nova.stock_scheduler
    cloud.run_billet(shadow=False)
    stock.stop()
    try:
        for server in servers:
            (other,) = set(HOSTS) - {server["node"]}  # These hosts also take their own servers.
            moving = cloud.act(server, "migrate", {"host": other}, "VERIFY_RESIZE")
            assert cloud.wait_for_agreement(cloud.act(moving, "confirmResize"))["host"] == other
        for flavor in flavors:
            server = cloud.boot(flavor=flavor)
            assert cloud.billet.get_decisions(cloud.wait_for_agreement(server)["consumer"])
    finally:
        stock.start().wait_for_log("Starting scheduler node")
        cloud.run_billet(shadow=True)

    # Back in shadow mode, what Billet itself scheduled is not taken for missed.
    assert cloud.boot()["status"] == "ACTIVE"
    counts, findings = records.outcomes(2)
    assert findings == [], counts
    cloud.scheduler.stop()
