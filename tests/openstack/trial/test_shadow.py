"""Shadow mode: nova-scheduler answers, and Billet only judges."""

import functools
import signal

import pytest

from tests.openstack.nova.nova import VCPUS
from tests.openstack.trial.cloud import CARD, OWN_WEIGHER, PINNED
from tests.support.shadows import ShadowRecords

# Whichever test is first also starts the cloud.
pytestmark = pytest.mark.timeout(900)

TOKEN = "not-for-billet-to-keep"
LIVE = {"host": None, "block_migration": "auto"}


@pytest.fixture(scope="module", autouse=True)
def shadowing(shared_cloud):
    shared_cloud.methods_used()
    shared_cloud.run_billet(shadow=True, waived="")
    yield
    shared_cloud.scheduler.stop()
    assert shared_cloud.methods_used() == {"GET"}
    for path in (shared_cloud.directory / "billet").rglob("*"):  # These are logs and the ledger.
        assert not (path.is_file() and TOKEN.encode() in path.read_bytes()), path


@pytest.fixture
def records(cloud):
    cloud.wait(lambda: not cloud.billet.get_claims(), "the last test's claims to be released")
    return ShadowRecords(cloud.billet, "nova", cloud.wait)


def test_a_mixed_workload_has_no_finding(cloud, records):
    whole = cloud.flavor(vcpus=VCPUS)
    # Each of these takes a whole host, so it must not be counted against itself.
    fillers = cloud.boot_many(2, flavor=whole, project=f"blue:{TOKEN}")
    assert cloud.boot(project=f"blue:{TOKEN}")["status"] == "ERROR"
    cloud.act(fillers[0], "migrate")  # It is refused, and so is the next.
    cloud.act(fillers[0], "os-migrateLive", LIVE)
    records.wait_for(4)
    cloud.delete(fillers[1]["id"])
    cloud.act(cloud.act(fillers[0], "migrate", None, "VERIFY_RESIZE"), "confirmResize")
    assert cloud.act(fillers[0], "os-migrateLive", LIVE)["node"] == fillers[0]["node"]
    records.wait_for(6)
    cloud.delete(fillers[0]["id"])

    apart = {"group": cloud.server_group("anti-affinity")}
    first, second = cloud.boot_many(2, hints=apart)
    assert cloud.boot(hints=apart)["status"] == "ERROR"
    burst = [cloud.begin_boot()[0] for _ in range(4)]
    assert {cloud.settled(server)["status"] for server in burst} == {"ACTIVE"}
    larger = {"flavorRef": cloud.flavor(vcpus=2)}
    cloud.act(cloud.act(first, "resize", larger, "VERIFY_RESIZE"), "confirmResize")
    cloud.act(first, "rebuild", {"imageRef": cloud.stubs.image(os_distro="debian")})
    shelved = cloud.act(cloud.boot(project="admin"), "shelve", None, "SHELVED_OFFLOADED")
    unshelved = cloud.act(shelved, "unshelve")

    counts, findings = records.outcomes(16)
    assert (findings, counts["both_refused"]) == ([], 4)
    assert counts["same_host"] >= 5  # So many had only one possible answer.
    for server in (first, second, unshelved):
        cloud.wait_for_agreement(cloud.settled(server["id"]))
    assert cloud.billet.audit() == []
    plan = cloud.billet.plan_moves({"drain": [second["node"]]})
    assert [each["consumer"] for each in plan["stuck"]] == [second["id"]]  # Its group holds it.

    done = cloud.deployment.billet("shadow", "report", "--since", records.since)
    assert done.returncode == 0, done.stderr
    assert f"nova.conf turns on {OWN_WEIGHER}, which Billet lacks" in done.stdout
    (fault,) = cloud.billet.get_status()["faults"]
    assert (fault["check"], fault["warning"]) == ("nova_plugins", True)


def test_servers_with_parts_have_no_finding(cloud, records):
    # Each fills a NUMA cell, and takes its host's only card or vGPU.
    with_card = cloud.flavor(3, **PINNED, **CARD)
    with_gpu = cloud.flavor(3, **PINNED, **{"resources:VGPU": "1"})
    first, second = cloud.boot_many(2, flavor=with_card)
    mover = cloud.boot(flavor=with_gpu)
    assert cloud.boot(flavor=with_card)["status"] == "ERROR"
    moved = cloud.act(mover, "os-migrateLive", LIVE)
    assert moved["node"] != mover["node"]
    cloud.delete(second["id"])
    first = cloud.act(cloud.act(first, "migrate", None, "VERIFY_RESIZE"), "confirmResize")
    last = cloud.boot(flavor=with_card)

    assert records.outcomes(6)[1] == []
    assert records.report()["counts"]["both_refused"] == 1
    for server in (first, moved, last):
        cloud.wait_for_agreement(server)


