"""The front end beside a cloud that is partly away, is older, or is not as its API suggests."""

import contextlib
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from oslo_context import context

from scheduler.ledger.opening import open_url
from scheduler.nova import apis, broker
from scheduler.nova.fleet import NovaFleet
from scheduler.nova.placing.deciding import Decider
from scheduler.nova.records import HostAggregate, ServerGroup
from scheduler.nova.translate import prefilters
from tests.support import nova_builders
from tests.support.fake_nova import FakeNova, FrontEnd
from tests.support.nova_builders import GOLD

TPM = "COMPUTE_SECURITY_TPM_"


@pytest.fixture
def nova():
    with FakeNova() as nova:
        yield nova


@pytest.fixture
def front_end(nova, tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda *ledger, **settings: stack.enter_context(
            FrontEnd(nova, tmp_path, *ledger, **settings)
        )


def host_of(answer):
    return answer if isinstance(answer, str) else answer["nodename"]


def test_while_a_cell_is_away_its_hosts_are_down_and_the_others_are_followed(nova, front_end):
    for name in ("far", "near-1", "near-2"):
        nova.add_hypervisor(name)
    billet = front_end().start()

    nova.away = {"far"}
    nova.set_state("near-1", state="down")
    billet.sync.refresh()
    assert billet.hosts_up() == ["near-2"] == [host_of(billet.boot())]
    assert all(host["enabled"] for host in billet.billet.get_hosts())
    [fault] = billet.faults()
    assert fault.startswith("The database of the cell with far is away. Bring")

    nova.requests.clear()
    billet.sync.refresh()
    assert ("GET", "/v2.1/os-hypervisors/detail") not in nova.requests

    nova.away = set()
    billet.sync.refresh()
    assert (billet.hosts_up(), billet.faults()) == (["far", "near-2"], [])


def test_a_first_start_during_an_outage_finds_the_nodes_in_placement(nova, front_end):
    nova.add_hypervisor("far")
    libvirt = ["HW_ARCH_X86_64", "COMPUTE_STORAGE_BUS_VIRTIO"]
    nova.add_hypervisor("Near.example.org", "near", traits=libvirt)
    node = nova.add_ironic_node("metal")
    nova.away = {"far"}
    billet = front_end().start()

    server = billet.boot(properties={"hw_architecture": "x86_64", "img_hv_type": "kvm"})
    assert (server["nodename"], server["service_host"]) == ("Near.example.org", "near")
    assert billet.boot(GOLD)["service_host"] == "metal"
    assert billet.hosts_up() == sorted(["Near.example.org", node])


def test_a_node_whose_service_is_in_doubt_is_not_used_and_is_named(nova, front_end):
    near = nova.add_ironic_node("metal-near")
    nova.add_ironic_node("metal-far")
    nova.away = {"metal-far"}
    billet = front_end().start()
    assert billet.hosts_up() == []
    assert "2 nodes whose nova-compute is not known" in billet.faults()[0]
    assert near in billet.faults()[0]


def test_a_restart_during_an_outage_has_the_nodes_from_the_ledger(nova, front_end, tmp_path):
    nova.add_hypervisor("unlike", "its-service", cpu_info={"arch": "aarch64"})
    near = nova.add_ironic_node("metal-near")
    nova.add_ironic_node("metal-far")
    url = f"sqlite:///{tmp_path}/ledger"
    with contextlib.closing(open_url(url)) as ledger, front_end(ledger) as before:
        before.start().billet.manager.keep_records()

    nova.away = {"metal-far"}
    with contextlib.closing(open_url(url)) as ledger, front_end(ledger) as billet:
        assert billet.start().hosts_up() == sorted([near, "unlike"])
        server = billet.boot(properties={"hw_architecture": "aarch64"})
        assert server["service_host"] == "its-service"
        assert billet.boot(GOLD)["service_host"] == "metal-near"


def test_pages_are_short_and_unmapped_hosts_do_not_end_the_listing(nova, front_end, monkeypatch):
    monkeypatch.setattr(apis, "_PAGE", 2)
    for name in "abcdefg":
        nova.add_hypervisor(name)
    nova.unmapped = set("bcde")
    listed = front_end().apis.nova.hypervisors()
    assert [each["hypervisor_hostname"] for each in listed] == ["a", "f", "g"]


def test_a_listing_that_policy_forbids_is_a_fault_with_its_cure(nova, front_end):
    nova.add_hypervisor("a")
    billet = front_end().start()
    nova.forbidden = {"/v2.1/os-hypervisors/detail"}
    billet.sync.refresh()
    [fault] = billet.faults()
    assert "403" in fault and "etc/policy" in fault


def test_so_is_a_user_who_may_read_but_not_allocate(nova, front_end):
    nova.add_hypervisor("a")
    billet = front_end().start()
    nova.forbidden = {"/placement/allocations"}
    assert billet.boot().endswith("Try again later.")
    [fault] = billet.faults()
    assert fault.startswith("Nova's last request failed") and "etc/policy" in fault

    nova.forbidden = set()
    assert (host_of(billet.boot()), billet.faults()) == ("a", [])


def test_a_nova_that_lists_nothing_any_more_is_a_fault(nova, front_end):
    nova.add_hypervisor("a")
    billet = front_end().start()
    nova.hypervisors = []
    billet.sync.refresh()
    billet.billet.manager.keep_records()
    assert billet.faults()[0].startswith("compute:nova lists nothing, where it listed 1 host")


def test_a_user_who_is_no_admin_does_not_take_a_server_or_group_for_deleted(nova, front_end):
    nova.roles = ["reader", "billet"]
    nova.add_hypervisor("a")
    billet, server, group = front_end().start(), str(uuid.uuid4()), str(uuid.uuid4())
    billet.boot(server=server)
    billet.sync.groups.prepare(ServerGroup(group, "anti-affinity", 1, [server]))
    nova.servers[server] = {"id": server, "status": "ACTIVE"}

    assert billet.apis.nova.server(server).status == "ACTIVE"
    assert billet.apis.nova.server(str(uuid.uuid4())) is None
    billet.sync.groups.resync()
    assert billet.billet.claim(server)["groups"] == [f"nova:{group}"]


@pytest.mark.parametrize(
    "extra_specs", [{"resources:VCPU": "9"}, {"resources:VCPU": "9" * 12}, {"capabilities:x": "y"}]
)
def test_a_refusal_is_recorded_and_announced_once_under_novas_request_id(
    nova, front_end, extra_specs
):
    nova.add_hypervisor("a")
    billet, events, server = front_end().start(), [], str(uuid.uuid4())
    billet.billet.manager.listen(events.append)

    def call():
        context.RequestContext(request_id="req-1")
        return billet.boot(extra_specs, server=server)

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(call).result().startswith("No valid host")
    [decision] = billet.billet.get_decisions(consumer=server)
    assert (decision["placed"], decision["request_id"]) == (False, "req-1")
    assert [(event.request_id, event.items[0].project_id) for event in events] == [
        ("req-1", "blue")
    ]


def test_a_refusal_that_a_fresh_reading_overturns_leaves_no_trace(nova, front_end):
    nova.add_hypervisor("a", status="disabled")
    billet, events, server = front_end().start(), [], str(uuid.uuid4())
    billet.billet.manager.listen(events.append)
    nova.set_state("a", status="enabled")

    assert host_of(billet.boot(server=server)) == "a"
    assert [each["placed"] for each in billet.billet.get_decisions(consumer=server)] == [True]
    assert [event.refusal for event in events] == [None]


def test_every_rest_call_of_a_request_carries_its_id(nova, front_end):
    nova.add_hypervisor("a")
    billet, global_id = front_end().start(), f"req-{uuid.uuid4()}"

    def call():
        context.RequestContext(global_request_id=global_id)
        billet.apis.nova.aggregates()
        billet.boot()

    with ThreadPoolExecutor(1) as thread:
        thread.submit(call).result()
    carrying = {path for path, request_id in nova.request_ids if request_id == global_id}
    assert carrying == {
        "/v2.1/os-aggregates",
        "/placement/allocations",
        "/placement/resource_providers",
    }


@pytest.mark.parametrize(
    ("reported", "extra_specs", "expected"),
    [
        ({"old": []}, {}, "old"),  # 2024.1
        ({"old": ["TIS"]}, {}, "old"),  # 2025.1
        ({"old": ["TIS"]}, {"hw:tpm_model": "tpm-crb"}, None),
        ({"old": ["TIS"]}, {"hw:tpm_secret_security": "host"}, None),
        ({"old": []}, {f"trait:{TPM}TIS": "required"}, None),
        ({"old": ["TIS"], "young": ["TIS", "SECRET_SECURITY_USER"]}, {}, "young"),
        ({"young": ["TIS", "SECRET_SECURITY_HOST"]}, {}, None),
    ],
)
def test_a_vtpm_needs_only_the_traits_that_the_hosts_are_new_enough_to_report(
    nova, front_end, reported, extra_specs, expected
):
    for name, traits in reported.items():
        nova.add_hypervisor(name, traits=[TPM + trait for trait in ["2_0", *traits]])
    answer = front_end().start().boot({"hw:tpm_version": "2.0", **extra_specs})
    assert host_of(answer).startswith(expected or "No valid host")


def test_vmware_runs_x86_images_though_it_reports_no_cpu(nova, front_end):
    nova.add_hypervisor("cluster", hypervisor_type="VMware vCenter Server", cpu_info={})
    billet = front_end().start()
    assert host_of(billet.boot(properties={"hw_architecture": "x86_64"})) == "cluster"
    assert host_of(billet.boot(properties={"hw_architecture": "aarch64"})).startswith("No valid")


def test_the_default_zone_confines_a_server_only_if_it_has_an_aggregate(nova, front_end):
    nova.add_hypervisor("east")
    nova.add_aggregate(["east"], availability_zone="east")
    billet = front_end().start()
    assert host_of(billet.boot(availability_zone="nova")) == "east"

    nova.add_aggregate([], availability_zone="nova")
    billet.sync.refresh()
    assert host_of(billet.boot(availability_zone="nova")).startswith("No valid host")


@pytest.mark.parametrize("with_nova_conf", [True, False])
def test_under_nova_conf_the_default_zones_aggregate_keeps_out_the_hosts_of_no_zone(
    nova, front_end, with_nova_conf
):
    nova.add_hypervisor("inside")
    nova.add_hypervisor("outside")
    nova.add_aggregate(["inside"], availability_zone="nova")
    billet = front_end().start()
    spec = nova_builders.spec(availability_zone="nova")
    decider = Decider(spec.under([]) if with_nova_conf else spec, billet.conf.nova, None, None)
    constraints = {"groups": [], "tenant_groups": []}

    (item,) = decider.choose(billet.sync.fleet, billet.sync.agent_hosts, constraints, lambda i: [i])
    assert (item["hints"].get("force_hosts") == ["inside"]) == with_nova_conf


@pytest.mark.parametrize(
    ("trait", "spec", "opens"),
    [
        ("COMPUTE_SECURITY_UEFI_SECURE_BOOT", {"os:secure_boot": "required"}, True),
        ("COMPUTE_NET_VIRTIO_PACKED", {"hw:virtio_packed_ring": "true"}, False),
    ],
)
def test_an_implied_trait_opens_an_isolated_aggregate_as_in_nova(trait, spec, opens):
    tags = {f"trait:{trait}": "required"}
    isolating = NovaFleet([], [HostAggregate("uuid", "name", frozenset(), tags)])
    options = nova_builders.settings(enable_isolated_aggregate_filtering=True)
    conditions = prefilters.isolated_aggregates(nova_builders.spec(spec), isolating, options)
    assert (list(conditions) == []) == opens


def test_a_node_that_only_placement_has_in_an_isolated_aggregate_is_fenced(nova, front_end):
    node = nova.add_ironic_node("metal")
    nova.placement.write(node, "traits", ["COMPUTE_NODE", "CUSTOM_LICENSED"])
    aggregate = nova.add_aggregate(**{"trait:CUSTOM_LICENSED": "required"})
    billet = front_end().start()
    nova.placement.write(node, "aggregates", [aggregate])
    billet.sync.refresh()

    assert host_of(billet.boot(GOLD)).startswith("No valid host")
    assert host_of(billet.boot(GOLD | {"trait:CUSTOM_LICENSED": "required"})) == node


@pytest.mark.parametrize("hosts", [[], ["metal"]])
@pytest.mark.parametrize("metadata", [{"filter_tenant_id": "blue"}, {"availability_zone": "z"}])
def test_a_request_is_confined_to_the_nodes_that_placement_has(nova, front_end, hosts, metadata):
    nodes = [nova.add_ironic_node("metal") for _ in range(3)]
    nova.add_aggregate(hosts, [nodes[1]], **metadata)
    billet = front_end(limit_tenants_to_placement_aggregate=True).start()
    zone = metadata.get("availability_zone")

    assert host_of(billet.boot(GOLD, availability_zone=zone)) == nodes[1]
    assert host_of(billet.boot(GOLD, availability_zone=zone)).startswith("No valid host")


def test_a_round_in_which_nothing_changed_does_not_ask_about_each_aggregate(nova, front_end):
    node = nova.add_hypervisor("a")
    for project in "uvwxyz":
        nova.add_aggregate(["a"], [node], filter_tenant_id=project)
    billet = front_end().start()
    billet.sync.refresh()
    nova.requests.clear()
    billet.sync.refresh()
    assert 0 < sum("placement" in path for _, path in nova.requests) < len(nova.aggregates)


@pytest.mark.parametrize(
    ("query", "added"),
    [
        ("", ""),
        ("?rabbit_quorum_queue=true", ""),
        ("?rabbit_quorum_queue=False", "&rabbit_transient_quorum_queue=false"),
        ("?rabbit_quorum_queue=false&rabbit_transient_quorum_queue=true", ""),
    ],
)
def test_a_url_that_turns_quorum_queues_off_does_so_for_fanouts_too(query, added):
    url = f"rabbit://nova:secret@one:5672,nova:secret@two:5672/nova{query}"
    assert broker.with_classic_fanout(url) == url + added
