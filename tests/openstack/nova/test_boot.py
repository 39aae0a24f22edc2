"""Booting virtual machines."""

import uuid

from scheduler.nova import apis, options
from tests.openstack.nova.cloud import PROJECT, refusal
from tests.openstack.nova.nova import VCPUS
from tests.support.openstack.nova_stubs import PASSWORD


def test_a_server_has_a_claim_and_the_allocation_that_nova_expects(cloud):
    server = cloud.boot()

    assert server["status"] == "ACTIVE"
    resources = {"VCPU": 1, "MEMORY_MB": 512, "DISK_GB": 10}
    assert cloud.allocations(server) == {server["node"]: resources}
    consumer = cloud.placement.get(f"/allocations/{server['id']}")
    assert (consumer["project_id"], consumer["user_id"]) == (PROJECT, PROJECT)
    assert cloud.wait_for_agreement(server)["project_id"] == PROJECT


def test_a_batch_is_placed_whole_or_not_at_all(cloud):
    large = cloud.flavor(vcpus=VCPUS)

    too_many = cloud.boot_many(3, flavor=large)
    assert [server["message"] for server in too_many] == [refusal("no_capacity")] * 3
    assert not any(cloud.claim(server) or cloud.allocations(server) for server in too_many)
    assert {server["node"] for server in cloud.boot_many(2, flavor=large)} == {"near-1", "near-2"}


def test_the_operator_gets_the_reason_and_the_fault_does_not(cloud):
    server = cloud.boot(flavor=cloud.flavor(**{"trait:CUSTOM_NOWHERE": "required"}))

    assert server["message"] == refusal("no_match")
    assert "CUSTOM_NOWHERE" not in server["fault"]["details"]
    log = cloud.scheduler.log()
    assert any(server["id"] in line and "CUSTOM_NOWHERE" in line for line in log.splitlines())
    assert PASSWORD not in log
    assert cloud.broker.password not in log


def test_traits_and_capabilities_of_flavors_and_images(cloud):
    cloud.set_traits("near-2", add=["CUSTOM_FAST"])
    cloud.aggregate(["near-1"], disk="ssd")
    cases = [
        ({"trait:CUSTOM_FAST": "required"}, {}, "near-2"),
        ({"trait:CUSTOM_FAST": "forbidden"}, {}, "near-1"),
        ({"aggregate_instance_extra_specs:disk": "ssd"}, {"architecture": "x86_64"}, "near-1"),
        ({"capabilities:cpu_info:vendor": "Intel"}, {"trait:CUSTOM_FAST": "required"}, "near-2"),
        ({"capabilities:cpu_info:vendor": "AMD"}, {}, None),
        ({}, {"architecture": "aarch64"}, None),
    ]
    begun = [
        cloud.begin_boot(flavor=cloud.flavor(**specs), image=cloud.stubs.image(**properties))
        for specs, properties, _ in cases
    ]
    assert [cloud.settled(server)["node"] for (server,) in begun] == [case[2] for case in cases]


def test_a_zone_in_another_cell(cloud):
    server = cloud.boot(availability_zone="far")

    assert (server["node"], server["OS-EXT-AZ:availability_zone"]) == ("far-1", "far")
    cloud.wait_for_agreement(server)  # Its host's casts do not reach the scheduler.


def test_a_host_named_by_an_admin_and_hints_about_other_servers(cloud):
    first = cloud.boot(availability_zone="nova:near-2", project="admin")

    assert first["node"] == "near-2"
    assert cloud.boot(hints={"same_host": [first["id"]]})["node"] == "near-2"
    apart = cloud.boot_many(2, hints={"different_host": [first["id"]]})
    assert [server["node"] for server in apart] == ["near-1", "near-1"]


def test_a_custom_image_property_keeps_servers_in_and_out_of_a_fence(cloud):
    cloud.aggregate(["near-2"], **{"exclusive_image:licence": "oracle"})

    licensed = cloud.boot_many(2, image=cloud.stubs.image(licence="oracle"))
    assert [server["node"] for server in licensed] == ["near-2"] * 2
    assert [server["node"] for server in cloud.boot_many(3)] == ["near-1"] * 3


def test_glance_is_asked_once_for_each_edit_of_an_image(cloud):
    conf = cloud.deployment.conf()
    options.register_opts(conf)
    glance, image = apis.connect(conf).glance, cloud.stubs.image(licence="oracle")

    def boot():
        before = cloud.stubs.requests.count(("GET", f"/v2/images/{image}"))
        assert cloud.claim(cloud.boot(image=image))["image"] == {"licence": "oracle"}
        return cloud.stubs.requests.count(("GET", f"/v2/images/{image}")) - before

    first, second = boot(), boot()
    assert second == first - 1
    # Another edit could still follow with this time.
    cloud.stubs.images[image] |= {"licence": "none", "updated_at": "2999-01-01T00:00:00Z"}
    assert glance.image(image) == ({"licence": "none"}, None)


