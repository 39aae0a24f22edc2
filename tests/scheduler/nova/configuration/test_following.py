"""Nova's requests under a nova.conf, on a real manager. Hosts a to d are alike."""

import contextlib
from unittest import mock

import oslo_messaging
import pytest

from scheduler.model.errors import NoValidHost
from scheduler.nova.records import HostAggregate, Image
from scheduler.nova.translate import wire
from tests.support.nova_builders import GOLD, fleet, spec, spec_obj, versioned
from tests.support.nova_rig import SERVER, Rig

IMAGE = "1a6e1a6e-0000-4000-8000-000000000001"
ISOLATION = "enabled_filters = AggregateImagePropertiesIsolation"


@pytest.fixture
def follow(tmp_path):
    """Makes a rig from the text of [filter_scheduler], and the metadata of hosts a and b."""
    with contextlib.ExitStack() as rigs:

        def make(text="", metadata=None):
            path = tmp_path / "nova.conf"
            path.write_text(f"[scheduler]\nmax_attempts = 20\n[filter_scheduler]\n{text}\n")
            rig = rigs.enter_context(Rig(config_files=[str(path)]))
            rig.load(fleet(HostAggregate("uuid-ab", "ab", frozenset("ab"), metadata or {})))
            glance = mock.Mock()
            glance.image.return_value = Image({"os_distro": "windows", "licence": "free"}, None)
            rig.placer._images._apis = rig.apis._replace(glance=glance)
            rig.glance = glance
            return rig

        yield make


def hosts(rig, request):
    return "".join(sorted(rig.place(request)))


def windows(**fields):
    return spec(image=versioned(id=IMAGE, properties=versioned(os_distro="windows")), **fields)


DORMANT = {
    "filter_tenant_id": "other",
    "trait:CUSTOM_KEPT": "required",
    "max_instances_per_host": "none",
    "aggregate_image_filter_strict_isolation": "true",
    "shared_capacity": "perhaps",
    "instance_type": "other",
    "os_distro": "ubuntu",
}


def test_a_rule_that_nova_had_off_stays_off(follow):
    specs = {"aggregate_instance_extra_specs:ssd": "true", "capabilities:nothing": "1", "x": "y"}
    hints = {"query": ["["], "build_near_host_ip": ["10.0.0.1"], "same_host": ["nobody"]}
    hints |= {"x" * 300: ["y" * 5000]}
    properties = {"os_distro": "windows", "hw_architecture": "s390x"}
    rig = follow("enabled_filters = ComputeFilter", DORMANT)
    assert hosts(rig, spec(specs, properties, scheduler_hints=hints)) == "abcd"


def test_a_forced_host_skips_the_filters_but_joins_its_group(follow):
    rig = follow("enabled_filters = AggregateMultiTenancyIsolation", DORMANT)
    assert hosts(rig, spec()) == "cd"

    rig = follow(
        "enabled_filters = AggregateMultiTenancyIsolation,ServerGroupAntiAffinityFilter", DORMANT
    )
    group = versioned(uuid="g", policy="anti-affinity", members=["first", "second"])
    for server in ("first", "second"):
        request = spec(force_hosts=["a"], instance_group=group)
        request.servers = [server]
        rig.placer.attempt(request, with_alternates=False)
    assert [(c["host"], c["groups"]) for c in rig.claims().values()] == [("a", ["nova:g"])] * 2


@pytest.mark.parametrize(
    ("specs", "reason"),
    [
        ({"trait:CUSTOM_FAST": "required"}, ""),
        ({"resources:VCPU": "5000"}, ""),
        ({"capabilities:host": "nobody"}, "There are not enough hosts available."),
    ],
)
def test_a_tenant_is_refused_in_novas_words(follow, specs, reason):
    with pytest.raises(oslo_messaging.ExpectedException) as raised:
        follow().endpoint.select_destinations({}, spec_obj(specs), [SERVER], return_objects=True)
    assert str(raised.value.exc_info[1]) == f"No valid host was found. {reason}"


def test_a_forced_host_must_still_have_the_traits(follow):
    with pytest.raises(NoValidHost, match="CUSTOM_FAST"):
        follow().place(spec({"trait:CUSTOM_FAST": "required"}, force_hosts=["a"]))


