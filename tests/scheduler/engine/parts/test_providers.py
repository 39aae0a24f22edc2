"""Child providers, request groups and sharing providers, as a caller sees them."""

import pytest

from scheduler.model.errors import NoValidHost
from tests.support.parts import Cloud, cell, devices, host, needing, pinned, pool, provider


def test_a_class_on_child_providers_needs_no_parts_and_comes_from_one_of_them():
    cloud = Cloud(host("a", providers=[provider("g0", VGPU=2), provider("g1", VGPU=3)]))
    expected = "needs 4 VGPU from one provider; a has the most, 3"
    assert expected in cloud.refusal(needing({"VGPU": 4}))
    taken = cloud.taken(needing({"VCPU": 1, "VGPU": 2}))
    assert taken["allocations"] == {"a": {"VCPU": 1}, "g1": {"VGPU": 2}}
    assert taken["mappings"] == {"": ["a", "g1"]}
    assert cloud.taken(needing({"VGPU": 2}, "t"))["allocations"] == {"g0": {"VGPU": 2}}
    assert "parts_taken" not in cloud.selections(needing({"VCPU": 1}, "plain"))[0]


def test_the_unnamed_groups_traits_are_on_the_providers_that_serve_it():
    children = [provider("g0", ["FAST"], VGPU=1), provider("g1", VGPU=9)]
    cloud = Cloud(host("a", providers=children), host("plain", traits=["FAST"]))
    fast = {"": {"traits": ["FAST"]}}
    assert cloud.passing(needing({"VCPU": 1}, request_groups=fast)) == ["plain"]
    assert cloud.taken(needing({"VGPU": 1}, request_groups=fast))["mappings"] == {"": ["g0"]}
    assert not cloud.fits(needing({"VGPU": 1}, "t", request_groups=fast))


def test_isolated_groups_each_have_their_own_provider():
    cloud = Cloud(host("a", providers=[provider("p0", BW=100), provider("p1", BW=10)]))
    groups = {name: {"resources": {"BW": 20}} for name in ("x", "y")}
    isolated = needing({"BW": 40}, request_groups=groups, group_policy="isolate")
    assert "request groups at once, each of its own" in cloud.refusal(isolated)
    taken = cloud.taken(needing({"BW": 40}, request_groups=groups))
    assert taken["mappings"] == {"x": ["p0"], "y": ["p0"]}
    assert taken["allocations"] == {"p0": {"BW": 40}}


def test_same_subtree_keeps_groups_under_one_provider():
    tree = [
        *(provider(f"nic{n}", ["NIC"]) for n in range(2)),
        provider("f0", parent="nic0", BW=90),
        provider("f1", parent="nic1", BW=10),
        provider("r1", parent="nic1", PPS=5),
    ]
    groups = {"bw": {"resources": {"BW": 5}}, "pps": {"resources": {"PPS": 5}}}
    groups["nic"] = {"traits": ["NIC"]}
    item = needing({"BW": 5, "PPS": 5}, request_groups=groups, same_subtree=[list(groups)])
    cloud = Cloud(host("a", providers=tree))
    assert cloud.taken(item)["mappings"] == {"bw": ["f1"], "nic": ["nic1"], "pps": ["r1"]}


def test_groups_can_name_aggregates_and_trees():
    cloud = Cloud(
        host("a", member_of=["gold"], providers=[provider("a0", VGPU=1)]),
        host("b", providers=[provider("b0", member_of=["gold"], VGPU=1)]),
    )

    def passing(name, **rules):
        group = rules | ({"resources": {"VGPU": 1}} if name else {})
        return cloud.passing(needing({"VGPU": 1}, request_groups={name: group}))

    assert passing("", member_of=[["gold", "silver"]]) == ["a", "b"]
    assert passing("gpu", member_of=[["gold"]]) == ["b"]
    assert passing("gpu", not_member_of=["gold"]) == ["a"]
    assert (passing("gpu", in_tree="a"), passing("", in_tree="b0")) == (["a"], ["b"])