def test_hosts_kept_for_one_tenant_take_no_other(cloud):
    cloud.aggregate(["near-1"], filter_tenant_id="red")
    cloud.aggregate(["near-2"], filter_tenant_id="green")

    assert cloud.boot(project="red")["node"] == "near-1"
    assert cloud.boot()["message"] == refusal("no_match")


def test_hosts_whose_aggregate_cannot_be_copied_take_no_one(cloud):
    cloud.aggregate(["near-1"], filter_tenant_id="red", max_instances_per_host="many")

    assert cloud.boot(project="red")["node"] == "near-2"
    assert not cloud.host("near-1")["up"]


def test_a_failed_build_goes_to_an_alternate_and_its_claim_follows(cloud):
    # flaky is the emptiest host, and the next is far-1, which is in another cell.
    cloud.boot_on("near-1", flavor=cloud.flavor(vcpus=VCPUS))
    cloud.boot_on("near-2", flavor=cloud.flavor(vcpus=4))
    cloud.boot_on("far-1")
    cloud.set_service("flaky", status="enabled")
    try:
        cloud.wait(lambda: cloud.host("flaky")["enabled"], "flaky to be enabled")
        server = cloud.boot(availability_zone=None)
    finally:
        cloud.set_service("flaky", status="disabled")

    assert server["id"] in cloud.nova.computes["flaky"].log()
    assert (server["status"], server["node"]) == ("ACTIVE", "near-2")
    cloud.wait_for_agreement(server)


def test_without_the_cells_databases_numa_is_refused_by_name_and_a_request_group_is_not(cloud):
    numa = cloud.boot(image=cloud.stubs.image(hw_numa_nodes="1"))
    grouped = cloud.boot(flavor=cloud.flavor(**{"resources1:VCPU": "1"}))

    assert numa["message"] == f"{refusal('unsupported')} It asks for a NUMA topology."
    assert grouped["status"] == "ACTIVE"


def test_a_request_outlasts_an_outage_of_placement(cloud):
    cloud.placement.kill()
    try:
        (server,) = cloud.begin_boot()
        cloud.wait(lambda: cloud.billet.get_decisions(server), "a first try")
    finally:
        cloud.placement.start().wait()

    cloud.wait_for_agreement(cloud.settled(server, "ACTIVE"))


def test_what_changed_since_the_last_poll_is_not_missed(cloud):
    large = cloud.flavor(vcpus=VCPUS)
    stranger = str(uuid.uuid4())
    with cloud.configured(poll_interval=3600):
        # A host that has just been disabled takes nothing.
        first = cloud.boot_on("near-1")
        cloud.set_service("near-2", status="disabled")
        try:
            assert cloud.boot()["node"] == "near-1"
        finally:
            cloud.set_service("near-2", status="enabled")

        # One that has just been enabled or emptied is found before a refusal.
        second = cloud.boot(flavor=large)
        assert second["node"] == "near-2"
        cloud.delete(second["id"])
        second = cloud.boot(flavor=large)
        assert second["node"] == "near-2"

        # Placement has the last word on a host that another service has filled.
        cloud.delete(second["id"])
        cloud.boot(flavor=cloud.flavor(vcpus=VCPUS + 1))  # refused, so near-2 is read as empty
        taken = {cloud.placement.providers()["near-2"]: {"resources": {"VCPU": VCPUS}}}
        ids = {"project_id": "other", "user_id": "other", "consumer_type": "OTHER"}
        body = {"allocations": taken, "consumer_generation": None, **ids}
        cloud.placement.call("PUT", f"/allocations/{stranger}", body)
        try:
            assert cloud.boot()["node"] == first["node"]
            assert "Choosing again after ['near-2']: Placement answered" in cloud.scheduler.log()
            assert not cloud.claim({"id": stranger})
        finally:
            cloud.placement.call("DELETE", f"/allocations/{stranger}")


def test_a_reserved_host_is_for_its_project_before_and_after_a_deletion(cloud):
    large = cloud.flavor(vcpus=VCPUS)
    resources = {"VCPU": VCPUS, "MEMORY_MB": 512, "DISK_GB": 10}
    slots = {"consumers": ["x", "y"], "kind": "compute", "resources": resources}
    cloud.billet.set_reservation("team", {"items": [slots]}, PROJECT)
    try:
        for _ in range(2):
            outsider = cloud.boot(flavor=large, project="green")
            assert outsider["message"] == refusal("no_capacity")
            servers = cloud.boot_many(2, flavor=large)
            users = {slot["consumer"] for slot in cloud.billet.get_reservations()[0]["slots"]}
            assert users == {server["id"] for server in servers}
            cloud.delete_servers()
    finally:
        cloud.billet.delete_reservation("team")
