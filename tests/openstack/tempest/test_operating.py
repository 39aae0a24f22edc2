"""What docs/nova-operations.md promises, where it takes real Keystone or Nova's default queues."""

import signal

import pytest

from baremetal_agent.sources.ironic import IronicSource
from scheduler.common.faults import NeedsOperator
from scheduler.nova import apis, options
from scheduler.rest.placement_client import ConsumerState, Refused
from tests.openstack.cinder.cloud import BILLET_DRIVER, STOCK_DRIVER
from tests.openstack.tempest.cloud import SERVING
from tests.openstack.tempest.keystone import LOCKOUT, PASSWORD
from tests.support.openstack.peers import Ironic, write_ini
from tests.support.trackers import load_conf

CLASSIC = "rabbit_quorum_queue=false"


def clients(cloud, tmp_path, user):
    sections = {"nova": cloud.keystone.credentials(user)}
    return apis.connect(load_conf(tmp_path, sections, options.register_opts))


def test_a_decision_and_its_allocation_carry_novas_request_id(cloud):
    server, request_id = cloud.begin_boot()
    assert cloud.settled(server)["status"] == "ACTIVE"

    [decision] = cloud.billet.get_decisions(server)
    assert decision["request_id"] == request_id
    writes = [line for line in cloud.placement.process.log().splitlines() if request_id in line]
    assert any('"POST /allocations"' in line for line in writes)


def test_after_a_password_is_changed_the_user_is_not_locked_out_and_sighup_mends_it(cloud):
    keystone, new = cloud.keystone, "Not-for-the-logs-2"
    refused_before = keystone.sign_ins(401)
    keystone.set_password(cloud.user, new)
    # The services cache a token that they have checked, and Keystone has revoked this one.
    for service in (cloud.placement.process, cloud.nova.process):
        service.kill()
        service.start()
    cloud.wait_for_health("Keystone refused the credentials in [nova]")
    assert "SIGHUP" in cloud.deployment.billet("status").stdout

    waiting, _ = cloud.begin_boot()  # Billet tries this again each second.
    cloud.wait(lambda: keystone.sign_ins(401) >= refused_before + 2, "a second sign-in")
    cloud.scheduler.configure({"nova": {"password": new}})
    cloud.scheduler.send_signal(signal.SIGHUP)

    assert cloud.settled(waiting)["status"] == "ACTIVE"
    cloud.wait_for_health()
    assert keystone.sign_ins(401) - refused_before < LOCKOUT
    assert new not in cloud.scheduler.log() and PASSWORD not in cloud.scheduler.log()


def test_a_server_that_is_placed_is_built_while_the_only_scheduler_is_stopped(cloud):
    computes = cloud.nova.computes.values()
    # Each nova-compute has now cast to the schedulers, and believes that their exchange exists.
    first = cloud.boot()
    assert cloud.boot(hints={"different_host": [first["id"]]})["status"] == "ACTIVE"
    for compute in computes:
        compute.freeze()
    try:
        servers = [cloud.begin_boot()[0] for _ in range(5)]
        cloud.wait(lambda: all(map(cloud.claim, servers)), "every server to be placed")
        assert cloud.scheduler.stop() == 0
    finally:
        for compute in computes:
            compute.thaw()
    try:
        assert [cloud.settled(server)["status"] for server in servers] == ["ACTIVE"] * 5
    finally:
        cloud.scheduler.start().wait_for_log(SERVING)


def test_queue_settings_that_are_not_novas_are_a_fault_and_do_nova_no_harm(cloud):
    with cloud.without_nova_conf(f"{CLASSIC}&rabbit_transient_quorum_queue=true"):
        cloud.wait_for_health("queue settings are not Nova's")
        assert "rabbit_transient_quorum_queue=false" in cloud.deployment.billet("status").stdout
        assert SERVING not in cloud.scheduler.log()
    assert cloud.boot()["status"] == "ACTIVE"