def test_a_device_tied_to_a_group_is_in_the_pool_of_that_groups_provider():
    gpus = [provider("g0", GPU=2), provider("g1", GPU=1)]
    pools = [pool(2, 0, "g0"), pool(1, 1, "g1")]
    cloud = Cloud(host("a", cell(0, 1), cell(1, 4), providers=gpus, pci_pools=pools))
    group = {"d": {"resources": {"GPU": 1}}}
    item = pinned(2, pci=[devices(1, "required", ["d"])], request_groups=group)
    item["resources"]["GPU"] = 1
    assert cloud.taken(item)["mappings"]["d"] == ["g1"]
    assert not cloud.fits(item | {"consumers": ["t"]})


def test_many_like_groups_on_many_like_providers_are_refused_without_trying_every_order():
    cloud = Cloud(host("a", providers=[provider(f"g{n}", GPU=3) for n in range(30)]))
    groups = {f"d{n}": {"resources": {"GPU": 2}} for n in range(31)}
    assert "at once" in cloud.refusal(needing({"GPU": 62}, request_groups=groups))


def on_shared_disk(**reach):
    """Hosts with no disk, each in the aggregates of the pools that it is given."""
    return [host(name, member_of=pools.split()) for name, pools in reach.items()]


def disks(**sizes):
    return [provider(name, member_of=[name], DISK_GB=size) for name, size in sizes.items()]


def disk(size, consumers):
    return needing({"VCPU": 1, "DISK_GB": size}, consumers)


def test_what_one_host_takes_from_a_sharing_provider_is_gone_for_the_others():
    cloud = Cloud(*on_shared_disk(a="p", b="p", c="p"), sharing=disks(p=100))
    assert cloud.capacity(disk(30, "s")) == (3, True)
    assert "there is room for 3" in cloud.refusal(disk(30, "s t u v"))
    assert cloud.taken(disk(70, "s"))["allocations"]["p"] == {"DISK_GB": 70}
    assert "needs 40 DISK_GB from one provider; b has the most, 30" in cloud.refusal(disk(40, "t"))
    cloud.release_claims(consumers=["s"])
    assert cloud.fits(disk(100, "t"))


def test_a_batch_of_mixed_sizes_that_just_fits_on_sharing_providers_is_placed():
    for hosts in on_shared_disk(a="p", b="q"), on_shared_disk(a="p q", b="p q"):
        cloud = Cloud(*hosts, sharing=disks(p=60, q=60))
        found = cloud.selections(disk(20, "a b c"), disk(30, "d e"))
        for name in "pq":
            shares = (each["parts_taken"]["allocations"].get(name, {}) for each in found)
            assert sum(share.get("DISK_GB", 0) for share in shares) == 60


def test_an_alternate_may_use_the_shared_room_that_its_own_server_took():
    cloud = Cloud(*on_shared_disk(a="p", b="p"), sharing=disks(p=50))
    (found,) = cloud.selections(disk(50, "s"), alternates=1)
    assert found["alternates_parts"]["b"]["allocations"] == {"b": {"VCPU": 1}, "p": {"DISK_GB": 50}}


def test_a_resize_grows_on_the_provider_that_the_claim_has():
    cloud = Cloud(*on_shared_disk(a="p q"), sharing=disks(p=50, q=45))
    cloud.select(disk(10, "s"))
    resized = cloud.resize_claim(consumer="s", resources={"DISK_GB": 50, "MEMORY_MB": 1})
    expected = {"a": {"VCPU": 1, "MEMORY_MB": 1}, "p": {"DISK_GB": 50}}
    assert resized["parts_taken"]["allocations"] == expected
    with pytest.raises(
        NoValidHost, match="1 more DISK_GB from its provider, p; there is room for 0"
    ):
        cloud.resize_claim(consumer="s", resources={"DISK_GB": 51})
    cloud.resize_claim(consumer="s", resources={"DISK_GB": 2})
    assert cloud.taken(disk(48, "t"))["allocations"]["p"] == {"DISK_GB": 48}
