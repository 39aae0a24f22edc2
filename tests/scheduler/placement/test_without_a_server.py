"""The parts of Placement support that need no server. tests/openstack has the rest."""

import subprocess
import sys

import pytest
from oslo_config import cfg

from scheduler.agent.tracker.publish import SETTLE_SECONDS, PoolUsage, node_provider, pool_provider
from scheduler.model.claim import Claim
from scheduler.model.errors import BadInput
from scheduler.model.reports import parse_report
from scheduler.model.request import Item
from scheduler.placement import claim_allocations
from scheduler.placement.candidate_cache import CandidateQuery
from scheduler.placement.sharing_allocator import SharingAllocator
from scheduler.rest import auth, names, placement_options

A, B = "aaaaaaaa-0000-4000-8000-000000000000", "bbbbbbbb-0000-4000-8000-000000000000"
SERVER = Item("baremetal", {"CUSTOM_GOLD": 1}, shared_resources={"DISK_GB": 500})


def pool(used=0, **fields):
    stats = {"total_capacity_gb": 1000, "free_capacity_gb": 1000 - used, **fields}
    (host,) = parse_report("volume", "san@a", stats).hosts.values()
    return host


def test_derived_uuids_are_the_same_in_every_release():
    assert names.consumer(A) == A
    assert names.consumer(A.upper()) != A  # Two consumers to Billet, so two to Placement.
    assert names.consumer("web-1") == "b879c827-0654-523e-afe6-c7cbf27aa444"
    assert names.pool("san@a#p") == "a373f1a8-682a-582e-b06d-2d24f83f4310"
    assert names.aggregate(names.MIRROR, "rack1") == "b111e7a0-ba06-5384-b637-76bd80b95559"


def test_a_name_with_a_lone_surrogate_has_a_uuid_of_its_own():
    assert names.is_uuid(names.pool("a\ud800"))
    assert names.pool("a\ud800") != names.pool("a\ud801")


@pytest.mark.parametrize(("power", "reserved"), [("error", 1), ("power off", 0), (None, 0)])
def test_a_node_in_power_state_error_is_reserved(power, reserved):
    node = {"name": A, "resource_class": "gold", "power_state": power}
    host = parse_report("baremetal", "bm", {"nodes": [node]}).hosts[A]
    assert node_provider(host).inventories["CUSTOM_GOLD"]["reserved"] == reserved


def test_a_moving_claim_holds_both_nodes_and_its_shared_disk_once():
    claim = Claim("db", A, SERVER, moving_to=B)
    assert claim_allocations.wanted(claim_allocations.locations(claim), {"DISK_GB": "nfs"}, ()) == {
        A: {"CUSTOM_GOLD": 1},
        B: {"CUSTOM_GOLD": 1},
        "nfs": {"DISK_GB": 500},
    }


def test_a_claim_that_changes_size_in_place_holds_the_larger_size():
    small, large = Item("volume", {"DISK_GB": 10}), Item("volume", {"DISK_GB": 30})
    claim = Claim("v", "san@a#p", large, moving_to="san@a#p", moving_item=small)
    provider = names.pool("san@a#p")
    assert claim_allocations.wanted(claim_allocations.locations(claim), {}, [provider]) == {
        provider: {"DISK_GB": 30}
    }


@pytest.mark.parametrize(
    ("claim", "tracked"),
    [
        (Claim("c", A, SERVER), True),
        (Claim("c", A, SERVER, owner="nova"), False),
        (Claim("c", "named-node", SERVER), False),
        (Claim("c", A, Item("compute", {"VCPU": 1})), False),
        (Claim("c", "san@a#p", Item("volume", {"DISK_GB": 1})), True),
        (Claim("c", "san@a#other", Item("volume", {"DISK_GB": 1})), False),
    ],
)
def test_which_claims_are_allocations(claim, tracked):
    assert claim_allocations.is_tracked(claim, [names.pool("san@a#p")]) is tracked


def test_a_lender_that_runs_dry_rules_out_only_the_hosts_that_depend_on_it():
    shares_with = {"small": frozenset(["n1", "n2", "n3", "n4"]), "large": frozenset(["n4", "n5"])}
    room = {"small": 600, "large": 5000}
    sharing_allocator = SharingAllocator(
        lambda query: shares_with, lambda provider: {"DISK_GB": room[provider]}
    )

    assert sharing_allocator.choose("n1", SERVER, {}) == {"DISK_GB": "small"}
    assert sharing_allocator.hosts_without_room() == {}
    assert sharing_allocator.choose("n2", SERVER, {}) == {}
    assert sharing_allocator.hosts_without_room() == {
        CandidateQuery.for_sharing_providers("DISK_GB", 500): {"n2", "n3"}
    }


THIN = {"thin_provisioning_support": True, "max_over_subscription_ratio": 3}


@pytest.mark.parametrize(
    ("host", "included", "total", "reserved"),
    [
        (pool(reserved_percentage=10), 0, 1000, 100),
        (pool(used=400), 300, 1000, 100),
        (pool(used=100), 300, 1000, 0),
        (pool(used=100, provisioned_capacity_gb=1500, **THIN), 1000, 3000, 500),
        (pool(backend_state="down"), 0, 1000, 1000),
        (pool(total_capacity_gb=0), 0, 1, 1),
        (pool(total_capacity_gb="infinite", free_capacity_gb="infinite"), 0, 2**31 - 1, 0),
    ],
)
def test_a_pools_inventory(host, included, total, reserved):
    disk = pool_provider(host, included).inventories["DISK_GB"]
    assert (disk["total"], disk["reserved"]) == (total, reserved)


def test_an_allocation_counts_as_in_a_pools_figures_once_they_grow_list_it_or_have_had_time():
    now = 0
    usage = PoolUsage(clock=lambda: now)
    assert usage.included(pool(used=200), {}) == 0
    assert usage.included(pool(used=200), {A: 100, B: 50}) == 0
    assert usage.included(pool(used=300), {A: 100, B: 50}) == 100
    # What A's volume explained says nothing of the allocation that follows it.
    listed = names.consumer("listed")
    assert usage.included(pool(used=300), {B: 50, listed: 20}) == 0
    assert usage.included(pool(used=300, consumers=["listed"]), {B: 50, listed: 20}) == 20
    now = SETTLE_SECONDS
    assert usage.included(pool(used=300), {B: 50, listed: 20}) == 70


def configured(tmp_path, text):
    conf = cfg.ConfigOpts()
    placement_options.register(conf)
    (tmp_path / "billet.conf").write_text(f"[placement]\n{text}\n")
    conf([f"--config-file={tmp_path}/billet.conf"], default_config_dirs=[])
    return conf


def test_a_section_with_no_way_to_reach_placement_leaves_it_off(tmp_path):
    assert not placement_options.is_configured(configured(tmp_path, "sync_interval = 5"))
    assert placement_options.is_configured(configured(tmp_path, "cloud = lab"))


def test_no_client_is_imported_unless_configured():
    program = (
        "import sys, baremetal_agent.service, baremetal_agent.options, volume_agent.service;"
        "print(sorted({'keystoneauth1', 'openstack', 'os_traits'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "keystoneauth1", None)
    with pytest.raises(BadInput, match=r"\[placement\] needs Billet's openstack extra"):
        auth.adapter(configured(tmp_path, "auth_type = password"), "placement", "placement")
