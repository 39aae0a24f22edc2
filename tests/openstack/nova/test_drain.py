"""``billet plan ... --apply``, on real Nova and Cinder."""

import pytest

from tests.openstack.nova.cloud import PROJECT
from tests.openstack.nova.cloud_with_parts import HARDWARE, CloudWithParts
from tests.support.daemons import BIN
from tests.support.processes import Process

POOL_A, POOL_B = "store@a#a", "store@b#b"
DRAIN = ["plan", "drain", "rack-1", "--apply", "--yes"]


class CloudInRacks(CloudWithParts):
    """The first rack has ``small`` and pool ``a``. The other hosts are in the second."""

    hardware = HARDWARE | {"third": HARDWARE["small"]}


@pytest.fixture(scope="module")
def shared_cloud(tmp_path_factory):
    with CloudInRacks(tmp_path_factory.mktemp("racks")) as cloud:
        cloud.start()
        cloud.stubs.catalog["volumev3"] = f"{cloud.cinder.url}/v3"
        cloud.billet.set_aggregate("rack-1", ["small", POOL_A], level="rack")
        cloud.billet.set_aggregate("rack-2", ["large", "third", POOL_B], level="rack")
        yield cloud


@pytest.fixture(scope="module")
def shared_cinder(shared_cloud):
    with shared_cloud.cinder as cinder:
        yield cinder


@pytest.fixture
def drain(cloud, tmp_path):
    """The command, with the credentials that an operator has in the environment."""
    env = {f"OS_{name.upper()}": value for name, value in cloud.stubs.auth.items()}
    files = [f"--config-file={path}" for path in cloud.deployment.config_files]
    command = [BIN / "billet", *files, *DRAIN, "--parallel=2"]
    process = Process("drain", command, tmp_path, env=env | {"OS_INTERFACE": "internal"})
    yield process
    process.kill()
    cloud.billet.update_aggregate("rack-1", enabled=True)


def confirmed_volume(cloud, cinder, hints=None, **metadata):
    volume = cinder.create_volume(5, hints, PROJECT)
    assert volume["pool"] == POOL_A
    cinder.call("POST", f"/v3/volumes/{volume['id']}/metadata", {"metadata": metadata})
    cloud.wait(lambda: cloud.claim(volume)["state"] == "confirmed", "the volume's claim")
    return volume


def migrations(cloud, server):
    found = cloud.api("GET", f"/os-migrations?instance_uuid={server['id']}")["migrations"]
    return [(migration["migration_type"], migration["status"]) for migration in found]


def test_one_command_empties_a_rack_and_goes_on_after_it_is_killed(cloud, cinder, drain, tmp_path):
    apart = {"group": cloud.server_group("anti-affinity")}
    cloud.set_service("third", status="disabled")
    pair = {server["node"]: server for server in cloud.boot_many(2, hints=apart)}
    cloud.set_service("third", status="enabled")
    pinned = cloud.boot_on("small", flavor=cloud.flavor(4, **{"hw:cpu_policy": "dedicated"}))
    stopped = cloud.act(cloud.boot_on("small"), "os-stop", None, "SHUTOFF")
    cloud.billet.set_group("app", "aggregate-affinity", level="rack", projects=[PROJECT])
    gate = tmp_path / "gate"
    volume = confirmed_volume(cloud, cinder, {"billet_group": "app"}, wait_for=str(gate))
    with_volume = cloud.boot(hints={"billet_group": "app"})
    leaving = [pair["small"], pinned, stopped, with_volume]
    for server in leaving:
        assert cloud.wait_for_agreement(server)["host"] == "small"

    drain.start()
    cloud.wait(
        lambda: cinder.volume(volume["id"])["migration_status"] == "migrating" or not drain.running,
        "the volume's migration",
    )
    assert drain.running, drain.log()
    drain.kill()
    assert cloud.claim(volume)["moving_to"] == POOL_B
    drain.start()
    gate.touch()

    assert drain.wait(300) == 0, drain.log()
    assert "Complete: No claim is left on rack-1." in drain.log()
    now = [cloud.settled(server["id"]) for server in leaving]
    assert [server["status"] for server in now] == ["ACTIVE", "ACTIVE", "SHUTOFF", "ACTIVE"]
    assert now[0]["node"] == "third"
    assert cinder.settled(volume["id"])["pool"] == POOL_B
    for server in now:
        assert cloud.wait_for_agreement(server)["host"] in ("large", "third")
        assert list(cloud.allocations(server)) == [server["node"]]
    live, cold = [("live-migration", "completed")], [("migration", "confirmed")]
    assert [migrations(cloud, server) for server in now] == [live, live, cold, live]
    assert not any(claim["moving_to"] for claim in cloud.billet.get_claims())
    cloud.wait(lambda: cloud.billet.audit() == [], "a clean audit")
    for name in ("small", POOL_A):
        cloud.wait(
            lambda name=name: cloud.host(name)["free"] == cloud.host(name)["total"],
            f"{name} to be all free",
        )


def test_a_failed_migration_stops_the_drain_and_loses_nothing(cloud, cinder, drain):
    volume = confirmed_volume(cloud, cinder, fail="migrate:a")

    assert drain.start().wait(300) == 1, drain.log()
    assert f"{POOL_A} -> {POOL_B}: failed, Cinder gave up" in drain.log()
    assert (cloud.claim(volume)["host"], cloud.claim(volume)["moving_to"]) == (POOL_A, None)

    cinder.call("DELETE", f"/v3/volumes/{volume['id']}/metadata/fail")
    assert drain.start().wait(300) == 0, drain.log()
    assert cinder.settled(volume["id"])["pool"] == POOL_B


def test_novas_own_reason_is_shown_and_cold_migration_moves_a_device(cloud, drain):
    server = cloud.boot_on("small", flavor=cloud.flavor(**{"pci_passthrough:alias": "card:1"}))
    cloud.wait_for_agreement(server)

    assert drain.start().wait(300) == 1, drain.log()
    assert "failed, Nova gave up: " in drain.log()
    assert cloud.wait_for_agreement(cloud.settled(server["id"]))["host"] == "small"

    drain.command.append("--cold")
    assert drain.start().wait(300) == 0, drain.log()
    assert cloud.wait_for_agreement(cloud.settled(server["id"], "ACTIVE"))["host"] != "small"
