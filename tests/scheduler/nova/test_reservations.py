"""Reservations, for requests that come through Nova."""

import pytest

from scheduler.model.errors import NoValidHost
from tests.support.nova_builders import guest, spec_obj, versioned
from tests.support.nova_databases import CELL1
from tests.support.nova_in_memory import SIZES, numa_topology

FLAVOR = {"VCPU": 2, "MEMORY_MB": 2048, "DISK_GB": 20}


def reserve(cloud, resources, project_id="blue", **rules):
    cloud.read()
    item = {"consumers": ["slot"], "kind": "compute", "resources": resources, **rules}
    cloud.scheduler.call(
        "set_reservation", name="r", request={"items": [item]}, project_id=project_id
    )


def user(cloud):
    return cloud.scheduler.call("get_reservations")[0]["slots"][0]["consumer"]


def test_only_the_project_s_server_gets_the_slot_and_no_alternate_is_in_it(cloud):
    for name in "ab":
        cloud.add_host(name, FLAVOR | {"VCPU": 16, "DISK_GB": 1000})
    reserve(cloud, FLAVOR, hints={"force_hosts": ["b"]})

    ((_, selections),) = cloud.select(spec_obj(project_id="green"))
    assert [selection["nodename"] for selection in selections] == ["a"]
    with pytest.raises(NoValidHost, match="such as 'r' on b"):
        cloud.boot(spec_obj(project_id="green"))

    server, host = cloud.boot(spec_obj())
    cloud.finish_build(server, host)
    cloud.read()
    assert (host, user(cloud), cloud.held_by(server)) == ("b", server, {"b": FLAVOR})
    assert cloud.scheduler.call("get_hosts", name="b")[0]["free"]["MEMORY_MB"] == 0


def test_a_pinned_server_finds_its_slot_s_cell_free(cloud):
    def pinned(project_id):
        dedicated = {"hw:cpu_policy": "dedicated"}
        return spec_obj(dedicated, numa_topology=guest(2, 0), project_id=project_id)

    cloud.add_host("a", SIZES | {"PCPU": 6}, numa_topology=numa_topology(3, 3))
    parts = {"numa_cells": [{"dedicated_cpus": 2, "memory_mb": 2048}]}
    reserve(cloud, {"PCPU": 2, "MEMORY_MB": 2048, "DISK_GB": 20}, parts=parts)

    cloud.boot(pinned("green"))
    with pytest.raises(NoValidHost, match="in one NUMA cell"):
        cloud.boot(pinned("green"))
    assert cloud.boot(pinned("blue"))[0] == user(cloud)


def test_spare_room_is_for_a_move_and_not_for_a_boot(cloud):
    cloud.add_host("a", FLAVOR)
    server, _ = cloud.boot(spec_obj())
    cloud.finish_build(server, "a")
    cloud.add_host("b", FLAVOR)
    reserve(cloud, FLAVOR, project_id=None)

    with pytest.raises(NoValidHost):
        cloud.boot(spec_obj())
    in_its_cell = versioned(cell=versioned(uuid=CELL1))
    move = spec_obj(ignore_hosts=["a"], requested_destination=in_its_cell)
    ((_, (selection,)),) = cloud.select(move, server)
    assert (selection["nodename"], user(cloud)) == ("b", server)