def test_a_burst_that_is_given_more_cards_than_there_are(cloud, records):
    flavor = cloud.flavor(**CARD)
    # nova-scheduler learns that a card is taken only from the host's own claim.
    for compute in cloud.nova.computes.values():
        compute.send_signal(signal.SIGSTOP)
    try:
        burst = [cloud.begin_boot(flavor=flavor)[0] for _ in range(4)]
        for server in burst:
            cloud.wait(functools.partial(cloud.allocations, {"id": server}), "an allocation")
    finally:
        for compute in cloud.nova.computes.values():
            compute.send_signal(signal.SIGCONT)
    failed = {server for server in burst if cloud.settled(server)["status"] == "ERROR"}

    _, findings = records.outcomes(4)
    assert len(failed) >= 2  # There are two cards, and Nova may fail to give out even those.
    assert {(each["outcome"], *each["consumers"]) for each in findings} == {
        ("overcommitted", server) for server in failed
    }


def test_planted_differences_each_appear(cloud, records):
    # nova-scheduler starts the group on hv-1, which has more memory free but too few CPUs.
    cloud.boot_on("hv-1", flavor=cloud.sized_flavor(vcpus=VCPUS // 2, ram=512))
    cloud.boot_on("hv-2", flavor=cloud.sized_flavor(vcpus=1, ram=400_000))
    together = {"group": cloud.server_group("affinity")}
    batch = cloud.boot_many(3, flavor=cloud.flavor(vcpus=2), hints=together)
    assert {server["status"] for server in batch} == {"ERROR"}
    records.wait_for(3)

    cloud.billet.set_host("hv-1", enabled=False, reason="planted")
    try:
        anywhere, confined = cloud.boot(), cloud.boot_on("hv-1")
        counts, (refused, ruled_out, placeable) = records.outcomes(5)
    finally:
        cloud.billet.set_host("hv-1", enabled=True)

    assert counts == {"would_refuse": 1, "ruled_out": 1, "would_place": 1, "same_host": 2}
    assert (refused["consumers"], ruled_out["consumers"]) == ([confined["id"]], [anywhere["id"]])
    assert (ruled_out["hosts"], ruled_out["billet_hosts"]) == (["hv-1"], ["hv-2"])
    assert "hv-1, is disabled (planted)" in ruled_out["reason"]
    assert placeable["billet_hosts"] == ["hv-2"] * 3
    assert cloud.deployment.billet("shadow", "report", "--since", records.since).returncode == 1
    cloud.wait_for_agreement(anywhere)


def test_a_frozen_or_dead_shadow_fails_no_request_and_counts_what_it_missed(cloud, records):
    def shadow_queues():
        vhost = cloud.nova_url.rpartition("/")[2]
        listed = cloud.broker.ctl("list_queues", "-p", vhost, "name", "arguments")
        return [line for line in listed.splitlines() if line.startswith("billet-shadow.")]

    heard = cloud.boot()
    records.wait_for(1)
    cloud.scheduler.send_signal(signal.SIGSTOP)
    try:
        frozen = cloud.boot()
        assert ["drop-head" in queue for queue in shadow_queues()] == [True, True]
        cloud.scheduler.kill()
        batch = cloud.boot_many(2)
        moved = cloud.act(heard, "os-migrateLive", LIVE)
        cloud.wait(lambda: not shadow_queues(), "the broker to delete the queues")
    finally:
        cloud.scheduler.kill()
        before = cloud.stored()
        cloud.run_billet(shadow=True)

    assert {server["status"] for server in [frozen, *batch]} == {"ACTIVE"}
    assert moved["node"] != heard["node"]
    counts, missed = records.outcomes(4)
    assert counts["missed"] == 3
    assert sorted((each["operation"], each["count"]) for each in missed) == [
        ("boot", 1),
        ("boot", 2),
        ("live migrate", 1),
    ]
    cloud.wait_for_agreement(moved)
    assert cloud.stored() == before
