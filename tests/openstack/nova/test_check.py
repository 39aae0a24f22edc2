"""``billet nova check``, and providers nested under a hypervisor."""

import json


def test_it_lists_the_flavors_and_filters_that_fall_outside(cloud, tmp_path):
    parent = cloud.placement.providers()["near-1"]
    cloud.placement.call("PUT", "/resource_classes/CUSTOM_FPGA")
    child = {"name": "near-1-fpga", "parent_provider_uuid": parent}
    path = (
        f"/resource_providers/{cloud.placement.call('POST', '/resource_providers', child)['uuid']}"
    )
    inventory = {"inventories": {"CUSTOM_FPGA": {"total": 1}}, "resource_provider_generation": 0}
    cloud.placement.call("PUT", f"{path}/inventories", inventory)
    fpga = cloud.flavor(name="check.fpga", **{"resources:CUSTOM_FPGA": "1"})
    cloud.flavor(name="check.pinned", **{"hw:cpu_policy": "dedicated"})
    cloud.flavor(name="check.plain", **{"hw:cpu_policy": "shared"})
    nova_conf = tmp_path / "nova.conf"
    nova_conf.write_text("[filter_scheduler]\nenabled_filters = ComputeFilter, IoOpsFilter\n")

    files = ["--nova-conf", cloud.nova.conf, "--nova-conf", nova_conf]
    done = cloud.deployment.billet("nova", "check", *files, "-f", "json")
    server = cloud.boot(flavor=fpga)
    held = cloud.allocations(server)
    cloud.delete(server["id"])
    cloud.wait(lambda: not cloud.allocations(server), "the FPGA to be freed")
    cloud.placement.call("DELETE", path)

    assert done.returncode == 1, done.stderr
    rows = json.loads(done.stdout)
    found = [row["name"] for row in rows if row["type"] != "flavor" or "check." in row["name"]]
    assert sorted(found) == ["IoOpsFilter", "check.pinned"]
    assert (server["node"], held["near-1-fpga"]) == ("near-1", {"CUSTOM_FPGA": 1})


def test_wrong_credentials_get_one_line(cloud, tmp_path):
    wrong = tmp_path / "wrong.conf"
    wrong.write_text("[nova]\npassword = mistaken\n")

    done = cloud.deployment.billet("--config-file", wrong, "nova", "check")
    assert done.returncode == 3
    assert done.stderr.count("\n") == 1
    assert "Keystone refused the credentials in [nova]" in done.stderr
    assert "mistaken" not in done.stderr