def test_without_novas_databases_the_policy_files_are_enough_too(cloud):
    with cloud.without_nova_conf(CLASSIC):
        cloud.wait_for_health()
        server = cloud.boot()
        cloud.nova.call("POST", f"/v2.1/servers/{server['id']}/action", {"migrate": None})
        moving = cloud.wait(lambda: cloud.claim(server["id"])["moving_to"], "the move to begin")
        assert moving != server["host"]
        path = f"/v2.1/servers/{server['id']}"
        cloud.wait(lambda: cloud.nova.get(path)["server"]["status"] == "VERIFY_RESIZE", "the move")
        assert "answered 403" not in cloud.scheduler.log()


def test_the_read_only_role_reads_all_and_allocates_nothing(cloud, tmp_path):
    cloud.keystone.add_user("shadow", "service", "reader", "billet-reader")
    nova, placement, *_ = clients(cloud, tmp_path, "shadow")
    server = cloud.boot()

    assert nova.server(server["id"]).node == server["host"]
    assert not nova.is_admin
    hosts = {hypervisor["service"]["host"] for hypervisor in nova.hypervisors()}
    assert hosts == nova.compute_services().keys() == cloud.nova.computes.keys()
    token = {"X-Auth-Token": cloud.keystone.token("shadow", "service")}
    assert cloud.nova.send("GET", "/v2.1/os-migrations", None, token).ok
    cloud.check("nova", {"nova": {**cloud.keystone.credentials("shadow"), "shadow": True}})
    held = placement.read_consumer(server["id"])
    assert held.allocations
    with pytest.raises(Refused, match="403"):
        placement.allocate({server["id"]: ConsumerState({}, *held[1:4])}, "1.36")


def test_billets_user_can_neither_delete_a_server_nor_add_an_aggregate(cloud):
    cloud.keystone.add_user("twin", "service", "reader", "billet")
    token = {"X-Auth-Token": cloud.keystone.token("twin", "service")}
    server = cloud.boot()
    deleting = cloud.nova.send("DELETE", f"/v2.1/servers/{server['id']}", None, token)
    adding = cloud.nova.send("POST", "/v2.1/os-aggregates", {"aggregate": {"name": "a"}}, token)
    assert (deleting.status_code, adding.status_code) == (404, 403)


def test_the_check_of_a_stock_cinder_finds_nothing(cloud):
    admin = {"cinder": cloud.keystone.credentials("admin", "admin")}
    cloud.cinder.switch_to(STOCK_DRIVER)
    try:
        cloud.check("cinder", admin, "--cinder-conf", cloud.cinder.directory / "cinder.conf")
    finally:
        cloud.cinder.switch_to(BILLET_DRIVER)


def test_a_user_without_the_role_is_told_what_to_install(cloud, tmp_path):
    cloud.keystone.add_user("plain", "service", "reader")
    with pytest.raises(NeedsOperator, match="403") as raised:
        clients(cloud, tmp_path, "plain").nova.aggregates()
    assert "etc/policy" in raised.value.cure


def test_ironic_lists_its_nodes_to_a_system_reader_and_not_to_a_projects_service_user(
    cloud, tmp_path, caplog
):
    keystone, ironic = cloud.keystone, Ironic(tmp_path / "ironic")
    keystone.add_user("operator", None, "admin")
    keystone.add_user("watcher", None, "reader")
    keystone.add_user("project-service", "service", "service")
    behind_keystone = {
        "DEFAULT": {"auth_strategy": "keystone"},
        "keystone_authtoken": cloud.authtoken,
    }
    ironic.process.command += [
        "--config-file",
        str(write_ini(tmp_path / "more.conf", behind_keystone)),
    ]
    ironic.headers["X-Auth-Token"] = keystone.token("operator", None)

    def names(user, project):
        section = {**keystone.credentials(user, project), "endpoint_override": ironic.url}
        source = IronicSource(load_conf(tmp_path, {"ironic": section}, IronicSource.register_opts))
        return [node["name"] for node in source.get_nodes()]

    with ironic:
        ironic.create("node-1", "gold")
        assert names("watcher", None) == ["node-1"]
        assert names("project-service", "service") == []
    assert "rbac_service_role_elevated_access" in caplog.text