@pytest.mark.parametrize(
    ("text", "refused"),
    [
        ("enabled_filters = AggregateMultiTenancyIsolation", False),
        (ISOLATION, True),
        (f"enabled_filters = IsolatedHostsFilter\nisolated_images = {IMAGE}", True),
    ],
)
def test_a_rebuild_is_judged_only_by_the_image_filters_that_are_on(follow, text, refused):
    rig = follow(text, {"filter_tenant_id": "other", "os_distro": "ubuntu"})
    hints = {"_nova_check_type": ["rebuild"]}
    with pytest.raises(NoValidHost) if refused else contextlib.nullcontext():
        assert (
            hosts(rig, windows(scheduler_hints=hints, force_hosts=["a"], force_nodes=["a"])) == "a"
        )


@pytest.mark.parametrize(
    ("text", "metadata", "expected", "looked_up"),
    [
        (ISOLATION, {"os_distro": "ubuntu"}, "cd", False),
        (ISOLATION, {"licence": "paid"}, "abcd", False),
        (f"{ISOLATION}\naggregate_image_isolation_keys = licence", {"licence": "paid"}, "cd", True),
        (
            f"{ISOLATION}\naggregate_image_filter_strict_isolation = true",
            {"licence": "free"},
            "ab",
            True,
        ),
        ("aggregate_image_filter_strict_isolation = true", {"licence": "free"}, "abcd", False),
        ("", {"exclusive_image:licence": "free"}, "ab", True),
    ],
)
def test_custom_image_properties_count_only_where_asked_for(
    follow, text, metadata, expected, looked_up
):
    rig = follow(text, metadata)
    assert hosts(rig, windows()) == expected
    assert rig.glance.image.called == looked_up


@pytest.mark.parametrize(
    ("specs", "expected"),
    [
        ({}, "cd"),
        ({"trait:CUSTOM_KEPT": "forbidden"}, "cd"),
        ({"trait:CUSTOM_KEPT": "required"}, "a"),
    ],
)
def test_an_isolated_aggregate_takes_only_servers_that_require_its_trait(follow, specs, expected):
    rig = follow("[scheduler]\nenable_isolated_aggregate_filtering = true")
    kept = HostAggregate("uuid-ab", "ab", frozenset("ab"), {"trait:CUSTOM_KEPT": "required"})
    rig.load(fleet(kept, a=rig.sync.fleet.nodes["a"].provider._replace(traits=["CUSTOM_KEPT"])))
    assert hosts(rig, spec(specs)) == expected


def test_ironic_nodes_say_what_their_hypervisor_is(follow, rig):
    for each in (follow(), rig):
        assert hosts(each, spec(GOLD | {"capabilities:hypervisor_type": "ironic"})) == "n1n2"
        each.scheduler.release(list(each.claims()))
        with pytest.raises(NoValidHost, match="has hypervisor_type 'ironic', not 'QEMU'"):
            each.place(spec(GOLD | {"capabilities:hypervisor_type": "QEMU"}))


def test_host_subset_size_is_novas(follow):
    rig = follow("host_subset_size = 4")
    chosen = set()
    for _ in range(20):
        chosen.add(rig.place(spec())[0])
        rig.scheduler.release(list(rig.claims()))
        rig.placement.held.clear()
    assert chosen == set("abcd")


def lifted_affinity(rig, count, specs=None):
    for rack in (["a", "b", "n1", "n2"], ["c", "d"]):
        rig.scheduler.call("set_aggregate", name=rack[0], hosts=rack, level="rack")
    servers = [f"server-{n}" for n in range(count)]
    group = versioned(uuid="g", policy="affinity", members=servers)
    request = spec(specs, instance_group=group, scheduler_hints={"spread_by": ["rack"]})
    request.servers = servers
    reply = rig.placer.attempt(request, with_alternates=True)
    return {wire.plain(choice)["nodename"] for choices in reply for choice in choices}


def test_lifted_affinity_keeps_virtual_machines_on_one_host_or_places_none(rig):
    with pytest.raises(NoValidHost):
        lifted_affinity(rig, 5)  # A host has room for four.
    assert not rig.claims()
    assert len(lifted_affinity(rig, 4)) == 1


def test_lifted_affinity_spreads_nodes_over_their_rack(rig):
    assert lifted_affinity(rig, 2, GOLD) == {"n1", "n2"}


def test_lifted_affinity_spreads_virtual_machines_if_no_host_checks_it(follow):
    rig = follow("[workarounds]\ndisable_group_policy_check_upcall = true")
    assert lifted_affinity(rig, 5) in ({"a", "b"}, {"c", "d"})
